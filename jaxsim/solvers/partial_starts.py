"""Starts for a partially linear fit: search what a linear model leaves over."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.core.algebra import inverse_root, unit
from jaxsim.core.whitening import Sample, tame_response
from jaxsim.estimators.fits import Spec
from jaxsim.model.partial_index import PartialIndex
from jaxsim.model.setup import Setup
from jaxsim.solvers.evidence import COARSE_FREEDOM, chance
from jaxsim.solvers.regression import Regression
from jaxsim.solvers.starts import Finalists, shortlist


def partial_starts(
    setup: Setup, linear: Regression, weights: Array | None, key: Array | None, spec: Spec
) -> Finalists:
    """The user's index, or else those of a global search; each with the linear model's slopes."""
    index, (z, _, w), lattice = setup.model.indexer, setup.prepared.tame, setup.prepared.lattice
    assert isinstance(index, PartialIndex)
    assert spec.parts is not None
    assert lattice is not None
    slopes = index.by_column(linear.slopes)
    if setup.start is not None:
        found = Finalists.only(setup.start)
    else:
        columns = index.columns[:, np.array(spec.parts[0])]
        basis = columns @ inverse_root(columns.T @ columns).T
        # A trend is evidence of the index only in columns that cannot be linear.
        left = linear.scores + linear.information * (
            z @ (index.columns @ (slopes * ~index.support[1]))
        )
        scaling = setup.prepared.scaling._replace(y_scale=jnp.sqrt(w @ left**2 / w.sum()) + 1e-15)
        found = shortlist(
            Sample(z @ basis, tame_response(left, weights, w, scaling)[0], w), lattice, weights, key
        )
        found = found._replace(directions=found.directions @ basis.T)
        if spec.is_extended:  # Slight bends are found only from the trend.
            rank = jnp.append(found.rank, -chance(COARSE_FREEDOM, slopes.size) - 2)
            found = Finalists(
                jnp.vstack([found.directions, unit(linear.slopes + 1e-12)]), rank, lattice
            )
    rest = jnp.broadcast_to(index.columns @ (slopes * index.support[1]), found.directions.shape)
    directions = jax.vmap(index.move, (0, None))(jnp.hstack([found.directions, rest]), 0.0)
    return found._replace(directions=directions)

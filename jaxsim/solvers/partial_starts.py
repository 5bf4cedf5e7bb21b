"""Starts for a partially linear fit: search what a linear model leaves over."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.algebra import inverse_root, unit
from jaxsim.core.arrays import blank_absent, standard_deviation
from jaxsim.core.loops import search
from jaxsim.core.whitening import Sample, winsorize
from jaxsim.model.index import Index
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.evidence import chance
from jaxsim.solvers.regression import regress
from jaxsim.solvers.result import Starts
from jaxsim.solvers.starts import allow_for_far_rows, shortlist


def partial_starts(setup: Setup, key: Array | None, spec: Spec) -> Starts:
    """The user's index, or else those of a global search; each with the linear model's slopes."""
    return search(partial(_starts, spec=spec), setup, key)


def _starts(setup: Setup, key: Array | None, spec: Spec) -> Starts:
    index: Any = setup.problem.index
    (sample, _, loss, *_), (z, _, w) = setup.problem, setup.prepared.winsorized
    line = regress(sample, loss)
    slopes = index.by_column(line[1:])
    if setup.start is not None:
        found = Starts.only(setup.start)
    else:
        own = np.array(index.reported[0])
        basis = (
            index.columns[:, own]
            @ inverse_root((index.columns.T @ index.columns)[np.ix_(own, own)]).T
        )
        # A trend is evidence of the index only in columns that cannot be linear.
        _, information, score = loss.working(sample.y, line[0] + z @ line[1:])
        trend = z @ (index.columns @ (slopes * ~index.support[1]))
        left = blank_absent(score + jnp.average(information, weights=sample.weights) * trend, w)
        left = winsorize(left, w, standard_deviation(left, w) + 1e-15)[0]
        used = setup.prepared.scaling.used
        plain = Index(None if used is None else used[own])
        found = shortlist(Sample(z @ basis, left, w), plain, setup.inputs.weights, key)
        found = allow_for_far_rows(found, z @ basis, sample.weights)
        directions, rank = found.directions @ basis.T, found.rank
        if spec.is_extended:  # Slight bends are found only from the trend.
            directions = jnp.vstack([directions, unit(line[1:] + 1e-12)])
            rank = jnp.append(rank, -chance(tuning.COARSE_EDF, slopes.size) - 2)
        found = Starts(
            directions, rank, setup.prepared.lattice, metric=basis @ found.metric @ basis.T
        )
    rest = jnp.broadcast_to(index.columns @ (slopes * index.support[1]), found.directions.shape)
    return found._replace(directions=jax.vmap(index.move)(jnp.hstack([found.directions, rest])))

"""From a call's data to the units a fit works in, before a fit and after it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

from jaxsim.core.algebra import unit
from jaxsim.core.arrays import fill_absent
from jaxsim.core.clusters import MISSING, renumber
from jaxsim.core.loops import search
from jaxsim.core.status import Status, first_fault
from jaxsim.core.whitening import Prepared, Sample, prepare, prepare_response, rescale
from jaxsim.estimators.fits import IndexFit, Inputs, PartialFit, Scaling, Spec
from jaxsim.model.index import GeneralIndex, Index, LinearIndex
from jaxsim.model.loss import Likelihood
from jaxsim.model.objective import LINK_SPLINES, Model
from jaxsim.model.partial_index import PartialIndex
from jaxsim.smoothers.spline import make_basis
from jaxsim.solvers.starts import Finalists, shortlist


class Setup(NamedTuple):
    """A call, ready to be searched."""

    prepared: Prepared
    sample: Sample  # With y as the model takes it, and no weight changed but for wild rows.
    model: Model
    start: Array | None
    cluster: Int[Array, " n"] | None  # Renumbered.
    reach: Array
    status: Int[Array, ""]

    def starts(self, tame: Sample, weights: Array | None, key: Array | None) -> Finalists:
        """The user's start, or else those of a global search."""
        if self.start is not None:
            return Finalists.only(self.start)
        assert self.prepared.lattice is not None
        return search(shortlist, tame, self.prepared.lattice, weights, key)


def set_up(x: Array, y: Array, inputs: Inputs, start: Any, spec: Spec) -> Setup:
    """Choose units, and say whether the data and the traced options are usable."""
    weights, cluster, trim, relative, family, support = inputs
    start, index = lax.stop_gradient(start), LinearIndex()
    if spec.index_fn is None:
        prepared = prepare(x, y, weights, spec.recipe is None or spec.recipe.whitens)
        reach, usable = prepared.reach, jnp.ones((), bool)
        if start is not None:
            whitener = lax.stop_gradient(prepared.scaling.whitener)
            start = unit(lax.linalg.triangular_solve(whitener, start, left_side=True))
            usable = jnp.isfinite(start).all()
        if spec.parts is not None:
            if support is None:
                support = jnp.asarray([np.isin(np.arange(x.shape[1]), part) for part in spec.parts])
            index = PartialIndex.of(prepared.scaling, support)
            usable &= support[0].any() & (support.all(0).sum() != 1)
    else:
        prepared = prepare_response(x, y, weights, sum(a.size for a in jax.tree.leaves(start)))
        index = GeneralIndex.about(spec.index_fn, start, prepared.sample)
        start = jnp.zeros_like(index.pace)  # type: ignore[attr-defined]
        furthest = jnp.abs(index.values(prepared.sample, start)).max()
        # The index will change, and the link is flat beyond its knots.
        reach, usable = jnp.maximum(1.5 * furthest, 8), jnp.isfinite(furthest + index.pace.sum())  # type: ignore[attr-defined]
    if relative is not None:
        usable &= (relative > 0) & (relative < jnp.inf)
    if trim is not None and trim.ndim == 0:
        usable &= (trim >= 0) & (trim < 0.5)
    elif trim is not None:
        usable &= jnp.sum(~trim & (prepared.sample.weights > 0)) > x.shape[1] + 2

    sample, model = _in_model_units(prepared.sample, y, inputs, prepared.scaling, reach, index)
    faults: dict[Status, Any] = {Status.BAD_OPTION: ~usable}
    if family.is_bounded:
        faults[Status.BAD_RESPONSE] = ~family.accepts(sample.y).all()
    if cluster is not None:
        unlabelled = jnp.any(fill_absent(cluster, weights) == MISSING)
        cluster = renumber(cluster, weights)
        faults[Status.BAD_CLUSTER] = unlabelled | (cluster.max() == 0)
    status = jnp.where(prepared.status > 0, prepared.status, first_fault(faults))
    return Setup(prepared, sample, model, start, cluster, reach, status)


class Resumed(NamedTuple):
    """A fit, back in its working units."""

    sample: Sample  # With the weights that it ended with.
    population: Array  # The weights before any pilot changed them.
    model: Model
    direction: Array


def resume(fit: IndexFit, x: Array, y: Array) -> Resumed:
    """Rebuild what `set_up` and the pilot made."""
    inputs, scaling, reach, direction, *_, emphasis = fit.solution
    sample, index = rescale(scaling, x, y, inputs.weights), LinearIndex()
    if fit.spec.index_fn is not None:
        sample = sample._replace(z=fill_absent(x, inputs.weights))
        index = GeneralIndex.about(fit.spec.index_fn, fit.coef, sample)
        direction = jnp.zeros_like(direction)
    if isinstance(fit, PartialFit):
        index = PartialIndex.of(scaling, fit.support)
    inputs = inputs._replace(family=fit.family)
    sample, model = _in_model_units(sample, y, inputs, scaling, reach, index)
    ended = sample if emphasis is None else sample._replace(weights=sample.weights * emphasis)
    return Resumed(ended, sample.weights, model, direction)


def _in_model_units(
    sample: Sample, y: Array, inputs: Inputs, scaling: Scaling, reach: Array, index: Index
) -> tuple[Sample, Model]:
    basis = make_basis(reach, LINK_SPLINES)
    if inputs.family.is_gaussian:
        return sample, Model(basis, index)
    likelihood = Likelihood.of(inputs.family, scaling, sample.weights.sum())
    return sample._replace(y=fill_absent(y, inputs.weights)), Model(basis, index, likelihood)

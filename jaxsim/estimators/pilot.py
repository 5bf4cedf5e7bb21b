"""What a first fit decides for a second: trimming, variances, a family's parameter."""

import dataclasses

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxsim import kernels
from jaxsim.core import tuning
from jaxsim.core.clusters import cluster_sums
from jaxsim.core.status import Status
from jaxsim.core.whitening import effective
from jaxsim.estimators.variance import estimate_variance
from jaxsim.model.loss import FunctionLoss
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.kernel.local import smooth
from jaxsim.solvers.result import Optimum


def needs_pilot(inputs: Inputs, spec: Spec) -> bool:
    """Whether any option waits for a first fit."""
    trims_share = inputs.trim is not None and inputs.trim.ndim == 0
    estimates = spec.method == "efficient_sls" or inputs.family.params_fn is not None
    return trims_share or estimates or spec.loss_fn is not None or inputs.cluster is not None


def trimmed(setup: Setup, trim: Array | None) -> Setup:
    """The setup without these rows; a share of the rows waits for a pilot."""
    if trim is None or trim.ndim == 0:
        return setup
    weights = setup.problem.sample.weights
    trim &= weights > 0
    return _reweighted(
        setup._replace(trim=trim), ~trim * (effective(weights * ~trim).sum() / (weights @ ~trim))
    )


def adjusted(setup: Setup, pilot: Optimum, spec: Spec) -> Setup:
    """The setup, with the trimming, the family's parameter and the weights from a pilot fit."""
    problem, share = setup.problem, setup.inputs.trim
    index, f = problem.index.values(problem.sample, pilot.direction), pilot.predictor(problem)
    if share is not None and share.ndim == 0:
        setup = trimmed(setup, _sparsest(*lax.stop_gradient((setup, index, share))))
    (_, y, w), loss = setup.problem.sample, problem.loss
    if (params_fn := loss.family.params_fn) is not None:
        family = dataclasses.replace(
            loss.family, params=params_fn(y, loss.mean(f), w), params_fn=None
        )
        loss = dataclasses.replace(loss, family=family)
    if isinstance(loss, FunctionLoss):
        typical = jnp.average(jnp.abs(y - f) ** 0.5, weights=w) ** 2  # Finite for Cauchy noise.
        loss = dataclasses.replace(loss, window=lax.stop_gradient(tuning.WINDOW * typical + 1e-4))
    setup = setup._replace(problem=setup.problem._replace(loss=loss))
    scores = loss.working(y, f).score
    if spec.method == "efficient_sls":
        if spec.variance_fn is None:
            variance = estimate_variance(setup.x, index, scores, w)
        else:
            variance = spec.variance_fn(loss.mean(f)) + 0 * f
        variance = jnp.where(setup.prepared.sample.weights > 0, variance, 0)
        typical = jnp.average(variance, weights=w)
        # A function such as V(mean) = mean may dip below 0 where the pilot overshoots.
        precision = 1 / jnp.maximum(variance / typical, tuning.LEAST_VARIANCE)
        is_bad = (setup.status == 0) & ~((typical > 0) & (typical < jnp.inf))
        weights = precision if setup.weights is None else setup.weights * precision
        setup = setup._replace(
            weights=weights, status=jnp.where(is_bad, Status.BAD_OPTION, setup.status)
        )
        setup = _reweighted(setup, precision * effective(w * precision).sum() / (w @ precision))
    if setup.cluster is None:
        return setup
    effect = _design_effect(index, setup.problem.sample.weights * scores, setup.cluster)
    return _reweighted(setup, jnp.ones_like(w) / effect)


def _reweighted(setup: Setup, factor: Array) -> Setup:
    sample, before = setup.problem.sample, setup.weight_multiplier
    problem = setup.problem._replace(sample=sample._replace(weights=sample.weights * factor))
    return setup._replace(
        problem=problem, weight_multiplier=factor if before is None else before * factor
    )


def _sparsest(setup: Setup, index: Array, share: Array) -> Bool[Array, " n"]:
    """This share of the rows where the index's density is least; rows tied at the cut stay."""
    x, weights = setup.x, setup.prepared.sample.weights
    present, bandwidth = weights > 0, weights.sum() ** -0.2 / kernels.matern.sd
    density = smooth(index, index, bandwidth, weights=weights).density
    rank = jnp.floor(share * present.sum() * (1 + 1e-6)).astype(int)
    cut = jnp.sort(jnp.where(present, density, jnp.inf))[rank]
    trim = present & (density < cut * (1 - jnp.finfo(cut.dtype).eps ** 0.6))
    # A rare dummy's rows may all lie far out, and its coefficient would go with them.
    differs = (x != setup.prepared.scaling.median) & present[:, None]
    lowest, highest = (f(jnp.where(differs, x, jnp.nan), axis=0) for f in (jnp.nanmin, jnp.nanmax))
    lost = jnp.sum(differs & trim[:, None], axis=0) / differs.sum(axis=0)
    is_lost = lost >= jnp.where(lowest == highest, 0.5, 1)
    return trim & ~jnp.any(differs & is_lost, axis=1)


def _design_effect(index: Array, scores: Array, cluster: Array) -> Array:
    """How many rows are worth one independent row, in telling a link's bends from noise."""
    phases = index[:, None] * jnp.array([1.5, 3.0], index.dtype)
    waves = scores[:, None] * jnp.concatenate([jnp.cos(phases), jnp.sin(phases)], axis=1)
    return jnp.maximum(jnp.sum(cluster_sums(waves, cluster) ** 2) / jnp.sum(waves**2), 1)

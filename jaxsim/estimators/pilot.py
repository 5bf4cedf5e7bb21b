"""What a first fit decides for a second: trimming, variances, a family's parameter."""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsim import kernels
from jaxsim.core.clusters import cluster_sums
from jaxsim.core.whitening import Sample, effective
from jaxsim.estimators.fits import Inputs, Spec
from jaxsim.estimators.variance import estimate_variance
from jaxsim.families import Family
from jaxsim.model.loss import Likelihood
from jaxsim.model.objective import Model
from jaxsim.model.setup import Setup
from jaxsim.smoothers.kernel.local import smooth
from jaxsim.smoothers.spline import link_sums, solve_link
from jaxsim.solvers.implicit import Optimum

_LEAST_VARIANCE = 0.01  # Of the mean variance: no row may count as more than 100.


class Adjusted(NamedTuple):
    """A problem after the pilot has had its say."""

    sample: Sample
    model: Model
    weights: Float[Array, " n"] | None  # The kernel smoother's.
    emphasis: Float[Array, " n"] | None  # The sample's weights over those of the set-up.
    trim: Bool[Array, " n"] | None
    family: Family
    usable: Bool[Array, ""]


def needs_pilot(inputs: Inputs, spec: Spec) -> bool:
    """Whether any option waits for a first fit."""
    trims_share = inputs.trim is not None and inputs.trim.ndim == 0
    estimates = spec.method == "efficient_sls" or inputs.family.params_fn is not None
    return trims_share or estimates or inputs.cluster is not None


def adjust(setup: Setup, x: Array, inputs: Inputs, spec: Spec, pilot: Optimum | None) -> Adjusted:
    """Apply the options that can be: all of them once there is a `pilot`."""
    sample, trim, factor = setup.sample, inputs.trim, None
    if trim is not None and trim.ndim == 0:
        trim = None if pilot is None else _sparsest(setup, x, pilot.direction, trim)
    if trim is not None:
        trim &= sample.weights > 0
        kept = sample.weights * ~trim
        factor = ~trim * (effective(kept).sum() / kept.sum())
        sample = sample._replace(weights=sample.weights * factor)
    usable = jnp.ones((), bool)
    adjusted = Adjusted(sample, setup.model, inputs.weights, factor, trim, inputs.family, usable)
    return adjusted if pilot is None else _after_pilot(adjusted, setup, x, spec, pilot)


def _after_pilot(
    adjusted: Adjusted, setup: Setup, x: Array, spec: Spec, pilot: Optimum
) -> Adjusted:
    sample, model, weights, emphasis, trim, family, usable = adjusted
    (_, y, w), scaling, link = sample, setup.prepared.scaling, pilot.link
    index, factor = model.indexer.values(setup.sample, pilot.direction), jnp.ones_like(y)
    if link is None:
        link = solve_link(
            model.basis,
            link_sums(model.basis, index, model.net(sample, pilot.direction).y, w),
            pilot.penalty,
        ).coef
    f = model.spline(setup.sample, pilot.direction, link)
    if family.params_fn is not None:
        params = family.params_fn(y, model.mean(f), w)
        family = dataclasses.replace(family, params=params, params_fn=None)
        model = model._replace(
            likelihood=Likelihood.of(family, scaling, setup.sample.weights.sum())
        )
    scores = y - f if model.likelihood is None else model.likelihood.scoring(y, f).score
    if spec.method == "efficient_sls":
        if spec.variance_fn is None:
            variance = estimate_variance(x, index, scores, w)
        else:
            variance = spec.variance_fn(scaling.y_centre + scaling.y_scale * f) + 0 * f
        precision, usable = _precision(jnp.where(setup.sample.weights > 0, variance, 0), w)
        weights = precision if weights is None else weights * precision
        factor = precision / jnp.average(precision, weights=w)
    if setup.cluster is not None:
        factor /= _design_effect(index, w * factor * scores, setup.cluster)
    emphasis = factor if emphasis is None else emphasis * factor
    return Adjusted(
        sample._replace(weights=w * factor), model, weights, emphasis, trim, family, usable
    )


def _precision(variance: Array, weights: Array) -> tuple[Array, Array]:
    """Weights from variances, and whether those were usable."""
    typical = jnp.average(variance, weights=weights)
    # A function such as V(mean) = mean may dip below 0 where the pilot overshoots.
    return 1 / jnp.maximum(variance / typical, _LEAST_VARIANCE), (typical > 0) & (typical < jnp.inf)


def _sparsest(setup: Setup, x: Array, direction: Array, share: Array) -> Bool[Array, " n"]:
    """This share of the rows where the index's density is least; rows tied at the cut stay."""
    sample, model, x, direction = lax.stop_gradient((setup.sample, setup.model, x, direction))
    present = sample.weights > 0
    bandwidth = sample.weights.sum() ** -0.2 / kernels.matern.sd
    index = model.indexer.values(sample, direction)
    density = smooth(index, index, bandwidth, weights=sample.weights).density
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

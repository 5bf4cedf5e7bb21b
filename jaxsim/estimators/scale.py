"""The scale and sign that a whitened direction is reported with; any would fit as well."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim import charts
from jaxsim.core.arrays import standard_deviation
from jaxsim.core.whitening import Prepared, Sample
from jaxsim.estimators.fits import Scaling

_CLEAR_TREND = 3.0  # A robust t statistic.


def signed_size(coef: Array, direction: Array, prepared: Prepared, chart: str) -> Array:
    """What a direction's coefficients are divided by."""
    scaling, sample = prepared.scaling, prepared.sample
    if chart == "standard":
        size = standard_deviation(sample.z @ direction, sample.weights)
    else:
        size = charts.size(coef, chart)
    return size if chart == "first" else size * _orientation(direction, prepared.tame, scaling)


def standard_chart(z: Array, w: Array, whitener: Array, direction: Array) -> tuple[Array, Array]:
    """The coefficients in the standard chart, and their derivative in the direction."""
    # The chart divides by the index's sd, whose gradient is the covariance of z and index.
    index = z @ direction
    sd = standard_deviation(index, w)
    gradient = (w * (index - w @ index / w.sum())) @ z / (w.sum() * sd)
    coef = whitener @ direction / sd
    return coef, (whitener - jnp.outer(coef, gradient)) / sd


def _orientation(direction: Array, tame: Sample, scaling: Scaling) -> Array:
    """±1, to make the link rise; with no clear trend, the largest standardised entry positive."""
    z, y, w = tame
    index = jnp.tanh(z @ direction)  # Or a few far rows could hide a plain trend.
    index, y = index - w @ index / w.sum(), y - w @ y / w.sum()
    trend = (w * index) @ y
    scores = w * index * (y - index * trend / ((w * index) @ index))
    standardised = scaling.sd * (scaling.whitener @ direction)
    lead = standardised.max() + standardised.min()
    clear = trend**2 > _CLEAR_TREND**2 * (scores @ scores)
    return jnp.where(jnp.where(clear, trend, lead) < 0, -1, 1)

"""The sign convention: θ and -θ fit equally well."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.linear.scaling import Sample
from jaxsim.records import Scaling

_CLEAR_TREND = 3.0  # A robust t statistic.


def orientation(direction: Array, tame: Sample, scaling: Scaling) -> Array:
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

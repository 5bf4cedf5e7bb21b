"""How large a fall in n·log(RSS) must be before the search believes it."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core import tuning


def cost(edf: Array | float, p: int) -> Array:
    """The fall that a link must earn; a wigglier one tells more directions apart."""
    return 2 * edf + 2 * (p - 1) * jnp.log(edf / 2)


def margin(explained: Array, count: Array) -> Array:
    """How much better than the least-squares basin another must be to replace it.

    No real data follow the model exactly, and far-off directions can then gain a little
    by pulling clusters of rows apart, each to its own stretch of the link.
    """
    return jnp.clip(tuning.MARGIN_SHARE * explained, 0, tuning.MOST_MARGIN * count)


def chance(edf: Array | float, p: int) -> Array:
    """A fall that the search seldom reaches on pure noise."""
    return cost(edf, p) + p + 3 * (2 * p) ** 0.5


def convincing(p: int) -> Array:
    """A fall well beyond chance."""
    return 1.5 * chance(tuning.COARSE_EDF, p)

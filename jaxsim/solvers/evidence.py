"""How large a fall in n·log(rss) must be before the search believes it."""

import math

import jax.numpy as jnp
from jaxtyping import Array

COARSE_FREEDOM = 10.0  # About the degrees of freedom of the link that starts are polished with.


def cost(freedom: Array | float, p: int) -> Array:
    """The fall in n·log(rss) a link must earn; a wigglier one tells more directions apart."""
    return 2 * freedom + 2 * (p - 1) * jnp.log(freedom / 2)


def margin(explained: Array, count: Array) -> Array:
    """How much better than the least-squares basin another must be to replace it.

    No real data follow the model exactly, and far-off directions can then gain a little
    by pulling clusters of rows apart, each to its own stretch of the link.
    """
    return jnp.clip(0.25 * explained, 0, 0.05 * count)


def chance(freedom: Array | float, p: int) -> Array:
    """A fall in n·log(rss) that the search seldom reaches on pure noise."""
    return cost(freedom, p) + p + 3 * math.sqrt(2 * p)


def convincing(p: int) -> Array:
    """A fall in n·log(rss) well beyond chance."""
    return 1.5 * chance(COARSE_FREEDOM, p)

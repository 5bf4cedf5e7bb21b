"""The Gaussian kernel in y, and the grids along y on which it is summed.

A response bandwidth of 0 means that y is discrete, and the kernel an indicator.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from jaxsim.smoothers.kernel.line import Line, run_starts

_NODES = 10  # In a block.
_SPACING = 0.92  # Of nodes, in factor sd. Their sum ripples by 2·exp(-π²/0.92²) = 2e-5.


class Response(NamedTuple):
    """The kernel in y. `scale` is 1 where y is discrete, so that both branches stay finite."""

    scale: Float[Array, ""]
    discrete: Bool[Array, ""]

    @classmethod
    def of(cls, bandwidth: Array) -> "Response":
        """The kernel of standard deviation `bandwidth`."""
        return cls(jnp.where(bandwidth == 0, 1.0, bandwidth), jnp.equal(bandwidth, 0))

    def density(self, offset: Array) -> Array:
        """The kernel at `offset`."""
        height = jnp.exp(-(self._standard(offset) ** 2) / 2) / (self.scale * math.sqrt(math.tau))
        return jnp.where(self.discrete, offset == 0, height)

    def _standard(self, offset: Array) -> Array:
        # The kernel is flat long before; a far y would overflow its derivatives.
        return jnp.clip(offset, -40 * self.scale, 40 * self.scale) / self.scale


class Blocks(NamedTuple):
    """Two tilings of the y axis, half a block apart, each with nodes in its blocks' middle half.

    A Gaussian is the convolution of two narrower ones, so kernel(a - b) is a sum over evenly
    spaced nodes of factor(a)·factor(b). Only rows in a node's block are near enough to count,
    so the cost does not depend on the range of y.
    """

    label: Int[Array, "2 n"]
    offset: Float[Array, "2 n"]  # From the block's centre, in node spacings.


def tile(ys: Line, response: Response) -> Blocks:
    """The blocks of rows sorted by y; for discrete y, each value is one."""
    # The kernel does not depend on where the nodes are, so they stand still under
    # differentiation. Moving, they would multiply the ripple by a row's distance from the median.
    y, spacing = lax.stop_gradient(ys.position), _spacing(response)
    turns = (y - ys.middle) / (2 * _NODES * spacing)
    whole = jnp.floor(turns)
    phase = turns - whole + jnp.array([[0], [0.5]], y.dtype)
    carry = jnp.floor(phase)
    offset = 2 * _NODES * (phase - carry - 0.5) + (ys.position - y) / spacing
    blocks = jnp.where(response.discrete, y, whole + carry)
    starts = jnp.stack([run_starts(block) for block in blocks])
    return Blocks(jnp.cumsum(starts, axis=1, dtype=jnp.int32), offset)


def nodes(dtype: DTypeLike) -> Float[Array, " nodes"]:
    """The offsets of a block's nodes."""
    return jnp.arange(_NODES, dtype=dtype) - (_NODES - 1) / 2


def factors(offset: Array, node: Array, response: Response) -> Array:
    """The factors of rows at `offset` for a `node` of their block."""
    # A row fades out, twice differentiably, before it crosses into the next block.
    edge = jnp.minimum(2 * (_NODES - jnp.abs(offset)), 1)
    fade = edge**3 * (10 - 15 * edge + 6 * edge**2)
    spacing = _spacing(response)
    height = fade * jnp.sqrt(spacing / math.pi) / response.scale
    bumps = height * jnp.exp(-(((offset - node) * (spacing / response.scale)) ** 2))
    return jnp.where(response.discrete, math.sqrt(0.5 / _NODES), bumps)


def _spacing(response: Response) -> Array:
    return _SPACING / math.sqrt(2) * lax.stop_gradient(response.scale)

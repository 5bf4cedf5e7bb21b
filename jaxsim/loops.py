"""Control flow that stays cheap under `vmap` and on large samples."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

T = TypeVar("T")


_BLOCK_CELLS = 2**17


def when(needed: Array, update: Callable[[T], T], state: T) -> T:
    """Apply `update` if needed. Unlike a cond, a batch in which nobody needs it skips it."""
    return lax.while_loop(
        lambda carry: carry[0],
        lambda carry: (jnp.zeros_like(needed), update(carry[1])),
        (needed, state),
    )[1]


def select(condition: Array, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda a, b: lax.select(condition, a, b), if_true, if_false)


def sum_blocks(function: Callable[..., T], weights: Array, *arrays: Array) -> T:
    """Sum `function(weights, *arrays)` over blocks of rows; weight 0 must add nothing.

    A block's temporaries stay in the processor's cache, and float32 sums stay short.
    """
    n = weights.size
    width = 1 + sum(array.size for array in arrays) // n
    blocks = -(-n // max(_BLOCK_CELLS // max(width, 8), 1024))
    if blocks == 1:
        return function(weights, *arrays)
    size = -(-n // blocks)

    def one(first: Array) -> T:
        start = jnp.minimum(first, n - size)  # The last block overlaps the one before it.
        w, *rest = (lax.dynamic_slice_in_dim(a, start, size) for a in (weights, *arrays))
        return function(jnp.where(start + jnp.arange(size) >= first, w, 0), *rest)

    return jax.tree.map(lambda parts: parts.sum(0), lax.map(one, size * jnp.arange(blocks)))

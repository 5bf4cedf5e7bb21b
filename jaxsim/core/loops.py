"""Control flow that stays cheap under `vmap` and on large samples."""

from collections.abc import Callable
from typing import Any, TypeVar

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


def search(function: Callable[..., T], *arrays: Any) -> T:
    """Call a function full of loops, with no derivative; it must close over no traced array.

    Under `vmap` every member waits for the slowest in each loop, which costs a CPU more than a
    batch gains. So there the members go one by one.
    """
    one = jax.custom_batching.custom_vmap(function)

    @one.def_vmap
    def many(size: int, is_batched: list[Any], *arrays: Any) -> tuple[T, Any]:
        flags, (leaves, tree) = jax.tree.leaves(is_batched), jax.tree.flatten(arrays)

        def member(own: list[Array]) -> T:
            rest = iter(own)
            return function(
                *jax.tree.unflatten(
                    tree, [next(rest) if f else a for a, f in zip(leaves, flags, strict=True)]
                )
            )

        own = [leaf for leaf, flag in zip(leaves, flags, strict=True) if flag]
        with jax.default_matmul_precision("highest"):  # A rule is traced outside the caller's.
            results = (
                lax.map(member, own) if jax.default_backend() == "cpu" else jax.vmap(member)(own)
            )
        return results, jax.tree.map(lambda _: True, results)

    return one(*lax.stop_gradient(arrays))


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

"""Control flow that works under `shard_map`, and stays cheap under `vmap` and on large samples."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.arrays import full_precision


def while_loop[T](goes_on: Callable[[T], Array], step: Callable[[T], T], state: T) -> T:
    """`lax.while_loop`, from a state that may hold constants under `shard_map`."""
    vary = _varying_as(step, state)
    return lax.while_loop(goes_on, lambda state: vary(step(state)), vary(state))


def scan[T](
    step: Callable[[T, Any], tuple[T, Any]], state: T, items: Any, reverse: bool = False
) -> tuple[T, Any]:
    """`lax.scan`, likewise."""
    vary = _varying_as(lambda: step(state, jax.tree.map(lambda a: a[0], items)))
    return lax.scan(
        lambda *both: (vary((new := step(*both))[0]), new[1]), vary(state), items, reverse=reverse
    )


def repeat[T](count: int, step: Callable[[Any, T], T], state: T) -> T:
    """`lax.fori_loop` from 0, likewise."""
    return scan(lambda state, k: (step(k, state), None), state, jnp.arange(count))[0]


def _varying_as[T](function: Callable[..., Any], *arguments: Any) -> Callable[[T], T]:
    """`shard_map` needs a loop's state to vary over the same devices before a step as after."""
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return lambda state: state
    results = jax.make_jaxpr(function)(*arguments).out_avals
    axes = frozenset().union(*(result.manual_axis_type.varying for result in results))

    def vary(array: Array) -> Array:
        return lax.pcast(
            array, tuple(axes - jax.typeof(array).manual_axis_type.varying), to="varying"
        )

    return lambda state: jax.tree.map(vary, state)


def when[T](needed: Array, update: Callable[[T], T], state: T) -> T:
    """Apply `update` if needed. Unlike a cond, a batch in which nobody needs it skips it."""
    return while_loop(lambda s: s[0], lambda s: (s[0] & False, update(s[1])), (needed, state))[1]


def search[T](function: Callable[..., T], *arrays: Any) -> T:
    """Call a function full of loops, with no derivative; it must close over no traced array.

    Under `vmap` every member waits for the slowest in each loop, which costs a CPU more than a
    batch gains. So there the members go one by one.
    """
    one = jax.custom_batching.custom_vmap(function)

    @one.def_vmap
    @full_precision  # A rule is traced outside its caller.
    def many(size: int, is_batched: list[Any], *arrays: Any) -> tuple[T, Any]:
        flags, (leaves, tree) = jax.tree.leaves(is_batched), jax.tree.flatten(arrays)
        own = {k: leaf for k, leaf in enumerate(leaves) if flags[k]}

        def member(own: dict[int, Array]) -> T:
            return function(
                *jax.tree.unflatten(tree, [own.get(k, leaf) for k, leaf in enumerate(leaves)])
            )

        results = lax.map(member, own) if jax.default_backend() == "cpu" else jax.vmap(member)(own)
        return results, jax.tree.map(lambda _: True, results)

    return one(*lax.stop_gradient(arrays))


def select[T](condition: Array, if_true: T, if_false: T) -> T:
    """`jnp.where` over two pytrees."""
    return jax.tree.map(lambda a, b: lax.select(condition, a, b), if_true, if_false)


def sum_blocks[T](function: Callable[..., T], weights: Array, *arrays: Any) -> T:
    """Sum `function(weights, *arrays)` over blocks of rows; weight 0 must add nothing.

    A block's temporaries stay in a CPU's cache, and float32 sums stay short. An accelerator pays
    for each launch instead, so it takes many blocks side by side.
    """
    n = weights.size
    width = 1 + sum(array.size for array in jax.tree.leaves(arrays)) // n
    blocks = -(-n // max(tuning.BLOCK_CELLS // max(width, 8), 1024))
    if blocks == 1:
        return function(weights, *arrays)
    size = -(-n // blocks)

    def one(first: Array) -> T:
        start = jnp.minimum(first, n - size)  # The last block overlaps the one before it.
        w, *rest = jax.tree.map(
            lambda a: lax.dynamic_slice_in_dim(a, start, size), (weights, *arrays)
        )
        return function(jnp.where(start + jnp.arange(size) >= first, w, 0), *rest)

    rounds = blocks if jax.default_backend() == "cpu" else -(-blocks // tuning.BLOCKS_AT_ONCE)
    at_once = -(-blocks // rounds)
    firsts = size * jnp.arange(rounds * at_once)  # Blocks past the last row have no weight.
    parts = lax.map(one, firsts, batch_size=at_once if at_once > 1 else None)
    return jax.tree.map(lambda part: part.sum(0), parts)

"""Sums over all pairs of rows, a tile at a time, for kernels of several variables."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.loops import scan


def pair_sums[T](tile_fn: Callable[[Any, Any], T], centres: Any, rows: Any) -> T:
    """For each centre, a sum over all rows, in memory linear in both.

    `centres` and `rows` are pytrees of arrays with one leading entry each. `tile_fn(centres, rows)`
    is given some of each, and returns arrays with one leading entry a centre. The rows are padded
    with zeros, which must add nothing: put their weights among them. Derivatives recompute each
    tile, and so are linear in memory too.
    """
    count, tiles = len(jax.tree.leaves(centres)[0]), split_rows(rows, tuning.TILE[1])
    for _ in range(3):  # Each derivative uses one up, and a standard error can take three.
        tile_fn = jax.checkpoint(tile_fn, prevent_cse=False)

    def strip(centres: Any) -> T:
        def add(total: T, rows: Any) -> tuple[T, None]:
            return jax.tree.map(jnp.add, total, tile_fn(centres, rows)), None

        shapes = jax.eval_shape(tile_fn, centres, jax.tree.map(lambda a: a[0], tiles))
        return scan(add, jax.tree.map(jnp.zeros_like, shapes), tiles)[0]

    strips = lax.map(strip, split_rows(centres, tuning.TILE[0]))
    return jax.tree.map(lambda a: a.reshape(-1, *a.shape[2:])[:count], strips)


def pair_forms(
    tile_fn: Callable[[Any, Any], Array], rows: Any, values: Float[Array, "n b"]
) -> Float[Array, " b"]:
    """v'Av for each column v of `values`, from the tiles on and above A's diagonal.

    A is symmetric, and `tile_fn(some, others)` gives its entries between two blocks of `rows`.
    """
    blocks = split_rows((rows, values), tuning.TILE[0])

    def add(total: Array, pair: Any) -> tuple[Array, None]:
        (a, left), (b, right) = (jax.tree.map(itemgetter(k), blocks) for k in pair)
        form = jnp.sum(left * (tile_fn(a, b) @ right), axis=0)
        return total + jnp.where(pair[0] == pair[1], form, 2 * form), None

    pairs = np.column_stack(np.triu_indices(len(blocks[1]))).astype(np.int32)
    return scan(add, jnp.zeros_like(values[0]), pairs)[0]


def squared_distances(a: Float[Array, "m p"], b: Float[Array, "n p"]) -> Float[Array, "m n"]:
    """‖a_i - b_j‖², by one matrix product; the rows should be centred."""
    return jnp.maximum(jnp.sum(a**2, axis=1)[:, None] + jnp.sum(b**2, axis=1) - 2 * a @ b.T, 0)


def split_rows(tree: Any, most: int) -> Any:
    """Reshape into equal blocks of at most so many rows, padded with zeros."""

    def split(array: Array) -> Array:
        blocks = -(-len(array) // most)
        padding = [(0, -len(array) % blocks)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, padding).reshape(blocks, -1, *array.shape[1:])

    return jax.tree.map(split, tree)

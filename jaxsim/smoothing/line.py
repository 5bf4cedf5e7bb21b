"""Rows put in order along the index."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.arrays import sortable
from jaxsim.loops import when


class Line(NamedTuple):
    """The present rows in increasing order, then the absent ones."""

    order: Int[Array, " n"]
    position: Float[Array, " n"]  # Absent rows stand at 0; nothing may read them.
    present: Int[Array, ""] | int  # How many.


def sort_rows(index: Float[Array, " n"], weights: Array | None, bandwidth: Array) -> Line:
    """Sort rows by index, for smoothing at about `bandwidth` or more."""
    key, count = lax.stop_gradient(index), index.size
    if weights is not None:
        key = jnp.where(weights != 0, key, jnp.inf)
        index = jnp.where(weights != 0, index, 0)
        count = jnp.sum(weights != 0, dtype=jnp.int32)  # type: ignore[assignment]
    if key.dtype == jnp.float64:
        slack = 1e-6 * lax.stop_gradient(bandwidth)
        order = lax.platform_dependent(key, slack, cpu=_packed_order, default=_order)
    else:
        order = _order(key)
    return Line(order, index[order], count)


def _order(key: Array, *_: Array) -> Array:
    return jnp.argsort(key, stable=False, dtype=jnp.int32)


def _packed_order(key: Array, slack: Array) -> Array:
    """Sort integers holding a value's high bits and its row: 5 times faster on CPU.

    Values that differ only in the lost bits may come out swapped. Within `slack` the
    sweeps do not notice; beyond it (a huge offset, say) the plain sort takes over.
    """
    low = (1 << (key.size - 1).bit_length()) - 1
    bits = sortable(lax.bitcast_convert_type(key, jnp.int64))
    packed = lax.sort((bits & ~low) | jnp.arange(key.size), is_stable=False)
    order = (packed & low).astype(jnp.int32)
    swapped = jnp.any(jnp.diff(key[order]) < -slack)
    return when(swapped, lambda _: _order(key), order)

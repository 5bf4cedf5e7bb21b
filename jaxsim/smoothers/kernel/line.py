"""Rows put in order along the index."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core.arrays import sortable
from jaxsim.core.loops import repeat, when


class Line(NamedTuple):
    """The present rows in increasing order, in each group if any; then the absent ones."""

    order: Int[Array, " n"]
    position: Float[Array, " n"]  # Absent rows stand at 0; nothing may read them.
    present: Int[Array, ""] | int  # How many.
    place: Float[Array, " n"]  # For searches: positions with swaps mended, inf if absent.
    middle: Float[Array, ""]  # The median position.
    group: Int[Array, " n"] | None = None  # Rises from 0; no sum crosses from one to the next.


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
    position = index[order]
    # The running maximum mends what swaps the sort may leave between near-ties.
    place = lax.cummax(key[order])
    return Line(order, position, count, place, lax.stop_gradient(position)[count // 2])


def group_rows(line: Line, labels: Int[Array, " n"]) -> Line:
    """Split a line, or each of its groups, by its rows' labels; `order` is of the line's rows."""
    present = jnp.arange(labels.size) < line.present
    labels = jnp.where(present, labels, jnp.where(present, labels, labels[0]).max())
    order = lax.platform_dependent(labels, cpu=_packed_label_order, default=_label_order)
    starts = run_starts(labels[order]) | run_starts(present)
    if line.group is not None:
        starts |= run_starts(line.group[order])
    group = jnp.cumsum(starts, dtype=jnp.int32) - 1
    return Line(order, line.position[order], line.present, line.place[order], line.middle, group)


def unsort(line: Line, rows: Array) -> Array:
    """Put sorted rows back in the order that the line was sorted from."""
    return jnp.zeros_like(rows).at[line.order].set(rows, unique_indices=True)


def run_starts(labels: Array) -> Bool[Array, " n"]:
    """Where each run of equal labels begins."""
    return jnp.pad(labels[1:] != labels[:-1], (1, 0), constant_values=True)


def search(line: Line, points: Array, group: Array | None, side: str) -> Int[Array, " m"]:
    """`searchsorted` along a line, or within each point's group of it."""
    if line.group is None or group is None:
        return jnp.searchsorted(line.place, points, side=side)
    groups, n = line.group, line.place.size
    precedes = jnp.less if side == "left" else jnp.less_equal

    def halve(step: Array, passed: Array) -> Array:
        trial = passed + (1 << (n.bit_length() - 1 - step)).astype(passed.dtype)
        row = jnp.minimum(trial, n) - 1
        before = jnp.where(
            groups[row] == group, precedes(line.place[row], points), groups[row] < group
        )
        return jnp.where(before, row + 1, passed)

    return repeat(n.bit_length(), halve, jnp.zeros(points.shape, jnp.int32))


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


def _label_order(labels: Array) -> Array:
    return jnp.argsort(labels, stable=True, dtype=jnp.int32)


def _packed_label_order(labels: Array) -> Array:
    """Sort integers holding a label and its row, unless a label leaves the row no room."""
    shift = (labels.size - 1).bit_length()
    high = labels.astype(int) << shift
    packed = lax.sort(high | jnp.arange(labels.size), is_stable=False)
    order = (packed & ((1 << shift) - 1)).astype(jnp.int32)
    return when(jnp.any(high >> shift != labels), lambda _: _label_order(labels), order)

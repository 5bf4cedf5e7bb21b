"""Exact kernel sums in linear time, once the rows are sorted.

For a kernel that is a polynomial times an exponential, the moments Σ v·dᵏ·exp(-a·d) of
the rows to one side obey a recursion in the gap to the previous row: a binomial shift,
then a decay. A query reads the moments at its neighbour on each side and shifts them once
more. A row left out is never added and then subtracted, which would cancel at isolated
points.

Arrays here are laid out (side, column, row), where side 0 looks left and side 1 right.
"""

from math import comb
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core.loops import scan
from jaxsim.kernels import Kernel
from jaxsim.smoothers.kernel.line import Line, search
from jaxsim.smoothers.kernel.queries import Queries
from jaxsim.smoothers.kernel.recurrence import recur

_FAR = 1e3  # Bandwidths over which every kernel underflows to 0, in any precision.


class Sums(NamedTuple):
    """moments[j] = Σ K(d)·(d/unit - origin)ʲ·v / mass, with d = (row - query)/h.

    `unit` and `mass` keep the sums near 1 however far a query is from the data. `origin` is
    the nearest row, about which a local variance does not cancel.
    """

    moments: list[Float[Array, "columns m"]]
    origin: Float[Array, " m"]
    unit: Float[Array, " m"]
    mass: Float[Array, " m"]
    nearest: Float[Array, " m"]  # |d| at the nearest row; mass = unit²·exp(-rate·nearest).


class _Frame(NamedTuple):
    """What the nearest rows that count fix for a query. Sums in one frame can be subtracted."""

    nearest: Float[Array, " m"]
    unit: Float[Array, " m"]
    start: Float[Array, " m"]  # The nearest row's position.
    reached: Bool[Array, "2 m"]  # Whether a side has a row within one bandwidth.


class _Neighbours(NamedTuple):
    """The first row that counts on each side."""

    rows: Int[Array, "2 m"]
    exists: Bool[Array, "2 m"]
    beyond: Float[Array, "2 m"]  # How many bandwidths farther it is than the nearest row.
    nearest_row: Int[Array, " m"] | int  # -1 if that row is on another line.


class _Anchors(NamedTuple):
    """Rows whose moments are read, and their outward distances in `Sums.unit`s."""

    rows: Int[Array, "2 m"]
    gap: Float[Array, "2 m"]  # From the query.
    lead: Float[Array, "2 m"]  # From the nearest row.


def kernel_sums(
    line: Line,
    values: Float[Array, "columns n"],
    queries: Queries,
    bandwidth: Array,
    kernel: Kernel,
    orders: int,
) -> Sums:
    """Sum sorted `values` (0 in absent rows) against K(d)·dʲ for each j < `orders`."""
    rows, exists = _locate(line, queries, jnp.stack([queries.below - 1, queries.above]))
    gap = jnp.where(exists, _outward(line.position[rows] - queries.position), 0) / bandwidth
    is_left = exists[0] & ~(exists[1] & (gap[1] < gap[0]))
    nearest = jnp.where(is_left, gap[0], gap[1])
    nearest_row = jnp.where(is_left, rows[0], rows[1])
    unit = 1 + lax.stop_gradient(nearest)
    place, point = line.place[rows], queries.position
    reached = exists & jnp.stack([place[0] > point - bandwidth, place[1] < point + bandwidth])
    frame = _Frame(nearest, unit, line.position[nearest_row], reached)
    sides = _Neighbours(rows, exists, gap - nearest, nearest_row)
    total = _moments(line, values, queries, sides, frame, bandwidth, kernel, orders)
    if queries.own is not None:
        own_line, own = queries.own
        own_rows, exists = _locate(own_line, own, jnp.stack([own.below - 1, own.above]))
        # Measured from the foreign row, as in its sweep; from a far query it would round.
        further = jnp.where(exists, _outward(own_line.position[own_rows] - line.position[rows]), 0)
        sides = _Neighbours(own_rows, exists, sides.beyond + further / bandwidth, -1)
        values = values[:, own_line.order]
        parts = _moments(own_line, values, own, sides, frame, bandwidth, kernel, orders)
        total = [t - part for t, part in zip(total, parts, strict=True)]
    origin = jnp.where(is_left, -nearest, nearest) / unit
    return Sums(total, origin, unit, unit**2 * jnp.exp(-kernel.rate * nearest), nearest)


def _moments(
    line: Line,
    values: Array,
    queries: Queries,
    sides: _Neighbours,
    frame: _Frame,
    bandwidth: Array,
    kernel: Kernel,
    orders: int,
) -> list[Array]:
    """`Sums.moments` over each query's neighbours and the rows behind them."""
    rows, nearest, unit = sides.rows, frame.nearest, frame.unit
    beyond = jnp.minimum(jnp.where(sides.exists, sides.beyond, _FAR), _FAR)
    reach = jnp.minimum(nearest, _FAR)
    steps = _steps(line, bandwidth)
    values = jnp.stack([values, values[:, ::-1]])

    def anchor(rows: Array, exists: Array) -> _Anchors:
        def distance(start: Array, counts: Array) -> Array:
            outward = jnp.where(counts, _outward(line.position[rows] - start), 0)
            return jnp.minimum(outward / bandwidth / unit, _FAR)

        lead = distance(frame.start, exists & (rows != sides.nearest_row))
        return _Anchors(rows, distance(queries.position, exists), lead)

    neighbours = anchor(rows, sides.exists)

    def term(rate: Array | float, polynomial: tuple[Array | float, ...]) -> list[Array]:
        """Sums for polynomial(d)·exp(-rate·d), relative to the tail at the nearest row."""
        state = _sweep(steps, jnp.exp(-rate * steps), values, len(polynomial) + orders - 1)
        scale = jnp.exp(-rate * beyond - (rate - kernel.rate) * reach)
        return _combine(_read(state, rows), neighbours, scale, polynomial, unit)

    total = term(kernel.rate, kernel.polynomial)
    if waves := kernel.waves(values.dtype):

        def add_wave(total: list[Array], wave: Array) -> tuple[list[Array], None]:
            parts = term(wave[0], (wave[1],))
            return [t + part.real for t, part in zip(total, parts, strict=True)], None

        table = jnp.asarray(waves, jnp.result_type(values.dtype, jnp.complex64))
        total = scan(add_wave, total, table)[0]
    if kernel.window:
        scale = jnp.exp(kernel.rate * jnp.minimum(nearest, 2.0))
        size = len(kernel.window) + orders - 1
        for held, ends, counts in _window(line, values, queries, frame.reached, bandwidth, size):
            parts = _combine(held, anchor(ends, counts), scale * counts, kernel.window, unit)
            total = [t + part for t, part in zip(total, parts, strict=True)]
    return total


def _locate(line: Line, queries: Queries, rows: Array) -> tuple[Array, Array]:
    """`rows` moved into bounds, and which of them are present and in the query's group."""
    exists = (rows >= 0) & (rows < line.present)
    rows = jnp.clip(rows, 0, line.position.size - 1)
    return rows, exists if line.group is None else exists & (line.group[rows] == queries.group)


def _joined(line: Line) -> Array:
    """Whether a sweep runs on from each row to the next."""
    inside = jnp.arange(1, line.position.size) < line.present
    return inside if line.group is None else inside & (line.group[1:] == line.group[:-1])


def _outward(offset: Array) -> Array:
    """Distances from signed offsets; unlike abs, smooth where rows are tied."""
    return offset * jnp.array([[-1], [1]], offset.dtype)


def _steps(line: Line, bandwidth: Array) -> Array:
    """Each row's gap to the one before it in each sweep; _FAR where a sweep starts."""
    gaps = jnp.where(_joined(line), jnp.minimum(jnp.diff(line.position) / bandwidth, _FAR), _FAR)
    return jnp.pad(jnp.stack([gaps, gaps[::-1]]), ((0, 0), (1, 0)), constant_values=_FAR)


def _sweep(steps: Array, decay: Array, values: Array, size: int) -> list[Array]:
    """Moments 0 to size - 1 about each row, over that row and those before it."""
    steps, decay = steps[:, None], decay[:, None]
    state = [recur(decay, values.astype(decay.dtype))]
    for k in range(1, size):
        carried = sum(
            comb(k, j) * steps ** (k - j) * jnp.pad(m[..., :-1], ((0, 0), (0, 0), (1, 0)))
            for j, m in enumerate(state)
        )
        state.append(recur(decay, decay * carried))
    return state


def _read(state: list[Array], rows: Array) -> list[Array]:
    """The moments that each sweep holds at its one of `rows`."""
    rows = jnp.stack([rows[0], state[0].shape[-1] - 1 - rows[1]])[:, None]
    return [jnp.take_along_axis(m, rows, axis=-1, mode="promise_in_bounds") for m in state]


def _combine(
    held: list[Array],
    anchors: _Anchors,
    scale: Array,
    polynomial: tuple[Array | float, ...],
    unit: Array,
) -> list[Array]:
    """Weight the moments about the anchors by the kernel, move them, and add the two sides."""
    held = [m * (1 / unit) ** j for j, m in enumerate(held)]
    gap, lead, terms = anchors.gap[:, None], anchors.lead[:, None], len(polynomial)
    scaled = [c * scale[:, None] * (1 / unit) ** (2 - k) for k, c in enumerate(polynomial)]
    expanded = [
        sum(comb(k, i) * scaled[k] * gap ** (k - i) for k in range(i, terms)) for i in range(terms)
    ]
    orders = range(len(held) - terms + 1)
    weighted = [sum(c * held[i + j] for i, c in enumerate(expanded)) for j in orders]
    moved = [sum(comb(j, i) * lead ** (j - i) * weighted[i] for i in range(j + 1)) for j in orders]
    return [m[1] + (-1) ** j * m[0] for j, m in enumerate(moved)]  # type: ignore[index]


def _window(
    line: Line, values: Array, queries: Queries, reached: Array, bandwidth: Array, size: int
) -> list[tuple[list[Array], Array, Array]]:
    """The rows within one bandwidth of each query, as (moments, anchor rows, which count).

    Cut the line into cells one bandwidth wide, and restart the sweeps in each. Half a
    window is then the near part of the query's own cell plus the near part of the next,
    and no two running sums are ever subtracted. A side that is `reached` takes the next
    cell's part whole, with any rows that the query skips: a cluster's own line does the same.
    """
    cell = jnp.floor((line.place - line.middle) / bandwidth)
    own = jnp.floor((queries.position - line.middle) / bandwidth)
    same = (cell[1:] == cell[:-1]) & _joined(line)
    keep = jnp.pad(jnp.stack([same, same[::-1]]), ((0, 0), (1, 0)))
    state = _sweep(_steps(line, bandwidth), keep.astype(values.dtype), values, size)

    rows, exists = _locate(line, queries, jnp.stack([queries.below - 1, queries.above]))
    near = _read(state, rows), rows, exists & (cell[rows] == own)

    first = search(line, queries.position - bandwidth, queries.group, "right")
    last = search(line, queries.position + bandwidth, queries.group, "left") - 1
    rows, exists = _locate(line, queries, jnp.stack([first, last]))
    # From a window's far edge it is the opposite sweep that points at the query.
    held = [(-1) ** k * m[::-1] for k, m in enumerate(_read(state, rows[::-1]))]
    return [near, (held, rows, exists & reached & (cell[rows] != own))]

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
from jaxtyping import Array, Float, Int

from jaxsim.kernels import Kernel
from jaxsim.smoothing.line import Line
from jaxsim.smoothing.recurrence import recur

_FAR = 1e3  # Bandwidths over which every kernel underflows to 0, in any precision.


class Queries(NamedTuple):
    """Where to evaluate, and which sorted rows count: [0, below) and [above, count)."""

    position: Float[Array, " m"]
    below: Int[Array, " m"]
    above: Int[Array, " m"]


class Sums(NamedTuple):
    """moments[j] = Σ K(d)·(d/unit)ʲ·v / mass, with d = (row - query)/h.

    `unit` and `mass` keep the sums near 1 however far a query is from the data.
    """

    moments: list[Float[Array, "columns m"]]
    unit: Float[Array, " m"]
    mass: Float[Array, " m"]


def kernel_sums(
    line: Line,
    values: Float[Array, "columns n"],
    queries: Queries,
    bandwidth: Array,
    kernel: Kernel,
    orders: int,
) -> Sums:
    """Sum sorted `values` (0 in absent rows) against K(d)·dʲ for each j < `orders`."""
    rows = jnp.stack([queries.below - 1, queries.above])
    exists = (rows >= 0) & (rows < line.present)
    rows = jnp.clip(rows, 0, line.position.size - 1)
    gap = jnp.where(exists, _outward(line.position[rows] - queries.position), 0) / bandwidth
    nearest = jnp.where(exists[0] & ~(exists[1] & (gap[1] < gap[0])), gap[0], gap[1])
    beyond = jnp.minimum(jnp.where(exists, gap - nearest, _FAR), _FAR)
    unit = 1 + lax.stop_gradient(nearest)
    reach = jnp.minimum(nearest, _FAR)
    steps = _steps(line, bandwidth)
    values = jnp.stack([values, values[:, ::-1]])

    def term(rate: Array | float, polynomial: tuple[Array | float, ...]) -> list[Array]:
        """Sums for polynomial(d)·exp(-rate·d), relative to the tail at the nearest row."""
        state = _sweep(steps, _decay(steps, rate), values, len(polynomial) + orders - 1)
        scale = jnp.exp(-rate * beyond - (rate - kernel.rate) * reach)
        read = _read(state, rows, jnp.minimum(gap, nearest + _FAR), unit, scale)
        return _combine(read, polynomial, unit, orders)

    total = term(kernel.rate, kernel.polynomial)
    if waves := kernel.waves(values.dtype):

        def add_wave(total: list[Array], wave: Array) -> tuple[list[Array], None]:
            parts = term(wave[0], (wave[1],))
            return [t + part.real for t, part in zip(total, parts, strict=True)], None

        table = jnp.asarray(waves, jnp.result_type(values.dtype, jnp.complex64))
        total = lax.scan(add_wave, total, table)[0]
    if kernel.window:
        scale = jnp.exp(kernel.rate * jnp.minimum(nearest, 2.0))
        size = len(kernel.window) + orders - 1
        read = _window(line, values, queries, bandwidth, size, unit, scale)
        parts = _combine(read, kernel.window, unit, orders)
        total = [t + part for t, part in zip(total, parts, strict=True)]
    return Sums(total, unit, unit**2 * jnp.exp(-kernel.rate * nearest))


def _outward(offset: Array) -> Array:
    """Distances from signed offsets; unlike abs, smooth where rows are tied."""
    return offset * jnp.array([[-1], [1]], offset.dtype)


def _steps(line: Line, bandwidth: Array) -> Array:
    """Each row's gap to the one before it in each sweep; _FAR where a sweep starts."""
    inside = jnp.arange(1, line.position.size) < line.present
    gaps = jnp.where(inside, jnp.minimum(jnp.diff(line.position) / bandwidth, _FAR), _FAR)
    return jnp.pad(jnp.stack([gaps, gaps[::-1]]), ((0, 0), (1, 0)), constant_values=_FAR)


def _decay(steps: Array, rate: Array | float) -> Array:
    return jnp.exp(-rate * steps)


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


def _read(state: list[Array], rows: Array, gap: Array, unit: Array, scale: Array) -> list[Array]:
    """Shift the moments held at `rows` by `gap`, and express distances in `unit`s."""
    rows = jnp.stack([rows[0], state[0].shape[-1] - 1 - rows[1]])[:, None]
    held = [
        jnp.take_along_axis(m, rows, axis=-1, mode="promise_in_bounds") * (1 / unit) ** j
        for j, m in enumerate(state)
    ]
    gap, scale = (gap / unit)[:, None], scale[:, None]
    return [
        scale * sum((comb(k, j) * gap ** (k - j) * held[j] for j in range(k)), held[k])
        for k in range(len(state))
    ]


def _combine(
    read: list[Array], polynomial: tuple[Array | float, ...], unit: Array, orders: int
) -> list[Array]:
    """Weight one-sided moments by the kernel's polynomial and add the two sides."""
    sums = []
    for j in range(orders):
        sides = sum(c * (1 / unit) ** (2 - k) * read[k + j] for k, c in enumerate(polynomial))
        sums.append(sides[1] + (-1) ** j * sides[0])  # type: ignore[index]
    return sums


def _window(
    line: Line,
    values: Array,
    queries: Queries,
    bandwidth: Array,
    size: int,
    unit: Array,
    scale: Array,
) -> list[Array]:
    """One-sided moments of the rows within one bandwidth of each query.

    Cut the line into cells one bandwidth wide, and restart the sweeps in each. Half a
    window is then the near part of the query's own cell plus the near part of the next,
    and no two running sums are ever subtracted.
    """
    n = line.position.size
    present = jnp.arange(n) < line.present
    origin = line.position[line.present // 2]
    # The running maximum mends what swaps the sort may leave between near-ties.
    place = lax.cummax(jnp.where(present, lax.stop_gradient(line.position), jnp.inf))
    cell = jnp.floor((place - origin) / bandwidth)
    own = jnp.floor((queries.position - origin) / bandwidth)
    same = cell[1:] == cell[:-1]
    keep = jnp.pad(jnp.stack([same, same[::-1]]), ((0, 0), (1, 0))) & jnp.stack(
        [present, present[::-1]]
    )
    state = _sweep(_steps(line, bandwidth), keep.astype(values.dtype), values, size)

    def part(rows: Array, *, in_own_cell: bool) -> list[Array]:
        exists = (rows >= 0) & (rows < line.present)
        exists &= jnp.stack([rows[0] < queries.below, rows[1] >= queries.above])
        rows = jnp.clip(rows, 0, n - 1)
        exists &= (cell[rows] == own) == in_own_cell
        gap = jnp.where(exists, _outward(line.position[rows] - queries.position), 0) / bandwidth
        factor = jnp.where(exists, scale, 0)
        if in_own_cell:
            return _read(state, rows, gap, unit, factor)
        # From a window's far edge it is the opposite sweep that points at the query.
        inward = [(-1) ** k * m for k, m in enumerate(state)]
        return [m[::-1] for m in _read(inward, rows[::-1], gap[::-1], unit, factor[::-1])]

    first = jnp.searchsorted(place, queries.position - bandwidth, side="right")
    last = jnp.searchsorted(place, queries.position + bandwidth, side="left") - 1
    near = part(jnp.stack([queries.below - 1, queries.above]), in_own_cell=True)
    far = part(jnp.stack([first, last]), in_own_cell=False)
    return [a + b for a, b in zip(near, far, strict=True)]

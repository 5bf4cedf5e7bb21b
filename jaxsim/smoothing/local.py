"""Nadaraya-Watson and local linear estimates along one index."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsim import kernels
from jaxsim.arrays import as_float, as_positive, as_vector, blank_absent, check_choice
from jaxsim.records import Smoothed
from jaxsim.smoothing.line import Line, sort_rows
from jaxsim.smoothing.sums import Queries, Sums, kernel_sums

_LEVER = 1e-4  # A local line is trusted up to 1/√_LEVER local standard deviations away.


def check_smoother(kernel: str, degree: int) -> None:
    """Refuse an unknown kernel or degree."""
    check_choice("kernel", kernel, kernels.KERNELS)
    check_choice("degree", degree, (0, 1))


def smooth(
    index: ArrayLike,
    y: ArrayLike,
    bandwidth: ArrayLike,
    *,
    at: ArrayLike | None = None,
    leave_one_out: bool = False,
    kernel: str = "matern",
    degree: int = 0,
    weights: ArrayLike | None = None,
) -> Smoothed:
    """Estimate E[y | index] by kernel smoothing, in O(n log n) time and linear memory.

    At a point v, fit a constant or a line to y by least squares with weights
    w_j·K((index_j - v)/bandwidth). Twice differentiable in every array argument.

    Args:
        index: Shape (n,).
        y: Shape (n,), or (n, k) for k columns at once.
        bandwidth: Positive, in the units of `index`.
        at: Points to estimate at, of shape (m,) or a scalar; by default `index` itself.
        leave_one_out: Estimate at each row from the other rows only.
        kernel: "matern", "gaussian" or "epanechnikov".
        degree: 0 for Nadaraya-Watson, 1 for local linear. The slope is always local linear.
        weights: Shape (n,), not negative. A row of weight 0 is absent, whatever it holds.
    """
    check_smoother(kernel, degree)
    index, y = as_vector("index", index), as_float("y", y)
    if y.ndim not in (1, 2) or y.shape[0] != index.size or y.size == 0:
        raise ValueError(
            f"`y` must have one row for each of the {index.size} in `index`, "
            f"and at least one, but has shape {y.shape}."
        )
    if at is not None:
        if leave_one_out:
            raise ValueError("New points have no own row: give `at` or `leave_one_out`, not both.")
        at = as_float("at", at)
        at = at if at.ndim == 0 else as_vector("at", at)
    if weights is not None:
        weights = as_vector("weights", weights, index.size)
    bandwidth = as_positive("bandwidth", bandwidth)
    return _smooth(index, y, bandwidth, at, weights, bool(leave_one_out), kernel, int(degree))


@partial(jax.jit, static_argnums=(5, 6, 7))
def _smooth(
    index: Array,
    y: Array,
    bandwidth: Array,
    at: Array | None,
    weights: Array | None,
    leave_one_out: bool,
    kernel: str,
    degree: int,
) -> Smoothed:
    n = index.size
    line = sort_rows(index, weights, bandwidth)
    values = sorted_values(line, y.reshape(n, -1), weights)
    rank = jnp.arange(n, dtype=jnp.int32)
    points = index[line.order] if at is None else at.ravel()
    finite = jnp.isfinite(points)
    points = jnp.where(finite, points, 0)
    total = values[0].sum()

    below, above = rank + (not leave_one_out), rank + 1
    if at is not None or weights is not None:
        present = rank < line.present
        found = jnp.searchsorted(jnp.where(present, line.position, jnp.inf), points)
        below = jnp.where(present, below, found) if at is None else found
        above = jnp.where(present, above, found) if at is None else found
    if leave_one_out:
        total = total - values[0]

    shape = kernels.KERNELS[kernel]
    sums = kernel_sums(line, values, Queries(points, below, above), bandwidth, shape, 3)
    mean, line_value, slope = _local_line(sums)
    density = sums.moments[0][0] * sums.mass / (total * bandwidth * shape.integral)
    valid = is_valid(line, values, bandwidth)

    def finish(result: Array, columns: tuple[int, ...]) -> Array:
        # An absent row may hold anything, and gets 0; a new point that is not finite, NaN.
        result = jnp.where(finite, result, 0 if at is None else jnp.nan)
        result = jnp.where(valid, result, jnp.nan).T
        if at is None:
            result = jnp.zeros_like(result).at[line.order].set(result, unique_indices=True)
        return result.reshape((index if at is None else at).shape + columns)

    return Smoothed(
        value=finish(line_value if degree else mean, y.shape[1:]),
        slope=finish(slope / (sums.unit * bandwidth), y.shape[1:]),
        density=finish(density, ()),
    )


def sorted_values(line: Line, y: Float[Array, "n k"], weights: Array | None) -> Array:
    """The rows w and w·y, in sorted order, with the largest weight scaled to 1."""
    columns = jnp.concatenate([jnp.ones_like(y[:, :1]), blank_absent(y, weights)], axis=1)
    if weights is not None:
        scaled = blank_absent(weights, weights) / lax.stop_gradient(weights.max())
        columns = columns * scaled[:, None]
    return columns[line.order].T


def leave_out(
    index: Float[Array, " n"],
    y: Float[Array, " n"],
    weights: Array | None,
    cluster: Int[Array, " n"] | None,
    least_bandwidth: Array,
    kernel: str,
    degree: int,
) -> tuple[Int[Array, " n"], Callable[[Array], tuple[Array, Array]]]:
    """Sort once, for estimates of each row from the other rows, or from the other clusters.

    Returns the rows' order, and a function from a bandwidth to the local mean and the
    estimate of `degree` in that order: the criteria's short path.
    """
    if cluster is not None:
        raise NotImplementedError
    line = sort_rows(index, weights, least_bandwidth)
    values = sorted_values(line, y[:, None], weights)
    rank = jnp.arange(index.size, dtype=jnp.int32)
    present = rank < line.present
    position = jnp.where(present, line.position, line.position[0])
    queries = Queries(position, jnp.where(present, rank, 1), rank + 1)

    def fit(bandwidth: Array) -> tuple[Array, Array]:
        shape = kernels.KERNELS[kernel]
        sums = kernel_sums(line, values, queries, bandwidth, shape, 1 + 2 * degree)
        mean, value = _local_line(sums)[:2] if degree else (_normalised(sums)[0][1:],) * 2
        valid = is_valid(line, values, bandwidth)
        return jnp.where(valid, mean[0], jnp.nan), jnp.where(valid, value[0], jnp.nan)

    return line.order, fit


def leave_one_out_fit(
    line: Line, values: Array, bandwidth: Array, kernel: str, degree: int
) -> Float[Array, " n"]:
    """Leave-one-out estimates of one column, in sorted order: the criteria's short path."""
    rank = jnp.arange(line.order.size, dtype=jnp.int32)
    # Absent rows read the first row, so that they stay finite; they carry no weight.
    present = rank < line.present
    position = jnp.where(present, line.position, line.position[0])
    queries = Queries(position, jnp.where(present, rank, 1), rank + 1)
    sums = kernel_sums(line, values, queries, bandwidth, kernels.KERNELS[kernel], 1 + 2 * degree)
    fitted = _local_line(sums)[1] if degree else _normalised(sums)[0][1:]
    return fitted[0]


def is_valid(line: Line, values: Array, bandwidth: Array) -> Array:
    """Whether the smoother's input is usable; compiled code answers the rest with NaN."""
    return (bandwidth > 0) & jnp.all((values[0] >= 0) & jnp.isfinite(line.position))


def _normalised(sums: Sums) -> list[Array]:
    # Dividing by a constant first keeps the quotient rule's squares in float32's range.
    size = lax.stop_gradient(sums.moments[0][0])
    return [(m / size) / (sums.moments[0][0] / size) for m in sums.moments]


def _local_line(sums: Sums) -> tuple[Array, Array, Array]:
    """The local mean, and the local line's value and slope."""
    zeroth, first, second = _normalised(sums)
    mean, centre = zeroth[1:], sums.origin + first[0]
    variance = second[0] - first[0] ** 2
    # Far from its rows a local line has too long a lever, and flattens towards the local
    # mean. The hinge is twice differentiable, and exactly 0 for an ordinary point.
    least = _LEVER * centre**2 + jnp.finfo(centre.dtype).eps ** 1.5
    variance = variance + least * jnp.maximum(1 - variance / least, 0) ** 3
    slope = (first[1:] - first[0] * mean) / variance
    return mean, mean - centre * slope, slope

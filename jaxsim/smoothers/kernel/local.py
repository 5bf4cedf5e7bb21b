"""Nadaraya-Watson and local linear estimates along one index."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsim import kernels
from jaxsim.core import tuning
from jaxsim.core.arrays import (
    as_float,
    as_positive,
    as_vector,
    blank_absent,
    check_choice,
)
from jaxsim.core.clusters import MISSING, as_cluster
from jaxsim.core.programs import program
from jaxsim.core.records import record
from jaxsim.smoothers.kernel.line import Line, sort_rows, unsort
from jaxsim.smoothers.kernel.queries import Queries, all_rows, other_rows
from jaxsim.smoothers.kernel.sums import Sums, kernel_sums


@record
class Smoothed:
    """A kernel estimate at m points, from `smooth`.

    Attributes:
        value: Of the mean.
        slope: Of its derivative.
        density: Of the index's density.

    Example:
        >>> print(jaxsim.smooth(x[:, 0], y, 0.1, at=0.0).density.round(1))
        0.4
    """

    value: Float[Array, "m ..."]
    slope: Float[Array, "m ..."]
    density: Float[Array, " m"]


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
    cluster: ArrayLike | None = None,
) -> Smoothed:
    """Estimate E[y | index] by kernel smoothing, in O(n log n) time and linear memory.

    At a point v, fit a constant or a line to y by least squares with weights w_j·K((index_j -
    v)/bandwidth). Twice differentiable in every array argument.

    Args:
        index: Shape (n,).
        y: Shape (n,), or (n, k) for k columns at once.
        bandwidth: Positive, in the units of `index`.
        at: Points to estimate at, of shape (m,) or a scalar; by default `index` itself.
        leave_one_out: Estimate at each row from the other rows only.
        kernel: "matern", "gaussian" or "epanechnikov".
        degree: 0 for Nadaraya-Watson, 1 for local linear. The slope is always local linear.
        weights: Shape (n,), not negative. A row of weight 0 is absent, whatever it holds.
        cluster: Labels of shape (n,). With them `leave_one_out` leaves out the row's whole
            cluster, and absent rows get 0. A missing label, or one cluster only, gives NaN.

    Returns:
        A `Smoothed`.

    Example:
        >>> print(jaxsim.smooth(x[:, 0], 2 * x[:, 0], 0.1, at=1.0).slope.round(1))
        2.0

    Source:
        Nadaraya (1964) and Watson (1964); Geenens and Delecroix (2005), section 3.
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
    if cluster is not None and not leave_one_out:
        raise ValueError("`cluster` says which rows to leave out: give `leave_one_out` with it.")
    bandwidth, cluster = as_positive("bandwidth", bandwidth), as_cluster(cluster, index.size)
    return _smooth(
        index, y, bandwidth, at, weights, cluster, bool(leave_one_out), kernel, int(degree)
    )


@program(6, 7, 8)
def _smooth(
    index: Array,
    y: Array,
    bandwidth: Array,
    at: Array | None,
    weights: Array | None,
    cluster: Array | None,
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

    present = rank < line.present
    if at is not None:
        queries = all_rows(line, points)
    elif cluster is not None:
        queries, finite = other_rows(line, cluster), present
    else:
        queries = Queries(points, rank + (not leave_one_out), rank + 1)
        if weights is not None:
            found = all_rows(line, points).below
            below, above = (jnp.where(present, r, found) for r in (queries.below, queries.above))
            queries = Queries(points, below, above)
    if leave_one_out:
        total = total - _own_weight(queries, values[0])

    shape = kernels.KERNELS[kernel]
    sums = kernel_sums(line, values, queries, bandwidth, shape, 3)
    mean, line_value, slope = _local_line(sums)
    density = sums.moments[0][0] * sums.mass / (total * bandwidth * shape.integral)
    valid = is_valid(line, values, bandwidth, cluster)

    def finish(result: Array, columns: tuple[int, ...]) -> Array:
        # An absent row may hold anything, and gets 0; a new point that is not finite, NaN.
        result = jnp.where(finite, result, 0 if at is None else jnp.nan)
        result = jnp.where(valid, result, jnp.nan).T
        if at is None:
            result = unsort(line, result)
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
    line = sort_rows(index, weights, least_bandwidth)
    values = sorted_values(line, y[:, None], weights)
    queries = other_rows(line, cluster)

    def fit(bandwidth: Array) -> tuple[Array, Array]:
        shape = kernels.KERNELS[kernel]
        sums = kernel_sums(line, values, queries, bandwidth, shape, 1 + 2 * degree)
        mean, value = _local_line(sums)[:2] if degree else (_normalised(sums)[0][1:],) * 2
        valid = is_valid(line, values, bandwidth, cluster)
        return jnp.where(valid, mean[0], jnp.nan), jnp.where(valid, value[0], jnp.nan)

    return line.order, fit


def row_sums(
    line: Line, values: Float[Array, "k n"], width: Array, kernel: str, orders: int = 1
) -> list[Float[Array, "k n"]]:
    """Σ_j K(d)·dᵐ·values_j at each sorted row i, its own term included, for each m < `orders`.

    Here d = (u_j - u_i)/width and K has standard deviation 1. Absent rows' values must be 0.
    """
    shape, rank = kernels.KERNELS[kernel], jnp.arange(line.order.size, dtype=jnp.int32)
    row = jnp.minimum(rank, line.present - 1)
    group = None if line.group is None else line.group[row]
    queries = Queries(line.position[row], row + 1, row + 1, group)
    sums = kernel_sums(line, values, queries, width / shape.sd, shape, orders)
    return [moment / shape.sd**m for m, moment in enumerate(sums.moments)]


def is_valid(line: Line, values: Array, bandwidth: Array, cluster: Array | None = None) -> Array:
    """Whether the smoother's input is usable; compiled code answers the rest with NaN."""
    valid = (bandwidth > 0) & jnp.all((values[0] >= 0) & jnp.isfinite(line.position))
    if cluster is None:
        return valid
    labels, present = cluster[line.order], jnp.arange(cluster.size) < line.present
    return (
        valid
        & jnp.all(labels != MISSING, where=present)
        & jnp.any(labels != labels[0], where=present)
    )


def _own_weight(queries: Queries, weights: Array) -> Array:
    """The weight that each row leaves out: its own, or its cluster's."""
    if queries.own is None:
        return weights
    line, own = queries.own
    return jnp.zeros_like(weights).at[line.group].add(weights[line.order])[own.group]


def per_weight(moment: Array, sums: Sums) -> Array:
    """Divide by the sum of the weights, which are the first column of `sums`."""
    # Dividing by a constant first keeps the quotient rule's squares in float32's range.
    size = lax.stop_gradient(sums.moments[0][0])
    return (moment / size) / (sums.moments[0][0] / size)


def _normalised(sums: Sums) -> list[Array]:
    return [per_weight(m, sums) for m in sums.moments]


def _local_line(sums: Sums) -> tuple[Array, Array, Array]:
    """The local mean, and the local line's value and slope."""
    zeroth, first, second = _normalised(sums)
    mean, centre = zeroth[1:], sums.origin + first[0]
    variance = second[0] - first[0] ** 2
    # Far from its rows a local line has too long a lever, and flattens towards the local
    # mean. The hinge is twice differentiable, and exactly 0 for an ordinary point.
    least = tuning.LONGEST_LEVER**-2 * centre**2 + jnp.finfo(centre.dtype).eps ** 1.5
    variance = variance + least * jnp.maximum(1 - variance / least, 0) ** 3
    slope = (first[1:] - first[0] * mean) / variance
    return mean, mean - centre * slope, slope

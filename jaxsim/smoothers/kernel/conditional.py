"""The kernel density of y given the index.

The estimate is the Nadaraya-Watson mean of a Gaussian kernel in y, whose standard deviation
is `response_bandwidth`. If that is 0, y is discrete and densities are probabilities.
Invalid input gives NaN.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.core import tuning
from jaxsim.core.arrays import blank_absent
from jaxsim.core.loops import scan
from jaxsim.kernels import KERNELS
from jaxsim.smoothers.kernel.line import Line, group_rows, sort_rows, unsort
from jaxsim.smoothers.kernel.local import is_valid, per_weight, sorted_values
from jaxsim.smoothers.kernel.queries import all_rows, other_rows
from jaxsim.smoothers.kernel.response import Response, factors, nodes, tile
from jaxsim.smoothers.kernel.sums import kernel_sums


def leave_out_density(
    index: Float[Array, " n"],
    y: Float[Array, " n"],
    weights: Array | None,
    cluster: Int[Array, " n"] | None,
    least_bandwidth: Array,
    kernel: str,
) -> Callable[[Array, Array], Float[Array, " n"]]:
    """Sort once, for the density at each row from the other rows, or from the other clusters.

    Returns a function of the bandwidth and the response bandwidth; absent rows get 0.
    The kernel in y is summed over nodes, with an error near 2e-5 of its peak.
    """
    shape = KERNELS[kernel]
    line, y, values = _sorted(index, y, weights, least_bandwidth)
    weight, queries = values[0], other_rows(line, cluster)
    labels = None if cluster is None else cluster[line.order]
    ys = _sort_response(line, y, weights)
    y_rank = unsort(ys, jnp.arange(y.size, dtype=jnp.int32))
    batches = nodes(y.dtype).reshape((1, -1, 1) if y.size <= tuning.CACHED_ROWS else (-1, 1, 1))

    def density(bandwidth: Array, response_bandwidth: Array) -> Array:
        response = Response.of(response_bandwidth)
        whole = kernel_sums(line, weight[None], queries, bandwidth, shape, 1)

        def tiling(block: tuple[Array, Array]) -> Array:
            """The kernel sums over one tiling's nodes, as multiples of `whole.mass`."""
            label, offset = block
            grouped = group_rows(line, label[y_rank])
            rows = grouped.order
            offset, others = offset[y_rank[rows]], other_rows(grouped, labels)
            w, nearest, unit = weight[rows], whole.nearest[rows], whole.unit[rows]

            @partial(jax.checkpoint, prevent_cse=False)
            def add(total: Array, batch: Array) -> tuple[Array, None]:
                own = factors(offset, batch, response)
                part = kernel_sums(grouped, own * w, others, bandwidth, shape, 1)
                # A block's nearest row is never the nearer, but a row alone in it reports 0.
                further = jnp.maximum(part.nearest - nearest, -1)
                mass = jnp.exp(2 * jnp.log(part.unit / unit) - shape.rate * further)
                return total + mass * jnp.sum(own * part.moments[0], axis=0), None

            return unsort(grouped, scan(add, jnp.zeros_like(w), batches)[0])

        joint = lax.map(tiling, tile(ys, response)).sum(0)
        # Subtracting a cluster's own rows can leave a rounding error below 0.
        result = jnp.where(joint > 0, per_weight(joint, whole), 0)
        valid = _is_valid(line, values, bandwidth, response_bandwidth, cluster)
        return jnp.where(valid, blank_absent(unsort(line, result), weights), jnp.nan)

    return density


@partial(jax.jit, static_argnames="kernel")
def density_at(
    index: Float[Array, " n"],
    y: Float[Array, " n"],
    weights: Array | None,
    bandwidth: Array,
    response_bandwidth: Array,
    kernel: str,
    points: Float[Array, " m"],
    values: Float[Array, " k"],
) -> Float[Array, "m k"]:
    """The density from all rows, at each of the index's `points` and y's `values`."""
    line, y, columns = _sorted(index, y, weights, bandwidth)
    means = _smoother(line, columns[0], bandwidth, kernel, points)
    response, k = Response.of(response_bandwidth), values.size
    width = max(min(k, tuning.AT_ONCE), 1)
    batches = jnp.pad(values, (0, -k % width)).reshape(-1, width, 1)
    result = lax.map(jax.checkpoint(lambda batch: means(response.density(batch - y))), batches)
    valid = _is_valid(line, columns, bandwidth, response_bandwidth) & ~jnp.isnan(values)
    result = jnp.maximum(lax.collapse(result, 0, 2)[:k].T, 0)
    return jnp.where(valid & jnp.isfinite(points)[:, None], result, jnp.nan)


def _sorted(
    index: Array, y: Array, weights: Array | None, bandwidth: Array
) -> tuple[Line, Array, Array]:
    """The line, and y and `sorted_values` along it."""
    line = sort_rows(index, weights, bandwidth)
    return line, blank_absent(y, weights)[line.order], sorted_values(line, y[:, None], weights)


def _sort_response(line: Line, y: Array, weights: Array | None) -> Line:
    """The line's rows in the exact order of y."""
    return sort_rows(y, None if weights is None else weights[line.order], jnp.zeros((), y.dtype))


def _smoother(
    line: Line, weight: Array, bandwidth: Array, kernel: str, points: Array
) -> Callable[[Float[Array, "k n"]], Float[Array, "k m"]]:
    """Search once, for the local means of any sorted columns at `points`."""
    queries = all_rows(line, jnp.where(jnp.isfinite(points), points, 0))

    def means(columns: Array) -> Array:
        values = weight * jnp.pad(columns, ((1, 0), (0, 0)), constant_values=1)
        sums = kernel_sums(line, values, queries, bandwidth, KERNELS[kernel], 1)
        return per_weight(sums.moments[0][1:], sums)

    return means


def _is_valid(
    line: Line,
    values: Array,
    bandwidth: Array,
    response_bandwidth: Array,
    cluster: Array | None = None,
) -> Array:
    usable = jnp.isfinite(values).all() & (response_bandwidth >= 0) & (response_bandwidth < jnp.inf)
    return usable & is_valid(line, values, bandwidth, cluster)

"""Cluster labels: from whatever users hold to the numbers 0, 1, 2, ..."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

MISSING = np.iinfo(np.int32).min


def as_cluster(labels: ArrayLike | None, size: int) -> Int[Array, " n"] | None:
    """Integers that are equal where the labels are, with `MISSING` for NaN and None."""
    if labels is None:
        return None
    labels = labels if isinstance(labels, jax.Array) else np.asarray(labels)
    if labels.shape not in ((size,), (size, 1)):
        raise ValueError(f"`cluster` must have shape ({size},), but has shape {labels.shape}.")
    labels = labels.ravel()
    if isinstance(labels, np.ndarray):  # On the host, where 64-bit labels keep all their bits.
        missing = (labels != labels) | (labels.dtype == object and np.equal(labels, None))  # type: ignore[call-overload]
        codes = np.unique(labels.astype(str) if labels.dtype == object else labels, False, True)[1]
        return jax.device_put(np.where(missing, MISSING, codes).astype(np.int32))
    if jnp.issubdtype(labels.dtype, jnp.floating):
        bits = lax.bitcast_convert_type(labels, jnp.dtype(f"int{8 * labels.dtype.itemsize}"))
        return jnp.where(jnp.isnan(labels), MISSING, jnp.where(labels == 0, 0, bits))
    return labels.astype(int)


def renumber(cluster: Int[Array, " n"], weights: Array | None) -> Int[Array, " n"]:
    """Number the present rows' clusters from 0, in order of appearance; absent rows get 0."""
    n = cluster.size
    rows = jnp.arange(n, dtype=jnp.int32)
    present = jnp.ones(n, bool) if weights is None else weights != 0
    codes = jnp.unique(cluster, return_inverse=True, size=n)[1]
    first = jax.ops.segment_min(jnp.where(present, rows, n), codes, n)[codes]
    return jnp.where(present, jnp.cumsum(first == rows, dtype=jnp.int32)[first] - 1, 0)


def unit_numbers(weights: Array, cluster: Int[Array, " n"] | None) -> Int[Array, " n"]:
    """Each row's cluster, or else its number among those present, which padding does not change."""
    if cluster is not None:
        return cluster
    return jnp.maximum(jnp.cumsum(weights != 0, dtype=jnp.int32) - 1, 0)


def cluster_sums(rows: Array, cluster: Int[Array, " n"]) -> Array:
    """Sum rows by renumbered cluster, into n rows of which the last are 0."""
    return jax.ops.segment_sum(rows, cluster, cluster.size)


def outer_sum(rows: Float[Array, "n k"], cluster: Array | None) -> Float[Array, "k k"]:
    """The covariance of the rows' sum; NaN with under two clusters."""
    if cluster is None:
        # Or XLA fuses in whatever made the rows, and on a large sample computes that many times.
        rows = jax.lax.optimization_barrier(rows)
        return rows.T @ rows
    sums, last = cluster_sums(rows, cluster), cluster.max()
    return sums.T @ sums * jnp.where(last > 0, (last + 1) / last, jnp.nan)


def effective_units(rows: Float[Array, "n k"], cluster: Array | None) -> Float[Array, " k"]:
    """(Σψ²)²/Σψ⁴ for each column ψ: how many rows or clusters its variance really rests on."""
    squares = (rows if cluster is None else cluster_sums(rows, cluster)) ** 2
    total = squares.sum(0)
    shares = jnp.sum((squares / jnp.where(total > 0, total, 1)) ** 2, axis=0)
    return 1 / jnp.where(total > 0, shares, 1)

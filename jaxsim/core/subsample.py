"""A fixed, evenly spread subsample, for work that need not see every row."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int


def search_rows(p: int) -> int:
    """How many rows are enough to find starts among p covariates."""
    return max(1024, 20 * p)


def subsample(
    n: int, m: int, weights: Array | None
) -> tuple[Int[Array, " m"] | slice, Bool[Array, " m"]]:
    """At most m of n rows, and which of those are present.

    One row comes from each of m equal stretches of the present rows, so sorted data are
    covered, and rows of weight 0 change nothing wherever they stand.
    """
    if n <= m:
        return slice(None), jnp.ones(n, bool) if weights is None else weights != 0
    ranks = None if weights is None else jnp.cumsum(weights != 0, dtype=jnp.int32)
    count = n if ranks is None else ranks[-1]
    j = jnp.arange(m + 1, dtype=jnp.int32)
    edges = j * (count // m) + j * (count % m) // m  # j·count/m, without overflow.
    widths = jnp.diff(edges)
    jitter = np.random.default_rng(0).integers(2**30, size=m, dtype=np.int32)
    rank = edges[:-1] + jitter % jnp.maximum(widths, 1)
    rows = rank if ranks is None else jnp.searchsorted(ranks, rank + 1)
    return jnp.minimum(rows, n - 1), widths > 0

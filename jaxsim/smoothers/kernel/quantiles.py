"""Quantiles of y given the index, from the rows' own distribution under a kernel's weights.

Nothing is smoothed along y, where no one bandwidth suits both ends of a skewed response.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.arrays import fill_absent
from jaxsim.smoothers.kernel.local import smooth
from jaxsim.smoothers.knots import place_knots


@partial(jax.jit, static_argnames="kernel")
def quantiles_at(
    index: Float[Array, " n"],
    y: Float[Array, " n"],
    weights: Array | None,
    bandwidth: Array,
    response_bandwidth: Array,
    kernel: str,
    points: Float[Array, " m"],
    levels: Float[Array, " k"],
) -> Float[Array, "m k"]:
    """The quantiles at `points` of the index; a `response_bandwidth` of 0 says that y is discrete.

    The rows are counted once into a table of the index by y, so the rest costs nothing for each.
    """
    w = jnp.ones_like(y) if weights is None else weights
    index, y, is_discrete = (
        fill_absent(index, weights),
        fill_absent(y, weights),
        response_bandwidth == 0,
    )
    nodes, values = _nodes(index, bandwidth), _values(y, w, is_discrete)
    left, share = _between(nodes, index)
    column = jnp.searchsorted(values, y)
    table = jnp.zeros((nodes.size, values.size), y.dtype)
    table = table.at[left, column].add(w * (1 - share)).at[left + 1, column].add(w * share)
    mass = table.sum(axis=1)
    own = table.cumsum(axis=1) / jnp.where(mass > 0, mass, 1)[:, None]
    cdf = smooth(nodes, own, bandwidth, at=nodes, kernel=kernel, weights=mass).value

    eps = jnp.finfo(y.dtype).eps  # A level that is met exactly must survive rounding.
    high = jnp.sum(cdf[:, None] < levels[:, None] * (1 - 8 * eps), axis=2).clip(max=values.size - 1)
    low = jnp.maximum(high - 1, 0)
    below, above = (ndtri(jnp.take_along_axis(cdf, k, 1).clip(eps, 1 - eps)) for k in (low, high))
    part = (ndtri(levels.clip(eps, 1 - eps)) - below) / jnp.where(above > below, above - below, 1)
    found = values[low] + part.clip(0, 1) * (values[high] - values[low])
    found = jnp.where(is_discrete, values[high], found)

    left, share = _between(nodes, points)
    share = jnp.where(is_discrete, jnp.round(share), share)[:, None]
    found = found[left] + share * (found[left + 1] - found[left])
    is_valid = (
        jnp.isfinite(points)[:, None] & (levels >= 0) & (levels <= 1) & jnp.isfinite(cdf).all()
    )
    return jnp.where(is_valid, found, jnp.nan)


def _nodes(index: Array, bandwidth: Array) -> Array:
    """Along a centred index: far closer than a bandwidth in the middle, and out to the last row."""
    grid = jnp.asarray(np.linspace(-1, 1, tuning.QUANTILE_TABLE[0]), index.dtype)
    unit = tuning.QUANTILE_UNIT * bandwidth
    return lax.stop_gradient(unit * place_knots(grid, jnp.abs(index).max() / unit))


def _values(y: Array, weights: Array, is_discrete: Array) -> Array:
    """Every value of a discrete y; or else order statistics, which are closer in the tails."""
    size, count = tuning.QUANTILE_TABLE[1], jnp.sum(weights > 0)
    ordered = jnp.sort(jnp.where(weights > 0, y, y.max()))
    shares = (1 + np.tanh(np.linspace(-3, 3, size)) / np.tanh(3)) / 2
    ranks = jnp.round(shares.astype(np.float32) * (count - 1)).astype(int).at[-1].set(y.size - 1)
    firsts = jnp.flatnonzero(jnp.diff(ordered, prepend=-jnp.inf), size=size, fill_value=y.size - 1)
    return ordered[jnp.where(is_discrete, firsts, ranks)]


def _between(nodes: Array, points: Array) -> tuple[Array, Array]:
    """The node to the left of each point, and the share of the way to the next."""
    left = jnp.clip(jnp.searchsorted(nodes, points) - 1, 0, nodes.size - 2)
    return left, jnp.clip((points - nodes[left]) / (nodes[left + 1] - nodes[left]), 0, 1)

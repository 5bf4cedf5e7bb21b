"""Dense n×n twins of the smoother, and other helpers. They share no code with the library."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.interpolate import BSpline

SHARED = Path(__file__).parents[2] / "shared"
THETA = np.array([1, -2, 0.5])
KERNELS = ["matern", "gaussian", "epanechnikov"]


def angle(a, b):
    """Degrees between two directions."""
    a, b = (np.asarray(v, float) / np.linalg.norm(np.asarray(v, float)) for v in (a, b))
    return np.degrees(2 * np.arcsin(min(np.linalg.norm(a - b), np.linalg.norm(a + b)) / 2))


def log_kernel(d, kernel, beyond=None):
    """log K(d); or, given how far |d| is `beyond` the nearest row, that plus a row constant."""
    d = jnp.where(d < 0, -d, d)  # Unlike abs, has the right second derivative at a tie.
    beyond = d if beyond is None else beyond
    rate = {"matern": 1, "gaussian": 6**0.5, "epanechnikov": 30**0.5}[kernel]
    matern = jnp.log1p(rate * d + (rate * d) ** 2 / 3) - rate * beyond
    if kernel == "matern":
        return matern
    inside = d < (30 if kernel == "gaussian" else 1)
    d, beyond = jnp.where(inside, d, 0), jnp.where(inside, beyond, 0)
    body = -(d**2) / 2 if kernel == "gaussian" else jnp.log1p(-(d**2))
    tail = np.log(1e-6) + matern
    both = tail + jax.nn.softplus(body + rate * (d - beyond) - tail)
    return jnp.where(inside, both, tail)


def dense_shares(index, h, kernel, weights, at, leave_one_out, cluster):
    """Each row's share in each estimate, and its offsets from the point and the nearest row."""
    index = jnp.asarray(index)
    weights = jnp.ones_like(index) if weights is None else weights
    offset = index[None, :] - (index if at is None else at)[:, None]
    counts = (weights > 0) & ~(leave_one_out & jnp.eye(*offset.shape, dtype=bool))
    if cluster is not None:
        counts &= cluster[:, None] != cluster
    # Distances are taken from the nearest row, or an outlier's would cancel in the Hessian.
    nearest = jnp.argmin(jnp.where(counts, jnp.abs(offset), jnp.inf), axis=1)[:, None]
    side, near = jnp.where(offset < 0, -1, 1), jnp.take_along_axis(offset, nearest, axis=1)
    same_side = side == jnp.where(near < 0, -1, 1)
    apart = jnp.where(jnp.arange(index.size) == nearest, 0, index - index[nearest])
    beyond = side * jnp.where(same_side, apart, offset + near)
    logs = log_kernel(offset / h, kernel, jnp.where(counts, beyond, 0) / h)
    logs += jnp.log(jnp.where(weights > 0, weights, 1))
    return jax.nn.softmax(logs, axis=1, where=counts), offset, apart


def dense_smooth(
    index, y, h, kernel, degree, weights=None, at=None, leave_one_out=False, cluster=None
):
    """Value and slope of a local constant or line, by a softmax over all pairs."""
    share, offset, apart = dense_shares(index, h, kernel, weights, at, leave_one_out, cluster)
    mean, centre = share @ y, jnp.sum(share * offset, axis=1)
    deviation = apart - jnp.sum(share * apart, axis=1, keepdims=True)
    variance = jnp.sum(share * deviation**2, axis=1)
    least = 1e-4 * centre**2 + 1e-24 * h**2  # The documented limit on a local line's lever.
    variance += least * jnp.maximum(1 - variance / least, 0) ** 3
    slope = jnp.sum(share * deviation * (y - mean[:, None]), axis=1) / variance
    return jnp.where(degree, mean - centre * slope, mean), slope


def dense_density(
    index, y, h, response_h, kernel, weights=None, cluster=None, at=None, values=None
):
    """The density of y given the index: at each row, left out, or on the grid `at` × `values`."""
    share, _, _ = dense_shares(index, h, kernel, weights, at, at is None, cluster)
    apart = y[:, None] - (y if at is None else values)
    heights = apart == 0 if response_h is None else jax.scipy.stats.norm.pdf(apart, 0, response_h)
    return jnp.sum(share * heights, axis=1) if at is None else share @ heights


def dense_criterion(coef, h, x, y, kernel, degree, weights):
    fitted, _ = dense_smooth(x @ coef, y, h, kernel, degree, weights, leave_one_out=True)
    return jnp.average((y - fitted) ** 2, weights=weights)


def dense_spline(u, knots):
    """SciPy's cubic B-splines at u, their slopes, and the matrix of ∫g″² by quadrature.

    A cell that is narrower than an even one in asinh(u/2) counts as if it had that width.
    """
    knots = np.asarray(knots)
    splines = BSpline(np.pad(knots, 3, "edge"), np.eye(knots.size + 2), 3)
    widths, middles = np.diff(knots), (knots[1:] + knots[:-1]) / 2
    even = 2 * np.arcsinh(knots[-1] / 2) / widths.size * np.sqrt(4 + middles**2)
    bends = np.vstack([splines(middles + side * widths / 12**0.5, 2) for side in (-1, 1)])
    weights = np.tile(widths / 2 * np.minimum(widths / even, 1) ** 3, 2)
    return splines(u), splines(u, 1), bends.T * weights @ bends

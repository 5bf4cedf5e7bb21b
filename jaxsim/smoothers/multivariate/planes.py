"""Local linear fits in all the covariates at once, about each of a set of centres."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import solve
from jaxsim.core.whitening import Sample
from jaxsim.smoothers.multivariate.pairwise import pair_sums, squared_distances

# Every local slope points along the index, so more centres would add next to nothing.


class Window(NamedTuple):
    """Weights profile(‖(z_j - z_i) @ metric‖²); a weight under `least` is part of a neighbour."""

    profile_fn: Callable[[Array], Array]
    least: float


GAUSSIAN = Window(lambda squares: jnp.exp(-squares / 2), 0.1)
QUARTIC = Window(lambda squares: jnp.maximum(1 - squares, 0) ** 2, 1e-30)


class Planes(NamedTuple):
    """Local moments about each centre."""

    weights: Float[Array, " m"]  # The centres' own.
    neighbours: Float[Array, " m"]
    spread: Float[Array, "m p p"]  # The covariance of z.
    cross: Float[Array, "m p"]  # That of z with y.

    @property
    def usable(self) -> Float[Array, " m"]:
        """The centres' weights, or 0 for those with under 2(p + 1) neighbours."""
        return self.weights * jnp.clip(self.neighbours - 2 * self.cross.shape[1] - 1, 0, 1)

    def slopes(self, width: Array, basis: Float[Array, "p k"] | None = None) -> Array:
        """Each plane's slopes, along `basis` if given; `width` is the window's shortest axis."""
        spread, cross = self.spread, self.cross
        if basis is not None:
            spread, cross = basis.T @ spread @ basis, cross @ basis
        ridge = 1e-4 * width**2 + 300 * jnp.finfo(cross.dtype).eps
        return solve(spread + ridge * jnp.eye(cross.shape[1], dtype=cross.dtype), cross)

    def overfit(self, emphasis: Array | float = 1.0) -> Array:
        """The factor by which the usable planes' residuals understate the noise, on average."""
        leverage = (self.cross.shape[1] + 1) / jnp.maximum(self.neighbours, 1)
        return lax.rsqrt(1 - jnp.average(leverage, weights=self.usable * emphasis))

    def steadied(self, basis: Float[Array, "p k"], rows: float) -> "Planes":
        """Add so many rows' worth of evidence that there is no slope across `basis`."""
        across = jnp.eye(len(basis), dtype=basis.dtype) - basis @ basis.T
        return self._replace(
            spread=self.spread + across * (rows / (1 + self.neighbours))[:, None, None]
        )


def fit_planes(sample: Sample, metric: Float[Array, "p k"], window: Window) -> Planes:
    """About the rows themselves, or an even subsample of them."""
    centres = sample.thinned(tuning.MOST_CENTRES, sample.weights)

    def tile(centres: Array, rows: tuple[Array, ...]) -> tuple[Array, Array]:
        points, w, columns = rows
        kernel = window.profile_fn(squared_distances(centres, points))
        near = lax.stop_gradient(jnp.minimum(kernel * (1 / window.least), 1)) @ (w > 0).astype(
            w.dtype
        )
        return near, kernel @ (w[:, None] * products(columns))

    columns = jnp.column_stack([jnp.ones_like(sample.y), sample.z, sample.y])
    rows = (sample.z @ metric, sample.weights, columns)
    neighbours, sums = pair_sums(tile, centres.z @ metric, rows)
    moments = as_matrices(sums / jnp.where(sums[:, :1] > 0, sums[:, :1], 1))
    covariance = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
    return Planes(centres.weights, neighbours, covariance[:, :-1, :-1], covariance[:, :-1, -1])


def products(columns: Float[Array, "n k"]) -> Float[Array, "n k*(k+1)/2"]:
    """The product of each pair of columns, once."""
    first, second = np.triu_indices(columns.shape[1])
    return columns[:, first] * columns[:, second]


def as_matrices(sums: Float[Array, "m k*(k+1)/2"]) -> Float[Array, "m k k"]:
    """Sums of `products`, as symmetric matrices."""
    k = int((2 * sums.shape[1]) ** 0.5)
    place = np.zeros((k, k), np.int32)
    place[np.triu_indices(k)] = np.arange(sums.shape[1])
    return sums[:, np.maximum(place, place.T)]

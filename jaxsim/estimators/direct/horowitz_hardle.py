"""Average derivatives with discrete covariates too (Horowitz and Härdle 1996)."""

import dataclasses
from typing import ClassVar, NamedTuple, Unpack

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import side_by_side
from jaxsim.core.status import Status
from jaxsim.estimators.direct.base import Data, Estimate
from jaxsim.estimators.direct.checks import discrete_columns
from jaxsim.estimators.direct.dwade import (
    PairedEstimator,
    average_slope,
    plug_in_bandwidth,
    single_count,
)
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.multivariate.pairwise import pair_sums
from jaxsim.smoothers.multivariate.radial import Radial

_POINTS = 201
_TAIL = 0.05


@takes_options
def horowitz_hardle(
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    order: int = 4,
    instrumental: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Fit E[y | x, z] = g(θ'x + α'z) for discrete z: θ by `dwade` within each cell of z, then α.

    α comes from how far each cell's link is shifted, so the link must rise overall. The 64 largest
    cells of 30 rows or more are used.

    Args:
        x, y, order, instrumental, relative_bandwidth, **options: As for `dwade`.
        z: The discrete covariates. By default, the columns of x with at most 5 values.

    Returns:
        A `DirectFit`. `coef` has x's entries followed by any z's.

    Example:
        >>> print(jaxsim.horowitz_hardle(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Horowitz and Härdle (1996); Geenens and Delecroix (2005), section 4.2.1.
    """
    x, given = side_by_side(x, z)
    estimator = Cells.of(order, instrumental, given)
    return run("horowitz_hardle", estimator, x, y, relative_bandwidth, options=options)


class _Layout(NamedTuple):
    is_discrete: Bool[Array, " p"]
    cell: Int[Array, " n"]  # `tuning.MAX_CELLS` for a row that is not used.
    whitener: Float[Array, "p p"]  # Within cells, of the standardised continuous columns.
    bandwidth: Float[Array, ""]
    error_scale: Float[Array, ""] | None = None  # For `average_slope`.


@dataclasses.dataclass(frozen=True)
class Cells(PairedEstimator):
    """The steps of `horowitz_hardle`."""

    discrete: int  # How many columns, at the end; 0 to find them.
    needs_continuous: ClassVar[bool] = False

    def tune(self, data: Data) -> _Layout:
        (n, p), (_, y, w) = data.x.shape, data.sample
        is_discrete = (
            jnp.arange(p) >= p - self.discrete if self.discrete else discrete_columns(data.x)
        )
        levels = jnp.where(is_discrete, data.x, 0)
        label = jnp.unique(levels, return_inverse=True, axis=0, size=n)[1].reshape(n)
        sizes = jnp.zeros(n + tuning.MAX_CELLS, jnp.int32).at[label].add(w > 0)
        sizes, largest = lax.top_k(sizes, tuning.MAX_CELLS)
        matches = (label[:, None] == largest) & (sizes >= tuning.LEAST_GROUP_ROWS)
        cell = jnp.where(matches.any(1), matches.argmax(1), tuning.MAX_CELLS).astype(jnp.int32)
        w *= cell < tuning.MAX_CELLS
        continuous = _standardised(data) * ~is_discrete
        robust = data.robust_weights * (cell < tuning.MAX_CELLS)
        within = continuous - _means(continuous, robust, cell)[1][cell]
        root = inverse_root(gram(within, robust) / robust.sum() + jnp.diag(is_discrete))
        layout = _Layout(is_discrete, cell, root.T * ~is_discrete, jnp.ones_like(y[0]))
        plug_in = plug_in_bandwidth(self._kernel(data, layout), y, w, self.instrumental)
        return layout._replace(bandwidth=data.bandwidth(plug_in))

    def tune_for_errors(self, data: Data, layout: _Layout) -> _Layout:
        (_, y, w), kernel = data.sample, self._kernel(data, layout)
        w *= layout.cell < tuning.MAX_CELLS
        return layout._replace(error_scale=single_count(kernel, y, w, self.instrumental))

    def solve(self, data: Data, layout: _Layout) -> Estimate:
        (_, y, w), (is_discrete, cell, whitener, bandwidth, error_scale) = data.sample, layout
        x, kernel = _standardised(data), self._kernel(data, layout)
        w *= cell < tuning.MAX_CELLS
        slope, flat = average_slope(kernel, y, w, self.instrumental, error_scale)
        shifts, overlap = _shifts(kernel.z @ slope, y, w, cell)
        totals, levels = _means(x * is_discrete, w, cell)
        levels -= totals @ levels / totals.sum()
        root = inverse_root(gram(levels, totals) / totals.sum() + jnp.diag(~is_discrete))
        jumps = (root @ ((totals * shifts) @ levels)) @ root / totals.sum()
        coef = jnp.where(is_discrete, jumps, whitener @ slope) / data.scaling.sd
        direction = data.scaling.direction(coef)
        has_rank = jnp.all(jnp.diag(root) ** 2 < jnp.finfo(y.dtype).eps ** -0.5)
        is_sound = has_rank & (overlap | ~is_discrete.any()) & ~is_discrete.all()
        faults = {
            Status.DISCRETE: jnp.any(discrete_columns(data.x) & ~is_discrete),
            Status.BAD_CELLS: ~is_sound,
            Status.FLAT_SLOPE: flat,
        }
        return Estimate(direction[None], faults, {"relative_bandwidth": bandwidth})

    def _kernel(self, data: Data, layout: _Layout) -> Radial:
        kernel = self.kernel_on(_standardised(data) @ layout.whitener, layout.bandwidth)
        dimension = jnp.sum(~layout.is_discrete, dtype=data.x.dtype)
        return kernel._replace(dimension=dimension, cell=layout.cell)


def _standardised(data: Data) -> Array:
    x = (data.x - data.scaling.centre) / data.scaling.sd
    return jnp.where(data.sample.weights[:, None] > 0, x, 0)


def _means(columns: Array, w: Array, cell: Array) -> tuple[Array, Array]:
    """Each cell's weight, and its means."""
    totals, sums = (
        jax.ops.segment_sum(v, cell, tuning.MAX_CELLS) for v in (w, w[:, None] * columns)
    )
    return totals, sums / jnp.where(totals > 0, totals, 1)[:, None]


def _shifts(index: Array, y: Array, w: Array, cell: Array) -> tuple[Array, Array]:
    """How far each cell's link is moved along the index, and whether that can be told."""
    v, held = lax.stop_gradient((index, w))
    totals, moments = _means(jnp.column_stack([v, v**2, held]), held, cell)
    is_used, count = totals > 0, totals / jnp.where(totals > 0, moments[:, 2], 1)
    widths = jnp.where(is_used, 0.5 * jnp.sqrt(moments[:, 1] - moments[:, 0] ** 2) * count**-0.2, 1)
    order = jnp.argsort(v)
    running = jnp.cumsum(held[order, None] * jax.nn.one_hot(cell[order], tuning.MAX_CELLS), axis=0)
    low, high = (v[order[jnp.argmax(running >= q * totals, axis=0)]] for q in (_TAIL, 1 - _TAIL))
    left, right = low.max(where=is_used, initial=-jnp.inf), high.min(where=is_used, initial=jnp.inf)

    def tile(points: Array, rows: tuple[Array, ...]) -> tuple[Array, Array]:
        index, y, w, cell = rows
        # The floor carries a link across a gap in its cell's rows.
        kernel = w * (jnp.exp(-(((points[:, None] - index) / widths[cell]) ** 2) / 2) + 1e-12)
        cells = jax.nn.one_hot(cell, tuning.MAX_CELLS, dtype=y.dtype)
        return kernel @ cells, kernel @ (y[:, None] * cells)

    mass, sums = pair_sums(tile, jnp.linspace(left, right, _POINTS), (index, y, w, cell))
    links = sums / jnp.where(is_used, mass, 1)
    bottom = jnp.where(is_used, links[0], -jnp.inf).max()
    top = jnp.where(is_used, links[-1], jnp.inf).min()
    areas = jnp.trapezoid(jnp.clip(links, bottom, top), dx=(right - left) / (_POINTS - 1), axis=0)
    return areas / (top - bottom), (left < right) & (bottom < top)

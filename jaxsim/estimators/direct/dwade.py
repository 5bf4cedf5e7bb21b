"""The density-weighted average derivative (Powell, Stock and Stoker 1989)."""

import dataclasses
from typing import Any, ClassVar, Unpack

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import solve, unit
from jaxsim.core.arrays import check_choice
from jaxsim.core.status import Status
from jaxsim.core.subsample import subsample
from jaxsim.estimators.direct.base import (
    Data,
    DirectEstimator,
    Estimate,
)
from jaxsim.estimators.direct.checks import is_flat
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.multivariate.radial import Radial

ORDERS = range(2, 13, 2)
_WIDER = 1.5


@takes_options
def dwade(
    x: ArrayLike,
    y: ArrayLike,
    *,
    order: int = 4,
    instrumental: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """The density-weighted average derivative: δ = E[f(x)·∇E[y | x]] = -2·E[y·∇f(x)].

    It needs continuous covariates and a link with a trend, and visits every pair of rows.

    Args:
        x, y, **options: As for `sir`.
        order: Of the kernel; even. Theory asks for about p/2 + 2, but over 4 adds only noise.
        instrumental: Use ∇f̂ as instruments in a regression of y on x, which is exact for a
            straight link. If False, return the average itself.
        relative_bandwidth: For whitened x. By default Powell and Stoker's (1996) plug-in rule.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.dwade(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Powell, Stock and Stoker (1989); Geenens and Delecroix (2005), section 4.2.1.
    """
    return run(
        "dwade", DensityWeighted.of(order, instrumental), x, y, relative_bandwidth, options=options
    )


@dataclasses.dataclass(frozen=True)
class PairedEstimator(DirectEstimator):
    """An average derivative from a kernel estimate of the covariates' density."""

    order: int
    instrumental: bool
    max_rows: ClassVar[float] = tuning.MAX_PAIRED_ROWS
    max_covariates: ClassVar[int] = tuning.MAX_KERNEL_COVARIATES
    needs_continuous: ClassVar[bool] = True
    needs_trend: ClassVar[bool] = True

    @classmethod
    def of(cls, order: int, instrumental: bool, *more: Any) -> "PairedEstimator":
        """Check the options."""
        check_choice("order", order, ORDERS)
        check_choice("instrumental", instrumental, (True, False))
        return cls(int(order), bool(instrumental), *more)

    def kernel_on(self, z: Array, bandwidth: Array | float = 1.0) -> Radial:
        """The kernel on these points."""
        return Radial(z, bandwidth, self.order, z.shape[1])


@dataclasses.dataclass(frozen=True)
class DensityWeighted(PairedEstimator):
    """The steps of `dwade`. It tunes the bandwidth, and `average_slope`'s `error_scale`."""

    def tune(self, data: Data) -> tuple[Array, None]:
        z, y, w = data.sample
        return data.bandwidth(plug_in_bandwidth(self.kernel_on(z), y, w, self.instrumental)), None

    def tune_for_errors(self, data: Data, tuned: Any) -> tuple[Array, Array]:
        z, y, w = data.sample
        return tuned[0], single_count(self.kernel_on(z, tuned[0]), y, w, self.instrumental)

    def solve(self, data: Data, tuned: tuple[Array, Array | None]) -> Estimate:
        (z, y, w), (bandwidth, error_scale) = data.sample, tuned
        slope, flat = average_slope(
            self.kernel_on(z, bandwidth), y, w, self.instrumental, error_scale
        )
        faults = {Status.FLAT_SLOPE: flat}
        return Estimate(slope[None], faults, {"relative_bandwidth": bandwidth})


def average_slope(
    kernel: Radial, y: Array, w: Array, instrumental: bool, error_scale: Array | None = None
) -> tuple[Float[Array, " p"], Array]:
    """δ up to a positive factor, and whether it may be 0. A column of zeros gets the slope 0.

    Its derivative is multiplied by any `error_scale`.
    """
    slope, rows, weighted_rows = _average(kernel, y, w)
    average = slope
    if instrumental:
        slope = _regress(weighted_rows, kernel.z, average)
        rows = (
            weighted_rows * (y - w @ y / w.sum() - kernel.z @ slope)[:, None]
        )  # Near enough for a check.
    still = lax.stop_gradient(slope)
    return slope if error_scale is None else still + error_scale * (slope - still), is_flat(
        average, rows
    )


def single_count(kernel: Radial, y: Array, w: Array, instrumental: bool) -> Array:
    """The factor on the influence rows that counts each pair's own noise once, not twice."""
    if instrumental:
        y -= kernel.z @ average_slope(kernel, y, w, True)[0]
    own = 4 * kernel.bandwidth**2 * _shares(kernel, w) ** 2 @ _squares(kernel, y, w**2)
    return jnp.sqrt(jnp.fmax(1 - own / (2 * jnp.sum(_average(kernel, y, w)[1] ** 2)), 0.5))


def _average(kernel: Radial, y: Array, w: Array) -> tuple[Array, Array, Array]:
    """The mean over pairs of G·Δz·Δy, each row's influence on it, and its derivative in y."""
    shares = _shares(kernel, w)[:, None]
    density, weighted = kernel.gradients(jnp.column_stack([w, w * y]))
    weighted_rows = -2 * shares * density
    slope, parts = y @ weighted_rows, shares * (weighted - y[:, None] * density)
    return slope, 2 * (parts - jnp.outer(w / w.sum(), slope)), weighted_rows


def _regress(instruments: Array, z: Array, average: Array) -> Float[Array, " p"]:
    matrix, is_idle = instruments.T @ z, jnp.all(z == 0, axis=0)
    return solve(matrix + jnp.diag(is_idle * jnp.trace(matrix)), average)


def _squares(kernel: Radial, y: Array, w: Array) -> Float[Array, " n"]:
    """Σ_j w_j·‖∇K_ij‖²·(y_i - y_j)²."""
    columns = jnp.column_stack([w, w * y, w * y**2])
    sums = kernel.sums(lambda s: 2 * s * kernel.pull(s) ** 2, columns)
    return y**2 * sums[:, 0] - 2 * y * sums[:, 1] + sums[:, 2]


def plug_in_bandwidth(kernel: Radial, y: Array, w: Array, instrumental: bool) -> Array:
    """Geenens and Delecroix (2005), eq. (27) and (28), with the constants from a subsample.

    Smoothing mostly shortens δ, which the instruments undo. With them, only a turn counts as bias.
    """
    order, p, count = kernel.order, kernel.dimension, w.sum()
    rows, taken = subsample(y.size, tuning.PILOT_ROWS, w)
    y, w, cell = y[rows], w[rows] * taken, None if kernel.cell is None else kernel.cell[rows]
    power = 1 / (2 * order + p + 2)
    first = count**-power
    pilot = kernel._replace(z=kernel.z[rows], bandwidth=first, cell=cell)

    # Both constants lack the same factor: first^(-2p), and the kernel's own.
    def slope(factor: Array) -> tuple[Array, Array]:
        wider = pilot._replace(bandwidth=factor * first)
        average, _, weighted_rows = _average(wider, y, w)
        return average / (factor ** (p + 2) * first**2), unit(
            _regress(weighted_rows, pilot.z, average)
        )

    averages, directions = lax.map(slope, jnp.array([1, _WIDER], y.dtype))
    near, far = directions * jnp.linalg.norm(averages[0]) if instrumental else averages
    bias = jnp.sum((far - near) ** 2) / ((_WIDER**order - 1) * first**order) ** 2
    noise = first**p * _shares(pilot, w) @ _squares(pilot, y, w)
    best = (noise * (p + 2) / (order * bias)) ** power * first**2
    best = jnp.clip(jnp.nan_to_num(best, nan=jnp.inf), first / 3, 3 * first)
    # Among many covariates the pilot's windows are empty, and its noise passes for a turn.
    return jnp.maximum(best, instrumental * first**2 * p / 7)


def _shares(kernel: Radial, w: Array) -> Array:
    """Each row's factor in the mean over pairs; with cells, in the mean of the cells' means."""
    if kernel.cell is None:
        return w / (w.sum() ** 2 - w @ w)
    total, squares = (jnp.zeros_like(w).at[kernel.cell].add(v)[kernel.cell] for v in (w, w**2))
    pairs = total**2 - squares
    return w * total * (pairs > 0) / (w.sum() * jnp.where(pairs > 0, pairs, 1))

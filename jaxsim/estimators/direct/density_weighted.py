"""The density-weighted average derivative (Powell, Stock and Stoker 1989)."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxsim.arrays import check_choice
from jaxsim.estimators.direct.checks import discrete_columns, is_flat
from jaxsim.estimators.direct.fitting import run, takes_direct_options
from jaxsim.estimators.direct.recipe import (
    MAX_KERNEL_COVARIATES,
    MAX_PAIRED_ROWS,
    Estimate,
    Problem,
    Recipe,
)
from jaxsim.linear.subsample import subsample
from jaxsim.records import DirectFit
from jaxsim.smoothing.radial import Radial
from jaxsim.status import Status

ORDERS = range(2, 13, 2)
_PILOT_ROWS = 4096
_WIDER = 1.5


@takes_direct_options
def dwade(
    x: ArrayLike,
    y: ArrayLike,
    *,
    order: int | None = None,
    instrumental: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Any,
) -> DirectFit:
    """The density-weighted average derivative: δ = E[f(x)·∇E[y | x]] = -2·E[y·∇f(x)].

    It needs continuous covariates and a link with a trend, and visits every pair of rows.

    Args:
        x, y, **options: As for `sir`.
        order: Of the kernel; even. By default the least that makes the bias negligible for this
            many covariates, up to 12.
        instrumental: Use ∇f̂ as instruments in a regression of y on x, which is exact for a
            straight link. If False, return the average itself.
        relative_bandwidth: For whitened x. By default Powell and Stoker's (1996) plug-in rule.
    """
    return run(
        "dwade", DensityWeighted.of(order, instrumental), x, y, relative_bandwidth, **options
    )


@dataclasses.dataclass(frozen=True)
class PairedRecipe(Recipe):
    """An average derivative from a kernel estimate of the covariates' density."""

    order: int | None
    instrumental: bool
    max_rows: ClassVar[float] = MAX_PAIRED_ROWS
    max_covariates: ClassVar[int] = MAX_KERNEL_COVARIATES

    @classmethod
    def of(cls, order: int | None, instrumental: bool, *more: Any) -> "PairedRecipe":
        """Check the options."""
        check_choice("order", order, (None, *ORDERS))
        check_choice("instrumental", instrumental, (True, False))
        return cls(order and int(order), bool(instrumental), *more)

    def kernel_on(self, z: Array, bandwidth: Array) -> Radial:
        """The kernel. The default order is (p + 4)//2, rounded up to be even."""
        p = z.shape[1]
        return Radial(z, bandwidth, self.order or min(2 * ((p + 6) // 4), ORDERS[-1]), p)


@dataclasses.dataclass(frozen=True)
class DensityWeighted(PairedRecipe):
    """The recipe of `dwade`."""

    def tune(self, problem: Problem) -> Array:  # noqa: D102
        z, y, w = problem.sample
        if problem.relative_bandwidth is not None:
            return problem.relative_bandwidth
        return plug_in_bandwidth(self.kernel_on(z, problem.count), y, w)

    def solve(self, problem: Problem, bandwidth: Array) -> Estimate:  # noqa: D102
        z, y, w = problem.sample
        slope, flat = average_slope(self.kernel_on(z, bandwidth), y, w, self.instrumental)
        faults = {Status.DISCRETE: discrete_columns(problem.x).any(), Status.FLAT_SLOPE: flat}
        return Estimate(slope[None], faults, {"relative_bandwidth": bandwidth})


def average_slope(
    kernel: Radial, y: Array, w: Array, instrumental: bool
) -> tuple[Float[Array, " p"], Array]:
    """δ up to a positive factor, and whether it may be 0. A column of zeros gets the slope 0."""
    z, shares = kernel.z, _shares(kernel, w)
    density, weighted = kernel.gradients(jnp.column_stack([w, w * y]))
    # Σ_j G_ij·(z_i - z_j)·(y_i - y_j): each pair counts for both of its rows.
    parts = shares[:, None] * (weighted - y[:, None] * density)
    slope = -2 * (shares * y) @ density
    flat = is_flat(slope, 2 * (parts - jnp.outer(w / w.sum(), slope)))
    if instrumental:
        matrix = -2 * (shares[:, None] * density).T @ z
        is_idle = jnp.all(z == 0, axis=0)
        slope = jnp.linalg.solve(matrix + jnp.diag(is_idle * jnp.trace(matrix)), slope)
    return slope, flat


def plug_in_bandwidth(kernel: Radial, y: Array, w: Array) -> Array:
    """Geenens and Delecroix (2005), eq. (27) and (28), with the constants from a subsample."""
    order, p, count = kernel.order, kernel.dimension, w.sum()
    rows, taken = subsample(y.size, _PILOT_ROWS, w)
    y, w, cell = y[rows], w[rows] * taken, None if kernel.cell is None else kernel.cell[rows]
    power = 1 / (2 * order + p + 2)
    first = count**-power
    pilot = kernel._replace(z=kernel.z[rows], bandwidth=first, cell=cell)
    shares = _shares(pilot, w)

    # Both constants lack the same factor, first^(-2p) and the kernel's own.
    def slope(factor: Array) -> Array:
        density = pilot._replace(bandwidth=factor * first).gradients(w[:, None])[0]
        return -2 * (shares * y) @ density / (factor ** (p + 2) * first**2)

    near, far = lax.map(slope, jnp.array([1, _WIDER], y.dtype))
    bias = jnp.sum((far - near) ** 2) / ((_WIDER**order - 1) * first**order) ** 2
    sums = pilot.sums(lambda s: 2 * s * pilot.pull(s) ** 2, jnp.column_stack([w, w * y, w * y**2]))
    noise = first**p * shares @ (y**2 * sums[:, 0] - 2 * y * sums[:, 1] + sums[:, 2])
    best = (noise * (p + 2) / (order * bias)) ** power * first**2
    return jnp.clip(jnp.nan_to_num(best, nan=jnp.inf), first / 3, 3 * first)


def _shares(kernel: Radial, w: Array) -> Array:
    """Each row's factor in the mean over pairs; with cells, in the mean of the cells' means."""
    if kernel.cell is None:
        return w / (w.sum() ** 2 - w @ w)
    total, squares = (jnp.zeros_like(w).at[kernel.cell].add(v)[kernel.cell] for v in (w, w**2))
    pairs = total**2 - squares
    return w * total / (w.sum() * jnp.where(pairs > 0, pairs, jnp.inf))

"""Inverse regression: the direction in which E[x | y] moves (Li 1991; Zhu and Fang 1996)."""

import dataclasses
from typing import ClassVar, Unpack

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim.core import tuning
from jaxsim.core.algebra import gram
from jaxsim.core.arrays import check_count
from jaxsim.core.loops import sum_blocks
from jaxsim.core.moments import mean_and_covariance
from jaxsim.core.status import Status
from jaxsim.estimators.direct.base import Data, DirectEstimator, Estimate
from jaxsim.estimators.direct.checks import gap
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.direct.spectrum import leading
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.kernel.line import sort_rows
from jaxsim.smoothers.kernel.local import check_smoother, row_sums
from jaxsim.smoothers.slices import membership, ranks, slice_edges


@takes_options
def sir(
    x: ArrayLike,
    y: ArrayLike,
    *,
    slices: int = 10,
    directions: int = 1,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Sliced inverse regression: solve Cov(E[x | slice of y])·v = λ·Cov(x)·v.

    It needs a link with a trend, y independent of x given the index, and E[x | index] linear, as
    for normal x.

    Args:
        x, y: As for `sls`.
        slices: At most so many. Tied responses share a slice, and each value has its own if this
            allows; so to choose the slices yourself, pass their numbers as y.
        directions: How many to return.
        **options: `weights`, `cluster`, `chart` and `keep_outliers`, as for `sls`.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.sir(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Li (1991); Geenens and Delecroix (2005), section 4.2.2.
    """
    check_count("slices", slices, 2, tuning.MAX_SLICES)
    return run("sir", Sliced(directions, int(slices)), x, y, options=options)


@takes_options
def kernel_sir(
    x: ArrayLike,
    y: ArrayLike,
    *,
    directions: int = 1,
    kernel: str = "matern",
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Solve Cov(Ê[x | y])·v = λ·Cov(x)·v, for a kernel smoother along y's ranks, from 0 to 1.

    Args:
        x, y, directions, **options: As for `sir`.
        kernel: As for `smooth`.
        relative_bandwidth: The kernel's standard deviation there; by default 0.3·n^(-1/3).

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.kernel_sir(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Zhu and Fang (1996).
    """
    check_smoother(kernel, 0)
    return run(
        "kernel_sir", Smoothed(directions, kernel), x, y, relative_bandwidth, options=options
    )


@dataclasses.dataclass(frozen=True)
class Sliced(DirectEstimator):
    """The steps of `sir`."""

    directions: int
    slices: int
    needs_linear_design: ClassVar[bool] = True

    def tune(self, data: Data) -> Array:
        return slice_edges(data.y, data.sample.weights, self.slices)

    def solve(self, data: Data, edges: Array) -> Estimate:
        z, _, w = data.sample
        return _estimate(data, *_between_slices(z, data.y, w, edges), self.directions)


@dataclasses.dataclass(frozen=True)
class Smoothed(DirectEstimator):
    """The steps of `kernel_sir`."""

    directions: int
    kernel: str
    needs_linear_design: ClassVar[bool] = True

    def solve(self, data: Data, tuned: None) -> Estimate:
        (z, _, w), width = data.sample, data.bandwidth(0.3 * data.n ** (-1 / 3))
        mean, covariance = mean_and_covariance(z, w)
        line = sort_rows(ranks(data.y, w).middle, w, width)
        columns = (w * jnp.vstack([jnp.ones_like(w), (z - mean).T]))[:, line.order]
        (sums,) = row_sums(line, columns, width, self.kernel)
        between = gram((sums[1:] / sums[0]).T, columns[0]) / w.sum()
        estimate = _estimate(data, between, covariance, self.directions)
        return estimate._replace(fields=estimate.fields | {"relative_bandwidth": width})


def _between_slices(z: Array, values: Array, w: Array, edges: Array) -> tuple[Array, Array]:
    """The covariance of the slices' means of z, and that of z."""
    mean, covariance = mean_and_covariance(z, w)

    def block(w: Array, z: Array, values: Array) -> tuple[Array, Array]:
        shares = membership(values, edges) * w[:, None]
        return shares.sum(0), shares.T @ z

    totals, sums = sum_blocks(block, w, z, values)
    means = sums / jnp.where(totals > 0, totals, 1)[:, None] - mean
    return gram(means, totals) / w.sum(), covariance


def _estimate(data: Data, between: Array, covariance: Array, count: int) -> Estimate:
    values, vectors = leading(between, count, covariance)
    sizes = jnp.sqrt(data.n * jnp.abs(lax.stop_gradient(values)))
    fields = {"eigenvalues": values, "duan_li_bound": _bias_bound(data, values[0], vectors[0])}
    return Estimate(vectors, {Status.NO_GAP: gap(sizes, count) < tuning.SIR_GAP}, fields)


def _bias_bound(data: Data, first: Array, direction: Array) -> Array:
    """sin² ≤ τ(1 - λ)/(λ(1 - τ)), with τ the second eigenvalue from slices of the index itself."""
    sample, first, direction = lax.stop_gradient((data.sample, first, direction))
    z, _, w = sample.thinned(tuning.PILOT_ROWS, sample.weights)
    index = z @ direction
    between, covariance = _between_slices(z, index, w, slice_edges(index, w, 10))
    second = jnp.append(leading(between, 1, covariance)[0], 0)[1]
    return jnp.clip(second * (1 - first) / (first * (1 - second)), 0, 1)

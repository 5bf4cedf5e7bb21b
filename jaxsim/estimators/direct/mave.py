"""Minimum average variance estimation (Xia, Tong, Li and Zhu 2002)."""

import dataclasses
from functools import partial
from typing import ClassVar, Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root, unit
from jaxsim.core.arrays import check_choice
from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import repeat
from jaxsim.core.moments import mean_and_covariance
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data, DirectEstimator, Estimate
from jaxsim.estimators.direct.checks import explains_nothing
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.direct.narrowing import Narrowed, final_width, narrow
from jaxsim.estimators.direct.opg import first_directions, full_width
from jaxsim.estimators.direct.spectrum import leading
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.kernel.line import sort_rows, unsort
from jaxsim.smoothers.kernel.local import check_smoother, row_sums
from jaxsim.smoothers.multivariate.planes import GAUSSIAN, Planes, fit_planes


@takes_options
def mave(
    x: ArrayLike,
    y: ArrayLike,
    *,
    directions: int = 1,
    refine: bool = True,
    kernel: str | None = None,
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Minimise Σ_i Σ_j w_ij·(y_j - a_i - b_i·θ'(x_j - x_i))², with Σ_j w_ij = 1; from `opg`.

    Args:
        x, y, directions, relative_bandwidth, **options: As for `opg`.
        refine: Whether the weights are a kernel along the directions found, or in all the
            covariates.
        kernel: For one refined direction; by default "matern". Otherwise it is Gaussian.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.mave(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Xia, Tong, Li and Zhu (2002); Geenens and Delecroix (2005), section 4.3.
    """
    check_choice("refine", refine, (True, False))
    is_line = refine and directions == 1
    if kernel is not None:
        check_smoother(kernel, 0)
        if not is_line:
            raise ValueError("`kernel` is for one refined direction; leave it out.")
    estimator = AlongLine(kernel or "matern") if is_line else AlongPlanes(directions, bool(refine))
    return run("mave", estimator, x, y, relative_bandwidth, options=options)


@dataclasses.dataclass(frozen=True)
class AlongLine(DirectEstimator):
    """The steps of `mave` for one refined direction, in O(n log n) time a round."""

    kernel: str
    is_least_squares: ClassVar[bool] = True
    max_covariates: ClassVar[int] = tuning.MAX_KERNEL_COVARIATES

    def tune(self, data: Data) -> Narrowed:
        start, final = first_directions(data.sample, 1), final_width(data, 1)
        return narrow(partial(self._update, data.sample), start, final, data.n)

    def solve(self, data: Data, last: Narrowed) -> Estimate:
        basis = as_root(self._change, True, last.basis, (data.sample, last.width))
        return _estimate(data, basis, last)

    def _change(self, basis: Array, held: tuple[Sample, Array]) -> Array:
        return self._update(held[0], basis, held[1]) - basis

    def _update(self, sample: Sample, basis: Array, width: Array) -> Array:
        """Fit the local lines, then step towards the best θ for those."""
        line = sort_rows(sample.z @ basis[:, 0], sample.weights, width)
        u, y, w = line.position, sample.y[line.order], sample.weights[line.order]
        zeroth, first, second = row_sums(line, jnp.stack([w, w * y]), width, self.kernel, 3)
        mass, mean, offset = zeroth[0], zeroth[1] / zeroth[0], first[0] / zeroth[0]
        slope = (
            (first[1] - offset * zeroth[1])
            / (second[0] - offset * first[0] + tuning.LOCAL_RIDGE)
            / width
        )
        # Line i predicts row j as level_i + slope_i·u_j. Sum over the lines, for each row.
        level, share = mean - slope * (u + offset * width), w * slope / mass
        ((a, b, c),) = row_sums(
            line, share * jnp.stack([slope**0, level, slope]), width, self.kernel
        )
        residuals, precision = (unsort(line, w * part) for part in (y * a - b - u * c, c))
        # The spread of z about its local means is at most this, so the step is never too long.
        spread = mean_and_covariance(sample.z, precision)[1] * precision.sum()
        root = inverse_root(spread)
        return unit(basis[:, 0] + (root @ (residuals @ sample.z)) @ root)[:, None]


@dataclasses.dataclass(frozen=True)
class AlongPlanes(DirectEstimator):
    """The steps of `mave` with a kernel of several variables."""

    directions: int
    refine: bool
    max_covariates: ClassVar[int] = tuning.MAX_KERNEL_COVARIATES

    def tune(self, data: Data) -> Narrowed:
        start, sample = first_directions(data.sample, self.directions), data.sample
        if self.refine:
            return narrow(
                lambda basis, width: _update(self._planes(sample, basis, width), basis, width),
                start,
                final_width(data, self.directions),
                data.n,
            )
        width = data.bandwidth(full_width(sample))
        update_fn = partial(_update, self._planes(sample, start.basis, width))
        return narrow(update_fn, start._replace(width=width), width, data.n)

    def solve(self, data: Data, last: Narrowed) -> Estimate:
        planes = self._planes(data.sample, last.basis, last.width)
        # More rounds change nothing but the derivative, which they bring to its limit too.
        basis = repeat(10, lambda _, b: _update(planes, b, last.width), last.basis)
        return _estimate(data, basis, last)

    def _planes(self, sample: Sample, basis: Array, width: Array) -> Planes:
        metric = basis if self.refine else jnp.diag(jnp.ones_like(basis[:, 0]))
        return fit_planes(sample, metric / width, GAUSSIAN)


def _update(planes: Planes, basis: Float[Array, "p k"], width: Array) -> Float[Array, "p k"]:
    """The best basis for the present local slopes, with its steepest direction first."""
    (p, k), slopes = basis.shape, planes.slopes(width, basis)
    weighted = planes.weights[:, None] * slopes
    matrix = jnp.einsum("ma,mb,mij->iajb", weighted, slopes, planes.spread).reshape(p * k, -1)
    ridge = jnp.finfo(width.dtype).eps ** 0.5 * jnp.trace(matrix) / p  # On the step.
    root = inverse_root(matrix + ridge * jnp.eye(p * k, dtype=width.dtype))
    basis = ((root @ (planes.cross.T @ weighted + ridge * basis).ravel()) @ root).reshape(p, k)
    return leading(gram(slopes @ basis.T, planes.weights), k)[1].T


def _estimate(data: Data, basis: Array, last: Narrowed) -> Estimate:
    faults = {
        Status.NO_SIGNAL: explains_nothing(data.sample, basis[:, 0]),
        Status.NOT_CONVERGED: ~last.converged,
    }
    return Estimate(basis.T, faults, {"relative_bandwidth": last.width})

"""The outer product of gradients (Xia, Tong, Li and Zhu 2002)."""

import dataclasses
from typing import ClassVar, Unpack

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim.core import tuning
from jaxsim.core.algebra import gram
from jaxsim.core.arrays import check_choice
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data, DirectEstimator, Estimate
from jaxsim.estimators.direct.checks import explains_nothing, gap
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.direct.narrowing import Narrowed, final_width, narrow
from jaxsim.estimators.direct.spectrum import leading
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.multivariate.planes import GAUSSIAN, Planes, fit_planes


@takes_options
def opg(
    x: ArrayLike,
    y: ArrayLike,
    *,
    directions: int = 1,
    refine: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """The leading eigenvectors of Σ b_i·b_i', for local linear slopes b_i. It needs no trend.

    Args:
        x, y, **options: As for `sir`.
        directions: How many to return.
        refine: Fit the slopes again, with weights that narrow along the directions found, until
            those settle. If False, fit them once, with a kernel in all the covariates.
        relative_bandwidth: The last Gaussian kernel's standard deviation, for whitened x.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.opg(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Xia, Tong, Li and Zhu (2002).
    """
    check_choice("refine", refine, (True, False))
    return run(
        "opg", Gradients(directions, bool(refine)), x, y, relative_bandwidth, options=options
    )


@dataclasses.dataclass(frozen=True)
class Gradients(DirectEstimator):
    """The steps of `opg`."""

    directions: int
    refine: bool
    max_covariates: ClassVar[int] = tuning.MAX_KERNEL_COVARIATES

    def tune(self, data: Data) -> Narrowed:
        if not self.refine:
            axes = jnp.diag(jnp.ones_like(data.x[0]))
            return Narrowed(axes, data.bandwidth(full_width(data.sample)), jnp.ones((), bool))

        def update(basis: Array, width: Array) -> Array:
            return self._round(fit_planes(data.sample, basis / width, GAUSSIAN), basis, width)[1].T

        start = first_directions(data.sample, self.directions)
        return narrow(update, start, final_width(data, self.directions), data.n)

    def solve(self, data: Data, last: Narrowed) -> Estimate:
        planes = fit_planes(data.sample, last.basis / last.width, GAUSSIAN)
        basis = last.basis
        if self.refine:  # This changes nothing but the derivative, which `steadied` would damp.
            basis = self._round(planes, basis, last.width)[1].T
        values, vectors = self._round(planes, basis, last.width)
        faults = {
            Status.NO_SIGNAL: explains_nothing(data.sample, vectors[0]),
            Status.NO_GAP: gap(values, self.directions) < values[self.directions - 1] / 2,
            Status.NOT_CONVERGED: ~last.converged,
        }
        values *= data.scaling.y_scale**2
        fields = {"eigenvalues": values, "relative_bandwidth": last.width}
        steepness = planes.slopes(last.width, vectors[:1].T)[:, 0] ** 2
        return Estimate(vectors, faults, fields, planes.overfit(steepness))

    def _round(self, planes: Planes, basis: Array, width: Array) -> tuple[Array, Array]:
        # Where a covariate hardly varies in a window its slope is noise, and would swamp the rest.
        return principal_slopes(
            planes.steadied(basis, tuning.LOCAL_PRIOR_ROWS), width, self.directions
        )


def full_width(sample: Sample) -> Array:
    """The standard deviation of a kernel in all p covariates; wider for many, or it is empty."""
    p = sample.z.shape[1]
    return max(1.5, 0.5 * p**0.5) * lax.stop_gradient(sample.weights.sum()) ** (-1 / (p + 6))


def principal_slopes(planes: Planes, width: Array, count: int) -> tuple[Array, Array]:
    """The eigenvalues and first eigenvectors of the mean of b·b'."""
    weights = planes.usable
    return leading(gram(planes.slopes(width), weights) / weights.sum(), count)


def first_directions(sample: Sample, count: int) -> Narrowed:
    """Unrefined OPG on a subsample."""
    few = sample.thinned(tuning.PILOT_ROWS, sample.weights)
    width = full_width(few)
    planes = fit_planes(few, jnp.diag(jnp.ones_like(few.z[0])) / width, GAUSSIAN)
    return Narrowed(principal_slopes(planes, width, count)[1].T, width, jnp.ones((), bool))

"""The outer product of gradients (Xia, Tong, Li and Zhu 2002)."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim.core.algebra import gram
from jaxsim.core.arrays import check_choice
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.checks import explains_nothing, gap
from jaxsim.estimators.direct.fitting import run, takes_direct_options
from jaxsim.estimators.direct.narrowing import Narrowed, final_width, narrow
from jaxsim.estimators.direct.recipe import MAX_KERNEL_COVARIATES, Estimate, Problem, Recipe
from jaxsim.estimators.direct.spectrum import leading
from jaxsim.estimators.fits import DirectFit
from jaxsim.smoothers.multivariate.planes import GAUSSIAN, Planes, fit_planes

_START_ROWS = 4096
_PRIOR_ROWS = 2.0


@takes_direct_options
def opg(
    x: ArrayLike,
    y: ArrayLike,
    *,
    directions: int = 1,
    refine: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Any,
) -> DirectFit:
    """The leading eigenvectors of Σ b_i·b_i', for local linear slopes b_i. It needs no trend.

    Args:
        x, y, **options: As for `sir`.
        directions: How many to return.
        refine: Fit the slopes again, with weights that narrow along the directions found, until
            those settle. If False, fit them once, with a kernel in all the covariates.
        relative_bandwidth: The last Gaussian kernel's standard deviation, for whitened x.
    """
    check_choice("refine", refine, (True, False))
    return run("opg", Gradients(directions, bool(refine)), x, y, relative_bandwidth, **options)


@dataclasses.dataclass(frozen=True)
class Gradients(Recipe):
    """The recipe of `opg`."""

    directions: int
    refine: bool
    max_covariates: ClassVar[int] = MAX_KERNEL_COVARIATES

    def tune(self, problem: Problem) -> Narrowed:  # noqa: D102
        if not self.refine:
            axes = jnp.diag(jnp.ones_like(problem.x[0]))
            return Narrowed(axes, problem.bandwidth(full_width(problem.sample)), jnp.ones((), bool))

        def update(basis: Array, width: Array) -> Array:
            return self._round(fit_planes(problem.sample, basis / width, GAUSSIAN), basis, width)[
                1
            ].T

        start = first_directions(problem.sample, self.directions)
        return narrow(update, start, final_width(problem, self.directions), problem.n)

    def solve(self, problem: Problem, last: Narrowed) -> Estimate:  # noqa: D102
        planes = fit_planes(problem.sample, last.basis / last.width, GAUSSIAN)
        basis = last.basis
        if self.refine:  # This changes nothing but the derivative, which `steadied` would damp.
            basis = self._round(planes, basis, last.width)[1].T
        values, vectors = self._round(planes, basis, last.width)
        faults = {
            Status.NO_SIGNAL: explains_nothing(problem.sample, vectors[0]),
            Status.NO_GAP: gap(values, self.directions) < values[self.directions - 1] / 2,
            Status.NOT_CONVERGED: ~last.converged,
        }
        values *= problem.scaling.y_scale**2
        fields = {"eigenvalues": values, "relative_bandwidth": last.width}
        steepness = planes.slopes(last.width, vectors[:1].T)[:, 0] ** 2
        return Estimate(vectors, faults, fields, planes.overfit(steepness))

    def _round(self, planes: Planes, basis: Array, width: Array) -> tuple[Array, Array]:
        # Where a covariate hardly varies in a window its slope is wild, and would swamp the rest.
        return principal_slopes(planes.steadied(basis, _PRIOR_ROWS), width, self.directions)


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
    few = sample.thinned(_START_ROWS, sample.weights)
    width = full_width(few)
    planes = fit_planes(few, jnp.diag(jnp.ones_like(few.z[0])) / width, GAUSSIAN)
    return Narrowed(principal_slopes(planes, width, count)[1].T, width, jnp.ones((), bool))

"""The unweighted average derivative (Härdle and Stoker 1989)."""

import dataclasses
from functools import partial
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.algebra import solve
from jaxsim.core.status import Status
from jaxsim.estimators.direct.checks import is_flat
from jaxsim.estimators.direct.dwade import PairedRecipe
from jaxsim.estimators.direct.fitting import run, takes_direct_options
from jaxsim.estimators.direct.recipe import Estimate, Problem, weight_influence
from jaxsim.estimators.fits import DirectFit
from jaxsim.smoothers.slices import ranks

TRIMMED = 0.05


@takes_direct_options
def uade(
    x: ArrayLike,
    y: ArrayLike,
    *,
    order: int = 2,
    instrumental: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Any,
) -> DirectFit:
    """The average derivative, δ = E[∇E[y | x]] = -E[y·∇f(x)/f(x)], without the sparsest 5% of rows.

    Its needs and options are those of `dwade`. The default bandwidth is n^(-1/(p + 6)).
    """
    return run("uade", Unweighted.of(order, instrumental), x, y, relative_bandwidth, **options)


@dataclasses.dataclass(frozen=True)
class Unweighted(PairedRecipe):
    """The recipe of `uade`."""

    def solve(self, problem: Problem, tuning: None) -> Estimate:  # noqa: D102
        bandwidth = problem.bandwidth(problem.n ** (-1 / (problem.x.shape[1] + 6)))
        slope, rows = weight_influence(partial(self._slope, bandwidth), problem)
        faults = {
            Status.FLAT_SLOPE: is_flat(slope, rows),
        }
        return Estimate(slope[None], faults, {"relative_bandwidth": bandwidth})

    def _slope(self, bandwidth: Array, problem: Problem) -> Array:
        z, y, w = problem.sample
        kernel = self.kernel_on(z, bandwidth)
        density = kernel.sums(kernel.value, w[:, None])[:, 0]
        is_kept = (density > 0) & (ranks(density, w).middle > TRIMMED)
        scores = -kernel.gradients(w[:, None])[0] / jnp.where(is_kept, density, 1)[:, None]
        kept = w * is_kept / w.sum()
        if not self.instrumental:
            return (kept * (y - w @ y / w.sum())) @ scores / bandwidth**2
        scores = kept[:, None] * (scores - kept @ scores / kept.sum())
        return solve(scores.T @ z, y @ scores)

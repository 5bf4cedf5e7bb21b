"""Principal Hessian directions (Li 1992)."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import check_choice
from jaxsim.core.loops import sum_blocks
from jaxsim.core.moments import mean_and_covariance
from jaxsim.core.status import Status
from jaxsim.estimators.direct.checks import gap
from jaxsim.estimators.direct.fitting import run, takes_direct_options
from jaxsim.estimators.direct.recipe import Estimate, Problem, Recipe
from jaxsim.estimators.direct.spectrum import leading
from jaxsim.estimators.fits import DirectFit

_CLEAR_GAP = 3.0  # Standard errors of an entry of the matrix.


@takes_direct_options
def phd(
    x: ArrayLike, y: ArrayLike, *, residual: bool = True, directions: int = 1, **options: Any
) -> DirectFit:
    """Principal Hessian directions: solve E[r·x·x']·v = λ·Cov(x)·v, for centred x.

    r is the least-squares residual, or the centred response without `residual`. It needs normal x,
    and a link that bends one way on average. The eigenvalues are in the units of y.
    """
    check_choice("residual", residual, (True, False))
    return run("phd", Hessian(directions, bool(residual)), x, y, **options)


@dataclasses.dataclass(frozen=True)
class Hessian(Recipe):
    """The recipe of `phd`."""

    directions: int
    residual: bool
    smooths: ClassVar[bool] = False
    needs_linear_design: ClassVar[bool] = True

    def solve(self, problem: Problem, tuning: None) -> Estimate:  # noqa: D102
        (z, y, w), p = problem.sample, problem.x.shape[1]
        mean, covariance = mean_and_covariance(z, w, y)
        root = inverse_root(covariance[:p, :p])
        slopes = self.residual * (root @ covariance[:p, p]) @ root

        def block(w: Array, z: Array, y: Array) -> tuple[Array, Array]:
            z -= mean[:p]
            pulled = w * (y - mean[p] - z @ slopes)
            return gram(z, pulled), jnp.sum((pulled * jnp.sum(z**2, axis=1)) ** 2)

        hessian, squares = sum_blocks(block, w, z, y)
        values, vectors = leading(hessian / w.sum(), self.directions, covariance[:p, :p])
        noise = jnp.sqrt(squares / (p * (p + 2))) / w.sum()
        faults = {Status.NO_GAP: gap(jnp.abs(values), self.directions) <= _CLEAR_GAP * noise}
        return Estimate(vectors, faults, {"eigenvalues": values * problem.scaling.y_scale})

"""Principal Hessian directions (Li 1992)."""

import dataclasses
from typing import ClassVar, Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import check_choice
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


@takes_options
def phd(
    x: ArrayLike,
    y: ArrayLike,
    *,
    residual: bool = True,
    directions: int = 1,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Principal Hessian directions: solve E[r·x·x']·v = λ·Cov(x)·v, for centred x.

    It needs normal x, and a link that bends one way on average. The eigenvalues are in the units of
    y.

    Args:
        x, y, directions, **options: As for `sir`.
        residual: Whether r is the least-squares residual, or else the centred response.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.phd(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Li (1992).
    """
    check_choice("residual", residual, (True, False))
    return run("phd", Hessian(directions, bool(residual)), x, y, options=options)


@dataclasses.dataclass(frozen=True)
class Hessian(DirectEstimator):
    """The steps of `phd`."""

    directions: int
    residual: bool
    needs_linear_design: ClassVar[bool] = True

    def solve(self, data: Data, tuned: None) -> Estimate:
        (z, y, w), p = data.sample, data.x.shape[1]
        mean, covariance = mean_and_covariance(z, w, y)
        root = inverse_root(covariance[:p, :p])
        slopes = self.residual * (root @ covariance[:p, p]) @ root

        def block(w: Array, z: Array, y: Array) -> tuple[Array, Array]:
            z -= mean[:p]
            weighted = w * (y - mean[p] - z @ slopes)
            return gram(z, weighted), jnp.sum((weighted * jnp.sum(z**2, axis=1)) ** 2)

        hessian, squares = sum_blocks(block, w, z, y)
        values, vectors = leading(hessian / w.sum(), self.directions, covariance[:p, :p])
        noise = jnp.sqrt(squares / (p * (p + 2))) / w.sum()
        faults = {Status.NO_GAP: gap(jnp.abs(values), self.directions) <= tuning.PHD_GAP * noise}
        return Estimate(vectors, faults, {"eigenvalues": values * data.scaling.y_scale})

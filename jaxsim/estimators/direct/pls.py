"""Partial least squares as a single-index estimator (Naik and Tsai 2000)."""

import dataclasses
from typing import ClassVar, Unpack

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxsim import kernels
from jaxsim.core import tuning
from jaxsim.core.arrays import check_count, standard_deviation
from jaxsim.core.loops import scan
from jaxsim.core.moments import mean_and_covariance
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data, DirectEstimator, Estimate
from jaxsim.estimators.direct.checks import chance_limit
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.leave_out import folds
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.kernel.local import leave_out


@takes_options
def pls(
    x: ArrayLike, y: ArrayLike, *, components: int | None = None, **options: Unpack[DirectOptions]
) -> DirectFit:
    """Least squares of y on standardised x, within the span of s, Σs, ..., Σᵏ⁻¹s; s = Cov(x, y).

    It needs what `sir` needs of x and the link, but takes collinear covariates, and more of them
    than rows. Short of p components it is shrunk, and its standard errors leave that bias out.

    Args:
        x, y, **options: As for `sir`.
        components: k. By default the most, up to 10, that predict held-out rows about as well as
            any.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.pls(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Naik and Tsai (2000); Geenens and Delecroix (2005), section 4.3.
    """
    if components is not None:
        check_count("components", components, 1, DirectEstimator.max_covariates)
    return run("pls", Krylov(components and int(components)), x, y, options=options)


@dataclasses.dataclass(frozen=True)
class Krylov(DirectEstimator):
    """The steps of `pls`."""

    components: int | None
    whitens: ClassVar[bool] = False
    needs_linear_design: ClassVar[bool] = True

    def tune(self, data: Data) -> Array:
        """Choose k by the criterion of `sls`, along an index fitted without each row's fold."""
        most = self._most(data.sample)
        if self.components is not None:
            return jnp.int32(most)
        z, y, w = sample = data.sample.thinned(tuning.PILOT_ROWS, data.sample.weights)
        fold = folds(sample, None)

        def held_out(number: Array) -> Array:
            mean, _, path = _path(sample._replace(weights=w * (fold != number)), most)
            return jnp.where(fold == number, path @ (z - mean[:-1]).T, 0)

        def loss(index: Array) -> Array:
            width = standard_deviation(index, w) * w.sum() ** -0.2 / (2 * kernels.matern.sd)
            order, estimate_fn = leave_out(index, y, w, None, width, "matern", 0)
            return w[order] @ (y[order] - estimate_fn(width)[0]) ** 2

        losses = lax.map(loss, lax.map(held_out, jnp.arange(tuning.FOLDS)).sum(0))
        is_good = losses <= tuning.COMPONENT_SLACK * jnp.nanmin(losses)
        return most - jnp.argmax(is_good[::-1]).astype(jnp.int32)

    def solve(self, data: Data, components: Array) -> Estimate:
        z, y, w = data.sample
        mean, covariance, path = _path(data.sample, self._most(data.sample))
        # With no trend ‖Cov(z, y)‖² is a weighted sum of squared normals; Σ sets the weights.
        size, spread = jnp.sum(covariance[:-1, -1] ** 2), covariance[:-1, :-1]
        expected = (w * (y - mean[-1])) ** 2 @ jnp.sum((z - mean[:-1]) ** 2, axis=1) / w.sum() ** 2
        df = jnp.trace(spread) ** 2 / jnp.sum(spread**2)
        flat = size < expected * chance_limit(df) / df
        # Columns that are collinear leave fewer components than there are covariates.
        rank = jnp.sum(
            jnp.linalg.eigvalsh(lax.stop_gradient(spread)) > jnp.finfo(y.dtype).eps ** 0.6,
            dtype=jnp.int32,
        )
        return Estimate(
            path[components - 1][None],
            {Status.FLAT_SLOPE: flat},
            {"components": jnp.minimum(components, rank)},
        )

    def shrunk_slopes(self, sample: Sample, tuned: Array) -> Array:
        return _path(sample, self._most(sample))[2][tuned - 1]

    def _most(self, sample: Sample) -> int:
        return min(self.components or tuning.MOST_COMPONENTS, sample.z.shape[1])


def _path(sample: Sample, most: int) -> tuple[Array, Array, Float[Array, "most p"]]:
    """The moments of (z, y), and the slopes for each k, by conjugate gradients."""
    mean, covariance = mean_and_covariance(sample.z, sample.weights, sample.y)
    sd = jnp.sqrt(jnp.diag(covariance)[:-1] + jnp.finfo(mean.dtype).eps)  # A fold may lack a level.
    matrix, target = covariance[:-1, :-1] / jnp.outer(sd, sd), covariance[:-1, -1] / sd
    least = jnp.finfo(target.dtype).eps ** 1.5 * lax.stop_gradient(target @ target)

    def step(state: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        slopes, basis = state
        new = residual = target - matrix @ slopes
        for _ in range(2):  # Once leaves rounding that later steps would magnify.
            new -= (basis @ (matrix @ new)) @ basis
        squares = new @ matrix @ new
        goes_on = (residual @ residual > least) & (squares > 1e-3 * least)
        new *= goes_on * lax.rsqrt(jnp.where(goes_on, squares, 1))
        slopes += new * (new @ residual)
        return (slopes, basis.at[k].set(new)), slopes

    first = (jnp.zeros_like(target), jnp.zeros((most, target.size), target.dtype))
    return mean, covariance, scan(step, first, jnp.arange(most))[1] / sd

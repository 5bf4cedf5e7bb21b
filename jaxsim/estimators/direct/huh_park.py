"""The average derivative of a local likelihood fit (Huh and Park 2002)."""

import dataclasses
from typing import ClassVar, NamedTuple, Unpack

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsim import families
from jaxsim.core import tuning
from jaxsim.core.algebra import solve
from jaxsim.core.loops import while_loop
from jaxsim.core.status import Status
from jaxsim.estimators.direct.base import (
    Data,
    DirectEstimator,
    Estimate,
    weight_influence,
)
from jaxsim.estimators.direct.checks import is_flat
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.direct.opg import full_width
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.families import Family
from jaxsim.smoothers.multivariate.pairwise import pair_sums, squared_distances
from jaxsim.smoothers.multivariate.planes import GAUSSIAN, as_matrices, products
from jaxsim.smoothers.slices import ranks


@takes_options
def huh_park(
    x: ArrayLike,
    y: ArrayLike,
    *,
    family: Family | str = "gaussian",
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """The mean slope, Σ b_i/n, of local generalised linear models, without the sparsest 5% of rows.

    It needs continuous covariates and a trend.

    Args:
        x, y, **options: As for `sir`.
        family: As for `m_estimate`. Its link is the logit, the logarithm or the identity.
        relative_bandwidth: As for `opg` without `refine`.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.huh_park(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Huh and Park (2002); Geenens and Delecroix (2005), section 4.3.
    """
    family = families.as_family(family)
    return run("huh_park", LocalLikelihood(), x, y, relative_bandwidth, family, options=options)


class _Step(NamedTuple):
    coef: Float[Array, "m 1+p"]  # Of each local model, on 1 and z.
    length: Float[Array, " m"]  # The root mean square change that it made to that model.
    mass: Float[Array, " m"]


@dataclasses.dataclass(frozen=True)
class LocalLikelihood(DirectEstimator):
    """The steps of `huh_park`."""

    max_covariates: ClassVar[int] = tuning.MAX_KERNEL_COVARIATES
    needs_continuous: ClassVar[bool] = True
    needs_trend: ClassVar[bool] = True

    def tune(self, data: Data) -> tuple[Float[Array, "m 1+p"], Bool[Array, " m"]]:
        """The local models, and which of them count."""
        z, _, w = data.sample.thinned(tuning.MOST_CENTRES, data.sample.weights)
        most = 1 if data.loss.is_quadratic else tuning.REGRESSION_STEPS

        def unsettled(state: tuple[Array, _Step]) -> Array:
            return (state[0] < most) & jnp.any((w > 0) & (state[1].length > 1e-3))

        first = _Step(jnp.zeros((w.size, 1 + z.shape[1]), w.dtype), jnp.ones_like(w), w)
        _, last = while_loop(
            unsettled, lambda s: (s[0] + 1, _step(data, s[1].coef)), (jnp.int32(0), first)
        )
        is_settled = (last.length <= 1e-3) | data.loss.is_quadratic
        return jnp.nan_to_num(last.coef), is_settled & (ranks(last.mass, w).middle > tuning.TRIMMED)

    def solve(self, data: Data, tuned: tuple[Array, Array]) -> Estimate:
        def average(data: Data) -> Array:
            w = tuned[1] * data.sample.thinned(tuning.MOST_CENTRES, data.sample.weights).weights
            return w @ _step(data, tuned[0]).coef[:, 1:] / w.sum()

        slope, rows = weight_influence(average, data)
        faults = {
            Status.FLAT_SLOPE: is_flat(slope, rows),
        }
        return Estimate(slope[None], faults, {"relative_bandwidth": _width(data)})


def _width(data: Data) -> Array:
    return data.bandwidth(full_width(data.sample))


def _step(data: Data, coef: Array) -> _Step:
    """One step of Fisher scoring for every local model, shortened if it is long."""
    (z, y, w), width, loss = data.sample, _width(data), data.loss
    centres = data.sample.thinned(tuning.MOST_CENTRES, w).z

    def tile(centres: tuple[Array, Array], rows: tuple[Array, ...]) -> tuple[Array, ...]:
        (points, coef), (z, y, w) = centres, rows
        columns = jnp.column_stack([jnp.ones_like(y), z])
        kernel, f = GAUSSIAN.profile_fn(squared_distances(points, z / width)), coef @ columns.T
        # The padding's zeros may be outside the family's range.
        _, information, score = loss.working(jnp.where(w > 0, y, loss.centre) + 0 * f, f)
        return (
            kernel @ w,
            (kernel * score) @ (w[:, None] * columns),
            (kernel * information) @ (w[:, None] * products(columns)),
        )

    mass, scores, sums = pair_sums(tile, (centres / width, coef), (z, y, w))
    total = mass[:, None] + 1e-20
    ridge = jnp.full_like(coef[0], tuning.LOCAL_RIDGE).at[0].set(100 * jnp.finfo(y.dtype).eps)
    matrices, scores = as_matrices(sums / total) + jnp.diag(ridge), scores / total - ridge * coef
    step = solve(matrices, scores)
    length = lax.stop_gradient(
        jnp.sqrt(jnp.abs(jnp.sum(step * scores, axis=1)) / matrices[:, 0, 0])
    )
    if not loss.is_quadratic:
        step /= jnp.maximum(length * jnp.abs(loss.units()[1]) / 2, 1)[:, None]
    return _Step(coef + step, length, mass)

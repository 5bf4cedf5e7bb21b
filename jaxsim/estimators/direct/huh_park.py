"""The average derivative of a local likelihood fit (Huh and Park 2002)."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsim import families
from jaxsim.core.algebra import solve
from jaxsim.core.status import Status
from jaxsim.estimators.direct.checks import is_flat
from jaxsim.estimators.direct.fitting import run, takes_direct_options
from jaxsim.estimators.direct.opg import full_width
from jaxsim.estimators.direct.recipe import (
    MAX_KERNEL_COVARIATES,
    Estimate,
    Problem,
    Recipe,
    weight_influence,
)
from jaxsim.estimators.direct.uade import TRIMMED
from jaxsim.estimators.fits import DirectFit
from jaxsim.families import Family
from jaxsim.smoothers.multivariate.pairwise import pair_sums, squared_distances
from jaxsim.smoothers.multivariate.planes import GAUSSIAN, MOST_CENTRES, as_matrices, products
from jaxsim.smoothers.slices import ranks

_RIDGE = 1e-3  # On the slopes, for each unit of weight in the window.
_MOST_STEPS = 25
_SETTLED = 1e-3


@takes_direct_options
def huh_park(
    x: ArrayLike,
    y: ArrayLike,
    *,
    family: Family | str = "gaussian",
    relative_bandwidth: ArrayLike | None = None,
    **options: Any,
) -> DirectFit:
    """The mean slope of local generalised linear models, without the sparsest 5% of rows.

    `family` is as for `m_estimate`, and its link is the logit, the logarithm or the identity. It
    needs continuous covariates and a trend. The kernel is that of `opg` without `refine`.
    """
    family = families.as_family(family)
    return run("huh_park", LocalLikelihood(), x, y, relative_bandwidth, family, **options)


class _Step(NamedTuple):
    coef: Float[Array, "m 1+p"]  # Of each local model, on 1 and z.
    length: Float[Array, " m"]  # The root mean square change that it made to that model.
    mass: Float[Array, " m"]


@dataclasses.dataclass(frozen=True)
class LocalLikelihood(Recipe):
    """The recipe of `huh_park`."""

    max_covariates: ClassVar[int] = MAX_KERNEL_COVARIATES
    needs_continuous: ClassVar[bool] = True

    def tune(self, problem: Problem) -> tuple[Float[Array, "m 1+p"], Bool[Array, " m"]]:
        """The local models, and which of them count."""
        z, _, w = problem.sample.thinned(MOST_CENTRES, problem.sample.weights)
        most = 1 if problem.likelihood is None else _MOST_STEPS

        def unsettled(state: tuple[Array, _Step]) -> Array:
            return (state[0] < most) & jnp.any((w > 0) & (state[1].length > _SETTLED))

        first = _Step(jnp.zeros((w.size, 1 + z.shape[1]), w.dtype), jnp.ones_like(w), w)
        _, last = lax.while_loop(
            unsettled, lambda s: (s[0] + 1, _step(problem, s[1].coef)), (jnp.int32(0), first)
        )
        is_settled = (last.length <= _SETTLED) | (problem.likelihood is None)
        return jnp.nan_to_num(last.coef), is_settled & (ranks(last.mass, w).middle > TRIMMED)

    def solve(self, problem: Problem, tuning: tuple[Array, Array]) -> Estimate:  # noqa: D102
        def average(problem: Problem) -> Array:
            w = tuning[1] * problem.sample.thinned(MOST_CENTRES, problem.sample.weights).weights
            return w @ _step(problem, tuning[0]).coef[:, 1:] / w.sum()

        slope, rows = weight_influence(average, problem)
        faults = {
            Status.FLAT_SLOPE: is_flat(slope, rows),
        }
        return Estimate(slope[None], faults, {"relative_bandwidth": _width(problem)})


def _width(problem: Problem) -> Array:
    return problem.bandwidth(full_width(problem.sample))


def _step(problem: Problem, coef: Array) -> _Step:
    """One step of Fisher scoring for every local model, shortened if it is long."""
    (z, y, w), width, likelihood = problem.sample, _width(problem), problem.likelihood
    centres = problem.sample.thinned(MOST_CENTRES, w).z

    def tile(centres: tuple[Array, Array], rows: tuple[Array, ...]) -> tuple[Array, ...]:
        (points, coef), (z, y, w) = centres, rows
        columns = jnp.column_stack([jnp.ones_like(y), z])
        kernel, f = GAUSSIAN.profile_fn(squared_distances(points, z / width)), coef @ columns.T
        score, information = y - f, jnp.ones_like(f)
        if likelihood is not None:  # The padding's zeros may be outside the family's range.
            _, information, score, _ = likelihood.scoring(jnp.where(w > 0, y, likelihood.centre), f)
        return (
            kernel @ w,
            (kernel * score) @ (w[:, None] * columns),
            (kernel * information) @ (w[:, None] * products(columns)),
        )

    mass, scores, sums = pair_sums(tile, (centres / width, coef), (z, y, w))
    total = mass[:, None] + 1e-20
    ridge = jnp.full_like(coef[0], _RIDGE).at[0].set(100 * jnp.finfo(y.dtype).eps)
    matrices, scores = as_matrices(sums / total) + jnp.diag(ridge), scores / total - ridge * coef
    step = solve(matrices, scores)
    length = lax.stop_gradient(
        jnp.sqrt(jnp.abs(jnp.sum(step * scores, axis=1)) / matrices[:, 0, 0])
    )
    if likelihood is not None:
        step /= jnp.maximum(length * jnp.abs(likelihood.gain) / 2, 1)[:, None]
    return _Step(coef + step, length, mass)

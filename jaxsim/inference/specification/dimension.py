"""Li's (1991, 1992) tests of how many indices there are, and Cook and Yin's (2001) permutations."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsim import families
from jaxsim.arrays import check_choice, check_count, full_precision
from jaxsim.estimators.direct.fitting import pose
from jaxsim.estimators.direct.hessian import Hessian
from jaxsim.estimators.direct.inverse_regression import MOST_SLICES, Sliced
from jaxsim.estimators.direct.recipe import Problem
from jaxsim.inference.distributions import wald_tail
from jaxsim.inference.specification.arguments import configure, takes_test_options
from jaxsim.inference.specification.calibration import conclude, verdict
from jaxsim.linear.moments import mean_and_covariance
from jaxsim.records import Inputs, ModelTest, Spec
from jaxsim.status import Status

_SHUFFLES = 8


@takes_test_options
def dimension_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    dimension: int = 1,
    estimator: str | None = None,
    slices: int | None = None,
    residual: bool | None = None,
    permute: bool = False,
    **options: Any,
) -> ModelTest:
    """Test that y depends on x through no more than `dimension` indices.

    The statistic is n·Σλ for "sir" and n·Σλ²/2s² for "phd", over the eigenvalues after the first
    `dimension`. Each sees only the directions that its estimator does, and SIR counts a direction
    along which only the variance moves. Rows must be independent, so there is no `cluster`.

    Args:
        x, y: As for `sir`.
        dimension: From 0 to p - 1.
        estimator: "sir" or "phd"; by default that of any `fit` by one of them, and otherwise "sir".
        slices, residual: As for `sir` and `phd`.
        permute: If False the p-value is from χ², which needs normal x. If True it is from `draws`
            permutations, which need the other directions to be independent of the indices.
        **options: As for `stute_zhu_test`.
    """
    check_choice("permute", permute, (True, False))
    if not permute and "draws" in options:
        raise ValueError("`draws` counts permutations: give permute=True with it.")
    x, y, fit, weights, cluster, key, draws = configure(x, y, **options)
    if cluster is not None:
        raise ValueError(
            "'dimension_test' takes rows as independent. With clusters use 'stute_zhu_test'."
        )
    check_count("dimension", dimension, 0, x.shape[1] - 1)
    recipe = _recipe(None if fit is None else fit.spec.recipe, estimator, slices, residual)
    recipe = dataclasses.replace(recipe, directions=x.shape[1])
    return _test(x, y, weights, key, recipe, int(dimension), draws * bool(permute))


def _recipe(fitted: Any, name: str | None, slices: int | None, residual: bool | None) -> Any:
    name = name or ("phd" if isinstance(fitted, Hessian) else "sir")
    check_choice("estimator", name, ("sir", "phd"))
    if (residual if name == "sir" else slices) is not None:
        raise ValueError("`slices` is for the estimator 'sir', and `residual` for 'phd'.")
    if name == "sir":
        slices = getattr(fitted, "slices", 10) if slices is None else slices
        check_count("slices", slices, 2, MOST_SLICES)
        return Sliced(1, int(slices))
    residual = getattr(fitted, "residual", True) if residual is None else residual
    check_choice("residual", residual, (True, False))
    return Hessian(1, bool(residual))


@partial(jax.jit, static_argnums=(4, 6))
@full_precision
def _test(
    x: Array, y: Array, weights: Array | None, key: Array, recipe: Any, dimension: Any, draws: int
) -> ModelTest:
    inputs = Inputs(weights, None, None, None, families.gaussian)
    setup, problem = pose(x, y, inputs, Spec(method="dimension_test", chart=None, recipe=recipe))
    (z, _, w), tuning, left = problem.sample, recipe.tune(problem), x.shape[1] - dimension
    if isinstance(recipe, Sliced):
        slices = jnp.sum(jnp.isfinite(tuning) & (tuning > jnp.append(-jnp.inf, tuning[:-1]))) + 1
        df = jnp.int32(left * (slices - dimension - 1))
    else:
        df = jnp.int32(left * (left + 1) // 2)
    is_left = jnp.arange(x.shape[1]) >= dimension
    status = jnp.where((setup.status == 0) & (df < 1), Status.UNTESTABLE, setup.status)

    def statistic(z: Array) -> Array:
        moved = problem._replace(sample=problem.sample._replace(z=z))
        values = recipe.solve(moved, tuning).fields["eigenvalues"] * is_left
        if isinstance(recipe, Sliced):
            return problem.n * values.sum()
        return problem.n * jnp.sum(values**2) / (2 * _variance(moved, recipe.residual))

    observed = statistic(z)
    if not draws:
        return conclude(observed, wald_tail(observed, df.astype(z.dtype), None), status, df)
    turned, (first, second) = z @ recipe.solve(problem, tuning).directions.T, jax.random.split(key)
    count, place = jnp.sum(w > 0, dtype=jnp.int32), jnp.cumsum(w > 0, dtype=jnp.int32) - 1
    shuffles = _shuffles(first, w > 0, place)

    def permuted(draw: tuple[Array, Array]) -> Array:
        # A shuffle turned by a random amount is a random permutation, and needs no sort.
        rows = shuffles[draw[0] % _SHUFFLES, (place + draw[1]) % count]
        return statistic(jnp.where(is_left, turned[rows], turned))

    shifts = jax.random.randint(second, (draws,), 0, count, jnp.int32)
    return verdict(jnp.append(observed, lax.map(permuted, (jnp.arange(draws), shifts))), status, df)


def _shuffles(key: Array, present: Array, place: Array) -> Int[Array, "k n"]:
    """The present rows in random orders, which padding does not change; then the absent ones."""
    bits = jax.random.bits(key, (present.size, _SHUFFLES), jnp.uint32)[place].T >> 1
    return jnp.argsort(jnp.where(present, bits, jnp.uint32(2**31)), dtype=jnp.int32)


def _variance(problem: Problem, is_residual: bool) -> Float[Array, ""]:
    """Of the response or its least-squares residual, with divisor n - 1."""
    z, y, w = problem.sample
    covariance = mean_and_covariance(z, w, y)[1]
    variance = jnp.linalg.cholesky(covariance)[-1, -1] ** 2 if is_residual else covariance[-1, -1]
    return variance * problem.scaling.y_scale**2 * problem.n / (problem.n - 1)

"""The one path from a call of a direct estimator to its record and its influence rows."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim import charts, families
from jaxsim.core.algebra import unit
from jaxsim.core.arrays import (
    as_data,
    as_positive,
    blank_absent,
    check_choice,
    check_count,
    fill_absent,
    full_precision,
)
from jaxsim.core.clusters import as_cluster
from jaxsim.core.loops import search
from jaxsim.core.status import Status, first_fault
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.checks import discrete_columns
from jaxsim.estimators.direct.link import as_index_fit, with_link
from jaxsim.estimators.direct.recipe import Problem, Recipe, weight_influence
from jaxsim.estimators.fits import DirectFit, DirectSolution, Errors, Influence, Inputs, Spec
from jaxsim.estimators.sandwich import mean_influence, unshrunk
from jaxsim.estimators.scale import signed_size, standard_chart
from jaxsim.estimators.signatures import sharing
from jaxsim.families import Family
from jaxsim.model.setup import Setup, set_up


def run(
    method: str,
    recipe: Recipe,
    x: ArrayLike,
    y: ArrayLike,
    relative_bandwidth: ArrayLike | None = None,
    family: Family = families.gaussian,
    /,
    *,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    chart: str | None = None,
) -> DirectFit:
    """Check and convert a call, and fit."""
    chart = "sphere" if chart is None else chart
    check_choice("chart", chart, charts.CHARTS)
    x, y, weights = as_data(x, y, weights)
    _check_size(method, recipe, *x.shape)
    if relative_bandwidth is not None:
        relative_bandwidth = as_positive("relative_bandwidth", relative_bandwidth)
    inputs = Inputs(weights, as_cluster(cluster, y.size), None, relative_bandwidth, family)
    kernel = getattr(recipe, "kernel", "matern")
    fit = fit_direct(
        x, y, inputs, None, None, Spec(method=method, chart=chart, kernel=kernel, recipe=recipe)
    )
    return with_link(fit, x, y) if recipe.smooths else fit


takes_direct_options = sharing(run)


def _check_size(method: str, recipe: Recipe, n: int, p: int) -> None:
    if n > recipe.max_rows:
        raise ValueError(
            f"{method!r} visits every pair of rows, so it takes at most {recipe.max_rows:,}. "
            "Use 'sls' or 'mave', which take any number."
        )
    if p > recipe.max_covariates:
        remedy = (
            "Use 'sls', or fewer"
            if p <= Recipe.max_covariates
            else "Rows are observations; use fewer"
        )
        raise ValueError(
            f"{method!r} takes at most {recipe.max_covariates} covariates, and there are {p}. "
            f"{remedy} covariates."
        )
    check_count("directions", getattr(recipe, "directions", 1), 1, p)


@partial(jax.jit, static_argnums=5)
@full_precision
def fit_direct(x: Array, y: Array, inputs: Inputs, start: Any, key: Any, spec: Spec) -> DirectFit:
    """Tune, solve, and choose the sign, the scale and the status. No recipe has a start or key."""
    setup, problem = pose(x, y, inputs, spec)
    tuning = search(spec.recipe.tune, problem)
    directions, faults, fields, _ = spec.recipe.solve(problem, tuning)
    directions, scaling = unit(directions), problem.scaling
    refusals = {code: holds for code, holds in faults.items() if not code.has_estimate}
    # A kernel in all the covariates does not reach from one of a dummy's values to the other.
    if spec.recipe.needs_continuous or not getattr(spec.recipe, "refine", True):
        refusals[Status.DISCRETE] = discrete_columns(problem.x).any()
    faults = refusals | {Status.TOO_SPARSE: ~jnp.isfinite(directions).all()} | faults
    status = jnp.where(setup.status > 0, setup.status, first_fault(faults))
    void = jnp.where(status >= Status.NONFINITE, jnp.nan, 1).astype(x.dtype)
    coefs = directions @ scaling.whitener.T
    size_fn = partial(signed_size, prepared=setup.prepared, chart=str(spec.chart))
    sizes = void * jnp.stack([*map(size_fn, coefs, directions)])
    coefs /= sizes[:, None]
    return DirectFit(
        coef=coefs[0],
        directions=coefs,
        status=status,
        outliers=jnp.sum(setup.prepared.share < 1, dtype=jnp.int32),
        weights=inputs.weights,
        cluster=setup.cluster,
        family=inputs.family,
        solution=DirectSolution(inputs, scaling, jnp.sign(sizes[0]) * directions[0], tuning),
        shape=x.shape,  # type: ignore[arg-type]
        spec=spec,
        **{name: a * void if a.dtype == x.dtype else a for name, a in fields.items()},
    )


def direct_influence(fit: DirectFit, x: Array, y: Array, errors: Errors) -> Influence:
    """The derivative of the estimate in each row's weight, with its tuning held still."""
    if fit.spec.recipe.is_least_squares:
        return mean_influence(as_index_fit(fit, x, y), x, y, errors)
    inputs, scaling, direction, tuning, _ = fit.solution
    problem = pose(x, y, inputs, fit.spec)[1]
    tuning = fit.spec.recipe.tune_for_errors(problem, tuning)

    def estimate(problem: Problem) -> Array:
        found = fit.spec.recipe.solve(problem, tuning)
        return unit(found.directions[0]) * lax.stop_gradient(found.overfit)

    found, rows = weight_influence(estimate, problem)
    z, _, w = problem.sample
    # As in least squares, a far row has drawn the estimate towards itself.
    leverage = w * (1 + fit.spec.recipe.whitens * jnp.sum(z**2, axis=1)) / w.sum()
    rows *= jnp.sign(found @ direction) / unshrunk(leverage)[:, None]
    coef, jacobian = standard_chart(z, w, scaling.whitener, direction)
    return Influence(coef, rows @ jacobian.T, jnp.ones(coef.size, bool))


def pose(x: Array, y: Array, inputs: Inputs, spec: Spec) -> tuple[Setup, Problem]:
    """Set the data up as a recipe takes them."""
    setup = set_up(x, y, inputs, None, spec)
    (z, response, w), given = setup.sample, inputs.weights
    problem = Problem(
        Sample(blank_absent(z, w), response, w),
        setup.prepared.tame.weights,
        fill_absent(x, given),
        fill_absent(y, given),
        setup.prepared.scaling,
        setup.model.likelihood,
        inputs.relative_bandwidth,
    )
    return setup, problem

"""Semiparametric least squares (Ichimura 1993)."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim import charts, kernels
from jaxsim.arrays import (
    MAX_COVARIATES,
    as_data,
    as_positive,
    as_vector,
    check_choice,
    full_precision,
)
from jaxsim.estimators.criterion import KernelProblem
from jaxsim.estimators.sign import orient
from jaxsim.linear.algebra import unit
from jaxsim.linear.overlap import SPLIT
from jaxsim.linear.scaling import index_sd, prepare
from jaxsim.records import IndexFit, Solution, Spec
from jaxsim.search.bandwidth import bandwidth_floor
from jaxsim.search.finish import finish
from jaxsim.search.minimize import minimize_jointly
from jaxsim.search.profile import LINK_SPLINES, profile
from jaxsim.search.starts import Finalists, shortlist
from jaxsim.smoothing.local import check_smoother
from jaxsim.smoothing.spline import make_basis
from jaxsim.status import Status, first_fault


def sls(
    x: ArrayLike,
    y: ArrayLike,
    *,
    weights: ArrayLike | None = None,
    kernel: str = "matern",
    degree: int = 0,
    relative_bandwidth: ArrayLike | None = None,
    chart: str = "sphere",
    refine: bool = True,
    start: ArrayLike | None = None,
    optimizer: Any = None,
    max_steps: int = 1000,
    key: Array | None = None,
) -> IndexFit:
    """Fit E[y | x] = g(θ'x), with g unknown, by least squares.

    Pure: works under `jit` and `vmap`, and reports trouble in `.status`.

    Args:
        x: Shape (n, p), with no intercept.
        y: Shape (n,).
        weights: Shape (n,), not negative. A row of weight 0 is absent, whatever it holds.
        kernel: "matern", "gaussian" or "epanechnikov": for the criterion and `predict`.
        degree: 0 for Nadaraya-Watson, 1 for local linear: for the criterion and `predict`.
        relative_bandwidth: Fix the bandwidth at this multiple of the index's standard
            deviation, instead of choosing it by cross-validation.
        chart: How θ is scaled: "sphere", "first" or "standard".
        refine: If False, return the joint minimiser of `sls_criterion` over (θ, h), found
            with optax. That estimate chases the criterion's noise. If True, return the
            more accurate θ that minimises least squares with a penalised spline for g,
            and the bandwidth that minimises the criterion at that θ.
        start: Shape (p,). Search from here only, instead of globally.
        optimizer: An optax transformation for the joint minimisation, in place of L-BFGS.
            It sees parameters in standard errors. With `refine`, its result is refined.
        max_steps: The most steps for each optimiser that runs on all rows.
        key: A JAX random key for the starts tried when cheap ones explain little.
    """
    check_smoother(kernel, degree)
    check_choice("chart", chart, charts.CHARTS)
    check_choice("refine", refine, (True, False))
    if int(max_steps) != max_steps or not 0 < max_steps < 2**31:
        raise ValueError(f"`max_steps` must be a positive whole number, but is {max_steps!r}.")
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise TypeError(
            f"`optimizer` must be an optax transformation, as optax.adam(0.1), not {optimizer!r}."
        )
    if isinstance(key, int):
        raise TypeError(f"`key` must be a JAX key: pass jax.random.key({key}).")
    x, y, weights = as_data(x, y, weights)
    if x.shape[1] > MAX_COVARIATES:
        raise ValueError(
            f"`x` has {x.shape[1]} columns, and the limit is {MAX_COVARIATES}. "
            "Rows are observations; use fewer covariates or merge a factor's levels."
        )
    if start is not None:
        start = as_vector("start", start, x.shape[1])
    if relative_bandwidth is not None:
        relative_bandwidth = as_positive("relative_bandwidth", relative_bandwidth)
    spec = Spec(
        method="sls",
        kernel=kernel,
        degree=int(degree),
        chart=chart,
        refine=bool(refine),
        max_steps=int(max_steps),
        optimizer=optimizer,
    )
    return _fit(x, y, weights, relative_bandwidth, start, key, spec)


@jax.custom_jvp
def _no_derivative(inputs: Any) -> Any:
    return inputs


@_no_derivative.defjvp
def _refuse(*_: Any) -> Any:
    raise NotImplementedError(
        "`sls` cannot be differentiated. Differentiate `sls_criterion`, "
        "or pass the data through jax.lax.stop_gradient."
    )


@partial(jax.jit, static_argnums=6)
@full_precision
def _fit(
    x: Array,
    y: Array,
    weights: Array | None,
    relative: Array | None,
    start: Array | None,
    key: Array | None,
    spec: Spec,
) -> IndexFit:
    x, y, weights, relative, start = _no_derivative((x, y, weights, relative, start))
    scaling, reach, lattice, sample, tame, share, data_status = prepare(x, y, weights)
    basis = make_basis(reach, LINK_SPLINES)
    count, kernel_sd = sample.weights.sum(), kernels.KERNELS[spec.kernel].sd
    width = None if relative is None else relative * kernel_sd
    bad_option = relative is not None and ~((relative > 0) & (relative < jnp.inf))

    if start is None:
        finalists = shortlist(tame, weights, key)
    else:
        start = unit(lax.linalg.triangular_solve(scaling.whitener, start, left_side=True))
        finalists, bad_option = Finalists.only(start), bad_option | ~jnp.isfinite(start).all()
    found = finish(sample, basis, finalists, width, spec.max_steps)
    floor = bandwidth_floor(count, found.unexplained) / kernel_sd
    problem = KernelProblem(sample, weights, share, floor, relative, spec.kernel, spec.degree)
    bandwidth, criterion = problem.choose_bandwidth(found.direction)

    if not spec.refine or spec.optimizer is not None:
        direction, bandwidth, minimum = minimize_jointly(
            problem.loss,
            found.direction,
            profile(sample, basis, found.direction, found.penalty).root * jnp.sqrt(criterion),
            bandwidth,
            floor if relative is None else None,
            count,
            spec.optimizer,
            spec.max_steps,
        )
        if spec.refine:
            again = finish(sample, basis, Finalists.only(direction), width, spec.max_steps)
            found = again._replace(disagree=found.disagree)
            bandwidth, criterion = problem.choose_bandwidth(found.direction)
        else:
            found = found._replace(
                direction=direction, steps=minimum.steps, converged=minimum.converged
            )
            bandwidth, criterion = problem.evaluate(direction, bandwidth)

    direction = orient(found.direction, tame, scaling)
    coef = scaling.whitener @ direction
    size = (
        index_sd(sample, direction) if spec.chart == "standard" else charts.size(coef, spec.chart)
    )
    faults = {
        Status.BAD_OPTION: bad_option,
        Status.NONFINITE: ~jnp.isfinite(found.unexplained + bandwidth + criterion),
        Status.NOT_CONVERGED: ~found.converged,
        Status.NO_SIGNAL: found.no_signal,
        Status.NO_OVERLAP: lattice.separation(direction).max() > SPLIT,
        Status.STARTS_DISAGREE: found.disagree,
    }
    status = jnp.where(data_status > 0, data_status, first_fault(faults))
    size = jnp.where(status >= Status.NONFINITE, jnp.nan, size)
    return IndexFit(
        coef=coef / size,
        bandwidth=bandwidth / jnp.abs(size),
        criterion=jnp.where(jnp.isnan(size), size, criterion * scaling.y_scale**2),
        status=status,
        steps=found.steps,
        outliers=jnp.sum(share < 1, dtype=jnp.int32),
        weights=weights,
        solution=Solution(scaling, jnp.sign(size) * direction, reach, found.penalty),
        rows=y.size,
        spec=spec,
    )

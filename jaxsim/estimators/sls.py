"""Semiparametric least squares (Ichimura 1993)."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxsim import charts, kernels
from jaxsim.arrays import (
    as_data,
    as_positive,
    as_vector,
    blank_absent,
    check_choice,
    full_precision,
)
from jaxsim.estimators.criterion import losses_along
from jaxsim.estimators.sign import orient
from jaxsim.linear.algebra import unit
from jaxsim.linear.scaling import Sample, effective, first_fault, measure, rescale, row_shares
from jaxsim.records import IndexFit, Solution, Spec
from jaxsim.search.bandwidth import bandwidth_floor, cross_validate
from jaxsim.search.direction import Finalists, finish, shortlist
from jaxsim.search.minimize import minimize_jointly
from jaxsim.search.profile import LINK_SPLINES, profile
from jaxsim.smoothing import spline
from jaxsim.smoothing.local import check_smoother
from jaxsim.status import Status

MAX_COVARIATES = 1000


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
    scaling, shares, tame, data_status = measure(x, y, weights)
    sample = rescale(scaling, x, y, weights, shares.fit)
    basis = spline.make_basis(scaling.reach, LINK_SPLINES)
    count, kernel_sd = sample.weights.sum(), kernels.KERNELS[spec.kernel].sd
    width = None if relative is None else relative * kernel_sd

    def only(direction: Array) -> Finalists:
        return Finalists(direction[None], jnp.zeros(1, x.dtype))

    if start is None:
        finalists = shortlist(sample._replace(y=tame, weights=effective(_searched(sample, shares))), weights, key)
    else:
        finalists = only(unit(lax.linalg.triangular_solve(scaling.whitener, start, left_side=True)))
    found = finish(sample, basis, finalists, width, spec.max_steps)
    best, steps, converged = found.descent.best, found.descent.steps, found.descent.converged
    direction = best.direction
    floor = bandwidth_floor(count, best.rss / count) / kernel_sd

    def losses(direction: Array) -> Any:
        index = blank_absent(x - scaling.centre, weights) @ (scaling.whitener @ direction)
        response = (y - scaling.y_centre) / scaling.y_scale
        return losses_along(index, response, weights, shares.fit, floor, spec.kernel, spec.degree)

    def fixed(direction: Array, relative: Array) -> Array:
        return relative * charts.size(direction, "standard", sample.z, sample.weights)

    def choose_bandwidth(direction: Array) -> tuple[Array, Array]:
        if relative is None:
            return cross_validate(losses(direction), floor)
        return fixed(direction, relative), losses(direction)(fixed(direction, relative))[1]

    bandwidth, criterion = choose_bandwidth(direction)
    if not spec.refine or spec.optimizer is not None:
        spread = profile(sample, basis, direction, best.penalty).root * jnp.sqrt(criterion)
        direction, bandwidth, minimum = minimize_jointly(
            lambda b, h: losses(b)(h if relative is None else fixed(b, relative))[0],
            direction,
            spread,
            bandwidth,
            floor if relative is None else None,
            count,
            spec.optimizer,
            spec.max_steps,
        )
        steps, converged = minimum.steps, minimum.converged
        if spec.refine:
            descent = finish(sample, basis, only(direction), width, spec.max_steps).descent
            best, steps, converged = descent.best, descent.steps, descent.converged
            direction = best.direction
            bandwidth, criterion = choose_bandwidth(direction)
        else:
            bandwidth = bandwidth if relative is None else fixed(direction, relative)
            criterion = losses(direction)(bandwidth)[1]

    direction = orient(direction, sample, scaling)
    coef = scaling.whitener @ direction
    size = _size(direction, spec.chart, sample, scaling)
    options_fine = (start is None or jnp.isfinite(finalists.directions).all()) & (
        relative is None or (relative > 0) & (relative < jnp.inf)
    )
    status = first_fault(
        {
            Status.BAD_OPTION: jnp.logical_not(options_fine),
            Status.NONFINITE: ~jnp.isfinite(best.rss + bandwidth + criterion),
            Status.NOT_CONVERGED: ~converged,
            Status.NO_SIGNAL: found.no_signal,
            Status.STARTS_DISAGREE: found.disagree,
        }
    )
    status = jnp.where(data_status > 0, data_status, status)
    blank = jnp.where(status >= Status.NONFINITE, jnp.nan, 1).astype(x.dtype)
    return IndexFit(
        coef=blank * coef / size,
        bandwidth=blank * bandwidth / jnp.abs(size),
        criterion=blank * criterion * scaling.y_scale**2,
        status=status,
        steps=steps,
        outliers=jnp.sum(blank_absent(shares.fit < 1, weights), dtype=jnp.int32),
        weights=weights,
        solution=Solution(scaling, blank * direction, best.penalty),
        spec=spec,
    )


def _searched(sample, shares):
    return jnp.where(shares.fit > 0, sample.weights * shares.search / shares.fit, 0)


def _size(direction, chart, sample, scaling):
    if chart == "standard":
        return charts.size(direction, chart, sample.z, sample.weights)
    return charts.size(scaling.whitener @ direction, chart)


@partial(jax.jit, static_argnums=3)
@full_precision
def influence(fit: IndexFit, x: Array, y: Array, chart: str, mode=1.0) -> Float[Array, "n p"]:
    scaling, direction, penalty = fit.solution
    share = row_shares(x, scaling.median, scaling.usual, scaling.limit).fit
    sample = z, y, w = rescale(scaling, x, y, fit.weights, share)
    basis = spline.make_basis(scaling.reach, LINK_SPLINES)
    at = profile(sample, basis, direction, penalty, damping=0.0)
    place, link = spline.locate(basis, z @ direction), at.link
    centred = place.evaluate(link.coef, 1)[:, None] * z - place.evaluate(link.root.T @ at.centring)
    scores = centred @ (at.root - jnp.outer(at.root @ direction, direction)).T
    inverse = link.root.T @ link.root
    splines = place.splines()
    own = sum(
        (2 - (i == j)) * splines[:, i] * splines[:, j] * jnp.diag(inverse, j - i)[i:][place.cell]
        for j in range(4)
        for i in range(j + 1)
    )
    leverage = w * (own + jnp.sum(scores**2, axis=1))
    residual = (y - place.evaluate(link.coef)) / jnp.maximum(1 - leverage, 0.1) ** mode
    jacobian = jax.jacfwd(lambda b: scaling.whitener @ b / _size(b, chart, sample, scaling))(direction)
    return (scores * (w * residual)[:, None]) @ (at.root @ jacobian.T)

"""Semiparametric maximum likelihood for the whole conditional density."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core.arrays import fill_absent, full_precision
from jaxsim.core.loops import select
from jaxsim.core.whitening import tame_response
from jaxsim.estimators.criterion import Rows
from jaxsim.estimators.density_criterion import DensitySmoother
from jaxsim.estimators.fits import IndexFit, Inputs, Spec
from jaxsim.estimators.options import configure, takes_options
from jaxsim.estimators.pilot import adjust, needs_pilot
from jaxsim.estimators.problem import KernelProblem, kernel_floor
from jaxsim.estimators.report import Smoothing, report
from jaxsim.model.setup import Setup, set_up
from jaxsim.solvers.density_score import curvature, density_score, solve_score
from jaxsim.solvers.joint import Coordinates, minimize_jointly
from jaxsim.solvers.multistart import Found, finish

DISCRETE_VALUES = 20
_BANDWIDTH_ROWS = 2048
_BANDWIDTH_TOLERANCE = 0.1


@takes_options
def sml(x: ArrayLike, y: ArrayLike, **options: Any) -> IndexFit:
    """Fit a model in which the whole law of y depends on x through θ'x, by its likelihood.

    It gains on `sls` when the noise is far from normal or its spread follows the index, and
    is biased if the noise depends on x in any other way. The options are those of `sls`. With
    `refine`, θ solves the likelihood's score equation with a smooth estimate of the score, and
    the bandwidths minimise `sml_criterion` there; without, all three minimise it jointly.
    """
    call = configure("sml", x, y, families.gaussian, **options)
    if call.spec.degree:
        raise ValueError(
            "`degree` must be 0 for `sml`: a local line could make a density negative."
        )
    return fit_density(*call)


@partial(jax.jit, static_argnums=5)
@full_precision
def fit_density(
    x: Array, y: Array, inputs: Inputs, start: Any, key: Array | None, spec: Spec
) -> IndexFit:
    """Start from least squares, solve the score equation, then turn to the kernel criterion."""
    setup = set_up(x, y, inputs, start, spec)
    tame, scale = tame_response(y, inputs.weights, setup.sample.weights, setup.prepared.scaling)
    setup = setup._replace(sample=setup.sample._replace(y=tame))
    adjusted = adjust(setup, x, inputs, spec, None)
    found = _least_squares(*lax.stop_gradient((setup, inputs.weights)), key, spec)
    found = solve_score(adjusted.sample, setup.model, found, spec)
    if needs_pilot(inputs, spec):
        adjusted = adjust(setup, x, inputs, spec, found.optimum)
        found = solve_score(adjusted.sample, setup.model, found, spec)

    (direction, _, _, unexplained, *_), count = found.optimum, adjusted.sample.weights.sum()
    y = fill_absent(y, inputs.weights)
    is_discrete, gap = _ties(y, jnp.sum(setup.sample.weights > 0))
    noise = scale * jnp.sqrt(jnp.clip(unexplained, 1e-4, 1)) * count ** (-1 / 6)
    floor = kernel_floor(count, unexplained, spec)
    floors = jnp.stack([floor, jnp.maximum(0.1 * noise, gap / 2)])
    rows = Rows(y, inputs.weights, setup.cluster, adjusted.trim, setup.prepared.share)
    smoother, index = DensitySmoother(spec.kernel, is_discrete), setup.model.indexer
    problem = KernelProblem(setup.sample, index, rows, smoother, floor, inputs.relative_bandwidth)
    pace = jnp.stack([0.4 * count**-0.1, 0.4 * count**-0.15])
    first = jnp.stack([2 * floor, noise])
    coordinates = Coordinates(index, direction, direction[None][:0], first, pace, count)

    if spec.refine:
        few, share = problem.thinned(_BANDWIDTH_ROWS)
        # The best bandwidths of a bivariate density shrink like n^(-1/6).
        shrink = share ** (1 / 6)
        coordinates = coordinates._replace(bandwidths=first / shrink, scale=count * share)
        rough = dataclasses.replace(spec, tolerance=spec.tolerance or _BANDWIDTH_TOLERANCE)
        bandwidths = shrink * minimize_jointly(few, coordinates, floors / shrink, rough, count)[1]
    else:
        score = density_score(*lax.stop_gradient((adjusted.sample, setup.model, direction)))
        at = curvature(score, adjusted.sample.weights * score.information, index.normal(direction))
        coordinates = coordinates._replace(spread=at.root(1.0))
        direction, bandwidths, minimum = minimize_jointly(problem, coordinates, floors, spec, count)
        optimum = found.optimum._replace(direction=direction)
        found = found._replace(optimum=optimum, steps=minimum.steps, converged=minimum.converged)
    (bandwidth, response_bandwidth), criterion = problem.evaluate(direction, bandwidths)
    smoothing = Smoothing(bandwidth, criterion, jnp.where(is_discrete, 0, response_bandwidth))
    return report(setup, adjusted, found, smoothing, inputs, spec)


def _least_squares(setup: Setup, weights: Array | None, key: Array | None, spec: Spec) -> Found:
    """A start from y's mean or, if that does not move with x, from its spread."""
    z, y, w = setup.sample
    size = jnp.abs(y) - w @ jnp.abs(y) / w.sum()
    responses = jnp.stack([y, size * lax.rsqrt(w @ size**2 / w.sum() + 1e-12)])

    def attempt(state: tuple[Array, Found]) -> tuple[Array, Found]:
        tried, old = state
        tame = setup.prepared.tame._replace(y=responses[tried])
        finalists = setup.starts(tame, weights, key)
        new = finish(setup.sample._replace(y=tame.y), setup.model, finalists, None, spec)
        return tried + 1, select((tried == 0) | ~new.no_signal, new, old)

    blank = Found.blank(setup.model, z[0] if setup.start is None else setup.start)
    return lax.while_loop(lambda s: (s[0] < 2) & s[1].no_signal, attempt, (jnp.int32(0), blank))[1]


def _ties(y: Array, count: Array) -> tuple[Array, Array]:
    """Whether y is discrete, and the least gap between its values."""
    steps = jnp.diff(jnp.sort(y))
    values = 1 + jnp.sum(steps > 0)
    is_discrete = (values <= DISCRETE_VALUES) & (2 * values <= count)
    return is_discrete, jnp.where(steps > 0, steps, jnp.inf).min()

"""The one fit behind least squares and every family."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim.core.arrays import full_precision
from jaxsim.estimators.criterion import Rows, Smoother
from jaxsim.estimators.fits import IndexFit, Inputs, Spec
from jaxsim.estimators.pilot import Adjusted, adjust, needs_pilot
from jaxsim.estimators.problem import KernelProblem, kernel_floor, spline_width
from jaxsim.estimators.report import Smoothing, report
from jaxsim.model.expansion import profile
from jaxsim.model.setup import set_up
from jaxsim.smoothers.spline import solve_link
from jaxsim.solvers.joint import Coordinates, minimize_jointly
from jaxsim.solvers.multistart import Found, finish

_MANY_ROWS = 2**17  # Beyond which each step is worth saving.
_PILOT_TOLERANCE = 1.0


@partial(jax.jit, static_argnums=5)
@full_precision
def fit_mean(
    x: Array, y: Array, inputs: Inputs, start: Any, key: Array | None, spec: Spec
) -> IndexFit:
    """Search with a spline link, refit if a pilot changes the problem, then cross-validate."""
    setup = set_up(x, y, inputs, start, spec)
    width = spline_width(inputs, spec)
    finalists = setup.starts(setup.prepared.tame, inputs.weights, key)

    adjusted = adjust(setup, x, inputs, spec, None)
    is_rough = needs_pilot(inputs, spec) and y.size > _MANY_ROWS and spec.tolerance is None
    first = dataclasses.replace(spec, tolerance=_PILOT_TOLERANCE) if is_rough else spec
    found = finish(adjusted.sample, adjusted.model, finalists, width, first)
    if needs_pilot(inputs, spec):
        adjusted = adjust(setup, x, inputs, spec, found.optimum)
        found = _again(adjusted, found, width, spec)

    count, optimum = adjusted.sample.weights.sum(), found.optimum
    floor = kernel_floor(count, optimum.unexplained, spec)
    rows = Rows(
        setup.sample.y, adjusted.weights, setup.cluster, adjusted.trim, setup.prepared.share
    )
    smoother = Smoother(spec.kernel, spec.degree, adjusted.family)
    problem = KernelProblem(
        setup.sample, setup.model.indexer, rows, smoother, floor, inputs.relative_bandwidth
    )
    bandwidths, criterion = problem.choose_bandwidth(optimum.direction)

    if not spec.refine or spec.optimizer is not None:
        direction, bandwidths, minimum = minimize_jointly(
            problem,
            _coordinates(*lax.stop_gradient((adjusted, found, bandwidths))),
            floor[None],
            spec,
            count,
        )
        found = found._replace(optimum=optimum._replace(direction=direction))
        if spec.refine:
            found = _again(adjusted, found, width, spec)
            bandwidths, criterion = problem.choose_bandwidth(found.optimum.direction)
        else:
            found = found._replace(steps=minimum.steps, converged=minimum.converged)
            bandwidths, criterion = problem.evaluate(direction, bandwidths)

    criterion *= setup.prepared.scaling.y_scale**2 if inputs.family.is_gaussian else 1
    return report(setup, adjusted, found, Smoothing(bandwidths[0], criterion), inputs, spec)


def _again(adjusted: Adjusted, found: Found, width: Array | None, spec: Spec) -> Found:
    again = finish(adjusted.sample, adjusted.model, found, width, spec)
    return again._replace(disagree=found.disagree)


def _coordinates(adjusted: Adjusted, found: Found, bandwidths: Array) -> Coordinates:
    sample, model, (direction, link, penalty, _, variance, _) = *adjusted[:2], found.optimum
    count, variance = sample.weights.sum(), jnp.maximum(variance, 1e-4)
    scale = count / (2 * variance)
    if model.likelihood is not None and link is not None:
        sample = model.working(sample, model.spline(sample, direction, link), 0)[0]
        scale *= 2 / model.likelihood.unit
    at = profile(
        adjusted.sample, sample, model, direction, partial(solve_link, model.basis, penalty=penalty)
    )
    spread, pace = at.curvature.root(variance) * jnp.sqrt(variance), jnp.full(1, 0.4 * count**-0.1)
    return Coordinates(model.indexer, direction, spread, bandwidths, pace, scale)

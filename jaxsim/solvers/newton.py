"""Safeguarded Newton steps on the objective; under a family, with Fisher scoring."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core import tuning
from jaxsim.core.loops import select, while_loop
from jaxsim.model.expansion import expand
from jaxsim.model.objective import Null, Problem, Residuals
from jaxsim.model.spec import Spec
from jaxsim.smoothers.spline import Basis, Moments, SplineFit
from jaxsim.solvers.reml import Reml, movement


class Point(NamedTuple):
    """The best direction and link so far, and the step to try from there."""

    direction: Float[Array, " d"]
    coef: Float[Array, " k"]
    penalty: Float[Array, ""]
    residuals: Residuals
    roughness: Float[Array, ""]
    edf: Float[Array, ""]
    moments: Moments
    direction_step: Float[Array, " d"]
    coef_step: Float[Array, " k"]
    decrement: Float[Array, ""]  # The fall in the objective that the step predicts.


class Descent(NamedTuple):
    """The state of a descent."""

    best: Point
    share: Float[Array, ""]  # Of the step, which shrinks each time that it fails.
    damping: Float[Array, ""]  # Residual variances added to the curvature.
    steps: Int[Array, ""]
    converged: Bool[Array, ""]

    def ahead(self, problem: Problem, share: Array) -> tuple[Array, Array]:
        """The direction and the link's coefficients after this share of the step."""
        best = self.best
        direction = problem.index.move(best.direction, share * best.direction_step)
        return direction, best.coef + share * best.coef_step


def step_tolerance(spec: Spec, count: Array) -> Array | float:
    """The length of a last step, in standard errors."""
    if spec.tolerance is not None:
        return spec.tolerance
    on_few = tuning.TIGHT if count.dtype == jnp.float64 else tuning.LOOSE
    return jnp.where(count <= tuning.MANY_ROWS, on_few, tuning.LAST_STEP_ON_MANY)


def shorten(step: Array) -> Array:
    """Keep a step within the range where derivatives say anything."""
    return step * jnp.minimum(tuning.LONGEST_STEP * lax.rsqrt(step @ step + 1e-30), 1)


def descend(
    problem: Problem,
    basis: Basis,
    direction: Array,
    penalty: Array,
    f: Array,
    max_steps: int | Array,
    tolerance: Array | float,
) -> Descent:
    """Minimise from this direction, with a link that is fitted first to the predictor f.

    Steps are Gauss-Newton's until the objective levels off, and Newton's from then on: with a weak
    signal or a wrong model, Gauss-Newton alone converges slowly. There is one stopping rule: the
    next step, in the direction, the link and its penalty, is under `tolerance` standard errors.
    """
    (sample, index, loss, _, width), null = problem, Null.of(problem)
    eps, zero = jnp.finfo(penalty.dtype).eps, 0 * penalty

    def value(point: Point, penalty: Array, dispersion: Array) -> Array:
        prior = index.ridge() * dispersion * point.direction @ point.direction
        return point.residuals.deviance + penalty * point.roughness + prior

    def step(state: Descent) -> Descent:
        old, (direction, coef) = state.best, state.ahead(problem, state.share)
        is_free = state.steps < tuning.FREE_PENALTY_STEPS
        link_fn = partial(SplineFit.of, basis, penalty=penalty)
        if width is None:
            # The penalty need be no more exact than the direction that it is for.
            close = jnp.maximum(
                0.03 * jnp.sqrt(old.decrement / old.residuals.dispersion), tolerance / 2
            )
            link_fn = partial(
                Reml.of(problem, direction, old.residuals).solve,
                basis,
                penalty=old.penalty,
                tolerance=jnp.where(is_free, jnp.minimum(close, 0.3), jnp.inf),
            )
        is_level = index.is_linear & (old.decrement < tuning.LEVEL * old.residuals.deviance)
        f = problem.predictor(basis, direction, coef)
        at = expand(problem, basis, direction, f, link_fn, null.saturated, is_level.astype(f.dtype))
        link, dispersion = at.link, at.residuals.dispersion
        coef = link.coef if loss.is_quadratic else coef

        # The damping keeps a direction that the data say nothing about from taking a step.
        root = at.curvature.root((state.damping + index.ridge()) * dispersion)
        half = root @ (at.descent - index.ridge() * dispersion * direction)
        is_usable = jnp.isfinite(half @ half)  # If not, come back here with Gauss-Newton.
        turn, change = jnp.where(is_usable, shorten(half @ root), 0), link.coef - coef
        decrement = jnp.where(is_usable, half @ half, jnp.inf)
        if not loss.is_quadratic:
            decrement += change @ at.moments.gram @ change + link.penalty * basis.roughness(change)
        if width is None:
            pending = Reml.of(problem, direction, at.residuals).step(basis, at.moments, link)
            decrement += is_free * dispersion * movement(link, pending)
        found = link.penalty, at.residuals, basis.roughness(coef), link.edf, at.moments
        new = Point(direction, coef, *found, turn, change + at.link_shift @ turn, decrement)

        # Both are judged under one penalty, so that a short enough step always passes: that of
        # the link just solved for, or else that of the link proposed.
        judged = (new if loss.is_quadratic else old).penalty, old.residuals.dispersion
        bar = value(old, *judged) * (1 + 30 * eps) + null.rounding
        is_better = (value(new, *judged) <= bar) | (state.steps == 0)
        best, share = select(is_better, new, old), jnp.where(is_better, 1, state.share / 3)
        # Rounding leaves a decrement that no step can shrink.
        limit = tolerance**2 * best.residuals.dispersion + 1e5 * eps**2 * null.residuals.deviance
        converged = share**2 * best.decrement <= limit
        damping = jnp.maximum(state.damping * jnp.where(is_better, 1 / 2, 8), 0.01)
        return Descent(best, share, damping, state.steps + 1, converged)

    def is_unfinished(state: Descent) -> Array:
        is_lost = ~jnp.isfinite(state.best.residuals.deviance)
        return (state.steps < max_steps) & ~state.converged & ~is_lost

    # Least squares solves for its link outright, so the compiler drops this pass for it.
    response, information, _ = loss.working(sample.y, f)
    net = response - index.offset(sample, direction)
    place = basis.place(index.values(sample, direction))
    moments = Moments.of(basis, place, net, sample.weights * information)
    still = jnp.zeros_like(moments.target)
    coef = still if loss.is_quadratic else SplineFit.of(basis, moments, penalty).coef
    blank = null.residuals, zero, zero, Moments(*map(jnp.zeros_like, moments))
    first = Point(direction, coef, penalty, *blank, 0 * direction, still, zero + jnp.inf)
    state = Descent(first, zero + 1, zero + 1, jnp.int32(0), jnp.zeros((), bool))
    return while_loop(is_unfinished, step, state)

"""Safeguarded Newton steps for the spline profile; under a family, with Fisher scoring."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core.loops import select
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Spec
from jaxsim.model.expansion import profile
from jaxsim.model.index import GeneralIndex
from jaxsim.model.objective import Model, Residuals
from jaxsim.solvers.reml import Noise, settle_link

LOOSE = 0.003
_LONGEST_STEP = 0.6  # About 30 degrees.
_NOISE = 1e7
_SWIFT = 0.01  # A step a tenth as long as the one before.
MANY_ROWS = 5000
_FREE_PENALTY = 40  # Steps after which the penalty is held, in case the two chase each other.


class Position(NamedTuple):
    """What is searched over. Least squares solves for its link outright, and carries none."""

    direction: Float[Array, " p"]
    link: Float[Array, " k"] | None


class Point(NamedTuple):
    """The best position so far, and what the profile said there."""

    position: Position
    step: Position  # The next to try.
    gain: Float[Array, ""]  # The fall in the loss that `step` predicts.
    residuals: Residuals
    rough: Float[Array, ""]
    penalty: Float[Array, ""]
    freedom: Float[Array, ""]

    @property
    def loss(self) -> Array:
        """The penalised sum of squares."""
        return self.residuals.rss + self.penalty * self.rough

    def ahead(self, model: Model, share: Array | float = 1.0) -> Position:
        """The position after this share of the step."""
        (direction, link), (turn, change) = self.position, self.step
        link = None if link is None else link + share * change  # type: ignore[operator]
        return Position(model.indexer.move(direction, share * turn), link)


class Descent(NamedTuple):
    """The state of a descent."""

    best: Point
    steps: Int[Array, ""]
    exact: Bool[Array, ""]
    damping: Float[Array, ""]  # Residual variances added to the curvature.
    swing: Float[Array, ""]  # The last change in the penalty's logarithm.
    inertia: Float[Array, ""]  # Of the penalty; it grows while that swings back and forth.
    converged: Bool[Array, ""]


def begin(model: Model, direction: Array, penalty: Array, link: Array | None = None) -> Descent:
    """The state before any step."""
    zero, no = jnp.zeros_like(penalty), jnp.zeros((), bool)
    if model.likelihood is not None and link is None:
        link = jnp.zeros_like(model.basis.roughness[0])
    position = Position(direction, link)
    still, unknown = jax.tree.map(jnp.zeros_like, position), Residuals(zero + jnp.inf, zero, zero)
    point = Point(position, still, zero, unknown, zero, penalty, zero)
    return Descent(point, jnp.int32(0), no, zero + 1, zero, zero, no)


def step_tolerance(spec: Spec, count: Array) -> Array | float:
    """The length of a last step, in standard errors.

    A loose one changes no conclusion, but finite differences of the fit would show it.
    """
    if spec.tolerance is not None:
        return spec.tolerance
    return jnp.where(count <= MANY_ROWS, 1e-5, LOOSE) if count.dtype == jnp.float64 else LOOSE


def shorten(turn: Array) -> Array:
    """Keep a step within the range where derivatives say anything."""
    return turn * jnp.minimum(_LONGEST_STEP * lax.rsqrt(turn @ turn + 1e-30), 1)


def descend(
    sample: Sample,
    model: Model,
    direction: Array,
    penalty: Array,
    *,
    max_steps: int,
    tolerance: Array | float,
    penalty_steps: int = 0,
    link: Array | None = None,
    decay: Array | float = 0.0,
    looks_ahead: Array | bool = False,
) -> Descent:
    """Minimise the penalised loss from `direction`, and `link` if known, until a step is short.

    `tolerance` bounds the last step's length, in standard errors. Steps are Gauss-Newton's
    until the loss levels off and Newton's from then on: with a weak signal or a wrong
    model, Gauss-Newton alone converges slowly. The loss includes `decay` times the residual
    variance times the direction's squared length. If it `looks_ahead`, it also stops once the
    step after the last, judged by how fast steps have shrunk, would be within the tolerance.
    """
    eps = jnp.finfo(sample.z.dtype).eps
    null, least, rounding = model.no_link(sample)
    is_general, likelihood = isinstance(model.indexer, GeneralIndex), model.likelihood

    def step(state: Descent) -> Descent:
        old, trial = state.best, state.best.ahead(model)
        working, residuals, guessed = sample, old.residuals, jnp.zeros((), bool)
        if likelihood is not None:
            f, guessed = model.spline(sample, *trial), (state.steps == 0) & (link is None)  # type: ignore[arg-type]
            f = jnp.where(guessed, likelihood.guess(sample.y), f)
            working, residuals = model.working(sample, f, least)
            residuals = select(guessed, null._replace(rss=null.rss / eps), residuals)
        link_fn = partial(
            settle_link,
            model.basis,
            penalty=old.penalty,
            inertia=state.inertia,
            noise=Noise.of(sample, model, residuals, trial.direction),
            steps=penalty_steps and penalty_steps * (state.steps < _FREE_PENALTY),
            tolerance=jnp.maximum(tolerance / 3, 100 * eps),
        )
        at = profile(
            sample, working, model, trial.direction, link_fn, state.exact.astype(eps.dtype)
        )
        residuals = at.residuals if likelihood is None else residuals

        # The damping keeps a direction that the data say nothing about from taking a step.
        root = at.curvature.root((state.damping + decay) * residuals.variance)
        half = root @ (at.descent - decay * residuals.variance * trial.direction)
        turn, gain = half @ root, half @ half
        usable = jnp.isfinite(gain)  # If not, come back here with Gauss-Newton.
        turn, gain = (
            jnp.where(usable & ~guessed, shorten(turn), 0),
            jnp.where(usable, gain, jnp.inf),
        )
        change, rough = None, at.link.rough
        if trial.link is not None:
            change = at.link.coef - trial.link
            gain += jnp.sum(
                lax.linalg.triangular_solve(at.link.root, change[None], lower=True) ** 2
            )
            change += at.link_shift @ turn
            rough = jnp.sum((model.basis.bends @ trial.link) ** 2)
        move = Position(turn, change)
        new = Point(trial, move, gain, residuals, rough, at.link.penalty, at.link.freedom)

        # Both are judged under one penalty, so that a short enough step always passes: that
        # of the link just solved for, or under a family that of the link proposed.
        penalty = new.penalty if likelihood is None else old.penalty
        loss, bar = (point._replace(penalty=penalty).loss for point in (new, old))
        if is_general:
            growth = jnp.sum(trial.direction**2 - old.position.direction**2)
            loss += decay * old.residuals.variance * growth
        better = loss <= bar * (1 + 30 * eps) + rounding
        shorter = old._replace(step=jax.tree.map(lambda s: s / 3, old.step), gain=old.gain / 9)
        best = select(better, new, shorter)

        length = sum(part @ part for part in jax.tree.leaves(best.step))
        short = (best.gain <= tolerance**2 * best.residuals.variance) | (length < eps / 100)
        is_next_short = new.gain**2 <= tolerance**2 * residuals.variance * old.gain
        is_swift = (new.gain < _SWIFT * old.gain) & (old.gain < jnp.inf)
        short |= looks_ahead & better & is_swift & is_next_short
        # Rounding in the link's solve leaves a gain that further steps cannot shrink.
        short |= (
            better
            & (state.steps > 0)
            & (new.gain > old.gain / 2)
            & (new.gain < _NOISE * eps**2 * null.rss)
        )
        swing = jnp.log(best.penalty / old.penalty)
        rebounds = (state.steps > 3) & (swing * state.swing < -0.4 * state.swing**2)
        inertia = jnp.where(rebounds, state.inertia + 0.15 * (1 - state.inertia), state.inertia)
        steady = jnp.abs(swing) < 1e3 * jnp.maximum(tolerance, eps)
        converged = jnp.isfinite(best.loss + best.gain) & short & steady & ~guessed
        damping, exact = state.damping, best.gain < 0.02 * best.residuals.rss
        if is_general:  # Levenberg and Marquardt's rule, as a network's curvature soon changes.
            damping, exact = jnp.maximum(damping * jnp.where(better, 1 / 2, 8), 0.01), state.exact
        return Descent(best, state.steps + 1, exact, damping, swing, inertia, converged)

    def unfinished(state: Descent) -> Array:
        hopeless = (state.steps > 0) & ~jnp.isfinite(state.best.residuals.rss)
        return (state.steps < max_steps) & ~state.converged & ~hopeless

    first = begin(model, direction, penalty, link)
    unknown = null._replace(rss=first.best.residuals.rss, variance=0 * null.variance + 1)
    return lax.while_loop(
        unfinished, step, first._replace(best=first.best._replace(residuals=unknown))
    )

"""Safeguarded Newton steps on the sphere, for the spline profile."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.arrays import blank_absent
from jaxsim.linear.algebra import unit
from jaxsim.linear.scaling import Sample
from jaxsim.loops import select
from jaxsim.search.profile import profile
from jaxsim.smoothing.spline import Basis

_LONGEST_STEP = 0.6  # About 30 degrees.
_FREE_PENALTY = 40  # Steps after which the penalty is held, in case the two chase each other.


class Point(NamedTuple):
    """The best direction so far, and what the profile said there."""

    direction: Float[Array, " p"]
    step: Float[Array, " p"]  # The next to try.
    gain: Float[Array, ""]  # The fall in the loss that `step` predicts.
    rss: Float[Array, ""]
    rough: Float[Array, ""]
    penalty: Float[Array, ""]
    freedom: Float[Array, ""]
    kurtosis: Float[Array, ""]

    @property
    def loss(self) -> Array:
        """The penalised sum of squares."""
        return self.rss + self.penalty * self.rough


class Descent(NamedTuple):
    """The state of a descent."""

    best: Point
    steps: Int[Array, ""]
    exact: Bool[Array, ""]
    converged: Bool[Array, ""]


def _caution(point: Point, count: Array) -> Array:
    """How many times more than REML to smooth.

    REML takes the noise to be normal and the direction to be given. But a direction that
    is free to move lines up the noise to suit a wiggly link: the more so with many
    covariates a row, a weak signal, or a few large residuals.
    """
    tails = jnp.clip(point.kurtosis / 3, 1, 20)
    return (
        tails
        * (1 + 15 * (point.direction.size - 1) / count)
        * (1 + jnp.minimum(point.rss / count, 1))
    )


def begin(direction: Array, penalty: Array) -> Descent:
    """The state before any step."""
    zero, no = jnp.zeros_like(penalty), jnp.zeros((), bool)
    point = Point(direction, 0 * direction, zero, zero + jnp.inf, zero, penalty, zero, zero)
    return Descent(point, jnp.int32(0), no, no)


def descend(
    sample: Sample,
    basis: Basis,
    direction: Array,
    penalty: Array,
    *,
    max_steps: int,
    tolerance: float,
    penalty_steps: int = 0,
) -> Descent:
    """Minimise the penalised loss over unit directions, until a step is short.

    `tolerance` bounds the last step's squared length, in standard errors. Steps are
    Gauss-Newton's until the loss levels off and Newton's from then on: with a weak signal
    or a wrong model, Gauss-Newton alone converges slowly.
    """
    count, eps = sample.weights.sum(), jnp.finfo(sample.z.dtype).eps

    def step(state: Descent) -> Descent:
        old = state.best
        trial = unit(old.direction + old.step)
        at = profile(
            sample,
            basis,
            trial,
            old.penalty,
            penalty_steps=penalty_steps and penalty_steps * (state.steps < _FREE_PENALTY),
            caution=_caution(old, count),
            exact=state.exact.astype(trial.dtype),
        )
        half = at.root @ at.descent
        move, link = half @ at.root, at.link
        usable = jnp.isfinite(half @ half)  # If not, come back here with Gauss-Newton.
        move *= jnp.minimum(_LONGEST_STEP * lax.rsqrt(move @ move + eps**2), 1)
        move, gain = jnp.where(usable, move, 0), jnp.where(usable, half @ half, jnp.inf)
        new = Point(trial, move, gain, at.rss, link.rough, link.penalty, link.freedom, at.kurtosis)

        # Both are judged under the new penalty, so that a short enough step always passes.
        bar = old._replace(penalty=new.penalty).loss
        better = new.loss <= bar * (1 + 30 * eps) + 100 * eps**2 * count
        best = select(better, new, old._replace(step=old.step / 3, gain=old.gain / 9))
        converged = jnp.isfinite(best.loss + best.gain) & (
            (best.gain <= tolerance * best.rss / count) | (best.step @ best.step < eps / 100)
        )
        return Descent(best, state.steps + 1, best.gain < 0.02 * best.rss, converged)

    def unfinished(state: Descent) -> Array:
        hopeless = (state.steps > 0) & ~jnp.isfinite(state.best.rss)
        return (state.steps < max_steps) & ~state.converged & ~hopeless

    first = begin(direction, penalty)
    squares = blank_absent(sample.y, sample.weights) ** 2  # The residuals of no link at all.
    kurtosis = count * (sample.weights @ squares**2) / (sample.weights @ squares) ** 2
    return lax.while_loop(
        unfinished, step, first._replace(best=first.best._replace(kurtosis=kurtosis))
    )

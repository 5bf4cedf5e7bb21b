"""The global search: polish a few starts on a subsample, then finish the best on all rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsim.linear.algebra import unit
from jaxsim.linear.moments import moment_directions, slopes
from jaxsim.linear.scaling import Sample, effective
from jaxsim.linear.subsample import subsample
from jaxsim.loops import select, when
from jaxsim.search.fourier import fourier_directions, random_frequencies
from jaxsim.search.newton import Descent, begin, descend
from jaxsim.smoothing.spline import Basis, equivalent_penalty, make_basis

_COARSE_SPLINES = 24
_COARSE_REACH = 6.0
_COARSE_WIDTH = 0.16
_POLISH_STEPS = 8
_FOURIER_ROUNDS = 12
_MOST_FINALISTS = 4
_SAME_BASIN = 0.99  # The cosine of 8 degrees.
_CLEARLY_APART = 0.94  # The cosine of 20 degrees.


class Finalists(NamedTuple):
    """Directions to finish on all rows, lowest rank first; infinite rank means never."""

    directions: Float[Array, "c p"]
    rank: Float[Array, " c"]


class Found(NamedTuple):
    """The best finished descent, and whether to doubt it."""

    descent: Descent
    no_signal: Bool[Array, ""]
    disagree: Bool[Array, ""]


def shortlist(sample: Sample, weights: Array | None, key: Array | None) -> Finalists:
    """Polish moment directions with a coarse link; add Fourier ones while little is explained.

    `sample` carries the weights it was whitened with; `weights` marks the absent rows.
    """
    p = sample.z.shape[1]
    moments = moment_directions(sample)
    rows, taken = subsample(sample.z.shape, weights)
    small = Sample(sample.z[rows], sample.y[rows], effective(sample.weights[rows] * taken))
    residual = small._replace(y=small.y - small.z @ slopes(sample))
    count, null = small.weights.sum(), (small.weights * small.y) @ small.y
    basis = make_basis(jnp.asarray(_COARSE_REACH, null.dtype), _COARSE_SPLINES)
    penalty = equivalent_penalty(basis, _COARSE_WIDTH, count)
    frequencies = random_frequencies(key, _FOURIER_ROUNDS, p)

    def polish(start: Array) -> tuple[Array, Array]:
        best = descend(small, basis, start, penalty, max_steps=_POLISH_STEPS, tolerance=1.0).best
        return unit(best.direction + best.step), count * jnp.log(best.loss / null)

    def weak(scores: Array) -> Array:
        return -scores.min() < jnp.maximum(2.5 * _chance(10.0, p), 0.35 * count)

    def one_round(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        done, directions, scores = state
        starts = when(
            done > 0, lambda _: fourier_directions(residual, frequencies[done - 1], 3), moments
        )
        found, score = lax.map(polish, starts)
        return done + 1, directions.at[done].set(found), scores.at[done].set(score)

    shape = (1 + _FOURIER_ROUNDS, 3)
    _, directions, scores = lax.while_loop(
        lambda state: (state[0] == 0) | ((state[0] < shape[0]) & weak(state[2])),
        one_round,
        (jnp.int32(0), jnp.zeros((*shape, p), null.dtype), jnp.full(shape, jnp.inf, null.dtype)),
    )
    rivals = scores.min() + jnp.maximum(20, 0.1 * count)
    rank = jnp.where(scores <= rivals, scores, jnp.inf).ravel()
    # Polishing on a weak signal may chase noise, which the raw moments of all rows do not.
    raw = jnp.where(weak(scores), jnp.asarray([-2e9, -1e9, -1e9], null.dtype), jnp.inf)
    return Finalists(jnp.vstack([directions.reshape(-1, p), moments]), jnp.append(rank, raw))


def finish(
    sample: Sample, basis: Basis, finalists: Finalists, width: Array | None, max_steps: int
) -> Found:
    """Descend from each distinct finalist on all rows, and keep the most probable result.

    The link is smoothed over `width` standard deviations of the index, or by REML if None.
    """
    p = sample.z.shape[1]
    count = sample.weights.sum()
    null = (sample.weights * sample.y) @ sample.y - (sample.weights @ sample.y) ** 2 / count
    penalty = equivalent_penalty(basis, 0.25 if width is None else width, count)

    def one(state: tuple[Array, Array, Descent, Array, Array]) -> tuple[Array, Array, Descent, Array, Array]:
        done, rank, leader, leading, rival = state
        start = finalists.directions[jnp.argmin(rank)]
        result = descend(
            sample,
            basis,
            start,
            penalty,
            max_steps=max_steps,
            tolerance=1e-5,
            penalty_steps=3 if width is None else 0,
        )
        best = result.best
        score = count * jnp.log(best.rss / null) + _cost(best.freedom, p)
        seen = jnp.abs(finalists.directions @ jnp.stack([start, best.direction], axis=1))
        rank = jnp.where(jnp.all(seen < _SAME_BASIN, axis=1), rank, jnp.inf)
        apart = jnp.abs(best.direction @ leader.best.direction) < _CLEARLY_APART
        rival = jnp.where(apart, jnp.minimum(rival, jnp.maximum(score, leading)), rival)
        leader, leading = select((score < leading) | (done == 0), (result, score), (leader, leading))
        return done + 1, rank, leader, leading, rival

    never = jnp.full_like(count, jnp.inf)
    _, _, leader, leading, rival = lax.while_loop(
        lambda state: (state[0] < _MOST_FINALISTS + 2) & (state[1].min() < jnp.inf),
        one,
        (jnp.int32(0), finalists.rank, begin(finalists.directions[0], penalty), never, never),
    )
    best = leader.best
    explained = count * jnp.log(null / best.rss)
    # The last step was too short to need checking.
    leader = leader._replace(best=best._replace(direction=unit(best.direction + leader.converged * best.step)))
    return Found(leader, explained < _chance(best.freedom, p), rival - leading < 2)


def _cost(freedom: Array | float, p: int) -> Array:
    """The fall in n·log(rss) that a link must earn: a wigglier one can tell more directions apart."""
    return 2 * freedom + 2 * (p - 1) * jnp.log(freedom / 2)


def _chance(freedom: Array | float, p: int) -> Array:
    """A fall in n·log(rss) that the search seldom reaches on pure noise."""
    return _cost(freedom, p) + p + 3 * (2 * p) ** 0.5

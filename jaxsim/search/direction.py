"""The global search: polish a few starts on a subsample, then finish the best on all rows."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.linear.algebra import unit
from jaxsim.linear.moments import moment_directions, slopes
from jaxsim.linear.scaling import Sample, effective
from jaxsim.linear.subsample import search_rows, subsample
from jaxsim.loops import select, when
from jaxsim.search.fourier import fourier_directions, random_frequencies
from jaxsim.search.newton import Descent, begin, descend
from jaxsim.smoothing.spline import Basis, equivalent_penalty, make_basis

_COARSE_SPLINES = 24
_COARSE_REACH = 6.0
_COARSE_WIDTH = 0.16
_COARSE_FREEDOM = 10.0  # About what that width leaves the link.
_POLISH_STEPS = 8
_FOURIER_ROUNDS = 8
_MODEST = 0.5  # -log of the share of variance left: an R² under 0.4.
_ROUNDS_IF_MODEST = 3
_FIRST_WIDTH = 0.25
_MOST_FINALISTS = 6
_SAME_BASIN = 0.99  # The cosine of 8 degrees.
_CLEARLY_APART = 0.94  # The cosine of 20 degrees.


class Finalists(NamedTuple):
    """Directions to finish on all rows, lowest rank first; +∞ means never, and -∞ the favourite."""

    directions: Float[Array, "c p"]
    rank: Float[Array, " c"]

    @classmethod
    def only(cls, direction: Array) -> "Finalists":
        """One direction and no rivals."""
        return cls(direction[None], jnp.zeros(1, direction.dtype))


class Found(NamedTuple):
    """The best finished descent, and whether to doubt it."""

    direction: Float[Array, " p"]
    penalty: Float[Array, ""]
    unexplained: Float[Array, ""]  # The residual variance of the standardised response.
    steps: Int[Array, ""]
    converged: Bool[Array, ""]
    no_signal: Bool[Array, ""]
    disagree: Bool[Array, ""]


class _Pool(NamedTuple):
    rounds: Array
    directions: Float[Array, "rounds 3 p"]
    scores: Float[Array, "rounds 3"]


class _Race(NamedTuple):
    finished: Array
    rank: Float[Array, " c"]
    leader: Descent
    score: Array
    rival_score: Array  # The best of a clearly different direction.


def shortlist(tame: Sample, weights: Array | None, key: Array | None) -> Finalists:
    """Polish moment directions with a coarse link; add Fourier ones while little is explained.

    `tame` carries the weights it was whitened with; `weights` marks the absent rows.
    """
    n, p = tame.z.shape
    moments = moment_directions(tame)
    rows, taken = subsample(n, search_rows(p), weights)
    small = Sample(tame.z[rows], tame.y[rows], effective(tame.weights[rows] * taken))
    linear = slopes(tame)
    residual = small._replace(y=small.y - small.z @ linear)
    count, null = small.weights.sum(), (small.weights * small.y) @ small.y
    basis = make_basis(jnp.asarray(_COARSE_REACH, null.dtype), _COARSE_SPLINES)
    penalty = equivalent_penalty(basis, _COARSE_WIDTH, count)
    frequencies = random_frequencies(key, _FOURIER_ROUNDS, p)

    def polish(start: Array) -> tuple[Array, Array]:
        best = descend(small, basis, start, penalty, max_steps=_POLISH_STEPS, tolerance=1.0).best
        score = count * jnp.log(best.loss / null)
        return unit(best.direction + best.step), jnp.where(score < jnp.inf, score, jnp.inf)

    def unsure(pool: _Pool) -> Array:
        """Whether the best so far could be noise, or is modest and has had few rivals."""
        explained = -pool.scores.min()
        modest = (explained < _MODEST * count) & (pool.rounds <= _ROUNDS_IF_MODEST)
        return modest | ((explained < _convincing(p)) & (pool.rounds <= _FOURIER_ROUNDS))

    def add_round(pool: _Pool) -> _Pool:
        done = pool.rounds
        starts = when(
            done > 0, lambda _: fourier_directions(residual, frequencies[done - 1], 3), moments
        )
        found, scores = lax.map(polish, starts)
        return _Pool(
            done + 1, pool.directions.at[done].set(found), pool.scores.at[done].set(scores)
        )

    blank = jnp.full((1 + _FOURIER_ROUNDS, 3), jnp.inf, null.dtype)
    pool = _Pool(jnp.int32(0), jnp.zeros((*blank.shape, p), null.dtype), blank)
    _, directions, scores = lax.while_loop(unsure, add_round, pool)
    lowest = scores.min()
    rank = jnp.where(scores <= lowest + jnp.maximum(20, 0.1 * count), scores, jnp.inf)
    # Polishing may chase the subsample's noise, which the raw moments of all rows do not.
    raw = jnp.full(3, -_chance(_COARSE_FREEDOM, p), null.dtype)

    # Where a plain trend carries much of the signal, least squares goes first as the
    # favourite, and only starts that polish clearly better than it did are finished too.
    trend = -count * jnp.log1p(-jnp.minimum(linear @ linear, 0.999))
    favoured = trend > (-lowest - _cost(_COARSE_FREEDOM, p)) / 3
    rank = jnp.where(favoured & (scores > scores[0, 0] - _margin(trend, count) / 2), jnp.inf, rank)
    raw = raw.at[0].set(jnp.where(favoured, -jnp.inf, raw[0]))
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
    penalty = equivalent_penalty(basis, _FIRST_WIDTH if width is None else width, count)

    def worth_another(race: _Race) -> Array:
        # A convincing leader is challenged only by starts that beat chance themselves.
        bar = jnp.where(-race.score > _convincing(p), -_chance(_COARSE_FREEDOM, p) - 1, jnp.inf)
        return (race.finished < _MOST_FINALISTS) & (race.rank.min() < bar)

    def run_next(race: _Race) -> _Race:
        start = finalists.directions[jnp.argmin(race.rank)]
        result = descend(
            sample,
            basis,
            start,
            penalty,
            max_steps=max_steps,
            tolerance=1e-5,
            penalty_steps=3 if width is None else 0,
        )
        end = result.best.direction
        score = count * jnp.log(result.best.rss / null) + _cost(result.best.freedom, p)
        score -= jnp.where(race.rank.min() == -jnp.inf, _margin(-score, count), 0)
        cosines = jnp.abs(finalists.directions @ jnp.stack([start, end], axis=1))
        rank = jnp.where(jnp.all(cosines < _SAME_BASIN, axis=1), race.rank, jnp.inf)
        apart = jnp.abs(end @ race.leader.best.direction) < _CLEARLY_APART
        loser = jnp.where(apart, jnp.maximum(score, race.score), jnp.inf)
        # A binary response can be fitted almost exactly by chance, which the logarithm in
        # the score rewards without bound. So the plain fall in rss must pay its way too.
        other = race.leader.best
        gain = count * (other.rss - result.best.rss) / jnp.maximum(other.rss, result.best.rss)
        charge = _cost(result.best.freedom, p) - _cost(other.freedom, p)
        wins = ((score < race.score) & (gain > charge)) | (race.finished == 0)
        leader, score = select(wins, (result, score), (race.leader, race.score))
        return _Race(race.finished + 1, rank, leader, score, jnp.minimum(race.rival_score, loser))

    never = jnp.full_like(count, jnp.inf)
    first = _Race(
        jnp.int32(0), finalists.rank, begin(finalists.directions[0], penalty), never, never
    )
    race = lax.while_loop(worth_another, run_next, first)
    best, converged = race.leader.best, race.leader.converged
    return Found(
        direction=unit(best.direction + converged * best.step),  # Too short to need checking.
        penalty=best.penalty,
        unexplained=best.rss / count,
        steps=race.leader.steps,
        converged=converged,
        no_signal=count * jnp.log(null / best.rss) < _chance(best.freedom, p),
        disagree=race.rival_score - race.score < 2,
    )


def _cost(freedom: Array | float, p: int) -> Array:
    """The fall in n·log(rss) a link must earn; a wigglier one tells more directions apart."""
    return 2 * freedom + 2 * (p - 1) * jnp.log(freedom / 2)


def _margin(explained: Array, count: Array) -> Array:
    """How much better than the least-squares basin another must be to replace it.

    No real data follow the model exactly, and far-off directions can then gain a little
    by pulling clusters of rows apart, each to its own stretch of the link.
    """
    return jnp.clip(0.25 * explained, 0, 0.05 * count)


def _chance(freedom: Array | float, p: int) -> Array:
    """A fall in n·log(rss) that the search seldom reaches on pure noise."""
    return _cost(freedom, p) + p + 3 * math.sqrt(2 * p)


def _convincing(p: int) -> Array:
    """A fall in n·log(rss) well beyond chance."""
    return 1.5 * _chance(_COARSE_FREEDOM, p)

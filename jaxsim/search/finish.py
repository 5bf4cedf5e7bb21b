"""The second half of the global search: finish the best starts on all rows."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.linear.algebra import unit
from jaxsim.linear.scaling import Sample
from jaxsim.loops import select
from jaxsim.search.evidence import COARSE_FREEDOM, chance, convincing, cost, margin
from jaxsim.search.newton import Descent, begin, descend
from jaxsim.search.starts import Finalists
from jaxsim.smoothing.spline import Basis, equivalent_penalty

_FIRST_WIDTH = 0.25
_MOST_FINALISTS = 6
_SAME_BASIN = 0.99  # The cosine of 8 degrees.
_CLEARLY_APART = 0.94  # The cosine of 20 degrees.


class Found(NamedTuple):
    """The best finished descent, and whether to doubt it."""

    direction: Float[Array, " p"]
    penalty: Float[Array, ""]
    unexplained: Float[Array, ""]  # The residual variance of the standardised response.
    steps: Int[Array, ""]
    converged: Bool[Array, ""]
    no_signal: Bool[Array, ""]
    disagree: Bool[Array, ""]


class _Race(NamedTuple):
    finished: Array
    rank: Float[Array, " c"]
    leader: Descent
    score: Array
    rival_score: Array  # The best of a clearly different direction.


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
        bar = jnp.where(-race.score > convincing(p), -chance(COARSE_FREEDOM, p) - 1, jnp.inf)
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
        score = count * jnp.log(result.best.rss / null) + cost(result.best.freedom, p)
        score -= jnp.where(race.rank.min() == -jnp.inf, margin(-score, count), 0)
        cosines = jnp.abs(finalists.directions @ jnp.stack([start, end], axis=1))
        rank = jnp.where(jnp.all(cosines < _SAME_BASIN, axis=1), race.rank, jnp.inf)
        apart = jnp.abs(end @ race.leader.best.direction) < _CLEARLY_APART
        loser = jnp.where(apart, jnp.maximum(score, race.score), jnp.inf)
        # A binary response can be fitted almost exactly by chance, which the logarithm in
        # the score rewards without bound. So the plain fall in rss must pay its way too.
        other = race.leader.best
        gain = count * (other.rss - result.best.rss) / jnp.maximum(other.rss, result.best.rss)
        charge = cost(result.best.freedom, p) - cost(other.freedom, p)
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
        no_signal=count * jnp.log(null / best.rss) < chance(best.freedom, p),
        disagree=race.rival_score - race.score < 2,
    )

"""The second half of the global search: finish the best starts on all rows."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import search, select
from jaxsim.core.overlap import APART
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Spec
from jaxsim.model.index import GeneralIndex
from jaxsim.model.objective import Model
from jaxsim.smoothers.spline import equivalent_penalty
from jaxsim.solvers.evidence import COARSE_FREEDOM, chance, convincing, cost, margin
from jaxsim.solvers.function_index import descend_in_stages, straight_link_start
from jaxsim.solvers.implicit import Optimum, equations
from jaxsim.solvers.newton import Descent, begin
from jaxsim.solvers.starts import Finalists

_FIRST_WIDTH = 0.25
_MOST_FINALISTS = 6
_SAME_BASIN = 0.99  # The cosine of 8 degrees.
_CLEARLY_APART = 0.94  # The cosine of 20 degrees.


class Found(NamedTuple):
    """The best finished descent, and whether to doubt it."""

    optimum: Optimum
    steps: Int[Array, ""]
    converged: Bool[Array, ""]
    no_signal: Bool[Array, ""]
    disagree: Bool[Array, ""]
    freedom: Float[Array, ""]  # The link's.

    @classmethod
    def blank(cls, model: Model, direction: Array) -> "Found":
        """One of the right shape, for a loop to start with; it shows no signal."""
        yes, zero = jnp.ones((), bool), jnp.zeros((), direction.dtype)
        position = begin(model, direction, zero).best.position
        return cls(Optimum(*position, zero, zero, zero, zero), jnp.int32(0), yes, yes, yes, zero)


class _Race(NamedTuple):
    finished: Array
    rank: Float[Array, " c"]
    leader: Descent
    decay: Array
    score: Array
    rival_score: Array  # The best of a clearly different direction.


def finish(
    sample: Sample, model: Model, start: Finalists | Found, width: Array | None, spec: Spec
) -> Found:
    """Descend from each distinct finalist, or on from an earlier fit; differentiable.

    The link is smoothed over `width` standard deviations of the index, or by REML if None.
    """
    found = search(partial(run_race, spec=spec), sample, model, start, width)
    is_unique = not isinstance(model.indexer, GeneralIndex)
    return found._replace(
        optimum=as_root(equations, is_unique, found.optimum, (sample, model, width))
    )


def run_race(
    sample: Sample, model: Model, start: Finalists | Found, width: Array | None, spec: Spec
) -> Found:
    """`finish` with no derivative: keep the most probable result."""
    count, null = sample.weights.sum(), model.no_link(sample)[0]
    # A deviance is not a sum of squares: that of a rare event is small beside its variance.
    evidence = null.rss / null.variance
    penalty = equivalent_penalty(model.basis, _FIRST_WIDTH if width is None else width, count)
    if isinstance(start, Found):
        finalists, link = Finalists.only(start.optimum.direction), start.optimum.link
        penalty = start.optimum.penalty if width is None else penalty
    else:
        finalists, link = start, None
    head = model.indexer.head
    is_linear, p = not isinstance(model.indexer, GeneralIndex), head(finalists.directions).shape[1]
    if not is_linear and not isinstance(start, Found):
        second = straight_link_start(sample, model, finalists.directions[0], spec)
        rank = jnp.full(2, -1e30, count.dtype)
        finalists = Finalists(jnp.vstack([finalists.directions, second]), rank)

    def worth_another(race: _Race) -> Array:
        # A convincing leader is challenged only by starts that beat chance themselves.
        bar = jnp.where(-race.score > convincing(p), -chance(COARSE_FREEDOM, p) - 1, jnp.inf)
        return (race.finished < min(race.rank.size, _MOST_FINALISTS)) & (race.rank.min() < bar)

    def run_next(race: _Race) -> _Race:
        start = finalists.directions[jnp.argmin(race.rank)]
        result, decay = descend_in_stages(sample, model, start, penalty, link, width is None, spec)
        new, old = result.best, race.leader.best
        end, rss, old_rss = head(new.position.direction), new.residuals.rss, old.residuals.rss
        score = evidence * jnp.log(rss / null.rss) + cost(new.freedom, p)
        score -= jnp.where(race.rank.min() == -jnp.inf, margin(-score, count), 0)
        if finalists.lattice is not None:
            # Groups that are pulled apart get a link each, which always fits a little better.
            spread = jnp.clip(finalists.lattice.separation(end).max() - APART, 0, 1)
            score += spread * margin(-score, count) * (race.rank.min() > -jnp.inf)
        cosines = jnp.abs(head(finalists.directions) @ jnp.stack([head(start), end], axis=1))
        rank = jnp.where(is_linear & jnp.any(~(cosines < _SAME_BASIN), axis=1), jnp.inf, race.rank)
        rank = rank.at[jnp.argmin(race.rank)].set(jnp.inf)
        apart = is_linear & (jnp.abs(end @ head(old.position.direction)) < _CLEARLY_APART)
        loser = jnp.where(apart, jnp.maximum(score, race.score), jnp.inf)
        # A binary response can be fitted almost exactly by chance, which the logarithm in
        # the score rewards without bound. So the plain fall in rss must pay its way too.
        gain = evidence * (old_rss - rss) / jnp.maximum(old_rss, rss)
        charge = cost(new.freedom, p) - cost(old.freedom, p)
        wins = ((score < race.score) & (gain > charge)) | (race.finished == 0)
        kept = select(wins, (result, decay, score), (race.leader, race.decay, race.score))
        return _Race(race.finished + 1, rank, *kept, jnp.minimum(race.rival_score, loser))

    never = jnp.full_like(count, jnp.inf)
    first = begin(model, finalists.directions[0], penalty)
    race = lax.while_loop(
        worth_another, run_next, _Race(jnp.int32(0), finalists.rank, first, never, never, never)
    )
    best, converged = race.leader.best, race.leader.converged
    last = best.ahead(model, converged)  # Too short a step to need checking.
    unexplained = best.residuals.rss / evidence
    return Found(
        Optimum(*last, best.penalty, unexplained, best.residuals.variance, race.decay),
        steps=race.leader.steps,
        converged=converged,
        no_signal=evidence * jnp.log(null.rss / best.residuals.rss) < chance(best.freedom, p),
        disagree=race.rival_score - race.score < 2,
        freedom=best.freedom,
    )

"""The default solver: descend from each distinct start, keep the best, and adapt its knots."""

from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.loops import search, select, while_loop
from jaxsim.core.status import Status
from jaxsim.model.index import HeldIndex
from jaxsim.model.objective import Null, Problem
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.smoothers.knots import place_knots, refined_grid
from jaxsim.smoothers.spline import Basis
from jaxsim.solvers.evidence import chance, convincing, cost, margin
from jaxsim.solvers.implicit import differentiable
from jaxsim.solvers.newton import descend, step_tolerance
from jaxsim.solvers.result import Optimum, SolverResult, Starts


class _Finished(NamedTuple):
    optimum: Optimum
    steps: Array
    converged: Array
    score: Array
    handicap: Array  # The part of the score that is for the start, and not for the fit.
    next_grid: Array
    is_coarse: Array  # Whether that grid is worth a descent.


class _Race(NamedTuple):
    descents: Array
    rank: Float[Array, " c"]
    leader: _Finished
    rival_score: Array  # The best of a clearly different direction.


def newton(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    """`multistart`, with the derivative of its result in the data."""
    result = search(partial(multistart, spec=spec), setup.problem, starts)
    return result._replace(optimum=differentiable(setup.problem, result.optimum))


def fit_link(problem: Problem, direction: Array, spec: Spec) -> SolverResult:
    """The link alone, along a direction that another solver found; differentiable in both."""
    column = problem.index.values(problem.sample, direction)[:, None]
    line = problem._replace(sample=problem.sample._replace(z=column), index=HeldIndex())
    result = search(partial(multistart, spec=spec), line, Starts.only(direction[:0]))
    optimum = differentiable(line, result.optimum)._replace(direction=direction)
    return result._replace(optimum=optimum, index=problem.index)


def multistart(problem: Problem, starts: Starts, spec: Spec) -> SolverResult:
    """Keep the finished descent of least score, and then move its knots while that pays.

    score = n·log(RSS/RSS₀) + the `cost` of the link + a handicap. The handicap is the `margin`,
    for any start but the favourite. With no favourite, it is for one that splits a dummy's groups.
    """
    null, count, index = Null.of(problem), problem.sample.weights.sum(), problem.index
    heads, pilot = index.head(starts.directions), starts.pilot and starts.pilot.optimum
    p, first = max(heads.shape[1], 1), Optimum.first(problem, starts.directions[0])
    if pilot is not None:
        first = pilot if problem.width is None else pilot._replace(penalty=first.penalty)

    def has_start(race: _Race) -> Array:
        # A convincing leader is challenged only by starts that beat chance themselves.
        is_convincing = -race.leader.score > convincing(p)
        bar = jnp.where(is_convincing, -chance(tuning.COARSE_EDF, p) - 1, jnp.inf)
        return (race.descents < tuning.MOST_STARTS) & (race.rank.min() < bar)

    def run(race: _Race) -> _Race:
        old, is_new, k = race.leader, has_start(race), jnp.argmin(race.rank)
        last = old.optimum
        begun = last._replace(
            direction=starts.directions[k], grid=first.grid, penalty=first.penalty
        )
        begun = select(is_new, begun, last._replace(grid=old.next_grid))
        f = jnp.where(
            is_new & (pilot is None), problem.loss.guess(problem.sample.y), last.predictor(problem)
        )
        optimum, steps, converged, grid, is_coarse = _descend(
            problem, begun, f, spec, is_cold=pilot is None
        )
        end, explained = index.head(optimum.direction), null.explained(optimum.deviance)
        score = cost(optimum.edf, p) - explained
        splits = (
            0
            if starts.lattice is None
            else jnp.clip(starts.lattice.separation(end) - tuning.APART, 0, 1)
        )
        doubt = jnp.where(starts.rank.min() == -jnp.inf, starts.rank[k] > -jnp.inf, splits)
        handicap = jnp.where(is_new, doubt * margin(-score, count), old.handicap)
        # Knots that have had to move go on while that gains much.
        is_coarse |= ~is_new & (score + handicap < old.score - tuning.CLEAR_PATTERN)
        new = _Finished(optimum, steps, converged, score + handicap, handicap, grid, is_coarse)

        passed = jnp.stack([heads[k], end])
        is_new_basin = jnp.abs(heads @ passed.T) < tuning.SAME_BASIN
        if (metric := starts.metric) is not None:  # Far rows can tell close directions apart.
            sizes = [jnp.sum(ways @ metric * ways, axis=1) for ways in (heads, passed)]
            bar = tuning.CLEARLY_APART * jnp.maximum(sizes[0][:, None], sizes[1])
            is_new_basin |= jnp.abs(heads @ metric @ passed.T) < bar
        is_spent = index.is_linear & ~is_new_basin.all(axis=1)
        rank = jnp.where(is_spent | ~is_new, jnp.inf, race.rank).at[k].set(jnp.inf)
        is_apart = jnp.abs(end @ index.head(last.direction)) < tuning.CLEARLY_APART
        loser = jnp.where(
            index.is_linear & is_new & is_apart, jnp.maximum(new.score, old.score), jnp.inf
        )
        old = old._replace(is_coarse=old.is_coarse & is_new)
        leader = select((new.score < old.score) | (race.descents == 0), new, old)
        return _Race(race.descents + 1, rank, leader, jnp.minimum(race.rival_score, loser))

    def goes_on(race: _Race) -> Array:
        return has_start(race) | (race.leader.is_coarse & (race.descents < 2 * tuning.MOST_STARTS))

    never, no = count + jnp.inf, jnp.zeros((), bool)
    blank = _Finished(first, jnp.int32(0), no, never, count, first.grid, no)
    race = while_loop(goes_on, run, _Race(jnp.int32(0), starts.rank, blank, never))
    optimum, steps, converged, score, *_ = race.leader
    faults = {
        Status.NOT_CONVERGED: ~converged,
        Status.NO_SIGNAL: optimum.worth * null.explained(optimum.deviance) < chance(optimum.edf, p),
        Status.STARTS_DISAGREE: starts.faults.get(Status.STARTS_DISAGREE, False)
        | (race.rival_score - score < tuning.TIED_SCORES),
    }
    return SolverResult(optimum, index, steps, faults, {})


def _descend(
    problem: Problem, begun: Optimum, f: Array, spec: Spec, is_cold: bool
) -> tuple[Any, ...]:
    """One descent: its optimum, steps and convergence, and the results of `refined_grid`."""
    sample, direction, penalty = problem.sample, begun.direction, begun.penalty
    basis = Basis.on(place_knots(begun.grid, problem.reach))
    if is_cold and not problem.loss.is_quadratic and f.size > 4 * tuning.WARM_ROWS:
        # Scoring takes several steps to find the link's rough shape, which few rows show.
        few, few_f = (
            sample._replace(y=y).thinned(tuning.WARM_ROWS, sample.weights) for y in (sample.y, f)
        )
        warm = descend(
            problem._replace(sample=few), basis, direction, penalty, few_f.y, spec.max_steps, 0.1
        )
        direction, coef, penalty, *_ = warm.best
        f = problem.predictor(basis, direction, coef)
    tolerance = step_tolerance(spec, sample.weights.sum())
    found = descend(problem, basis, direction, penalty, f, spec.max_steps, tolerance)
    best = found.best
    # The last step is too short to need checking.
    direction, coef = found.ahead(problem, found.share * found.converged)
    optimum = Optimum(direction, begun.grid, coef, best.penalty, best.edf, *best.residuals[:3])
    grid, is_coarse = refined_grid(begun.grid, best.moments, basis.cubics @ best.coef)
    return (
        optimum,
        found.steps,
        found.converged,
        grid,
        is_coarse & found.converged & (problem.width is None),
    )

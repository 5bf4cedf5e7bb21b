"""Choose which columns are in each part: refit the few supports that BIC may prefer."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.core import tuning
from jaxsim.core.loops import select, when, while_loop
from jaxsim.core.status import Status
from jaxsim.model.objective import Problem
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.multistart import multistart
from jaxsim.solvers.result import Optimum, SolverResult, Starts
from jaxsim.solvers.selection.path import Path, penalised
from jaxsim.solvers.selection.quadratic import Quadratic


class Candidates(NamedTuple):
    """Supports, where to start on each, and the BIC predicted there."""

    supports: Bool[Array, "c 2 p"]
    points: Float[Array, "c 2 p"]
    bic: Float[Array, " c"]


class Chosen(NamedTuple):
    """The best refit so far."""

    result: SolverResult
    bic: Float[Array, ""]


class _State(NamedTuple):
    refits: Array
    tried: Bool[Array, "most 2 p"]
    best: Chosen
    noise: tuple[Array, Array]  # The first fit's `variance` and `inflation`.
    path: Candidates  # With the penalised coefficients as its points.
    moves: Candidates  # Next to the best.
    support: Bool[Array, "2 p"]  # The next to refit,
    starts: Starts  # from these.
    is_done: Array


def bic_weight(problem: Problem, spec: Spec) -> Array | float:
    """What a coefficient costs, over log n."""
    if spec.bic_weight is not None or problem.loss.is_quadratic:
        return spec.bic_weight or tuning.BIC_WEIGHT
    growth = (problem.sample.weights.sum() / tuning.BIC_FEW_ROWS) ** 0.4
    return jnp.clip(growth, 1, tuning.BIC_WEIGHT)


def choose_support(
    setup: Setup, starts: Starts, slopes: Array, least: Array, spec: Spec
) -> SolverResult:
    """Fit with every column allowed, and trace the penalised path from there.

    Refit the path's best few without a penalty. Then, while BIC falls, add, drop or move one
    covariate, or try the index alone, from a linear model's `slopes`. `least` is the least variance
    that counts as noise.
    """
    index: Any = setup.problem.index
    count, trend = setup.problem.sample.weights.sum(), index.by_column(slopes)
    allowed, charge = index.support, bic_weight(setup.problem, spec) * jnp.log(count)

    def bic(near: Quadratic, loss: Array, supports: Array, noise: Any) -> Array:
        fit = loss / noise[0]
        if setup.problem.loss.is_quadratic:
            fit = count * jnp.log(jnp.maximum(loss, 0) / count + least)
        free = supports.sum(-2) @ noise[1] - 1 - supports.all(-2).any(-1)
        return jnp.nan_to_num(fit + 2 * near.edf + charge * free, nan=jnp.inf)

    def scored(near: Quadratic, supports: Array, noise: Any) -> Candidates:
        points, losses = near.restricted(supports)
        predicted = bic(near, losses, supports, noise)
        return Candidates(supports, points, jnp.where(supports[:, 0].any(1), predicted, jnp.inf))

    def refit(state: _State) -> _State:
        own, is_first = setup.problem._replace(index=index.on(state.support)), state.refits == 0
        # The first is only a point to expand about, and wanders if the link is straight.
        most: Any = jnp.where(
            is_first, min(spec.max_steps, tuning.FIRST_REFIT_STEPS), spec.max_steps
        )
        found = multistart(own, state.starts, dataclasses.replace(spec, max_steps=most))
        near = Quadratic.at(own, found.optimum, setup.cluster, least)
        near, shared = near.with_users_line(state.support)
        noise = select(is_first, (near.variance, near.inflation), state.noise)
        sizes = 1 / near.errors(allowed, shared)

        def trace(_: Candidates) -> Candidates:
            points = penalised(near, allowed, shared, count, spec.penalty)
            supports = _feasible(points != 0, jnp.abs(points) * sizes)
            return scored(near, supports, noise)._replace(points=points * supports)

        new = Chosen(found, bic(near, near.loss, state.support, noise))
        wins = is_first | (new.bic < state.best.bic)
        moves = scored(
            near, _neighbours(state.support, allowed, jnp.abs(near.point) * sizes), noise
        )
        # Where the link hardly bends α is poorly known, and so is what the index alone would lose.
        is_near = allowed.all() & ~is_first & (moves.bic[-1] < new.bic + tuning.INDEX_ALONE_SLACK)
        pure = jnp.stack([trend, 0 * trend]), jnp.where(is_near, new.bic, jnp.inf)
        moves = Candidates(
            moves.supports, moves.points.at[-1].set(pure[0]), moves.bic.at[-1].set(pure[1])
        )
        best, moves = select(wins, (new, moves), (state.best, state.moves))
        path, tried = (
            when(is_first, trace, state.path),
            state.tried.at[state.refits].set(state.support),
        )

        late = path._replace(bic=jnp.where(state.refits < tuning.PATH_REFITS, path.bic, jnp.inf))
        pool = jax.tree.map(lambda *parts: jnp.concatenate(parts), late, moves)
        is_tried = (pool.supports[:, None] == tried).all((2, 3)).any(1)
        k = jnp.argmin(predicted := jnp.where(is_tried, jnp.inf, pool.bic))
        start = index.on(pool.supports[k]).whitened(pool.points[k])
        rank = jnp.full_like(starts.rank, jnp.inf).at[0].set(0)
        ahead = starts._replace(directions=starts.directions.at[0].set(start), rank=rank)
        # Under a straight link every split fits alike, so a refit must promise a gain.
        slack = jnp.where(
            (best.result.optimum.edf < tuning.STRAIGHT_EDF) & (state.refits > 1),
            -1,
            tuning.BIC_SLACK,
        )
        is_done = ~(predicted[k] < best.bic + slack) | (state.refits + 1 >= tuning.MOST_REFITS)
        return _State(
            state.refits + 1, tried, best, noise, path, moves, pool.supports[k], ahead, is_done
        )

    def blank(size: int) -> Candidates:
        points = jnp.zeros((size, *allowed.shape), count.dtype)
        return Candidates(points != 0, points, points[:, 0, 0])

    faults = dict.fromkeys(
        (Status.NOT_CONVERGED, Status.NO_SIGNAL, Status.STARTS_DISAGREE), count < 0
    )
    unfitted = SolverResult(
        Optimum.first(setup.problem, starts.directions[0]), index, jnp.int32(0), faults, {}
    )
    first = _State(
        jnp.int32(0),
        blank(tuning.MOST_REFITS).supports,
        Chosen(unfitted, count),
        (count, trend),
        blank(tuning.LAMBDAS[2] ** 2),
        blank(4 * trend.size + 1),
        allowed,
        starts,
        jnp.zeros((), bool),
    )
    last = while_loop(lambda state: ~state.is_done, refit, first)
    result = last.best.result
    return result._replace(
        fields={"path": Path.of(*last.path, setup.problem, result.optimum.direction)}
    )


def _neighbours(support: Array, allowed: Array, sizes: Array) -> Bool[Array, "4*p+1 2 p"]:
    """Switch one coefficient, swap one column's two, or drop a column; last, the index alone."""
    p = support.shape[1]
    columns = jnp.eye(p, dtype=bool)[:, None]
    switched = support ^ jnp.eye(2 * p, dtype=bool).reshape(-1, 2, p)
    swapped, dropped = jnp.where(columns, support[::-1], support), support & ~columns
    pure = jnp.stack([support.any(0), jnp.zeros(p, bool)])
    moves = jnp.concatenate([switched, swapped, dropped, pure[None]]) & allowed
    # Spread over the index, β can always be made orthogonal. That is the way to keep an overlap in
    # one column, and after a drop it undoes any overlap that only some units would allow.
    is_new = (moves.all(1).sum(1) == 1) & ~support.all(0).any()
    spreads = jnp.where(jnp.arange(len(moves)) < 3 * p, is_new, moves.all(1).any(1))
    return _feasible(moves.at[:, 1].set(moves[:, 1] | moves[:, 0] & spreads[:, None]), sizes)


def _feasible(supports: Bool[Array, "c 2 p"], sizes: Array) -> Bool[Array, "c 2 p"]:
    """α'β = 0 rules out an overlap in just one column: drop the lesser of its two coefficients."""
    both = supports.all(1)
    lone = both & (both.sum(1, keepdims=True) == 1)
    keeps_index = (sizes[..., 0, :] >= sizes[..., 1, :]) | (
        supports[:, 0].sum(1, keepdims=True) == 1
    )
    return supports & ~jnp.stack([lone & ~keeps_index, lone & keeps_index], axis=1)

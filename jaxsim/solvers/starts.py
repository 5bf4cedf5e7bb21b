"""The first half of the global search: polish many starts on a subsample."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim import families
from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root, unit
from jaxsim.core.loops import search, sum_blocks, when, while_loop
from jaxsim.core.moments import moment_directions, slopes
from jaxsim.core.subsample import search_rows
from jaxsim.core.whitening import Sample
from jaxsim.model.index import Index
from jaxsim.model.loss import SquaredError
from jaxsim.model.objective import Problem
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.smoothers.knots import even_grid, place_knots
from jaxsim.smoothers.spline import Basis
from jaxsim.solvers.evidence import chance, convincing, cost, margin
from jaxsim.solvers.fourier import fourier_directions, random_frequencies
from jaxsim.solvers.newton import descend
from jaxsim.solvers.reml import equivalent_penalty
from jaxsim.solvers.result import Starts


def global_starts(setup: Setup, key: Array | None, spec: Spec) -> Starts:
    """The user's start, or else those of a global search."""
    if setup.start is not None:
        return Starts.only(setup.problem.index.move(setup.start))
    sample, weights = setup.prepared.winsorized, setup.prepared.sample.weights
    found = search(shortlist, sample, setup.problem.index, setup.inputs.weights, key)
    found = search(allow_for_far_rows, found, sample.z, weights)
    return found._replace(lattice=lax.stop_gradient(setup.prepared.lattice))


def allow_for_far_rows(starts: Starts, z: Array, weights: Array) -> Starts:
    """Add the best start again, shrunk along any direction in which some rows lie far out.

    Starts come from the usual rows. If the far ones are a thousand times as far, a coefficient that
    is only noise sends them to a stretch of the link of their own, from which they never return.
    """
    best, rank = starts.directions[starts.rank.argmin()], starts.rank.min()
    metric = sum_blocks(lambda w, z: gram(z, w), weights, z) / weights.sum()
    root = inverse_root(metric + jnp.eye(len(metric), dtype=z.dtype))
    rank = jnp.where(jnp.diag(metric).max() > tuning.FAR_VARIANCE, rank, jnp.inf)
    directions = jnp.vstack([starts.directions, unit(root @ best @ root)])
    return starts._replace(directions=directions, rank=jnp.append(starts.rank, rank), metric=metric)


def coarse_problem(sample: Sample, index: Index) -> tuple[Problem, Basis]:
    """Least squares with a cheap link, which is enough to tell directions apart."""
    count = sample.weights.sum()
    reach, width, zero = (
        jnp.asarray(v, count.dtype) for v in (tuning.COARSE_REACH, tuning.COARSE_WIDTH, 0)
    )
    problem = Problem(
        sample, index, SquaredError(families.gaussian, zero, zero + 1, count), reach, width
    )
    grid = even_grid(tuning.COARSE_SPLINES, count)
    return problem, Basis.on(place_knots(grid, grid.dtype.type(tuning.COARSE_REACH)))


def shortlist(sample: Sample, index: Index, weights: Array | None, key: Array | None) -> Starts:
    """Polish moment directions with a coarse link; add Fourier ones while little is explained.

    The sample carries the weights that it was whitened with; `weights` marks the absent rows.
    """
    p, rounds = sample.z.shape[1], tuning.FOURIER_ROUNDS
    moments, linear = moment_directions(sample), slopes(sample)
    few = sample.thinned(search_rows(p), weights)
    residual, (problem, basis) = few._replace(y=few.y - few.z @ linear), coarse_problem(few, index)
    count, null = few.weights.sum(), (few.weights * few.y) @ few.y
    penalty, frequencies = (
        equivalent_penalty(tuning.COARSE_WIDTH, count),
        random_frequencies(key, rounds, p),
    )
    Pool = tuple[Array, Array, Array]  # Rounds done, and each round's directions and scores.

    def polish(start: Array) -> tuple[Array, Array]:
        found = descend(problem, basis, start, penalty, few.y, tuning.POLISH_STEPS, 1.0)
        value = found.best.residuals.deviance + penalty * found.best.roughness
        score = count * jnp.log(value / null)
        return found.ahead(problem, found.share)[0], jnp.where(score < jnp.inf, score, jnp.inf)

    def is_unsure(pool: Pool) -> Array:
        """Whether the best so far could be noise, or is modest and has had few rivals."""
        done, explained = pool[0], -pool[2].min()
        is_modest = (explained < tuning.MODEST * count) & (done <= tuning.ROUNDS_IF_MODEST)
        return is_modest | ((explained < convincing(p)) & (done <= rounds))

    def add_round(pool: Pool) -> Pool:
        done, directions, scores = pool
        starts = when(
            done > 0, lambda _: fourier_directions(residual, frequencies[done - 1], 3), moments
        )
        found, score = lax.map(polish, starts)
        return done + 1, directions.at[done].set(found), scores.at[done].set(score)

    blank = jnp.full((1 + rounds, 3), jnp.inf, null.dtype)
    pool = jnp.int32(0), jnp.zeros((*blank.shape, p), null.dtype), blank
    _, directions, scores = while_loop(is_unsure, add_round, pool)
    # Where a plain trend carries much of the signal, least squares goes first as the favourite.
    # Other starts are finished too only if they polished clearly better than it did; its own
    # polished form, only if that is clearly better than a straight line.
    trend, charge = (
        -count * jnp.log1p(-jnp.minimum(linear @ linear, 0.999)),
        cost(tuning.COARSE_EDF, p),
    )
    lowest, lead = scores.min(), margin(trend, count)
    is_favoured = trend > (-lowest - charge) / 3
    bar = jnp.full_like(scores, scores[0, 0] - lead / 2).at[0, 0].set(-trend - charge - 2 * lead)
    bar = jnp.minimum(jnp.where(is_favoured, bar, jnp.inf), lowest + jnp.maximum(20, 0.1 * count))
    # Polishing may chase the subsample's noise, which the raw moments of all rows do not.
    raw = jnp.full(3, -chance(tuning.COARSE_EDF, p), null.dtype)
    raw = raw.at[0].set(jnp.where(is_favoured, -jnp.inf, raw[0]))
    rank = jnp.append(jnp.where(scores <= bar, scores, jnp.inf), raw)
    return Starts(jnp.vstack([directions.reshape(-1, p), moments]), rank)

"""The first half of the global search: polish many starts on a subsample."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.loops import when
from jaxsim.core.moments import moment_directions, slopes
from jaxsim.core.overlap import Lattice
from jaxsim.core.subsample import search_rows
from jaxsim.core.whitening import Sample
from jaxsim.model.objective import Model
from jaxsim.smoothers.spline import equivalent_penalty, make_basis
from jaxsim.solvers.evidence import COARSE_FREEDOM, chance, convincing, cost, margin
from jaxsim.solvers.fourier import fourier_directions, random_frequencies
from jaxsim.solvers.newton import descend

_COARSE_SPLINES = 24
_COARSE_REACH = 6.0
_COARSE_WIDTH = 0.16
_POLISH_STEPS = 8
_FOURIER_ROUNDS = 8
_MODEST = 0.5  # -log of the share of variance left: an R² under 0.4.
_ROUNDS_IF_MODEST = 3


class Finalists(NamedTuple):
    """Directions to finish on all rows, lowest rank first; +∞ means never, and -∞ the favourite."""

    directions: Float[Array, "c p"]
    rank: Float[Array, " c"]
    lattice: Lattice | None = None

    @classmethod
    def only(cls, direction: Array) -> "Finalists":
        """One direction and no rivals."""
        return cls(direction[None], jnp.zeros(1, direction.dtype))


class _Pool(NamedTuple):
    rounds: Array
    directions: Float[Array, "rounds 3 p"]
    scores: Float[Array, "rounds 3"]


def shortlist(
    tame: Sample, lattice: Lattice, weights: Array | None, key: Array | None
) -> Finalists:
    """Polish moment directions with a coarse link; add Fourier ones while little is explained.

    `tame` carries the weights it was whitened with; `weights` marks the absent rows.
    """
    p = tame.z.shape[1]
    moments = moment_directions(tame)
    small = tame.thinned(search_rows(p), weights)
    linear = slopes(tame)
    residual = small._replace(y=small.y - small.z @ linear)
    count, null = small.weights.sum(), (small.weights * small.y) @ small.y
    model = Model(make_basis(jnp.asarray(_COARSE_REACH, null.dtype), _COARSE_SPLINES))
    penalty = equivalent_penalty(model.basis, _COARSE_WIDTH, count)
    frequencies = random_frequencies(key, _FOURIER_ROUNDS, p)

    def polish(start: Array) -> tuple[Array, Array]:
        best = descend(small, model, start, penalty, max_steps=_POLISH_STEPS, tolerance=1.0).best
        score = count * jnp.log(best.loss / null)
        return best.ahead(model).direction, jnp.where(score < jnp.inf, score, jnp.inf)

    def unsure(pool: _Pool) -> Array:
        """Whether the best so far could be noise, or is modest and has had few rivals."""
        explained = -pool.scores.min()
        modest = (explained < _MODEST * count) & (pool.rounds <= _ROUNDS_IF_MODEST)
        return modest | ((explained < convincing(p)) & (pool.rounds <= _FOURIER_ROUNDS))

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
    raw = jnp.full(3, -chance(COARSE_FREEDOM, p), null.dtype)

    # Where a plain trend carries much of the signal, least squares goes first as the
    # favourite. Other starts are finished too only if they polished clearly better than it
    # did; its own polished form, only if that is clearly better than a straight line.
    trend = -count * jnp.log1p(-jnp.minimum(linear @ linear, 0.999))
    charge, lead = cost(COARSE_FREEDOM, p), margin(trend, count)
    favoured = trend > (-lowest - charge) / 3
    bar = jnp.full_like(scores, scores[0, 0] - lead / 2).at[0, 0].set(-trend - charge - 2 * lead)
    rank = jnp.where(favoured & (scores > bar), jnp.inf, rank)
    raw = raw.at[0].set(jnp.where(favoured, -jnp.inf, raw[0]))
    directions = jnp.vstack([directions.reshape(-1, p), moments])
    return Finalists(directions, jnp.append(rank, raw), lattice)

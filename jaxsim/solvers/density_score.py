"""The conditional-density likelihood's score equation, with a smooth estimate of the score.

The score in θ is a(y, u)·(x - E[x | u]), with a = ∂ log f(y | u)/∂u. Whatever stands in for a,
that has mean 0 at the true θ, so a poor estimate of a costs precision and nothing else. Here a
is projected on a fixed basis T in r = (y - m(u))/s(u), for a spline location m and scale s. That
needs no density, because Cov(a, T | u) = d E[T | u]/du - E[∂T/∂u | u].
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.derivatives import as_root
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Spec
from jaxsim.model.expansion import Curvature
from jaxsim.model.index import LinearIndex
from jaxsim.model.objective import Model
from jaxsim.smoothers.spline import (
    Link,
    column_sums,
    equivalent_penalty,
    link_sums,
    locate,
    solve_link,
)
from jaxsim.solvers.evidence import chance
from jaxsim.solvers.implicit import Optimum
from jaxsim.solvers.multistart import Found
from jaxsim.solvers.newton import shorten, step_tolerance
from jaxsim.solvers.reml import Noise

_CENTRES = np.linspace(-3.6, 3.6, 7)  # Of the basis's sigmoids; r has sd 1.5 for normal noise.
_WIDTH = 1.3
_RIDGE = 1.0
_PENALTY_STEPS = 5


class Score(NamedTuple):
    """The estimated score at one direction."""

    value: Float[Array, " n"]  # a.
    centred: Float[Array, "n p"]  # ∂u/∂direction, less its mean given u.
    information: Float[Array, " n"]  # E[-∂a/∂u | u], if only location and scale move with u.
    slope: Float[Array, " n"]  # -∂a/∂u, less terms of mean 0.
    leverage: Float[Array, " n"]  # On the nuisance functions.
    location: Link
    evidence: Float[Array, ""]  # That location or scale moves with u, over what chance gives.


def density_score(sample: Sample, model: Model, direction: Array) -> Score:
    """Estimate the score; the sample's y is standardised, with its tails drawn in."""
    (_, y, w), basis, p = sample, model.basis, direction.size
    index, count = model.indexer.values(sample, direction), w.sum()
    place = locate(basis, index)

    def spline(y: Array) -> tuple[Link, Array, Array]:
        y -= w @ y / count
        sums, squares = link_sums(basis, index, y, w), (w * y) @ y
        noise = Noise(2 * (1 + 15 * (p - 1) / count), count, squares)

        def step(penalty: Array, _: None) -> tuple[Array, Link]:
            link = solve_link(basis, sums, penalty)
            return noise.wanted(link), link

        first = equivalent_penalty(basis, 0.25, count)
        link = Link(*(part[-1] for part in lax.scan(step, first, length=_PENALTY_STEPS)[1]))
        evidence = -count * jnp.log(jnp.maximum(1 - link.explained / squares, 1e-6))
        return link, y - place.evaluate(link.coef), evidence - chance(link.freedom, p)

    location, residual, evidence = spline(y)
    typical = w @ jnp.sqrt(residual**2 + 1e-12) / count
    log_size = jnp.log(residual**2 + (0.3 * typical) ** 2) / 2
    spread, excess, more_evidence = spline(log_size)
    scale = jnp.exp(log_size - excess)
    r = residual / scale
    drift, growth = place.evaluate(location.coef, 1) / scale, place.evaluate(spread.coef, 1)

    features = jnp.tanh((r[:, None] - _CENTRES.astype(r.dtype)) / _WIDTH)
    derivatives = (1 - features**2) / _WIDTH
    features -= w @ features / count
    root = inverse_root(gram(features, w) / count + _RIDGE / count * jnp.eye(_CENTRES.size))
    features, derivatives = features @ root.T, derivatives @ root.T

    def smooth(columns: Array, width: float) -> tuple[Array, Link]:
        penalty = equivalent_penalty(basis, width * count ** (-1 / 9), count)
        link = solve_link(basis, link_sums(basis, index, y, w), penalty)
        sums = column_sums(basis, place, w[:, None] * columns)
        return link.root.T @ (link.root @ sums), link

    # What else in y's law moves with u is kept only as far as it stands out from noise.
    shape, link = smooth(features, 1.0)
    explained = w @ jnp.sum(place.evaluate(shape) * features, axis=1)
    shape *= jnp.maximum(1 - 2 * _CENTRES.size * (link.freedom - 1) / (explained + 1e-6), 0)
    change = place.evaluate(shape, 1)
    mean_derivatives = jnp.stack([w, w * r]) @ derivatives / count
    coef = jnp.column_stack([drift, growth]) @ mean_derivatives + change
    slope = jnp.sum(coef * (change + derivatives * (drift + r * growth)[:, None]), axis=1)

    z = model.indexer.jacobian(sample, direction)
    z_coef, link = smooth(z, 0.6)
    return Score(
        value=jnp.sum(coef * (features - place.evaluate(shape)), axis=1),
        centred=z - place.evaluate(z_coef),
        information=jnp.sum(coef**2, axis=1),
        slope=slope,
        leverage=w * (place.quadratic(link.root.T @ link.root) + jnp.sum(features**2, 1) / count),
        location=location,
        evidence=jnp.maximum(evidence, more_evidence),
    )


def curvature(score: Score, weights: Array, normal: Array) -> Curvature:
    """Σ weights·centred·centred'."""
    matrix = gram(score.centred, weights)
    return Curvature.along(jnp.outer(normal, normal), matrix, jnp.trace(matrix))


def solve_score(sample: Sample, model: Model, start: Found, spec: Spec) -> Found:
    """Fisher scoring from an earlier fit, in steps that are cut when they overshoot."""
    frozen, direction = lax.stop_gradient(((sample, model), start.optimum.direction))
    tolerance = step_tolerance(spec, frozen[0].weights.sum())
    State = tuple[Found, Array, Array]

    def step(state: State) -> State:
        (found, last, pace), (sample, model) = state, frozen
        direction = found.optimum.direction
        score = density_score(sample, model, direction)
        at = curvature(score, sample.weights * score.information, model.indexer.normal(direction))
        root = at.root(1.0)
        half = root @ _descent(sample, model, direction, score)
        turn = half @ root
        pace = jnp.where(turn @ last < -0.5 * last @ last, pace / 2, jnp.minimum(1.2 * pace, 1))
        optimum = _optimum(sample, model.indexer.move(direction, shorten(pace * turn)), score)
        converged = (half @ half < tolerance**2) | (turn @ turn < jnp.finfo(turn.dtype).eps / 100)
        found = found._replace(
            optimum=optimum,
            steps=found.steps + 1,
            converged=converged,
            no_signal=score.evidence < 0,
        )
        return found, turn, pace

    def unfinished(state: State) -> Array:
        found, turn, _ = state
        return (
            (found.steps < min(spec.max_steps, 200)) & ~found.converged & jnp.isfinite(turn @ turn)
        )

    first = lax.stop_gradient(start)._replace(steps=jnp.int32(0), converged=jnp.zeros((), bool))
    found = lax.while_loop(unfinished, step, (first, 0 * direction, jnp.ones_like(direction[0])))[0]
    is_unique = isinstance(model.indexer, LinearIndex)
    return found._replace(optimum=as_root(_equations, is_unique, found.optimum, (sample, model)))


def _descent(sample: Sample, model: Model, direction: Array, score: Score) -> Array:
    total, normal = (sample.weights * score.value) @ score.centred, model.indexer.normal(direction)
    return total - normal * (normal @ total)


def _optimum(sample: Sample, direction: Array, score: Score) -> Optimum:
    _, y, w = sample
    left = 1 - score.location.explained / ((w * y) @ y - (w @ y) ** 2 / w.sum())
    return Optimum(direction, None, score.location.penalty, left, left, 0 * left)


def _equations(optimum: Optimum, data: tuple[Sample, Model]) -> Optimum:
    (sample, model), direction = data, optimum.direction
    moved = model.indexer.move(direction, 0 * direction)
    score = density_score(sample, model, moved)
    wanted = _optimum(sample, moved + _descent(*data, moved, score) / sample.weights.sum(), score)
    return jax.tree.map(jnp.subtract, optimum, wanted)

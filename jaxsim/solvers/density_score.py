"""The conditional-density likelihood's score equation, with a smooth estimate of the score.

The score in θ is a(y, u)·(x - E[x | u]), with a = ∂ log f(y | u)/∂u. Whatever stands in for a,
that has mean 0 at the true θ, so a poor estimate of a costs precision and nothing else. Here a
is projected on a fixed basis T in r = (y - m(u))/s(u), for a spline location m and scale s. That
needs no density, because Cov(a, T | u) = d E[T | u]/du - E[∂T/∂u | u].
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import scan, search, while_loop
from jaxsim.core.status import Status
from jaxsim.core.whitening import winsorize
from jaxsim.model.expansion import Curvature
from jaxsim.model.objective import Problem
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.smoothers.spline import Moments, SplineFit
from jaxsim.solvers.evidence import chance
from jaxsim.solvers.multistart import fit_link
from jaxsim.solvers.newton import shorten, step_tolerance
from jaxsim.solvers.reml import Reml, equivalent_penalty
from jaxsim.solvers.result import Optimum, SolverResult, Starts


class Score(NamedTuple):
    """The estimated score at one direction."""

    value: Float[Array, " n"]  # a.
    centred: Float[Array, "n p"]  # ∂u/∂direction, less its mean given u.
    information: Float[Array, " n"]  # E[-∂a/∂u | u], if only location and scale move with u.
    slope: Float[Array, " n"]  # -∂a/∂u, less terms of mean 0.
    leverage: Float[Array, " n"]  # On the nuisance functions.
    unexplained: Float[Array, ""]  # The share of y's variance that the location leaves.
    evidence: Float[Array, ""]  # That location or scale moves with u, over what chance gives.
    across: Float[Array, "p p"]

    def curvature(self, weights: Array) -> Curvature:
        """Σ weights·centred·centred'."""
        matrix = gram(self.centred, weights)
        return Curvature.along(self.across, matrix, jnp.trace(matrix))

    def descent(self, weights: Array) -> Float[Array, " p"]:
        """The equation's left side."""
        total = (weights * self.value) @ self.centred
        return total - self.across @ total


def winsorized(problem: Problem, population: Array) -> Problem:
    """With the tails of y drawn in."""
    return problem._replace(
        sample=problem.sample._replace(y=winsorize(problem.sample.y, population)[0])
    )


def density_score(problem: Problem, direction: Array) -> Score:
    """Estimate the score, for a `winsorized` problem."""
    (_, y, w), first, p = problem.sample, Optimum.first(problem, direction), direction.size
    index, count, basis = (
        problem.index.values(problem.sample, direction),
        w.sum(),
        first.basis(problem),
    )
    place, reml = (
        basis.place(index),
        Reml(count, 2 * (1 + tuning.CAUTION * (p - 1) / count)),
    )

    def spline(y: Array) -> tuple[Array, Array, Array, Array]:
        y -= w @ y / count
        moments = Moments.of(basis, place, y, w)

        def step(penalty: Array, _: Array) -> tuple[Array, SplineFit]:
            link = SplineFit.of(basis, moments, penalty)
            return penalty * jnp.exp(reml.gap(basis, moments, link)[0]), link

        links = scan(
            step, equivalent_penalty(tuning.FIRST_WIDTH, count), jnp.arange(tuning.PROFILE_STEPS)
        )[1]
        link = SplineFit(*(part[-1] for part in links))
        cubics, explained = basis.cubics @ link.coef, link.explained(moments, count)
        return (
            y - place.evaluate(cubics),
            place.evaluate(cubics, 1),
            explained,
            explained - chance(link.edf, p),
        )

    residual, drift, explained, evidence = spline(y)
    typical = w @ jnp.sqrt(residual**2 + 1e-12) / count
    log_size = jnp.log(residual**2 + (0.3 * typical) ** 2) / 2
    excess, growth, _, more_evidence = spline(log_size)
    scale, (size, reach, width) = jnp.exp(log_size - excess), tuning.SCORE_SIGMOIDS
    r, drift = residual / scale, drift / scale

    features = jnp.tanh((r[:, None] - np.linspace(-reach, reach, size, dtype=r.dtype)) / width)
    derivatives = (1 - features**2) / width
    features -= w @ features / count
    root = inverse_root((gram(features, w) + jnp.eye(size, dtype=r.dtype)) / count)
    features, derivatives = features @ root.T, derivatives @ root.T

    def smooth(columns: Array, width: float) -> tuple[Array, SplineFit]:
        link = SplineFit.of(
            basis,
            Moments.of(basis, place, y, w),
            equivalent_penalty(width * count ** (-1 / 9), count),
        )
        return basis.cubics @ (
            link.root.T @ (link.root @ basis.column_sums(place, w[:, None] * columns))
        ), link

    # What else in y's law moves with u is kept only as far as it stands out from noise.
    shape, link = smooth(features, 1.0)
    shape *= jnp.maximum(
        1
        - 2
        * size
        * (link.edf - 1)
        / (w @ jnp.sum(place.evaluate(shape) * features, axis=1) + 1e-6),
        0,
    )
    change = place.evaluate(shape, 1)
    coef = (
        jnp.column_stack([drift, growth]) @ (jnp.stack([w, w * r]) @ derivatives / count) + change
    )
    z = problem.index.jacobian(problem.sample, direction)
    z_given_index, link = smooth(z, 0.6)
    return Score(
        value=jnp.sum(coef * (features - place.evaluate(shape)), axis=1),
        centred=z - place.evaluate(z_given_index),
        information=jnp.sum(coef**2, axis=1),
        slope=jnp.sum(coef * (change + derivatives * (drift + r * growth)[:, None]), axis=1),
        leverage=w
        * (basis.quadratic(place, link.root.T @ link.root) + jnp.sum(features**2, 1) / count),
        unexplained=jnp.exp(-explained / count),
        evidence=jnp.maximum(evidence, more_evidence),
        across=problem.index.across(direction),
    )


class _State(NamedTuple):
    root: tuple[Array, Array]  # The direction, and what it leaves unexplained.
    last_step: Array
    share: Array  # Of a step that is taken; it is cut when they overshoot.
    steps: Array
    converged: Array
    evidence: Array


def solve_score(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    """Fisher scoring from the first start; then the link of the mean along that index."""
    problem = winsorized(setup.problem, setup.prepared.sample.weights)
    last = search(partial(_score_steps, spec=spec), problem, starts.directions[0])
    direction, unexplained = as_root(_equations, problem.index.is_linear, last.root, problem)
    faults = starts.faults | {
        Status.NOT_CONVERGED: ~last.converged,
        Status.NO_SIGNAL: last.evidence < 0,
    }
    link = fit_link(setup.problem, direction, spec)
    return link._replace(steps=last.steps, faults=faults, fields={"unexplained": unexplained})


def _score_steps(problem: Problem, start: Array, spec: Spec) -> _State:
    w, most = problem.sample.weights, min(spec.max_steps, tuning.MOST_ITERATIONS)

    def step(state: _State) -> _State:
        (direction, _), last, share, steps, *_ = state
        score = density_score(problem, direction)
        root = score.curvature(w * score.information).root(1.0)
        half = root @ score.descent(w)
        turn = half @ root
        share = jnp.where(turn @ last < -0.5 * last @ last, share / 2, jnp.minimum(1.2 * share, 1))
        converged = (half @ half < step_tolerance(spec, w.sum()) ** 2) | (
            turn @ turn < jnp.finfo(w.dtype).eps / 100
        )
        moved = problem.index.move(direction, shorten(share * turn))
        return _State((moved, score.unexplained), turn, share, steps + 1, converged, score.evidence)

    one = jnp.ones((), w.dtype)
    first = _State((start, one), 0 * start, one, jnp.int32(0), one < 0, one)
    return while_loop(
        lambda s: (s.steps < most) & ~s.converged & jnp.isfinite(s.last_step.sum()), step, first
    )


def _equations(root: tuple[Array, Array], problem: Problem) -> tuple[Array, Array]:
    moved, w = problem.index.move(root[0]), problem.sample.weights
    score = density_score(problem, moved)
    return root[0] - moved - score.descent(w) / w.sum(), root[1] - score.unexplained

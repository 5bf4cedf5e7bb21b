"""A partially linear fit's loss near its optimum, on which other supports are tried cheaply."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Bool, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import inverse_root, solve
from jaxsim.core.clusters import cluster_sums
from jaxsim.model.objective import Problem
from jaxsim.model.partial_index import overlap_metric
from jaxsim.solvers.linearised import Linearised
from jaxsim.solvers.result import Optimum


class Quadratic(NamedTuple):
    """loss + (Δ'·matrix·Δ - 2·descent'Δ), for a change Δ in the standardised coefficients."""

    loss: Float[Array, ""]  # The sum of squares, or the deviance.
    edf: Float[Array, ""]  # The link's.
    variance: Float[Array, ""]
    point: Float[Array, "2 p"]
    descent: Float[Array, " 2*p"]
    matrix: Float[Array, "2*p 2*p"]
    sphere: Float[Array, " p"]  # The gradient of the index's standard deviation.
    sd: Float[Array, " p"]
    inflation: Float[Array, " p"]  # How far each column's robust variance exceeds the model's.

    @classmethod
    def at(
        cls, problem: Problem, optimum: Optimum, cluster: Array | None, least: Array
    ) -> "Quadratic":
        """Gauss-Newton's, in every coefficient whatever the support; `least` adds to the noise."""
        index: Any = problem.index
        line = Linearised.of(
            problem._replace(index=dataclasses.replace(index, is_free=True)), optimum
        )
        at, w, direction = line.at, line.weights, optimum.direction
        both, variance = block_diag(index.columns, index.columns), at.residuals.dispersion + least
        # What is left of each column once the others are allowed for.
        own = problem.sample.z @ jnp.linalg.inv(index.columns).T

        def inflation(factor: Array) -> Array:
            scores = (w * line.residual * factor)[:, None] * own
            scores = scores if cluster is None else cluster_sums(scores, cluster)
            return jnp.sum(scores**2, axis=0) / (variance * (w * factor**2) @ own**2)

        factors = jnp.stack(
            [line.place.evaluate(line.basis.cubics @ at.link.coef, 1), jnp.ones_like(w)]
        )
        near = index.standardised(direction), at.descent @ both, both.T @ at.curvature.matrix @ both
        columns = (
            index.head(direction) @ index.columns,
            index.sd,
            jnp.fmax(*lax.map(inflation, factors)).clip(1 / at.residuals.worth),
        )
        return cls(at.residuals.deviance, at.link.edf, variance, *near, *columns)

    def held(self, allowed: Array, shared: Array, firmness: float) -> tuple[Array, Array]:
        """The matrix and right-hand side for the coefficients themselves, over those `allowed`.

        The two constraints are linearised and added as penalties, the second on `shared` columns.
        """
        point, used, (s, t) = self.point.ravel(), allowed.ravel(), self.point
        metric, sizes = (
            overlap_metric(self.sd, shared),
            jnp.diag(self.matrix).reshape(2, -1).mean(1),
        )
        rows = jnp.stack([jnp.pad(self.sphere, (0, s.size)), (metric * self.point[::-1]).ravel()])
        targets = jnp.stack([self.sphere @ s, metric @ (s * t)])
        squares = jnp.sum(rows.reshape(2, 2, -1) ** 2, axis=2) @ (1 / (sizes + self.variance))
        pulls = rows.T * (firmness / jnp.where(squares > 0, squares, jnp.inf))
        # The ridge holds still what the data say nothing about, as α under a straight link.
        ridge = self.variance + 30 * jnp.finfo(s.dtype).eps * firmness * sizes.max()
        matrix = self.matrix + ridge * jnp.eye(point.size, dtype=s.dtype)
        vector = matrix @ point + self.descent + pulls @ targets
        return jnp.where(
            used & used[:, None], matrix + pulls @ rows, jnp.diag(~used)
        ), vector * used

    def restricted(self, supports: Bool[Array, "c 2 p"]) -> tuple[Float[Array, "c 2 p"], Array]:
        """The best coefficients on each support, and the loss there."""
        points = solve(
            *jax.vmap(lambda support: self.held(support, support.all(0), tuning.CONSTRAINT_WEIGHT))(
                supports
            )
        )
        change = points - self.point.ravel()
        rise = jnp.sum(change * (change @ self.matrix - 2 * self.descent), axis=1)
        return points.reshape(supports.shape), self.loss + rise

    def errors(self, allowed: Array, shared: Array) -> Float[Array, "2 p"]:
        """Roughly each coefficient's standard error."""
        root = inverse_root(self.held(allowed, shared, 1.0)[0])
        return jnp.sqrt(self.variance * jnp.sum(root**2, axis=0)).reshape(2, -1)

    def with_users_line(self, support: Array) -> tuple["Quadratic", Bool[Array, " p"]]:
        """Share the line with g so that α'β = 0, if β can; and the columns that decide that.

        Those are α's clear ones, since a column in small units would let noise decide it.
        """
        (s, t), both = self.point, support.all(0)
        z = jnp.abs(s) / self._replace(sd=jnp.ones_like(s)).errors(support, both)[0]
        shared = both & ((z > tuning.CLEAR_COEFFICIENT) | (z == z.max()))
        metric = overlap_metric(self.sd, shared)
        slope = jnp.where(jnp.all(both == support[0]), metric @ (s * t) / (metric @ s**2), 0)
        back = jnp.eye(2 * s.size, dtype=s.dtype) + slope * jnp.eye(
            2 * s.size, k=-s.size, dtype=s.dtype
        )
        moved = self._replace(
            point=jnp.stack([s, t - slope * s]),
            descent=self.descent @ back,
            matrix=back.T @ self.matrix @ back,
        )
        return moved, shared

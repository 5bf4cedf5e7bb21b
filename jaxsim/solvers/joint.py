"""Minimise a kernel criterion jointly over the direction and the bandwidths."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import search
from jaxsim.estimators.fits import Spec
from jaxsim.model.index import Index
from jaxsim.solvers.minimize import Minimum, minimize
from jaxsim.solvers.newton import LOOSE, step_tolerance


class Coordinates(NamedTuple):
    """What the optimiser sees: numbers in standard errors, so one learning rate suits any data."""

    indexer: Index
    direction: Float[Array, " p"]
    spread: Float[Array, "q p"]  # spread'spread is about its covariance; no rows hold it still.
    bandwidths: Float[Array, " b"]
    pace: Float[Array, " b"]  # About the standard errors of their logarithms.
    scale: Float[Array, ""]  # Turns the criterion into a negative log-likelihood.

    def point(self, params: Array, floors: Array) -> tuple[Array, Array]:
        """The direction and the bandwidths."""
        move, normal = params[: len(self.spread)] @ self.spread, self.indexer.normal(self.direction)
        first = jnp.arccosh(jnp.maximum(self.bandwidths / lax.stop_gradient(floors), 1.05))
        # An even function of its argument, so that a floor is a smooth minimum.
        heights = jnp.cosh(jnp.clip(first + self.pace * params[len(self.spread) :], -15, 15))
        return self.indexer.move(self.direction, move - normal * (normal @ move)), floors * heights


def minimize_jointly(
    problem: Any, start: Coordinates, floors: Array, spec: Spec, count: Array
) -> tuple[Array, Array, Minimum]:
    """Minimise `problem.loss(direction, bandwidths)`; differentiable in `problem` and `floors`."""
    start, count = lax.stop_gradient((start, count))
    is_loose = spec.optimizer is not None and spec.tolerance is None  # Adam never gets closer.
    tolerance = LOOSE if is_loose else step_tolerance(spec, count)
    data = (problem, start, floors)
    limit = jnp.maximum(tolerance**2, 10 * jnp.finfo(floors.dtype).eps * start.scale)

    def run(data: Any, limit: Array) -> Minimum:
        first = jnp.zeros(len(start.spread) + floors.size, floors.dtype)
        return minimize(
            partial(_objective, data=data), first, spec.optimizer, spec.max_steps, limit
        )

    found = search(run, data, limit)
    params = as_root(jax.grad(_objective), False, found.params, data)
    return *start.point(params, floors), found


def _objective(params: Array, data: tuple[Any, Coordinates, Array]) -> Array:
    problem, start, floors = data
    return start.scale * problem.loss(*start.point(params, floors))

"""A fit near its optimum, where it is weighted least squares on the spline and on ∂f/∂direction."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.model.expansion import Expansion
from jaxsim.model.objective import Problem
from jaxsim.smoothers.spline import Basis, Place
from jaxsim.solvers.implicit import expand_at
from jaxsim.solvers.result import Optimum


class Linearised(NamedTuple):
    """That least-squares problem."""

    basis: Basis
    at: Expansion
    place: Place
    weights: Float[Array, " n"]  # The sample's, times a family's information.
    residual: Float[Array, " n"]
    leverage: Float[Array, " n"]  # On the link.
    slopes: Float[Array, "n d"]  # ∂f/∂direction, with the link refitted: x is centred on the index.

    @classmethod
    def of(cls, problem: Problem, optimum: Optimum, penalty: Array | None = None) -> "Linearised":
        """With the link refitted under any other penalty."""
        (sample, index, *_), (basis, at) = problem, expand_at(problem, optimum, penalty)
        place = at.place
        weights, cubics = sample.weights * at.working.information, basis.cubics @ at.link.coef
        leverage = weights * basis.quadratic(place, at.link.root.T @ at.link.root)
        slopes = place.evaluate(cubics, 1)[:, None] * index.jacobian(sample, optimum.direction)
        slopes = jnp.hstack([slopes, sample.z]) if index.has_offset else slopes
        slopes += place.evaluate(basis.cubics @ at.link_shift)
        return cls(
            basis,
            at,
            place,
            weights,
            at.working.response - place.evaluate(cubics),
            leverage,
            slopes,
        )

    def columns(self, ridge: Array) -> Float[Array, "n k+d"]:
        """Q, such that Q·Q'W is the hat matrix of the link and the direction together."""
        splines = self.place.evaluate(self.basis.cubics @ self.at.link.root.T)
        return jnp.hstack([splines, self.slopes @ self.at.curvature.root(ridge).T])

    def dispersion(self, leverage: Array) -> Array:
        """Pearson's, weighted by information so that one surprising row does not decide it."""
        information = jnp.where(self.weights > 0, self.at.working.information, 0)
        return (information * self.weights) @ self.residual**2 / (information @ unshrunk(leverage))


def unshrunk(leverage: Array) -> Array:
    """What is left of a row's error in its residual."""
    return 1 - jnp.minimum(leverage, tuning.MOST_LEVERAGE)


def as_modelled(weighted_residual: Array, weights: Array, dispersion: Array) -> Array:
    """Give weighted residuals the size that the model expects of them."""
    return jnp.copysign(jnp.sqrt(dispersion * weights + 1e-30), weighted_residual) * (weights > 0)

"""The objective to second order about one direction, with the link profiled out."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.loops import sum_blocks
from jaxsim.model.loss import Working
from jaxsim.model.objective import Problem, Residuals, score_sums
from jaxsim.smoothers.spline import Basis, Moments, Place, SplineFit


class Curvature(NamedTuple):
    """Second derivatives along the set of directions that is searched."""

    matrix: Float[Array, "d d"]
    across: Float[Array, "d d"]  # Projects on what is normal to that set.
    size: Float[Array, ""]  # Of the terms that were summed, which sets the rounding error.

    @classmethod
    def along(cls, across: Array, matrix: Array, size: Array) -> "Curvature":
        """Project a matrix on the set."""
        tangent = jnp.eye(len(across), dtype=across.dtype) - across
        return cls(tangent @ matrix @ tangent, across, jnp.abs(size) + 1e-6)

    def root(self, ridge: Array | float = 0.0) -> Float[Array, "d d"]:
        """R with R'R = (matrix + ridge)⁻¹ along the set; NaN if that is indefinite."""
        tangent = jnp.eye(len(self.across), dtype=self.across.dtype) - self.across
        ridge += 10 * jnp.finfo(tangent.dtype).eps * self.size
        return inverse_root(self.matrix + ridge * tangent + self.size * self.across) @ tangent


class Expansion(NamedTuple):
    """With D = ∂f/∂direction for a fixed link, the derivatives are of half the objective."""

    place: Place
    working: Working  # Its response is net of any linear part.
    moments: Moments
    link: SplineFit  # Fitted to the working response.
    residuals: Residuals  # Of that link under least squares, and otherwise of f.
    descent: Float[Array, " d"]  # Σ w·e·D, along the set that is searched.
    centring: Float[Array, "k d"]  # link.root @ B'WD.
    curvature: Curvature

    @property
    def link_shift(self) -> Float[Array, "k d"]:
        """The derivative of the link's coefficients in the direction."""
        return -self.link.root.T @ self.centring


def expand(
    problem: Problem,
    basis: Basis,
    direction: Array,
    f: Array,
    link_fn: Callable[[Moments], SplineFit],
    saturated: Array | float = 0.0,
    exact: Array | float = 0.0,
) -> Expansion:
    """Fit the link along `direction`, and differentiate the objective there.

    Args:
        problem, basis, direction: What to fit, and where.
        f: The predictor about which the loss is taken for least squares.
        link_fn: Solves for the link, under whatever penalty it chooses.
        saturated: From which the deviance is measured.
        exact: 1 for Newton's curvature, which may be indefinite; 0 for Gauss-Newton's.
    """
    sample, index, loss, *_ = problem
    response, information, score = loss.working(sample.y, f)
    working = Working(response - index.offset(sample, direction), information, score)
    place, weights = basis.place(index.values(sample, direction)), sample.weights * information
    link = link_fn(moments := Moments.of(basis, place, working.response, weights))
    cubics, orders = basis.cubics @ link.coef, np.arange(4)

    def block(w: Array, place: Place, z: Array, y: Array) -> tuple[Array, ...]:
        value, slope, bend = (place.evaluate(cubics, k) for k in range(3))
        e, powers = y - value, place.powers(orders)
        steepness = orders.astype(w.dtype) * place.powers(np.maximum(orders - 1, 0))
        mixed = (w * slope)[:, None] * powers - (exact * w * e * place.rate)[:, None] * steepness
        cross = basis.cell_sums(place, mixed[..., None] * z[:, None])
        descent, curvature = (w * e * slope) @ z, gram(z, w * (slope**2 - exact * e * bend))
        if index.has_offset:  # The linear part's coefficients follow the index's, with D = z.
            linear = basis.cell_sums(place, (w[:, None] * powers)[..., None] * z[:, None])
            between, descent = gram(z, w * slope), jnp.append(descent, (w * e) @ z)
            cross = jnp.dstack([cross, linear])
            curvature = jnp.block([[curvature, between], [between, gram(z, w)]])
        return score_sums(w, jnp.ones_like(w), e), descent, cross, curvature

    z = index.jacobian(sample, direction)
    sums, descent, cross, curvature = sum_blocks(block, weights, place, z, working.response)
    deviance = sums[3]
    if not loss.is_quadratic:
        sums = score_sums(sample.weights, information, score)
        deviance = sample.weights @ loss.value(sample.y, f)
    centring = link.root @ jnp.tensordot(basis.cubics, cross, ((0, 1), (0, 1)))
    # The sphere has a curvature of its own.
    bending = (
        exact
        * (descent @ index.normal(direction))
        * jnp.diag(np.arange(direction.size) < z.shape[1])
    )
    across, profiled = index.across(direction), curvature - centring.T @ centring + bending
    along = Curvature.along(across, profiled, jnp.trace(curvature))
    residuals = Residuals.of(deviance - saturated, sums, link.edf + index.count(direction))
    return Expansion(
        place, working, moments, link, residuals, descent - across @ descent, centring, along
    )

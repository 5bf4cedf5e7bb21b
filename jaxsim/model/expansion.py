"""Least squares with a spline link profiled out: its value and derivatives in the direction."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import blank_absent
from jaxsim.core.loops import sum_blocks
from jaxsim.core.whitening import Sample
from jaxsim.model.objective import Model, Residuals
from jaxsim.smoothers import spline
from jaxsim.smoothers.spline import Link


class Curvature(NamedTuple):
    """Second derivatives along the set of directions that is searched."""

    matrix: Float[Array, "p p"]
    across: Float[Array, "p p"]  # Projects on what is normal to that set.
    size: Float[Array, ""]  # Of the terms that were summed, which sets the rounding error.

    @classmethod
    def along(cls, across: Array, matrix: Array, size: Array) -> "Curvature":
        """Project a matrix on the set."""
        tangent = jnp.eye(len(across), dtype=across.dtype) - across
        return cls(tangent @ matrix @ tangent, across, jnp.abs(size) + 1e-6)

    def root(self, ridge: Array | float = 0.0) -> Float[Array, "p p"]:
        """R with R'R = (matrix + ridge)⁻¹ along the set; NaN if that is indefinite."""
        tangent = jnp.eye(len(self.across), dtype=self.across.dtype) - self.across
        ridge += 10 * jnp.finfo(tangent.dtype).eps * self.size
        return inverse_root(self.matrix + ridge * tangent + self.size * self.across)


class Profile(NamedTuple):
    """The fit at one direction. With D = g'(u)·∂u/∂direction, derivatives are of half the loss."""

    link: Link
    residuals: Residuals
    descent: Float[Array, " p"]  # Σ w·e·D, along the set that is searched.
    centring: Float[Array, "k p"]  # link.root @ B'WD.
    curvature: Curvature

    @property
    def link_shift(self) -> Float[Array, "k p"]:
        """The derivative of the link's coefficients in the direction."""
        return -self.link.root.T @ self.centring


def profile(
    sample: Sample,
    working: Sample,
    model: Model,
    direction: Array,
    link_fn: Callable[[Array], Link],
    exact: Array | float = 0.0,
) -> Profile:
    """Fit the link along `direction`, and differentiate the loss.

    Args:
        sample: Whitened data, whose weights standardise a user's index.
        working: The same, or a family's working sample.
        model: The knots and the index.
        direction: Where to look.
        link_fn: Solves for the link, given `spline.link_sums`.
        exact: 1 for Newton's curvature, which may be indefinite; 0 for Gauss-Newton's.
    """
    (_, y, weights), basis = model.net(working, direction), model.basis
    index, z = model.indexer.values(sample, direction), model.indexer.jacobian(sample, direction)
    link = link_fn(spline.link_sums(basis, index, y, weights))

    def derivatives(w: Array, u: Array, z: Array, y: Array) -> tuple[Array, ...]:
        place = spline.locate(basis, u)
        value, slope, bend = (place.evaluate(link.coef, k) for k in range(3))
        e = y - value
        mixed = (w * slope)[:, None] * place.splines() - (exact * w * e)[:, None] * place.splines(1)
        cross = spline.accumulate(basis, place, mixed[:, :, None] * z[:, None, :])
        curvature, squares = gram(z, w * (slope**2 - exact * e * bend)), blank_absent(e, w) ** 2
        descent = (w * e * slope) @ z
        if direction.size > z.shape[1]:  # A linear part's coefficients follow, with D = z.
            cross = jnp.hstack([cross, spline.column_sums(basis, place, w[:, None] * z)])
            between, descent = gram(z, w * slope), jnp.append(descent, (w * e) @ z)
            curvature = jnp.block([[curvature, between], [between, gram(z, w)]])
        return w @ squares, w**2 @ squares**2, descent, cross, curvature

    rss, fourth, descent, cross, curvature = sum_blocks(derivatives, weights, index, z, y)
    centring, normal = link.root @ cross, model.indexer.normal(direction)
    # The sphere has a curvature of its own.
    bending = exact * (descent @ normal) * jnp.diag(jnp.arange(direction.size) < z.shape[1])
    across = model.indexer.across(direction)
    return Profile(
        link,
        Residuals.of(rss, fourth, weights),
        descent - across @ descent,
        centring,
        Curvature.along(across, curvature - centring.T @ centring + bending, jnp.trace(curvature)),
    )

"""Least squares with a spline link profiled out: its value and derivatives in the direction."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.arrays import blank_absent
from jaxsim.linear.algebra import gram, inverse_root
from jaxsim.linear.scaling import Sample
from jaxsim.loops import sum_blocks
from jaxsim.smoothing import spline
from jaxsim.smoothing.spline import Basis, Link

LINK_SPLINES = 48


class Profile(NamedTuple):
    """The fit at one direction. With D = g'(u)·z, derivatives are of half the loss."""

    link: Link
    rss: Float[Array, ""]
    kurtosis: Float[Array, ""]  # Of the residuals.
    descent: Float[Array, " p"]  # Σ w·e·D, along the sphere.
    centring: Float[Array, "k p"]  # link.root @ B'WD.
    root: Float[Array, "p p"]  # R'R is the inverse curvature along the sphere.


def profile(
    sample: Sample,
    basis: Basis,
    direction: Array,
    penalty: Array,
    *,
    penalty_steps: Array | int = 0,
    caution: Array | float = 1.0,
    exact: Array | float = 0.0,
    damping: float = 1.0,
) -> Profile:
    """Fit the link along `direction`, and differentiate the loss.

    Args:
        sample: Whitened data.
        basis: The spline's knots.
        direction: A unit vector.
        penalty: On the link's roughness.
        penalty_steps: Steps that the penalty takes towards its REML value first.
        caution: How many times the residual variance REML is to assume.
        exact: 1 for Newton's curvature, which may be indefinite; 0 for Gauss-Newton's.
        damping: Residual variances added to the curvature, so that a direction the data
            say nothing about gets no step.
    """
    z, y, weights = sample
    index, count = z @ direction, weights.sum()
    sums = sum_blocks(
        lambda w, u, y: spline.normal_sums(basis, spline.locate(basis, u), y, w), weights, index, y
    )
    link = _fit_link(basis, sums, penalty, (weights * y) @ y, count, caution, penalty_steps)

    def derivatives(w: Array, u: Array, z: Array, y: Array) -> tuple[Array, ...]:
        place = spline.locate(basis, u)
        value, slope, bend = (place.evaluate(link.coef, k) for k in range(3))
        e = y - value
        mixed = (w * slope)[:, None] * place.splines() - (exact * w * e)[:, None] * place.splines(1)
        cross = spline.accumulate(basis, place, mixed[:, :, None] * z[:, None, :])
        curvature, squares = gram(z, w * (slope**2 - exact * e * bend)), blank_absent(e, w) ** 2
        return w @ squares, (w * squares) @ squares, (w * e * slope) @ z, cross, curvature

    rss, fourth, descent, cross, curvature = sum_blocks(derivatives, weights, index, z, y)
    centring = link.root @ cross
    identity = jnp.eye(direction.size, dtype=z.dtype)
    radial = jnp.outer(direction, direction)
    size = jnp.abs(jnp.trace(curvature)) + rss / count
    ridge = damping * rss / count + 10 * jnp.finfo(z.dtype).eps * size
    ridge += exact * (descent @ direction)  # The sphere's own curvature.
    tangent = identity - radial
    curvature = tangent @ (curvature - centring.T @ centring + ridge * identity) @ tangent
    return Profile(
        link,
        rss,
        count * fourth / (rss**2 + 1e-30),
        tangent @ descent,
        centring,
        inverse_root(curvature + size * radial),
    )


def _fit_link(
    basis: Basis,
    sums: Array,
    penalty: Array,
    squares: Array,
    count: Array,
    caution: Array | float,
    steps: Array | int,
) -> Link:
    if isinstance(steps, int) and steps == 0:
        return spline.solve_link(basis, sums, penalty)

    def unsettled(state: tuple[Array, Link, Array]) -> Array:
        step, link, penalty = state
        return (step == 0) | ((step <= steps) & (jnp.abs(penalty / link.penalty - 1) > 1e-3))

    def update(state: tuple[Array, Link, Array]) -> tuple[Array, Link, Array]:
        link = spline.solve_link(basis, sums, state[2])
        return state[0] + 1, link, spline.next_penalty(link, sums, squares, count, caution)

    blank = Link(jnp.zeros_like(sums[:, 0]), basis.roughness, penalty, penalty, penalty)
    return lax.while_loop(unsettled, update, (jnp.int32(0), blank, penalty))[1]

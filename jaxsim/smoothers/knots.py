"""Where the spline's knots go.

They start evenly spaced in asinh(u/2), for a standardised index u, so that they thin out in the
tails. A `grid` holds them on that scale, from -1 to 1. It changes only in steps, so it has no
derivative in the data.
"""

from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxsim.core import tuning

if TYPE_CHECKING:
    from jaxsim.smoothers.spline import Moments

# Legendre's polynomials on a cell, one a row.
_LEGENDRE = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [-1 / 12, 0, 1, 0], [0, -3 / 20, 0, 1]])


def even_grid(size: int, like: Array) -> Any:
    """The first grid, for a basis of this size."""
    return np.linspace(-1, 1, size - 2, dtype=like.dtype)


def place_knots(grid: Array, reach: Any) -> Float[Array, " cells+1"]:
    """The knots of an index that lies within ±`reach`."""
    xp = grid.__array_namespace__()
    usual = _usual_span(reach, xp)
    # The last few knots alone stretch to any rows beyond the usual reach.
    return 2 * xp.sinh(grid * usual + grid**9 * (xp.arcsinh(reach / 2) - usual))


def even_width(knots: Array, index: Array) -> Array:
    """The width that a cell had at these values of the index, before any knot moved."""
    xp = knots.__array_namespace__()
    return 2 * _usual_span(knots[-1], xp) / (knots.size - 1) * xp.sqrt(4 + index**2)


def _usual_span(reach: Any, xp: Any) -> Array:
    return xp.arcsinh(xp.minimum(reach, tuning.USUAL_REACH) / 2)


def refined_grid(
    grid: Array, moments: "Moments", cubics: Float[Array, "cells 4"]
) -> tuple[Array, Bool[Array, ""]]:
    """Crowd the knots where a fitted link is too sharp for them; and whether it is anywhere.

    That is where the residuals have a clear pattern within a cell, and the link bends hard in it
    or next to it. Without the bend, the pattern is a fault of the model that no knot should chase.
    """
    powers, legendre, counts = moments.powers, _LEGENDRE.astype(grid.dtype), moments.powers[:, 0, 0]
    residuals = moments.products - jnp.einsum("cij,cj->ci", powers, cubics)
    squares = moments.squares - jnp.sum((moments.products + residuals) * cubics, axis=1)
    variance = jnp.maximum(squares.sum() / counts.sum(), tuning.LEAST_NOISE)
    sizes = jnp.einsum("ai,cij,aj->ca", legendre, powers, legendre) + 0.01
    pattern = jnp.max((residuals @ legendre.T) ** 2 / sizes, axis=1)
    is_clear = pattern > tuning.CLEAR_PATTERN * jnp.maximum(variance, squares / (counts + 1))
    bend = _or_next_to(jnp.abs(cubics[:, 2:]).sum(1) / jnp.sqrt(variance))
    is_coarse = is_clear & (bend > tuning.HARD_BEND) & (counts > tuning.LEAST_CELL_ROWS)
    # A cubic's error in standard errors falls about as the cube of its cell's width.
    need = (
        jnp.maximum(bend * jnp.sqrt(counts) - tuning.NOISE_BEND, 0) ** (1 / 3) * (1 + is_coarse)
        + 1e-6
    )
    need = _or_next_to(_or_next_to(need))
    shares = tuning.EVEN_SHARE * jnp.diff(grid) / 2 + (1 - tuning.EVEN_SHARE) * need / need.sum()
    # The new knots cut the cumulative share into equal parts: each old cell is passed in part.
    wanted, cells = np.linspace(0, 1, grid.size, dtype=grid.dtype)[1:-1, None], shares.size
    passed = jnp.clip((wanted - np.tri(cells, k=-1, dtype=grid.dtype) @ shares) / shares, 0, 1)
    return jnp.pad(passed @ jnp.diff(grid) - 1, 1, constant_values=(-1, 1)), is_coarse.any()


def _or_next_to(values: Array) -> Array:
    return jnp.maximum(values, jnp.maximum(jnp.roll(values, 1), jnp.roll(values, -1)) / 2)

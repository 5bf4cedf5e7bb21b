"""Kernel estimates of a multivariate density and its gradient, each row left out.

With s = ‖t‖²/2 and L Laguerre's polynomials, K(t) = exp(-s)·L(s; order/2 - 1, p/2) is a kernel of
that even order in p dimensions, up to a constant. Unlike a product of univariate kernels it does
not depend on the axes, and every sum over it is a matrix product.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxsim.smoothers.multivariate.pairwise import pair_sums, squared_distances

_FAR = 700.0


class Radial(NamedTuple):
    """Such a kernel, on these points. Only rows in one cell see each other."""

    z: Float[Array, "n p"]
    bandwidth: Array | float
    order: int
    dimension: Array | int  # Under p if some columns are all 0.
    cell: Int[Array, " n"] | None = None

    def value(self, s: Array) -> Array:
        """K."""
        return jnp.exp(-s) * _laguerre(s, self.order // 2 - 1, self.dimension / 2)

    def pull(self, s: Array) -> Array:
        """G, such that ∇K(t) = -t·G."""
        return jnp.exp(-s) * _laguerre(s, self.order // 2 - 1, self.dimension / 2 + 1)

    def sums(self, profile_fn: Callable[[Array], Array], columns: Array) -> Float[Array, "n k"]:
        """Σ_{j≠i} profile(s_ij)·columns_j for each row i."""

        def tile(centres: tuple[Array, ...], rows: tuple[Array, ...]) -> Array:
            (a, i, a_cell), (b, j, b_cell, columns) = centres, rows
            counts = i[:, None] != j
            if self.cell is not None:
                counts &= a_cell[:, None] == b_cell
            s = jnp.minimum(squared_distances(a, b), _FAR)
            return jnp.where(counts, profile_fn(s), 0) @ columns

        number = jnp.arange(len(self.z), dtype=jnp.int32)
        points = (self.z / (2**0.5 * self.bandwidth), number, self.cell)
        return pair_sums(tile, points, (*points, columns))

    def gradients(self, columns: Float[Array, "n k"]) -> Float[Array, "k n p"]:
        """Σ_{j≠i} G_ij·(z_j - z_i)·columns_j: h² times the gradient of the sum over K."""
        (n, p), ones = self.z.shape, jnp.ones_like(self.z[:, :1])
        products = columns[:, :, None] * jnp.hstack([ones, self.z])[:, None]
        sums = self.sums(self.pull, products.reshape(n, -1)).reshape(n, -1, p + 1).swapaxes(0, 1)
        return sums[..., 1:] - sums[..., :1] * self.z


def _laguerre(s: Array, degree: int, alpha: Array | float) -> Array:
    before, current = jnp.zeros_like(s), jnp.ones_like(s)
    for k in range(degree):
        after = ((2 * k + 1 + alpha - s) * current - (k + alpha) * before) * (1 / (k + 1))
        before, current = current, after
    return current

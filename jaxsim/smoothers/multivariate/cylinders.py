"""Soft slabs along an index, and the ways to cut each into two cylinders.

For values a that sum to 0, -Σ_ij a_i·a_j·‖v_i - v_j‖ is, up to a constant, the square of their
sum on one side of a plane, integrated over all planes.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.smoothers.multivariate.pairwise import pair_sums, squared_distances
from jaxsim.smoothers.slices import ranks

_SOFTENING = 0.01  # So that a distance of 0 has a derivative.


def slab_centres(index: Array, weights: Array) -> Float[Array, " c"]:
    """The index's quantiles at 5%, 15%, ..., 95%, each as the mean of its tenth of the rows."""
    levels = (jnp.arange(tuning.SLABS[0], dtype=index.dtype) + 0.5) / tuning.SLABS[0]
    gaps = jnp.abs(ranks(index, weights).middle[:, None] - levels) * tuning.SLABS[0]
    shares = weights[:, None] * (jnp.maximum(1 - gaps, 0) + 1e-9)
    return index @ shares / shares.sum(0)


def distances(a: Float[Array, "m p"], b: Float[Array, "n p"]) -> Float[Array, "m n"]:
    """‖a_i - b_j‖, rounded off at 0."""
    return jnp.sqrt(squared_distances(a, b) + _SOFTENING**2)


class Slabs(NamedTuple):
    """Each row's place across the index, and how far it belongs to each slab."""

    across: Float[Array, "n p"]
    kernel: Float[Array, "n c"]

    @classmethod
    def of(cls, z: Array, index: Array, weights: Array, centres: Array) -> "Slabs":
        """For whitened covariates and a standardised index."""
        across = z - jnp.outer(index, (weights * index) @ z / weights.sum())
        return cls(across, jnp.exp(-(((index[:, None] - centres) / tuning.SLABS[1]) ** 2) / 2))

    def shares(self, weights: Array) -> Float[Array, "n c"]:
        """Each row's share of each slab's weight."""
        return self.kernel * weights[:, None] / (weights @ self.kernel + 1e-30)

    def distance_sums(self, values: Float[Array, "n c"]) -> Float[Array, "n c"]:
        """Σ_j ‖v_i - v_j‖·values_j."""
        return pair_sums(lambda a, b: distances(a, b[0]) @ b[1], self.across, (self.across, values))

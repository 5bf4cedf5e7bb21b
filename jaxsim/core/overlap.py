"""Detect indices that split the rows by a discrete covariate.

A huge coefficient on a dummy moves its two groups apart, so that each gets a link of its
own. That lowers the loss whenever the groups differ at all in shape, but any coefficient
of either sign that is large enough does as well: it estimates nothing.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float


class Lattice(NamedTuple):
    """How discrete each covariate is."""

    columns: Float[Array, "p p"]  # Row j: the standardised column j as a whitened direction.
    gaps: Float[Array, " p"]  # The least gap between its values, in sd.

    def separation(self, direction: Array) -> Float[Array, ""]:
        """The furthest apart that the index puts neighbouring values, in sd of the rest of it."""
        correlation = self.columns @ direction
        rest = jnp.sqrt(jnp.maximum(1 - correlation**2, 1e-4))
        return jnp.max(jnp.abs(correlation) * self.gaps / rest) * (direction.size > 1)

"""Directions from low moments of whitened data."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core.algebra import gram, unit
from jaxsim.core.loops import sum_blocks
from jaxsim.core.whitening import Sample


def slopes(sample: Sample) -> Float[Array, " p"]:
    """Least-squares slopes, when the sample's weights are those it was whitened with."""
    return (sample.weights * sample.y) @ sample.z / sample.weights.sum()


def moment_directions(sample: Sample) -> Float[Array, "3 p"]:
    """Least squares, which sees a trend, and the two extreme principal Hessian directions."""
    linear = slopes(sample)
    hessian = sum_blocks(
        lambda w, z, y: gram(z, w * (y - z @ linear)), sample.weights, sample.z, sample.y
    )
    vectors = jnp.linalg.eigh(hessian, symmetrize_input=False)[1]
    # A balanced design can have slopes of exactly 0.
    return unit(jnp.stack([linear + 1e-12, vectors[:, 0], vectors[:, -1]]))


def mean_and_covariance(z: Array, weights: Array, *more: Array) -> tuple[Array, Array]:
    """Of the columns of z, then any more, with divisor n; they should be about centred."""

    def block(w: Array, *columns: Array) -> Array:
        return gram(jnp.column_stack([jnp.ones_like(w), *columns]), w)

    sums = sum_blocks(block, weights, z, *more)
    mean = sums[0, 1:] / sums[0, 0]
    return mean, sums[1:, 1:] / sums[0, 0] - jnp.outer(mean, mean)

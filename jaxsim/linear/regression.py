"""The linear model that a single-index fit is compared with."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.arrays import blank_absent, full_precision
from jaxsim.linear.algebra import gram, inverse_root
from jaxsim.records import Scaling


@full_precision
def linear_criterion(scaling: Scaling, x: Array, y: Array, weights: Array) -> Array:
    """The mean squared leave-one-out error of weighted least squares with an intercept."""
    z = blank_absent(x - scaling.centre, weights) @ scaling.whitener
    z, y = (
        jnp.pad(z, ((0, 0), (1, 0)), constant_values=1),
        blank_absent(y - scaling.y_centre, weights),
    )
    q = z @ inverse_root(gram(z, weights)).T
    kept = 1 - weights * jnp.sum(q**2, axis=1)
    # A row that alone decides a coefficient has no leave-one-out prediction.
    usable = kept > jnp.finfo(y.dtype).eps ** 0.75
    errors = (y - q @ ((weights * y) @ q)) / jnp.where(usable, kept, 1)
    return jnp.average(errors**2, weights=weights * usable)

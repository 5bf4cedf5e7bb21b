"""Ways to fix the scale of θ, which the unknown link would otherwise absorb.

A chart sets how coefficients and their covariance are reported, never the direction found.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.arrays import blank_absent, check_choice, full_precision, standard_deviation

CHARTS = ("sphere", "first", "standard")


@full_precision
def size(
    coef: ArrayLike, chart: str, x: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Array:
    """What `normalize` divides by: the norm, the first entry, or the sd of x @ coef."""
    check_choice("chart", chart, CHARTS)
    coef = jnp.asarray(coef)
    if chart == "sphere":
        return jnp.linalg.norm(coef)
    if chart == "first":
        return coef[0]
    if x is None:
        raise ValueError('The "standard" chart scales the index x @ coef, so it needs `x`.')
    weights = None if weights is None else jnp.asarray(weights)
    return standard_deviation(blank_absent(jnp.asarray(x), weights) @ coef, weights)


def normalize(
    coef: ArrayLike, chart: str, x: ArrayLike | None = None, weights: ArrayLike | None = None
) -> Array:
    """Rescale coefficients into a chart; differentiable.

    "sphere" has unit norm, "first" has its first entry 1, and under "standard" the index
    x @ coef has (weighted) standard deviation 1, with divisor n.
    """
    return jnp.asarray(coef) / size(coef, chart, x, weights)

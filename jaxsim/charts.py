"""Ways to fix the scale of θ, which the unknown link would otherwise absorb.

A chart sets how coefficients and their covariance are reported, never the direction found.
"""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import blank_absent, check_choice, full_precision, standard_deviation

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

    Args:
        coef: Shape (p,).
        chart: "sphere", "first" or "standard".
        x, weights: The rows and any weights, for "standard".

    Returns:
        Shape (p,).

    Example:
        >>> print(jaxsim.charts.normalize(jnp.array([3.0, 4.0]), "sphere"))
        [0.6 0.8]

    Source:
        Geenens and Delecroix (2005), section 2.2.
    """
    return jnp.asarray(coef) / size(coef, chart, x, weights)


def delete_one(coef: ArrayLike, linear_coef: ArrayLike) -> Array:
    """Lian and Liang's 2p - 2 free parameters: α and β without their first entries.

    α is first scaled to norm 1 with α₁ > 0. The chart breaks down where α₁ is near 0.

    Args:
        coef, linear_coef: α and β, each of shape (p,).

    Returns:
        Shape (2p - 2,).

    Example:
        >>> print(jaxsim.charts.delete_one(jnp.array([3.0, 4.0]), jnp.array([-4.0, 3.0])))
        [0.8 3. ]

    Source:
        Lian and Liang (2016).
    """
    coef = jnp.asarray(coef)
    coef /= jnp.copysign(jnp.linalg.norm(coef), coef[0])
    return jnp.concatenate([coef[1:], jnp.asarray(linear_coef)[1:]])


@full_precision
def restore_one(free: ArrayLike) -> tuple[Array, Array]:
    """α and β from `delete_one`'s parameters, with ‖α‖ = 1 and α'β = 0; differentiable.

    β₁ = -Σ α_j·β_j/α₁ over j ≥ 2. The paper prints it without the minus sign.

    Args:
        free: Shape (2p - 2,).

    Returns:
        α and β, each of shape (p,).

    Example:
        >>> print(jnp.stack(jaxsim.charts.restore_one(jnp.array([0.8, 3.0]))).round(1).ravel())
        [ 0.6  0.8 -4.   3. ]

    Source:
        Lian and Liang (2016).
    """
    coef, linear_coef = jnp.asarray(free).reshape(2, -1)
    first = jnp.sqrt(1 - coef @ coef)
    return jnp.append(first, coef), jnp.append(-(coef @ linear_coef) / first, linear_coef)

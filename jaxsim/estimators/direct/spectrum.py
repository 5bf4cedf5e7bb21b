"""Leading eigenvectors, with the derivative that standard errors need."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.algebra import inverse_root


def leading(
    matrix: Float[Array, "p p"], count: int, covariance: Float[Array, "p p"] | None = None
) -> tuple[Float[Array, " p"], Float[Array, "count p"]]:
    """Solve matrix·v = λ·covariance·v: every λ, largest in size first, and the first few v.

    `eigh`'s own derivative is NaN if any two eigenvalues are equal, as a matrix of low rank's are.
    This one needs only those of the vectors returned to stand apart.
    """
    if covariance is not None:
        root = inverse_root(covariance)
        values, vectors = leading(root @ matrix @ root.T, count)
        return values, vectors @ root
    values, vectors = jnp.linalg.eigh(lax.stop_gradient(matrix))
    order = jnp.argsort(-jnp.abs(values))
    values, vectors = values[order], vectors.T[order]
    change = (
        vectors @ (matrix - lax.stop_gradient(matrix)) @ vectors.T
    )  # 0, but for its derivative.
    gaps = values[:count, None] - values
    turns = change[:count] / jnp.where(gaps == 0, jnp.inf, gaps)
    return values + jnp.diag(change), vectors[:count] + turns @ vectors

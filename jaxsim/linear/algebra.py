"""Small dense pieces shared by the fits."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


def inverse_root(matrix: Float[Array, "k k"]) -> Float[Array, "k k"]:
    """Lower triangular R with R'R = matrix⁻¹; NaN unless `matrix` is positive definite."""
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    identity = jnp.eye(matrix.shape[0], dtype=matrix.dtype)
    return lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)


def gram(columns: Float[Array, "n k"], weights: Float[Array, " n"]) -> Float[Array, "k k"]:
    """Σ w_i·c_i·c_i'."""
    return (columns * weights[:, None]).T @ columns


def unit(vectors: Float[Array, "*batch p"]) -> Float[Array, "*batch p"]:
    """Scale to length 1."""
    return vectors * lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True))

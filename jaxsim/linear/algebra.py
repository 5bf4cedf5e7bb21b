"""Small dense pieces shared by the fits."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float


def inverse_root(matrix: Float[Array, "k k"]) -> Float[Array, "k k"]:
    """Lower triangular R with R'R = matrix⁻¹; NaN unless `matrix` is positive definite."""
    factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
    # OpenBLAS shares a solve of 1,024 entries or more among threads that spin while they
    # wait, which made whole fits 20 times slower on a busy machine. So solve in strips.
    k = matrix.shape[0]
    strips = -(-k // (1023 // k)) if k < 128 else 1
    width = -(-k // strips)
    identity = np.eye(strips * width, k, dtype=matrix.dtype).reshape(strips, width, k)
    factors = jnp.broadcast_to(factor, (strips, k, k))
    columns = lax.linalg.triangular_solve(factors, identity, lower=True, transpose_a=True)
    return columns.reshape(-1, k)[:k].T


def gram(columns: Float[Array, "n k"], weights: Float[Array, " n"]) -> Float[Array, "k k"]:
    """Σ w_i·c_i·c_i'."""
    return (columns * weights[:, None]).T @ columns


def unit(vectors: Float[Array, "*batch p"]) -> Float[Array, "*batch p"]:
    """Scale to length 1."""
    return vectors * lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True))

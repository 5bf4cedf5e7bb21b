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


def solve(matrices: Float[Array, "*batch k k"], vectors: Float[Array, "*batch k"]) -> Array:
    """Solve systems that need no pivoting, such as positive definite ones.

    LAPACK is no use for stacks: two at once can each hold a thread that the other waits for.
    """

    def eliminate(matrices: Array, vectors: Array) -> Array:
        def step(j: Array, rows: Array) -> Array:
            pivot = rows[j] / rows[j, j]
            return (rows - rows[:, j, None] * pivot).at[j].set(pivot)

        # The stack goes last, where the arithmetic is vectorised.
        rows = jnp.moveaxis(jnp.concatenate([matrices, vectors[..., None]], -1), (-2, -1), (0, 1))
        return jnp.moveaxis(lax.fori_loop(0, len(rows), step, rows)[:, -1], 0, -1)

    return lax.custom_linear_solve(
        lambda v: jnp.sum(matrices * v[..., None, :], axis=-1),
        vectors,
        solve=lambda _, v: eliminate(matrices, v),
        transpose_solve=lambda _, v: eliminate(matrices.mT, v),
    )


def gram(columns: Float[Array, "n k"], weights: Float[Array, " n"]) -> Float[Array, "k k"]:
    """Σ w_i·c_i·c_i'."""
    return (columns * weights[:, None]).T @ columns


def unit(vectors: Float[Array, "*batch p"]) -> Float[Array, "*batch p"]:
    """Scale to length 1."""
    return vectors * lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True))

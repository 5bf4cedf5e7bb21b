"""Small dense pieces shared by the fits."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.arrays import full_precision
from jaxsim.core.loops import repeat, search


@jax.custom_jvp
def inverse_root(matrix: Float[Array, "k k"]) -> Float[Array, "k k"]:
    """Lower triangular R with R'R = matrix⁻¹; NaN unless `matrix` is positive definite.

    On CPU, neither it nor its derivatives hand LAPACK a stack, even under `vmap`; see `solve`.
    """
    return search(_inverse_root, matrix) if matrix.size else matrix


def _inverse_root(matrix: Array) -> Array:
    factor, k = lax.linalg.cholesky(matrix, symmetrize_input=False), len(matrix)
    # OpenBLAS shares a solve of 1,024 entries or more among threads that spin while they
    # wait, which made whole fits 20 times slower on a busy machine. So solve in strips.
    strips = np.array_split(np.eye(k, dtype=matrix.dtype), -(-k // (1023 // k)) if k < 128 else 1)
    options = {"lower": True, "transpose_a": True}
    return jnp.vstack([lax.linalg.triangular_solve(factor, rows, **options) for rows in strips]).T


@inverse_root.defjvp
@full_precision
def _inverse_root_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    root = inverse_root(*primals)
    lower = np.tri(len(root), dtype=root.dtype) - np.eye(len(root), dtype=root.dtype) / 2
    return root, -(lower * (root @ tangents[0] @ root.T)) @ root


def inverse_root_by_halves(matrix: Float[Array, "k k"]) -> Float[Array, "k k"]:
    """`inverse_root` from matrix products, for a large matrix with a ridge; it wakes no threads."""
    half = len(matrix) // 2
    if half <= 32 or len(matrix) > 256:
        return inverse_root(matrix)
    first = inverse_root_by_halves(matrix[:half, :half])
    below = matrix[half:, :half] @ first.T
    second = inverse_root_by_halves(matrix[half:, half:] - below @ below.T)
    return jnp.block([[first, jnp.zeros_like(below.T)], [-second @ below @ first, second]])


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
        return jnp.moveaxis(repeat(len(rows), step, rows)[:, -1], 0, -1)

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

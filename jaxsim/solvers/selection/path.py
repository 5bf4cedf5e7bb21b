"""The penalised coefficients over a grid of (λ1, λ2), on one quadratic approximation."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.algebra import inverse_root
from jaxsim.solvers.selection.quadratic import Quadratic

GRID = np.geomspace(0.25, 5, 10)  # Times √(log n / n).
_REWEIGHTINGS = 3
_STEPS = 60

# Each penalty's slope, from a coefficient's size, λ, and its size without a penalty.
PENALTIES: dict[str, Callable[[Array, Array, Array], Array]] = {
    "scad": lambda size, lam, _: jnp.clip((3.7 * lam - size) / 2.7, 0, lam),
    "mcp": lambda size, lam, _: jnp.maximum(lam - size / 3, 0),
    "adaptive_lasso": lambda _, lam, first: lam**2 / (first + 1e-12),
}


def lambdas(count: Array) -> Float[Array, " g"]:
    """The grid of each λ."""
    return GRID.astype(count.dtype) * jnp.sqrt(jnp.log(count) / count)


def penalised(
    near: Quadratic, allowed: Array, shared: Array, count: Array, penalty: str
) -> Float[Array, "g*g 2 p"]:
    """Standardised coefficients with exact zeros, with λ2 varying faster.

    A coefficient's size is its z statistic over √n. The clearest in α goes free, to keep α from 0.
    Each weighted lasso of the local linear approximation is solved by ADMM.
    """
    scale = (near.errors(allowed, shared) * jnp.sqrt(count)).ravel()
    matrix, vector = near.held(allowed, shared, 3.0)
    unit, p = count * near.variance, allowed.shape[1]
    matrix, vector = matrix * jnp.outer(scale, scale) / unit, vector * scale / unit
    root = inverse_root(matrix + jnp.eye(2 * p, dtype=matrix.dtype))
    inverse, first = root.T @ root, near.point.ravel() / scale
    pairs = jnp.stack(jnp.meshgrid(*[lambdas(count)] * 2, indexing="ij"), axis=-1).reshape(-1, 2)
    lam, is_penalised = (
        jnp.repeat(pairs, p, axis=1),
        jnp.arange(2 * p) != jnp.abs(first[:p]).argmax(),
    )
    State = tuple[Array, Array]

    def reweigh(_: int, state: State) -> State:
        slopes = PENALTIES[penalty](jnp.abs(state[0]), lam, jnp.abs(first)) * is_penalised

        def step(_: int, state: State) -> State:
            sparse, dual = state
            ahead = (vector + sparse - dual) @ inverse + dual
            dual = jnp.clip(ahead, -slopes, slopes)
            return ahead - dual, dual

        return lax.fori_loop(0, _STEPS, step, state)

    sparse = lax.fori_loop(0, _REWEIGHTINGS, reweigh, (first + 0 * lam, 0 * lam))[0]
    return jnp.where(allowed, (sparse * scale).reshape(-1, 2, p), 0)

"""The penalised coefficients over a grid of (λ1, λ2), on one quadratic approximation."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsim.core import tuning
from jaxsim.core.algebra import inverse_root
from jaxsim.core.loops import repeat
from jaxsim.core.records import record
from jaxsim.model.objective import Problem
from jaxsim.model.partial_index import orthogonal
from jaxsim.solvers.selection.quadratic import Quadratic

# Each penalty's slope, from a coefficient's size, λ, and its size without a penalty.
PENALTIES: dict[str, Callable[[Array, Array, Array], Array]] = {
    "scad": lambda size, lam, _: jnp.clip((3.7 * lam - size) / 2.7, 0, lam),
    "mcp": lambda size, lam, _: jnp.maximum(lam - size / 3, 0),
    "adaptive_lasso": lambda _, lam, first: lam**2 / (first + 1e-12),
}


@record
class Path:
    """Penalised fits; entry [i, j] has λ1 = lambdas[i] on α and λ2 = lambdas[j] on β.

    Coefficients are for every column, with α of norm 1. `bic` is predicted for a refit.
    """

    lambdas: Float[Array, " g"]
    coef: Float[Array, "g g p"]
    linear_coef: Float[Array, "g g p"]
    bic: Float[Array, "g g"]

    @classmethod
    def of(
        cls, supports: Array, points: Array, bic: Array, problem: Problem, direction: Array
    ) -> "Path":
        """From standardised coefficients, with the sign of this direction."""
        index: Any = problem.index
        coefs, grid = (
            jax.vmap(orthogonal)(points / index.sd, supports),
            lambdas(problem.sample.weights.sum()),
        )
        signs = jnp.where(points[:, 0] @ (index.head(direction) @ index.columns) < 0, -1, 1)
        coef = coefs[:, 0] / (signs * jnp.linalg.norm(coefs[:, 0], axis=1))[:, None]
        arrays = coef, coefs[:, 1] * problem.loss.units()[1], bic
        return cls(grid, *(a.reshape(grid.size, grid.size, *a.shape[1:]) for a in arrays))

    @property
    def best(self) -> Int[Array, " 2"]:
        """The entry with the least BIC; of equals, the first."""
        bic = jnp.asarray(self.bic)
        number = bic.reshape(*bic.shape[:-2], -1).argmin(-1)
        return jnp.stack(jnp.divmod(number, bic.shape[-1]), axis=-1)


def lambdas(count: Array) -> Float[Array, " g"]:
    """The grid of each λ."""
    return jnp.sqrt(jnp.log(count) / count) * np.geomspace(*tuning.LAMBDAS, dtype=count.dtype)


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

        return repeat(tuning.LASSO_STEPS, step, state)

    sparse = repeat(tuning.REWEIGHTINGS, reweigh, (first + 0 * lam, 0 * lam))[0]
    return jnp.where(allowed, (sparse * scale).reshape(-1, 2, p), 0)

"""The loop that refines OPG and MAVE: smooth along the directions found, ever more closely."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import inverse_root
from jaxsim.core.loops import while_loop
from jaxsim.estimators.direct.base import Data


class Narrowed(NamedTuple):
    """Where the loop ended."""

    basis: Float[Array, "p k"]  # Orthonormal columns.
    width: Float[Array, ""]  # The kernel's standard deviation.
    converged: Bool[Array, ""]


def final_width(data: Data, directions: int) -> Array:
    """The kernel's standard deviation along so many directions."""
    return data.bandwidth(0.6 * directions**0.5 * data.n ** (-1 / (directions + 4)))


def narrow(
    update_fn: Callable[[Array, Array], Array], start: Narrowed, final: Array, count: Array
) -> Narrowed:
    """Repeat basis ← update_fn(basis, width), until the width is `final` and the basis is still."""
    # Squared steps, against 1/n: about the squared standard error of a noisy fit.
    eps = jnp.finfo(count.dtype).eps
    tolerance = jnp.maximum(1e-7 / count, 0.1 * eps)
    State = tuple[Array, Array, Array, Array]

    def step(state: State) -> State:
        rounds, old, width, _ = state
        width = jnp.maximum(tuning.NARROWING * width, final)
        new = update_fn(old, width)
        change = jnp.sum((new - old @ (old.T @ new)) ** 2)
        halfway = old + new @ (new.T @ old)
        halfway @= inverse_root(halfway.T @ halfway).T
        new = jnp.where(rounds < tuning.FULL_ROUNDS, new, halfway)
        return rounds + 1, new, width, change + (width > final)

    first = (jnp.int32(0), start.basis, start.width, jnp.ones_like(count))
    _, basis, width, change = while_loop(
        lambda state: (state[0] < tuning.NARROWING_ROUNDS) & (state[3] > tolerance), step, first
    )
    return Narrowed(basis, width, change < jnp.maximum(1e-3 / count, 10 * eps))

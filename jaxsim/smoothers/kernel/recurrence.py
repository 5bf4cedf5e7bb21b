"""The first-order linear recurrence under every sweep."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Inexact

from jaxsim.core.loops import scan

Rows = Inexact[Array, "*batch n"]


def recur(decay: Rows, source: Rows) -> Rows:
    """Return s with s[i] = decay[i]·s[i - 1] + source[i] along the last axis.

    `decay` must be 0 at the start of each row. The recurrence is a bidiagonal solve, so
    derivatives of every order are further recurrences and no loop is differentiated.
    """
    decay = jnp.broadcast_to(decay, source.shape).ravel()

    def residual(state: Array) -> Array:
        return state - decay * jnp.pad(state[:-1], (1, 0))

    return lax.custom_linear_solve(
        residual,
        source.ravel(),
        solve=lambda _, b: _solve(decay, b, reverse=False),
        transpose_solve=lambda _, b: _solve(jnp.pad(decay[1:], (0, 1)), b, reverse=True),
    ).reshape(source.shape)


def _solve(decay: Array, source: Array, *, reverse: bool) -> Array:
    return lax.platform_dependent(
        decay,
        source,
        cpu=partial(sequential, reverse=reverse),
        default=partial(parallel, reverse=reverse),
    )


def sequential(decay: Array, source: Array, *, reverse: bool) -> Array:
    """One scalar loop over all columns, which XLA turns into a single CPU kernel."""

    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        state = row[0] * state + row[1]
        return state, state

    return scan(step, jnp.zeros_like(source[0]), (decay, source), reverse=reverse)[1]


@partial(jax.jit, static_argnames="reverse")
def parallel(decay: Array, source: Array, *, reverse: bool) -> Array:
    """The same recurrence in logarithmic depth, for accelerators."""

    def join(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return a[0] * b[0], a[1] * b[0] + b[1]

    return lax.associative_scan(join, (decay, source), reverse=reverse)[1]

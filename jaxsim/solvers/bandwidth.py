"""Cross-validation of the bandwidth alone."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.derivatives import as_if
from jaxsim.core.loops import search, while_loop

Losses = Callable[[Array], tuple[Array, Array]]


def bandwidth_floor(count: Array, unexplained: Array) -> Array:
    """The least kernel sd allowed, on an index of sd 1.

    Copied rows predict each other, and would drive a cross-validated bandwidth to 0. The
    floor falls with the share of variance left `unexplained`, so sharp links stay sharp.
    """
    return 0.35 * count**-0.2 * jnp.sqrt(jnp.clip(unexplained, 1e-4, 1))


def cross_validate(
    losses_of: Callable[[Any], Losses], data: Any, floor: Array
) -> tuple[Array, Array]:
    """Walk a ladder of bandwidths downhill, then stop at the vertex of a parabola.

    `losses_of(data)(h)` gives the loss to minimise and a value to report; the result is the
    bandwidth chosen and that value there, both differentiable in `data` and `floor`.
    """
    chosen = search(lambda data, floor: _walk(losses_of(data), floor), data, floor)
    return as_if(partial(_last_steps, losses_of), chosen, (data, floor))


def _walk(losses_fn: Losses, floor: Array) -> tuple[Array, Array]:
    State = tuple[Array, Array, Array, Array, Array]

    def step(state: State) -> State:
        seen, rung, last, _, _ = state
        bandwidth = floor * tuning.BANDWIDTH_RATIO ** (rung - 1)
        loss, report = losses_fn(bandwidth)
        seen = seen.at[rung.astype(jnp.int32)].set(jnp.minimum(jnp.nan_to_num(loss), wall))
        best = 1 + jnp.argmin(seen[1:-1])
        low, mid, high = seen[best - 1], seen[best], seen[best + 1]
        vertex = _vertex(low, mid, high, jnp.maximum(low, high) < wall)
        move = jnp.where(low == jnp.inf, -1, jnp.where(high == jnp.inf, 1, vertex))
        stage = jnp.where(last > 0, 2, jnp.maximum(low, high) < jnp.inf).astype(jnp.int32)
        return seen, best + move, stage, bandwidth, report

    # Infinity marks a rung not yet tried, and a wall stands at each end.
    wall = jnp.finfo(floor.dtype).max / 4
    seen = jnp.pad(jnp.full(tuning.BANDWIDTH_RUNGS, jnp.inf, floor.dtype), 1, constant_values=wall)
    first = (seen, jnp.full_like(floor, 1 + 2), jnp.int32(0), floor, floor)
    return while_loop(lambda state: state[2] < 2, step, first)[3:]


def _last_steps(
    losses_of: Callable[[Any], Losses], chosen: tuple[Array, Array], inputs: tuple[Any, Array]
) -> tuple[Array, Array]:
    """What `_walk` did once it stood on the best rung."""
    losses_fn, floor = losses_of(inputs[0]), inputs[1]
    rung = jnp.round(jnp.log(chosen[0] / floor) / jnp.log(tuning.BANDWIDTH_RATIO))
    low, mid, high = lax.map(
        losses_fn, floor * tuning.BANDWIDTH_RATIO ** (rung + jnp.arange(-1, 2))
    )[0]
    is_inner = (rung > 0) & (rung < tuning.BANDWIDTH_RUNGS - 1)
    bandwidth = floor * tuning.BANDWIDTH_RATIO ** (rung + _vertex(low, mid, high, is_inner))
    return bandwidth, losses_fn(bandwidth)[1]


def _vertex(low: Array, mid: Array, high: Array, is_inner: Array) -> Array:
    is_inner &= low + high > 2 * mid
    return jnp.where(is_inner, low - high, 0) / jnp.where(is_inner, 2 * (low + high - 2 * mid), 1)

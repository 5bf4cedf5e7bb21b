"""BFGS on the unit sphere, for an objective whose gradient is cheap but whose value is not."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import unit
from jaxsim.core.loops import select, while_loop


class _State(NamedTuple):
    steps: Array
    direction: Float[Array, " p"]
    gradient: Float[Array, " p"]  # Along the sphere.
    inverse: Float[Array, "p p"]  # Of minus the Hessian.
    step: Float[Array, " p"]


def ascend(
    gradient_fn: Callable[[Array], Array], start: Array, width: Array, tolerance: Array
) -> tuple[Array, Bool[Array, ""]]:
    """Climb until a step is shorter than `tolerance`; also returns whether it did.

    The objective is one of signs, smoothed over `width`. So its radial derivative is about width²
    times its curvature, which sets the first step. The trapezoid rule judges each step's gain.
    """
    identity = jnp.eye(start.size, dtype=start.dtype)
    tolerance = jnp.maximum(tolerance, 30 * jnp.finfo(start.dtype).eps)

    def advance(old: _State) -> _State:
        direction = unit(old.direction + old.step)
        whole = gradient_fn(direction)
        gradient = whole - direction * (direction @ whole)
        moved, change = direction - old.direction, old.gradient - gradient
        bend = moved @ change
        turn = identity - jnp.outer(moved, change) / bend
        updated = turn @ old.inverse @ turn.T + jnp.outer(moved, moved) / bend
        inverse = jnp.where(bend > 0, updated, 2 * old.inverse)
        is_first = old.steps == 0
        inverse = jnp.where(is_first, identity * width**2 / jnp.abs(direction @ whole), inverse)
        step = inverse @ gradient
        step -= direction * (direction @ step)
        step /= jnp.maximum(jnp.linalg.norm(step) / (tuning.LONGEST_STEP / 2), 1)
        gains = is_first | (moved @ (gradient + 0.8 * old.gradient) > 0)
        back = jnp.clip(moved @ old.gradient / bend, 0.1, 0.6)
        shorter = old._replace(inverse=inverse, step=back * old.step)
        new = select(gains, _State(old.steps, direction, gradient, inverse, step), shorter)
        return new._replace(steps=old.steps + 1)

    def unfinished(state: _State) -> Array:
        is_long = jnp.linalg.norm(state.step) > tolerance
        return (state.steps == 0) | ((state.steps < tuning.MOST_ITERATIONS) & is_long)

    last = while_loop(
        unfinished, advance, _State(jnp.int32(0), start, 0 * start, identity, 0 * start)
    )
    return last.direction, last.steps < tuning.MOST_ITERATIONS

"""The optax loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int

from jaxsim.core.loops import select


class Minimum(NamedTuple):
    """The lowest point that a minimisation met."""

    params: Array
    steps: Int[Array, ""]
    converged: Bool[Array, ""]


class _State(NamedTuple):
    params: Array
    optimizer: Any
    best: tuple[Array, Array, Array]  # Parameters, value and squared gradient.
    steps: Array
    idle: Array  # Steps since the value last fell.


def minimize(
    objective_fn: Callable[[Array], Array],
    params: Array,
    optimizer: Any,
    max_steps: int,
    tolerance: Array,
) -> Minimum:
    """Minimise with any optax transformation, or L-BFGS if None.

    The objective should have curvature near 1, so that the squared gradient, which
    `tolerance` bounds, is about twice the gain left.
    """
    import optax  # Slow to import, and the default fit does without it.

    searches_lines = optimizer is None
    optimizer = optax.with_extra_args_support(optax.lbfgs() if optimizer is None else optimizer)
    patience = 4 if searches_lines else 100

    def step(state: _State) -> _State:
        value, grad = jax.value_and_grad(objective_fn)(state.params)
        updates, inner = optimizer.update(
            grad, state.optimizer, state.params, value=value, grad=grad, value_fn=objective_fn
        )
        fell = value < state.best[1] - tolerance / 100
        here = (state.params, value, grad @ grad)
        # A failed line search can land on a plateau, where the gradient is 0 too.
        is_level = (here[2] < tolerance) & (value < state.best[1] + 100 * tolerance + 1e-3)
        best = select((value < state.best[1]) | is_level, here, state.best)
        idle = jnp.where(fell, 0, state.idle + 1)
        return _State(state.params + updates, inner, best, state.steps + 1, idle)

    def unfinished(state: _State) -> Array:
        return (state.steps < max_steps) & (state.idle < patience) & (state.best[2] > tolerance)

    never, zero = jnp.full((), jnp.inf, params.dtype), jnp.int32(0)
    first = _State(params, optimizer.init(params), (params, never, never), zero, zero)
    last = lax.while_loop(unfinished, step, first)
    # At a kink, which a compact kernel has, the gradient stays up while a line search stalls.
    stalled = searches_lines & (last.idle >= patience) & jnp.isfinite(last.best[1])
    close = last.best[2] < jnp.maximum(tolerance, 0.01)
    return Minimum(last.best[0], last.steps, close | stalled)

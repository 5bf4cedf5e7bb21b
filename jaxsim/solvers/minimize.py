"""The optax loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core.loops import select, while_loop
from jaxsim.model.spec import Spec


class Minimum(NamedTuple):
    """The lowest point that a minimisation met."""

    params: Array
    steps: Int[Array, ""]
    converged: Bool[Array, ""]
    history: Float[Array, "steps k+1"] | None  # The parameters and the value; NaN after the last.


class _State(NamedTuple):
    params: Array
    optimizer: Any
    best: tuple[Array, Array, Array]  # Parameters, scaled value and squared gradient.
    steps: Array
    idle: Array  # Steps since the value last fell.
    history: Array | None


def minimize(
    objective_fn: Callable[[Array], Array],
    params: Array,
    spec: Spec,
    tolerance: Array,
    scale: Array | float = 1.0,
    spread: Array | None = None,
) -> Minimum:
    """Minimise with the spec's optax transformation, or by L-BFGS if it has none.

    `scale` times the objective should be a negative log-likelihood, and spread'spread about the
    parameters' covariance (by default the identity). The squared gradient in those units, which
    `tolerance` bounds, is then about twice the gain left.
    """
    import optax  # Slow to import, and the default fit does without it.

    searches_lines = spec.optimizer is None
    optimizer = optax.with_extra_args_support(optax.lbfgs() if searches_lines else spec.optimizer)
    patience = 4 if searches_lines else 100

    def step(state: _State) -> _State:
        value, grad = jax.value_and_grad(objective_fn)(state.params)
        extras = {"value": value, "grad": grad, "value_fn": objective_fn}
        updates, inner = optimizer.update(grad, state.optimizer, state.params, **extras)
        history = state.history
        if history is not None:
            history = history.at[state.steps].set(jnp.append(state.params, value))
        value, grad = scale * value, scale * (grad if spread is None else spread @ grad)
        # A failed line search can land on a plateau, where the gradient is 0 too.
        is_level = (grad @ grad < tolerance) & (value < state.best[1] + 100 * tolerance + 1e-3)
        best = select(
            (value < state.best[1]) | is_level, (state.params, value, grad @ grad), state.best
        )
        idle = jnp.where(value < state.best[1] - tolerance / 100, 0, state.idle + 1)
        return _State(state.params + updates, inner, best, state.steps + 1, idle, history)

    def is_unfinished(state: _State) -> Array:
        return (
            (state.steps < spec.max_steps) & (state.idle < patience) & (state.best[2] > tolerance)
        )

    never, zero = jnp.full((), jnp.inf, params.dtype), jnp.int32(0)
    history = (
        jnp.full((spec.max_steps, params.size + 1), jnp.nan, params.dtype) if spec.history else None
    )
    first = _State(params, optimizer.init(params), (params, never, never), zero, zero, history)
    last = while_loop(is_unfinished, step, first)
    # At a kink, which a compact kernel has, the gradient stays up while a line search stalls.
    is_stalled = searches_lines & (last.idle >= patience) & jnp.isfinite(last.best[1])
    is_close = last.best[2] < jnp.maximum(tolerance, 0.01)
    return Minimum(last.best[0], last.steps, is_close | is_stalled, last.history)

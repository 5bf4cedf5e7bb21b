"""How a function of the core is compiled."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

from jaxsim.core.arrays import full_precision

with jax.ensure_compile_time_eval():
    _UNTRANSFORMED = get_opaque_trace_state()


@cache
def compiler_options() -> dict[str, Any]:
    """XLA's older code generator for CPUs, while it exists: as fast a program in half the wait."""
    options: dict[str, Any] = {"xla_cpu_use_fusion_emitters": False}
    try:
        jax.jit(lambda: None).lower().compile(options)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


def program[T](*static: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` in full precision, with the arguments at these positions static."""

    def decorate(function: Callable[..., T]) -> Any:
        exact = full_precision(function)
        inner = jax.jit(exact, static_argnums=static)
        outermost = cache(
            lambda: jax.jit(exact, static_argnums=static, compiler_options=compiler_options())
        )

        @wraps(function)
        def call(*arguments: Any) -> Any:
            # JAX takes compiler options only for a call that is not inside another's trace.
            is_outermost = get_opaque_trace_state() == _UNTRANSFORMED
            return (outermost() if is_outermost else inner)(*arguments)

        return call

    return decorate

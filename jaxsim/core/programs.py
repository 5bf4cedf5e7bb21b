"""How a function of the core is compiled."""

from collections.abc import Callable

import jax

from jaxsim.core.arrays import full_precision


def program[T](*static: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """`jax.jit` in full precision, with the arguments at these positions static."""
    return lambda function: jax.jit(full_precision(function), static_argnums=static)

"""Derivatives for results that were found by loops.

Each function returns its value untouched, and does its work only when differentiated. The
functions passed in must not close over traced arrays: those go in `data`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.arrays import full_precision


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def as_if[T](twin_fn: Callable[[T, Any], T], value: T, data: Any) -> T:
    """`value`, with the derivative of `twin_fn(value, data)` in `data`."""
    return value


@as_if.defjvp
@full_precision  # A rule is traced outside its caller.
def _as_if_jvp[T](twin_fn: Callable[[T, Any], T], primals: Any, tangents: Any) -> tuple[T, T]:
    value, data = primals
    twin = partial(twin_fn, lax.stop_gradient(value))
    return as_if(twin_fn, value, data), jax.jvp(twin, (data,), tangents[1:])[1]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def as_root[T](equations_fn: Callable[[T, Any], T], is_unique: bool, root: T, data: Any) -> T:
    """`root`, with the derivative that keeps `equations_fn(root, data)` at 0.

    Unless the root `is_unique`, it moves by the shortest way that does so.
    """
    return root


@as_root.defjvp
@full_precision
def _as_root_jvp[T](
    equations_fn: Callable[[T, Any], T], is_unique: bool, primals: Any, tangents: Any
) -> tuple[T, T]:
    root, data = as_root(equations_fn, is_unique, *primals), primals[1]
    flat, unravel = ravel_pytree(root)

    def residual(flat: Array, data: Any) -> Array:
        return ravel_pytree(equations_fn(unravel(flat), data))[0]

    def column(direction: Array) -> Array:
        return jax.jvp(lambda flat: residual(flat, data), (flat,), (direction,))[1]

    # Padded to whole batches, or the remainder would be compiled a second time.
    width = min(flat.size, tuning.AT_ONCE)
    directions = jnp.eye(flat.size + -flat.size % width, flat.size) + jnp.zeros_like(flat)
    jacobian = lax.map(column, directions.astype(flat.dtype), batch_size=width)[: flat.size].T
    push = jax.jvp(partial(residual, flat), (data,), tangents[1:])[1]
    cutoff = float(jnp.finfo(flat.dtype).eps) ** 0.5
    inverse = jnp.linalg.inv(jacobian) if is_unique else jnp.linalg.pinv(jacobian, cutoff)
    return root, unravel(-inverse @ push)

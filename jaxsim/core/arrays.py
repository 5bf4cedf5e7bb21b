"""Checks and conversions at the edge of the pure core."""

from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike


def full_precision[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Trace under our own settings: GPUs keep all of float32's bits, and ranks broadcast."""

    @wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> T:
        with jax.default_matmul_precision("highest"), jax.numpy_rank_promotion("allow"):
            return function(*args, **kwargs)

    return wrapped


def as_float(name: str, value: ArrayLike) -> Array:
    """Convert to JAX's current floating-point type."""
    if not isinstance(value, jax.Array | list | tuple | float | int):
        value = np.asarray(value)
    if getattr(value, "dtype", np.dtype(float)).kind in "cUSMm":
        raise TypeError(f"`{name}` must hold real numbers, not {np.result_type(value)}.")
    dtype = jnp.result_type(float)
    if isinstance(value, np.ndarray | float | int):
        return jax.device_put(np.asarray(value, dtype))  # Unlike asarray, compiles nothing.
    return jnp.asarray(value, dtype)


def as_vector(name: str, value: ArrayLike, size: int | None = None) -> Array:
    """Convert to shape (size,), accepting a single column too."""
    array = as_float(name, value)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or size not in (None, array.size):
        wanted = "n" if size is None else size
        raise ValueError(f"`{name}` must have shape ({wanted},), but has shape {array.shape}.")
    return array


def as_data(
    x: ArrayLike, y: ArrayLike, weights: ArrayLike | None
) -> tuple[Array, Array, Array | None]:
    """Convert a sample to shapes (n, p), (n,) and (n,); a vector x is one covariate."""
    x = as_float("x", x)
    if x.ndim not in (1, 2) or x.size == 0 or x.shape[0] < 2:
        raise ValueError(
            f"`x` must have shape (n, p), with two rows or more, but has shape {x.shape}. "
            "Use jax.vmap for a stack of samples."
        )
    n = x.shape[0]
    x = x[:, None] if x.ndim == 1 else x
    weights = None if weights is None else as_vector("weights", weights, n)
    if isinstance(weights, jax.core.Tracer):  # What an absent row holds must reach no gradient.
        weights = blank_absent(weights, weights)
    return x, as_vector("y", y, n), weights


def side_by_side(x: ArrayLike, z: ArrayLike | None) -> tuple[ArrayLike, int]:
    """Join a second block of covariates to the first, and count its columns."""
    if z is None:
        return x, 0
    x, z = as_float("x", x), as_float("z", z)
    if not (x.ndim in (1, 2) and z.ndim in (1, 2) and len(x) == len(z) and z.size):
        raise ValueError(
            f"`x` and `z` must have shapes (n, p) and (n, q), but have {x.shape} and {z.shape}."
        )
    return jnp.column_stack([x, z]), z.size // len(z)


def as_positive(name: str, value: ArrayLike) -> Array:
    """Convert to a scalar, and refuse one that is known not to be positive."""
    array = as_float(name, value)
    if array.ndim != 0:
        raise ValueError(f"`{name}` must be one number, but has shape {array.shape}.")
    check_positive(name, value)
    return array


def as_trim(trim: ArrayLike | None, size: int) -> Array | None:
    """A share of the rows, or a mask of those to trim."""
    if trim is None:
        return None
    array: Any = trim if isinstance(trim, jax.Array) else np.asarray(trim)
    if array.shape == (size,) and array.dtype == bool:
        return jax.device_put(array)
    if (
        array.shape
        or array.dtype.kind not in "fiu"
        or not (isinstance(trim, jax.core.Tracer) or 0 <= array < 0.5)
    ):
        raise ValueError(
            "`trim` must be a share of the rows under 0.5, such as 0.02, or booleans of shape "
            f"({size},) that are True for the rows to trim."
        )
    return as_float("trim", array)


def check_positive(name: str, value: ArrayLike) -> None:
    """Refuse a value that is known not to be positive and finite."""
    if not isinstance(value, jax.core.Tracer) and not 0 < np.asarray(value) < np.inf:
        raise ValueError(f"`{name}` must be positive and finite, but is {value}.")


def check_count(name: str, value: object, least: int, most: float = np.inf) -> None:
    """Refuse what is not a whole number in this range."""
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    if not (is_number and value % 1 == 0 and least <= value <= most):  # type: ignore[operator]
        limit = f"from {least} to {most:,}" if most < np.inf else f"of {least} or more"
        raise ValueError(f"`{name}` must be a whole number {limit}, but is {value!r}.")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option's value that is not among its choices."""
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}` must be one of {listed}, but is {value!r}.")


def check_key(key: Any) -> None:
    """Refuse a seed where a key is wanted."""
    if isinstance(key, int | np.integer):
        raise TypeError(f"`key` must be a JAX key: pass jax.random.key({key}).")


def blank_absent(array: Array, weights: Array | None) -> Array:
    """Put 0 in the rows of weight 0, so that what they held reaches no result or gradient."""
    if weights is None:
        return array
    return jnp.where(jnp.expand_dims(weights != 0, range(1, array.ndim)), array, 0)


def fill_absent(array: Array, weights: Array | None) -> Array:
    """Like `blank_absent`, with a copy of a present row: for functions that 0 may not suit."""
    if weights is None:
        return array
    present = weights != 0
    return jnp.where(jnp.expand_dims(present, range(1, array.ndim)), array, array[present.argmax()])


def standard_deviation(values: Array, weights: Array | None) -> Array:
    """The weighted standard deviation, with divisor n."""
    mean = jnp.average(values, weights=weights)
    return jnp.sqrt(jnp.average((values - mean) ** 2, weights=weights))


def sortable(bits: Array) -> Array:
    """Map floats' bits to integers in the floats' order, and back; integers sort faster."""
    return jnp.where(bits < 0, bits ^ jnp.iinfo(bits.dtype).max, bits)


def is_two_valued(values: Any) -> Any:
    """Whether a NumPy or JAX vector, or each column, holds at most two values."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and np.unique(values[:100]).size > 2:
        return False
    return ((values == values.min(axis=0)) | (values == values.max(axis=0))).all(axis=0)

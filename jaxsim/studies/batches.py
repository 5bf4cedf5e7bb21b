"""Fit many data sets in one call."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxsim.core.arrays import check_choice, check_key
from jaxsim.core.clusters import as_cluster
from jaxsim.core.devices import Work, map_members
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.registry import METHODS
from jaxsim.inference.specification.names import TESTS
from jaxsim.studies.tracing import Tracer

_PER_ROW = ("z", "weights", "cluster", "trim")
# The options that may differ by member, and how many axes one member's value has.
_AXES = {"weights": 1, "cluster": 1, "trim": 1, "start": 1, "relative_bandwidth": 0, "key": 0}


@dataclasses.dataclass(frozen=True)
class Estimator:
    """A function with its static options; unlike a `partial`, it equals its like."""

    function: Callable[..., Any]
    options: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, method: str | Callable[..., Any], options: dict[str, Any]) -> "Estimator":
        """Look the method up if it is a name."""
        if not callable(method):
            check_choice("method", method, [*METHODS, *TESTS])
            method = TESTS.get(method) or METHODS[method].fit_fn
        return cls(method, tuple(sorted(options.items())))

    def __call__(self, arrays: dict[str, Any], more: dict[str, Any]) -> Any:
        """Fit; the two dicts hold x, y and the traced options between them."""
        arrays = arrays | more
        return self.function(arrays.pop("x"), arrays.pop("y"), **arrays, **dict(self.options))

    def takes(self, option: str) -> bool:
        """Whether the function names this option; `**options` may well ignore it."""
        return option in inspect.signature(self.function).parameters


def batch(
    estimator: str | Callable[..., Any],
    x: Any,
    y: Any,
    *,
    width: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Any:
    """Fit each of m data sets, on every core, device and process there is.

    The result is what `jax.vmap` would give, in NumPy arrays: each field has a leading axis of
    length m, so each member keeps its own status. Call it outside `jit`.

    Args:
        estimator: A method's or a test's name, or any JAX function `f(x, y, **options)` that
            returns a pytree.
        x: Shape (m, n, p); or (n, p), for many responses on one x; or a list of m arrays of
            unequal length, which are padded with rows of weight 0.
        y: Shape (m, n), or such a list.
        width: How many members each device fits at once. By default it suits the device.
        progress: Whether to show a bar; by default in a terminal or a notebook.
        **options: The estimator's. `z`, `weights`, `cluster`, `trim`, `start`, `key` and
            `relative_bandwidth` may have a leading axis, or be lists, with one entry a member.

    Returns:
        The estimator's result, with one entry a member.

    Example:
        >>> print(jaxsim.batch("sls", x, np.stack([y, -y])).coef.round(1))
        [[ 0.8 -0.5  0.3]
         [-0.8  0.5 -0.3]]
    """
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((x, y, options))):
        raise TypeError("`batch` runs from the host. Inside jit or grad, use jax.vmap.")
    arrays = {"x": x, "y": y} | {
        k: v for k, v in with_static_columns(options).items() if v is not None
    }
    is_ragged = isinstance(y, list | tuple) and len({np.shape(member) for member in y}) > 1
    if is_ragged:
        arrays |= _padded(arrays)
    x, y = arrays["x"], arrays["y"] = [_as_array(name, arrays[name]) for name in ("x", "y")]
    if y.ndim != 2 or y.size == 0 or x.shape[:-1] not in (y.shape, y.shape[1:]):
        raise ValueError(
            f"`y` must have shape (m, n) and `x` (m, n, p) or (n, p), but they have {y.shape} and "
            f"{x.shape}. Members go first: for responses in columns, pass y.T."
        )

    members: dict[str, Any] = {}
    shared: dict[str, Any] = {}
    static: dict[str, Any] = {}
    for name, value in arrays.items():
        axes = (_AXES | {"x": 2, "z": 2, "y": 1}).get(name)
        if axes is not None and not (
            name == "start" and ("index_fn" in arrays or isinstance(value, str))
        ):
            value = _as_array(name, value.coef if isinstance(value, IndexFit) else value)
            axes -= name == "trim" and value.dtype != bool  # A share, not a mask.
            is_own = value.ndim > axes + (name == "key" and value.dtype == np.uint32)
            if is_own and len(value) != len(y):
                raise ValueError(f"`{name}` has {len(value)} members, but `y` has {len(y)}.")
            if value.ndim == 0 and name != "key":  # Static, so that its value is checked.
                static[name] = value.item()
            else:
                (members if is_own else shared)[name] = value
        elif isinstance(value, list) and any(isinstance(item, str) for item in value):
            raise ValueError(f"`{name}` must be the same for every member.")
        else:
            (static if is_hashable(value) else shared)[name] = value
    fit_fn = Estimator.of(estimator, static)
    if is_ragged and not fit_fn.takes("weights"):
        raise TypeError(
            "Members of unequal size are padded, so the estimator needs a `weights` argument."
        )
    work = Tracer()(Work(fit_fn, members, shared, x.shape[-2:]))
    return map_members(work, width, "Fitting", progress)


def _as_array(name: str, value: Any) -> Any:
    if isinstance(value, list | tuple) and len({np.shape(member) for member in value}) > 1:
        raise ValueError(f"The members of `{name}` differ in shape, but those of `y` do not.")
    if name == "key":
        check_key(value)
        return jax.numpy.stack(value) if isinstance(value, list | tuple) else value
    array = (
        np.ma.filled(value.astype(float), np.nan)
        if np.ma.isMaskedArray(value)
        else np.asarray(value)
    )
    if name != "cluster":
        return array
    return np.asarray(as_cluster(array.ravel(), array.size)).reshape(array.shape)


def _padded(arrays: dict[str, Any]) -> dict[str, np.ndarray]:
    """Stack the per-row arguments, with absent rows after each member's own."""
    sizes, stacked = [len(member) for member in arrays["y"]], {}
    arrays = {"weights": [np.ones(size) for size in sizes]} | arrays
    for name in ("x", "y", *_PER_ROW):
        if name not in arrays or (name == "trim" and _are_shares(arrays[name])):
            continue
        parts = [_as_array(name, member) for member in arrays[name]]
        if [len(np.atleast_1d(part)) for part in parts] != sizes:
            raise ValueError(f"`{name}` must be a list with members as long as those of `y`.")
        if len({part.shape[1:] for part in parts}) > 1:
            raise ValueError(f"The members of `{name}` must all have the same columns.")
        shape = (len(parts), max(sizes), *parts[0].shape[1:])
        stacked[name] = np.zeros(shape, np.result_type(*{part.dtype for part in parts}))
        for row, part in zip(stacked[name], parts, strict=True):
            row[: len(part)] = part
    return stacked


def _are_shares(trim: Any) -> bool:
    """Whether `trim` is a share, or one a member, rather than masks."""
    return bool(np.isscalar(trim) or np.isscalar(trim[0]))


def with_static_columns(options: dict[str, Any]) -> dict[str, Any]:
    """A list of `linear` columns sets the result's shape, so it cannot be traced."""
    linear: Any = options.get("linear")
    return (
        options | {"linear": tuple(np.asarray(linear).tolist())}
        if np.ndim(linear) == 1
        else options
    )


def is_hashable(value: Any) -> bool:
    """Whether an option can be static."""
    try:
        hash(value)
    except TypeError:
        return False
    return True

"""The options that every M-estimator takes, and their checks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim import charts
from jaxsim.core.arrays import (
    MAX_COVARIATES,
    as_data,
    as_float,
    as_positive,
    as_trim,
    as_vector,
    check_choice,
    check_count,
    check_positive,
)
from jaxsim.core.clusters import as_cluster
from jaxsim.estimators.direct.names import DIRECT
from jaxsim.estimators.fits import Inputs, Spec
from jaxsim.estimators.signatures import sharing
from jaxsim.families import Family
from jaxsim.smoothers.kernel.local import check_smoother


class Call(NamedTuple):
    """The arguments of a compiled fit."""

    x: Array
    y: Array
    inputs: Inputs
    start: Any
    key: Array | None
    spec: Spec


def configure(
    method: str,
    x: ArrayLike,
    y: ArrayLike,
    family: Family,
    variance_fn: Callable[[Array], Array] | None = None,
    /,
    *,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
    kernel: str = "matern",
    degree: int = 0,
    relative_bandwidth: ArrayLike | None = None,
    chart: str | None = None,
    refine: bool = True,
    index_fn: Callable[[Any, Array], Array] | None = None,
    start: Any = None,
    optimizer: Any = None,
    max_steps: int = 1000,
    tolerance: float | None = None,
    key: Array | None = None,
) -> Call:
    """Check and convert a call; `sls` documents the options."""
    check_smoother(kernel, degree)
    check_choice("refine", refine, (True, False))
    if tolerance is not None:
        check_positive("tolerance", tolerance)
    check_count("max_steps", max_steps, 1, 2**31 - 1)
    if optimizer is not None and not hasattr(optimizer, "update"):
        raise TypeError(
            f"`optimizer` must be an optax transformation, as optax.adam(0.1), not {optimizer!r}."
        )
    check_key(key)
    x, y, weights = as_data(x, y, weights)
    if index_fn is None:
        chart = "sphere" if chart is None else chart
        check_choice("chart", chart, charts.CHARTS)
        start = None if start is None else _as_direction(start, x, y, weights)
    else:
        start = _as_params(index_fn, start, x, chart)
    unknowns = max(x.shape[1], sum(leaf.size for leaf in jax.tree.leaves(start)))
    if unknowns > MAX_COVARIATES:
        raise ValueError(
            f"There are {unknowns} columns of `x` or parameters, and the limit is "
            f"{MAX_COVARIATES}. Rows are observations; use fewer covariates or merge levels."
        )
    if relative_bandwidth is not None:
        relative_bandwidth = as_positive("relative_bandwidth", relative_bandwidth)
    inputs = Inputs(
        weights, as_cluster(cluster, y.size), as_trim(trim, y.size), relative_bandwidth, family
    )
    spec = Spec(
        method=method,
        kernel=kernel,
        degree=int(degree),
        chart=chart,
        refine=bool(refine),
        max_steps=int(max_steps),
        tolerance=None if tolerance is None else float(tolerance),
        optimizer=optimizer,
        index_fn=index_fn,
        variance_fn=variance_fn,
    )
    return Call(x, y, inputs, start, key, spec)


takes_options = sharing(configure)


def check_key(key: Any) -> None:
    """Refuse a seed where a key is wanted."""
    if isinstance(key, int | np.integer):
        raise TypeError(f"`key` must be a JAX key: pass jax.random.key({key}).")


def _as_direction(start: Any, x: Array, y: Array, weights: Array | None) -> Array:
    """From coefficients, a fit, or the name of a direct estimator."""
    if isinstance(start, str):
        check_choice("start", start, DIRECT)
        start = DIRECT[start].fit_fn(x, y, weights=weights)
    return as_vector("start", getattr(start, "coef", start), x.shape[1])


def _as_params(index_fn: Callable[..., Array], start: Any, x: Array, chart: str | None) -> Any:
    if start is None or isinstance(start, str):
        raise ValueError("`index_fn` needs `start`: the parameters to search from, as a pytree.")
    if chart is not None:
        raise ValueError("`chart` scales a linear index. With `index_fn`, leave it out.")
    start = jax.tree.map(lambda leaf: as_float("start", leaf), start)
    rule = "`index_fn(start, x)` must take rows x of shape (m, p) and return shape (m,)"
    for m in (len(x), 1):
        try:
            result = jax.eval_shape(index_fn, start, jax.ShapeDtypeStruct((m, x.shape[1]), x.dtype))
        except (TypeError, IndexError) as error:
            raise ValueError(f"{rule}, in jax.numpy, but failed: {error}") from error
        if jnp.shape(result) not in ((m,), (m, 1), () if m == 1 else None):
            raise ValueError(
                f"{rule}, but returned {jnp.shape(result)} for m = {m}. "
                "For a function of one row, pass jax.vmap(f, (None, 0))."
            )
    return start

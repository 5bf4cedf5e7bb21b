"""The options that estimators share: their types, their checks, and the parts that they choose."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim import charts
from jaxsim.core import tuning
from jaxsim.core.arrays import (
    as_data,
    as_float,
    as_positive,
    as_trim,
    as_vector,
    check_choice,
    check_count,
    check_key,
    check_positive,
)
from jaxsim.core.clusters import as_cluster
from jaxsim.core.programs import program
from jaxsim.estimators.pipeline import Parts
from jaxsim.estimators.smoothers import Kernel
from jaxsim.families import Family
from jaxsim.model.function_index import FunctionIndex
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.kernel.local import check_smoother
from jaxsim.solvers.function_index import held_then_free, straight_link_starts
from jaxsim.solvers.joint import joint
from jaxsim.solvers.multistart import newton


class DirectOptions(TypedDict, total=False):
    """The options of every estimator. None always leaves the default."""

    weights: Any
    cluster: Any
    chart: Literal["sphere", "first", "standard"] | None
    keep_outliers: bool | None


class SearchOptions(DirectOptions, total=False):
    """Those of every estimator that searches."""

    kernel: Literal["matern", "gaussian", "epanechnikov"] | None
    relative_bandwidth: ArrayLike | None
    start: Any
    max_steps: int | None
    tolerance: float | None
    key: Any
    drop_collinear: bool | None


class Options(SearchOptions, total=False):
    """Those of `sls`, which documents them."""

    trim: Any
    degree: int | None
    refine: bool | None
    index_fn: Callable[[Any, Array], Array] | None
    optimizer: Any
    start_bandwidth: ArrayLike | None
    history: bool | None


class Call(NamedTuple):
    """The arguments of `estimate`."""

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
    options: Any,
    parts: Parts = Parts(),
    **fields: Any,
) -> Call:
    """Check and convert a call. `fields` are of its `Spec`."""
    given = {name: value for name, value in options.items() if value is not None}
    x, y, weights = as_data(x, y, given.pop("weights", None))
    start, key = given.pop("start", None), given.pop("key", None)
    check_key(key)
    if isinstance(start, str) and "index_fn" not in given:
        from jaxsim.estimators.direct.names import DIRECT  # Which are themselves configured here.

        by_name = {fit_fn.__name__: fit_fn for fit_fn in DIRECT}
        check_choice("start", start, by_name)
        start = _coef(by_name[start], x, y, weights)
    fields["is_users_start"] = start is not None and "optimizer" in given
    if "start_bandwidth" in given and not fields["is_users_start"]:
        raise ValueError("`start_bandwidth` needs `start` and an `optimizer`, which begins there.")
    if "start_bandwidth" in given and given.get("refine"):
        raise ValueError("With refine=True the optimizer has no bandwidth: drop `start_bandwidth`.")
    if "optimizer" in given and hasattr(start, "bandwidth"):
        given.setdefault("start_bandwidth", start.bandwidth)
    traced = {
        k: as_positive(k, given.pop(k))
        for k in ("relative_bandwidth", "start_bandwidth")
        if k in given
    }
    cluster, trim = (
        as_cluster(given.pop("cluster", None), y.size),
        as_trim(given.pop("trim", None), y.size),
    )
    start = getattr(start, "coef", start)
    if "index_fn" in given:
        start, given["chart"] = _as_params(given["index_fn"], start, x, given.get("chart")), None
    elif start is not None:
        start = as_vector("start", start, x.shape[1])
    unknowns = max(x.shape[1], sum(leaf.size for leaf in jax.tree.leaves(start)))
    if unknowns > tuning.MAX_COVARIATES:
        raise ValueError(
            f"There are {unknowns} columns of `x` or parameters, and the limit is "
            f"{tuning.MAX_COVARIATES}. Rows are observations; use fewer covariates or merge levels."
        )
    given.setdefault("refine", "optimizer" not in given)
    spec = Spec(method=method, parts=_chosen_parts(parts, given), **_checked(given) | fields)
    return Call(x, y, Inputs(family, weights, cluster, trim, **traced), start, key, spec)


@program(0)
def _coef(fit_fn: Callable[..., Any], x: Array, y: Array, weights: Array | None) -> Array:
    return fit_fn(x, y, weights=weights).coef


def _chosen_parts(parts: Parts, given: dict[str, Any]) -> Parts:
    if "index_fn" in given and parts.solver is newton:
        parts = parts._replace(
            starts=straight_link_starts, solver=held_then_free, pilot=held_then_free
        )
    parts = parts._replace(index=FunctionIndex) if "index_fn" in given else parts
    if not given["refine"] or "optimizer" in given:
        parts = parts._replace(solver=joint)
    elif given.get("history"):
        raise ValueError(
            "`history` is that of an optax optimiser: give `optimizer` or refine=False."
        )
    if not given["refine"] or given.keys() & {"kernel", "degree"}:
        parts = parts._replace(smoother=getattr(parts.smoother, "with_kernel_link", Kernel)())
    return parts


def _checked(given: dict[str, Any]) -> dict[str, Any]:
    """The static options, as plain values that hash alike when they are equal."""
    check_smoother(given.get("kernel", "matern"), given.get("degree", 0))
    check_choice("chart", given.get("chart") or "sphere", charts.CHARTS)
    check_count("max_steps", given.get("max_steps", 1), 1, 2**31 - 1)
    check_positive("tolerance", given.get("tolerance", 1))
    for name in ("refine", "history", "drop_collinear", "keep_outliers"):
        check_choice(name, given.get(name, True), (True, False))
    if "optimizer" in given and not hasattr(given["optimizer"], "update"):
        raise TypeError("`optimizer` must be an optax transformation, such as optax.adam(0.1).")
    types = {"degree": int, "max_steps": int, "tolerance": float, "refine": bool}
    return {name: types[name](value) if name in types else value for name, value in given.items()}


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

"""Partially linear single-index models, and Lian and Liang's (2016) choice of their structure."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core.arrays import as_data, as_vector, check_choice, check_positive, side_by_side
from jaxsim.estimators.fits import PartialFit
from jaxsim.estimators.options import Call, configure
from jaxsim.estimators.partial_fit import fit_partial
from jaxsim.estimators.signatures import sharing
from jaxsim.families import Family
from jaxsim.solvers.selection.path import PENALTIES

_MOST_SELECTED = 100


def _configure(
    method: str,
    x: ArrayLike,
    y: ArrayLike,
    linear: tuple[int, ...] | None,
    /,
    *,
    family: Family | str = "gaussian",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    kernel: str = "matern",
    relative_bandwidth: ArrayLike | None = None,
    chart: str | None = None,
    start: Any = None,
    max_steps: int = 1000,
    tolerance: float | None = None,
    key: Array | None = None,
) -> Call:
    """`linear` holds the columns of the linear part, or is None if all are in both."""
    x, y, weights = as_data(x, y, weights)
    own = np.delete(np.arange(x.shape[1]), linear or [])
    if linear and start is not None and not isinstance(start, str):
        start = as_vector("start", getattr(start, "coef", start), own.size)
        start = jax.numpy.zeros_like(x[0]).at[own].set(start)
    call = configure(
        method,
        x,
        y,
        families.as_family(family),
        weights=weights,
        cluster=cluster,
        kernel=kernel,
        degree=1,
        relative_bandwidth=relative_bandwidth,
        chart=chart,
        start=start,
        max_steps=max_steps,
        tolerance=tolerance,
        key=key,
    )
    if linear is None and own.size == 1:
        raise ValueError("With one covariate, the link absorbs the linear part. Use 'sls'.")
    every = tuple(range(x.shape[1]))
    parts = (every, every) if linear is None else (tuple(own.tolist()), linear)
    return call._replace(spec=dataclasses.replace(call.spec, parts=parts))


takes_partial_options = sharing(_configure)


@takes_partial_options
def plsim(
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    linear: Sequence[int] | None = None,
    **options: Any,
) -> PartialFit:
    """Fit E[y | x, z] = g(α'x) + β'z, with g unknown: `coef` is α and `linear_coef` β.

    Under a `family`, as for `m_estimate`, that sum is the logit or the logarithm of the mean. In
    place of `z`, `linear` may list the columns of x that are in the linear part, from 0. The other
    options are those of `sls`.
    """
    x, columns = _split(x, z, linear)
    if not columns:
        raise ValueError(
            "'plsim' needs a linear part: `z`, or terms after '|' in a formula. To let the data "
            "say which covariates are linear, use 'select_structure'."
        )
    return fit_partial(*_configure("plsim", x, y, columns, **options))


@takes_partial_options
def extended_plsim(
    x: ArrayLike, y: ArrayLike, *, support: ArrayLike | None = None, **options: Any
) -> PartialFit:
    """Fit E[y | x] = g(α'x) + β'x, with α'β = 0 in the units of x. Only g's bends reveal α.

    `support`, booleans of shape (2, p), says which entries of α and of β may differ from 0. The
    other options are those of `plsim`.
    """
    call = _configure("extended_plsim", x, y, None, **options)
    if support is None:
        return fit_partial(*call)
    support = support if isinstance(support, jax.Array) else np.asarray(support)
    if support.shape != (2, call.x.shape[1]) or support.dtype.kind not in "bi":
        raise ValueError(
            f"`support` must be booleans of shape (2, {call.x.shape[1]}): a row for α, then β."
        )
    return fit_partial(*call._replace(inputs=call.inputs._replace(support=support != 0)))


@takes_partial_options
def select_structure(
    x: ArrayLike, y: ArrayLike, *, penalty: str = "scad", bic_weight: float = 2.0, **options: Any
) -> PartialFit:
    """`extended_plsim`, with each covariate found to be in the index, linear, both or irrelevant.

    Coefficients that are left out are exactly 0, and the rest are refitted without a penalty.

    Args:
        x, y, **options: As for `plsim`.
        penalty: "scad", "mcp" or "adaptive_lasso".
        bic_weight: Each coefficient costs this times log n. 1 keeps weaker signals, and more noise.
    """
    return _select(_configure("select_structure", x, y, None, **options), penalty, bic_weight)


@takes_partial_options
def select_variables(
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    linear: Sequence[int] | None = None,
    penalty: str = "scad",
    bic_weight: float = 2.0,
    **options: Any,
) -> PartialFit:
    """Like `select_structure`, for a single index; or, with `z` or `linear`, for `plsim`."""
    x, columns = _split(x, z, linear)
    return _select(_configure("select_variables", x, y, columns, **options), penalty, bic_weight)


def _select(call: Call, penalty: str, bic_weight: float) -> PartialFit:
    check_choice("penalty", penalty, PENALTIES)
    check_positive("bic_weight", bic_weight)
    if call.x.shape[1] > _MOST_SELECTED:
        raise ValueError(
            f"Selection takes at most {_MOST_SELECTED} covariates, and there are "
            f"{call.x.shape[1]}. Screen them first, or merge levels."
        )
    spec = dataclasses.replace(call.spec, penalty=penalty, bic_weight=float(bic_weight))
    return fit_partial(*call._replace(spec=spec))


def _split(x: Any, z: ArrayLike | None, linear: Any) -> tuple[ArrayLike, tuple[int, ...]]:
    """All the covariates side by side, and which columns are linear."""
    if z is not None and linear is not None:
        raise ValueError("Give `z` or `linear`, not both.")
    x, count = side_by_side(x, z)
    p = np.shape(x)[1] if np.ndim(x) > 1 else 1
    if linear is None:
        return x, tuple(range(p - count, p))
    if np.ndim(linear) != 1 or not (
        set(linear) < set(range(p))
        and len(set(linear)) == len(linear)
        and np.asarray(linear).dtype != bool
    ):
        raise ValueError(
            f"`linear` must list some, but not all, of the column numbers under {p}, each once; "
            f"not {linear!r}."
        )
    return x, tuple(sorted(map(int, linear)))

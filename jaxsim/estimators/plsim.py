"""Partially linear single-index models, and Lian and Liang's (2016) choice of their structure."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

import jax
import numpy as np
from jaxtyping import ArrayLike

from jaxsim import families
from jaxsim.core import tuning
from jaxsim.core.arrays import as_data, as_vector, check_choice, check_positive, side_by_side
from jaxsim.estimators.fits import PartialFit
from jaxsim.estimators.options import Call, SearchOptions, configure
from jaxsim.estimators.pipeline import Parts, estimate
from jaxsim.estimators.signatures import takes_options
from jaxsim.families import Family
from jaxsim.model.partial_index import PartialIndex
from jaxsim.solvers.partial import partially_linear
from jaxsim.solvers.partial_starts import partial_starts
from jaxsim.solvers.selection.path import PENALTIES


class PartialOptions(SearchOptions, total=False):
    """The options that the partially linear fits share."""

    family: Family | str | None


_PARTS = Parts(PartialIndex, partial_starts, partially_linear, record=PartialFit)


def _configure(
    method: str,
    x: ArrayLike,
    y: ArrayLike,
    linear: tuple[int, ...] | None,
    options: Any,
    **fields: Any,
) -> Call:
    """`linear` holds the columns of the linear part, or is None if all are in both."""
    (x, y, _), start = as_data(x, y, None), options.get("start")
    own = tuple(np.delete(np.arange(x.shape[1]), linear or []).tolist())
    if linear is None and len(own) == 1:
        raise ValueError("With one covariate, the link absorbs the linear part. Use 'sls'.")
    if linear and start is not None and not isinstance(start, str):
        start = as_vector("start", getattr(start, "coef", start), len(own))
        options["start"] = jax.numpy.zeros_like(x[0]).at[np.array(own)].set(start)
    family, columns = (
        families.as_family(options.pop("family", None) or "gaussian"),
        (own, own if linear is None else linear),
    )
    return configure(method, x, y, family, options, _PARTS, degree=1, columns=columns, **fields)


@takes_options
def plsim(
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    linear: Sequence[int] | None = None,
    **options: Unpack[PartialOptions],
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
    return estimate(*_configure("plsim", x, y, columns, options))


@takes_options
def extended_plsim(
    x: ArrayLike,
    y: ArrayLike,
    *,
    support: ArrayLike | None = None,
    **options: Unpack[PartialOptions],
) -> PartialFit:
    """Fit E[y | x] = g(α'x) + β'x, with α'β = 0 in the units of x. Only g's bends reveal α.

    `support`, booleans of shape (2, p), says which entries of α and of β may differ from 0. The
    other options are those of `plsim`.
    """
    call = _configure("extended_plsim", x, y, None, options)
    if support is None:
        return estimate(*call)
    support = support if isinstance(support, jax.Array) else np.asarray(support)
    if support.shape != (2, call.x.shape[1]) or support.dtype.kind not in "bi":
        raise ValueError(
            f"`support` must be booleans of shape (2, {call.x.shape[1]}): a row for α, then β."
        )
    return estimate(*call._replace(inputs=call.inputs._replace(support=support != 0)))


@takes_options
def select_structure(
    x: ArrayLike,
    y: ArrayLike,
    *,
    penalty: str = "scad",
    bic_weight: float = 2.0,
    **options: Unpack[PartialOptions],
) -> PartialFit:
    """`extended_plsim`, with each covariate found to be in the index, linear, both or irrelevant.

    Coefficients that are left out are exactly 0, and the rest are refitted without a penalty.

    Args:
        x, y, **options: As for `plsim`.
        penalty: "scad", "mcp" or "adaptive_lasso".
        bic_weight: Each coefficient costs this times log n. 1 keeps weaker signals, and more noise.
    """
    return _select(_configure("select_structure", x, y, None, options), penalty, bic_weight)


@takes_options
def select_variables(
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    linear: Sequence[int] | None = None,
    penalty: str = "scad",
    bic_weight: float = 2.0,
    **options: Unpack[PartialOptions],
) -> PartialFit:
    """Like `select_structure`, for a single index; or, with `z` or `linear`, for `plsim`."""
    x, columns = _split(x, z, linear)
    return _select(_configure("select_variables", x, y, columns, options), penalty, bic_weight)


def _select(call: Call, penalty: str, bic_weight: float) -> PartialFit:
    check_choice("penalty", penalty, PENALTIES)
    check_positive("bic_weight", bic_weight)
    if call.x.shape[1] > tuning.MAX_SELECTED:
        raise ValueError(
            f"Selection takes at most {tuning.MAX_SELECTED} covariates, and there are "
            f"{call.x.shape[1]}. Screen them first, or merge levels."
        )
    spec = dataclasses.replace(call.spec, penalty=penalty, bic_weight=float(bic_weight))
    return estimate(*call._replace(spec=spec))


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

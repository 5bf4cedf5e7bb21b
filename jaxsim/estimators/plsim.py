"""Partially linear single-index models, and Lian and Liang's (2016) choice of their structure."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Unpack

import jax
import jax.numpy as jnp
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

    Minimises the objective of `sls` over α, β and g. Under a family, that sum is the logit or the
    logarithm of the mean.

    Args:
        x, y: As for `sls`.
        z: The linear part's covariates, of shape (n, q).
        linear: Or the columns of x that are in the linear part, from 0.
        **options: `family`, as for `m_estimate`; and those of `sls` but `trim`, `degree`, `refine`,
            `index_fn` and the optimiser's. `start` is for α.

    Returns:
        A `PartialFit`.

    Example:
        >>> z = x[:, 0] * x[:, 1]
        >>> print(jaxsim.plsim(x, y + 2 * z, z=z).linear_coef.round(1))
        [2.]

    Source:
        Carroll, Fan, Gijbels and Wand (1997); Lian and Liang (2016).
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

    Args:
        x, y, **options: As for `plsim`.
        support: Booleans of shape (2, p): which entries of α and of β may differ from 0.

    Returns:
        A `PartialFit`.

    Example:
        >>> print(jaxsim.extended_plsim(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Xia, Tong and Li (1999); Lian and Liang (2016).
    """
    call = _configure("extended_plsim", x, y, None, options)
    if support is None:
        return estimate(*call)
    support = support if isinstance(support, jax.Array) else np.asarray(support)
    if support.shape != (2, call.x.shape[1]) or support.dtype.kind not in "bi":
        raise ValueError(
            f"`support` must be booleans of shape (2, {call.x.shape[1]}): a row for α, then β."
        )
    return estimate(*call._replace(inputs=call.inputs._replace(support=jnp.not_equal(support, 0))))


@takes_options
def select_structure(
    x: ArrayLike,
    y: ArrayLike,
    *,
    penalty: str = "scad",
    bic_weight: float | None = None,
    **options: Unpack[PartialOptions],
) -> PartialFit:
    """`extended_plsim`, with each covariate found to be in the index, linear, both or irrelevant.

    Supports come from minimising RSS/n + Σ p(|α_j|; λ1) + Σ p(|β_j|; λ2), and BIC chooses among
    them. Coefficients that are left out are exactly 0, and the rest are refitted without a penalty.

    Args:
        x, y, **options: As for `plsim`.
        penalty: "scad", "mcp" or "adaptive_lasso".
        bic_weight: Each coefficient costs this times log n. 1 keeps weaker signals, and more noise.
            By default 2; under a family it rises from 1 at 150 rows to 2 at about 850.

    Returns:
        A `PartialFit`.

    Example:
        >>> print(jaxsim.select_structure(x, y).groups)
        [1 1 1]

    Source:
        Lian and Liang (2016). The algorithm is this package's.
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
    bic_weight: float | None = None,
    **options: Unpack[PartialOptions],
) -> PartialFit:
    """Like `select_structure`, for g(α'x) alone; or, with a linear part, for g(α'x) + β'z.

    Args:
        x, y, z, linear, **options: As for `plsim`.
        penalty, bic_weight: As for `select_structure`.

    Returns:
        A `PartialFit`.

    Example:
        >>> print(jaxsim.select_variables(x, jnp.exp(x[:, 0]) + 0.1 * noise).groups)
        [1 0 0]

    Source:
        Liang, Liu, Li and Tsai (2010). The algorithm is this package's.
    """
    x, columns = _split(x, z, linear)
    return _select(_configure("select_variables", x, y, columns, options), penalty, bic_weight)


def _select(call: Call, penalty: str, bic_weight: float | None) -> PartialFit:
    check_choice("penalty", penalty, PENALTIES)
    if bic_weight is not None:
        check_positive("bic_weight", bic_weight)
    if call.x.shape[1] > tuning.MAX_SELECTED:
        raise ValueError(
            f"Selection takes at most {tuning.MAX_SELECTED} covariates, and there are "
            f"{call.x.shape[1]}. Screen them first, or merge levels."
        )
    spec = dataclasses.replace(
        call.spec, penalty=penalty, bic_weight=bic_weight and float(bic_weight)
    )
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

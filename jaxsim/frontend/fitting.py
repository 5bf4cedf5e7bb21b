"""`jaxsim.fit`: a formula and a data frame in, results out."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal, Unpack, overload

from jaxsim.core.errors import FitWarning
from jaxsim.estimators.options import Options
from jaxsim.families import Family
from jaxsim.frontend.analysis import analyse
from jaxsim.frontend.groups import GroupResults, fit_groups
from jaxsim.frontend.jobs import Request
from jaxsim.frontend.results import Results


class FitOptions(Options, total=False):
    """Every option that some method takes, for type checkers."""

    method: str | None
    covariance: Literal["robust", "clustered", "model"] | None
    family: Family | str | None
    variance_fn: Any
    support: Any
    penalty: Literal["scad", "mcp", "adaptive_lasso"] | None
    bic_weight: float | None
    directions: int | None
    slices: int | None
    residual: bool | None
    components: int | None
    order: int | None
    instrumental: bool | None


@overload
def fit(formula: str, data: Any, *, by: None = None, **options: Unpack[FitOptions]) -> Results: ...
@overload
def fit(
    formula: str, data: Any, *, by: str | Sequence[str], **options: Unpack[FitOptions]
) -> GroupResults: ...
def fit(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    weights: Any = None,
    cluster: Any = None,
    covariance: str | None = None,
    chart: str | None = None,
    by: str | Sequence[str] | None = None,
    **options: Any,
) -> Results | GroupResults:
    """Fit a single-index model, E[y | x] = g(θ'x), to a data frame, in float64, with robust errors.

    Args:
        formula: Such as "log(wage) ~ age + I(age**2) + C(region)"; terms after a "|" are linear.
            A formula is code: take one only from someone you trust.
        data: A pandas or Polars frame, or a dict of columns. Rows with a missing value in a
            column that is used are dropped and counted.
        method: An estimator's name, such as "sls", "sml", "sir" or "select_structure". The default
            is "plsim" if there is a "|", "m_estimate" if a `family` is given, "klein_spady" for a
            response with two values, and otherwise "sls".
        weights: A column's name, or one value a row. Their scale does not matter.
        cluster: A column's name, or one label a row.
        covariance: "robust", "clustered" or "model"; by default clustered if there are
            clusters, and otherwise robust.
        chart: How coefficients are scaled; by default the index has standard deviation 1.
        by: A column, or several, whose groups are each to have their own fit.
        **options: Any other option of the estimator, such as `kernel` or `refine`. `trim` may
            also name a column of booleans.

    Returns:
        `Results`, or with `by`, `GroupResults`.

    Raises:
        DataError: If the formula or the data cannot be fitted.

    Warns:
        FitWarning: If the numbers need care; `Results.warnings` keeps the messages.

    Example:
        >>> print(jaxsim.fit("y ~ a + b + c", frame).coef.round(1).to_dict())
        {'a': 0.8, 'b': -0.5, 'c': 0.3}

    Source:
        That of the method.
    """
    options = {"weights": weights, "cluster": cluster, "chart": chart, **options}
    request = Request.of(formula, method, covariance, options)
    results = request.run(data, analyse) if by is None else fit_groups(request, data, by)
    for message in results.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return results

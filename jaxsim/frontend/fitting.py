"""`jaxsim.fit`: a formula and a data frame in, results out."""

import warnings
from collections.abc import Sequence
from typing import Any

from jaxsim.core.errors import FitWarning
from jaxsim.frontend.analysis import analyse
from jaxsim.frontend.groups import fit_groups
from jaxsim.frontend.jobs import Request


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
) -> Any:
    """Fit a single-index model to a data frame, in float64, with robust standard errors.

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
    """
    options = {"weights": weights, "cluster": cluster, "chart": chart, **options}
    request = Request.of(formula, method, covariance, options)
    results = request.run(data, analyse) if by is None else fit_groups(request, data, by)
    for message in results.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return results

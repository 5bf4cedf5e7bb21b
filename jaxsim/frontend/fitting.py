"""`jaxsim.fit`: a formula and a data frame in, results out."""

import inspect
import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.arrays import check_choice, check_positive
from jaxsim.estimators.registry import METHODS
from jaxsim.frontend import diagnosis
from jaxsim.frontend.analysis import Analyser, analyse, pad
from jaxsim.frontend.design import build_design
from jaxsim.frontend.errors import DataError, FitWarning, listing, suggestion
from jaxsim.frontend.results import Results
from jaxsim.status import Status

_ARRAY_OPTIONS = ("start", "relative_bandwidth", "key")


def fit(
    formula: str,
    data: Any,
    *,
    method: str = "sls",
    weights: Any = None,
    chart: str = "standard",
    **options: Any,
) -> Results:
    """Fit a single-index model to a data frame, in float64, with robust standard errors.

    Args:
        formula: Such as "log(wage) ~ age + I(age**2) + C(region)". A formula is code:
            take one only from someone you trust.
        data: A pandas DataFrame, or a dict of columns. Rows with a missing value in a
            column that is used are dropped and counted.
        method: The estimator's name.
        weights: A column's name, or one value a row. Their scale does not matter.
        chart: How coefficients are scaled; by default the index has standard deviation 1.
        **options: Any other option of the estimator, such as `kernel` or `refine`.

    Raises:
        DataError: If the formula or the data cannot be fitted.

    Warns:
        FitWarning: If the numbers need care; `Results.warnings` keeps the messages.
    """
    results = fit_with(analyse, formula, data, method, weights, {"chart": chart, **options})
    for message in results.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return results


def fit_with(
    analyser: Analyser, formula: str, data: Any, method: str, weights: Any, options: dict[str, Any]
) -> Results:
    """`fit`, through the given stand-in for `analyse`, and without issuing warnings."""
    check_choice("method", method, METHODS)
    parameters = inspect.signature(METHODS[method].fit_fn).parameters.values()
    known = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    for name in options.keys() - known:
        raise TypeError(f"Method {method!r} has no option {name!r}. {suggestion(name, known)}")
    design = build_design(formula, data, weights)
    diagnosis.check_design(design)

    arrays = {k: v for k, v in options.items() if k in _ARRAY_OPTIONS and v is not None}
    settings = tuple(sorted((k, v) for k, v in options.items() if k not in _ARRAY_OPTIONS))
    if isinstance(arrays.get("key"), int | np.integer):
        arrays["key"] = jax.random.key(arrays["key"])
    if "relative_bandwidth" in arrays:  # Once traced, its value can no longer be checked.
        check_positive("relative_bandwidth", arrays["relative_bandwidth"])
    if "start" in arrays:
        arrays["start"] = _start(arrays["start"], design.names)
    w = np.ones_like(design.y) if design.weights is None else design.weights
    with jax.enable_x64(True):
        analysis = jax.device_get(
            analyser(pad(design.x), pad(design.y), pad(w), arrays, method, settings)
        )
    diagnosis.check_status(design, Status(int(analysis.fit.status)))
    return Results(formula, design, analysis, diagnosis.concerns(design, analysis))


def _start(start: Any, names: list[str]) -> np.ndarray:
    """Starting values in the order of the covariates, matched by name if they have names."""
    if isinstance(start, dict | pd.Series):
        if set(start.keys()) != set(names):
            raise DataError(f"`start` must name exactly the covariates {listing(names)}.")
        start = [start[name] for name in names]
    return np.asarray(start, dtype=float)

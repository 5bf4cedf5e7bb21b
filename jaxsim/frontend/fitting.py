"""`jaxsim.fit`: a formula and a data frame in, results out."""

import warnings
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim import families
from jaxsim.arrays import check_choice, check_positive
from jaxsim.estimators.options import as_trim, check_options
from jaxsim.estimators.registry import METHODS
from jaxsim.frontend import diagnosis
from jaxsim.frontend.analysis import Analyser, Settings, analyse, as_key, pad
from jaxsim.frontend.design import Design, build_design
from jaxsim.frontend.errors import DataError, FitWarning
from jaxsim.frontend.results import Results
from jaxsim.inference.covariance import KINDS
from jaxsim.status import Status
from jaxsim.text import listing

_TRACED = ("start", "relative_bandwidth", "key", "trim")


def fit(
    formula: str,
    data: Any,
    *,
    method: str | None = None,
    weights: Any = None,
    cluster: Any = None,
    covariance: str | None = None,
    chart: str | None = None,
    **options: Any,
) -> Results:
    """Fit a single-index model to a data frame, in float64, with robust standard errors.

    Args:
        formula: Such as "log(wage) ~ age + I(age**2) + C(region)". A formula is code:
            take one only from someone you trust.
        data: A pandas DataFrame, or a dict of columns. Rows with a missing value in a
            column that is used are dropped and counted.
        method: "sls", "klein_spady", "m_estimate", "efficient_sls" or "sml". The default is
            "m_estimate" if a `family` is given, "klein_spady" for a response with two values,
            and otherwise "sls".
        weights: A column's name, or one value a row. Their scale does not matter.
        cluster: A column's name, or one label a row.
        covariance: "robust", "clustered" or "model"; by default clustered if there are
            clusters, and otherwise robust.
        chart: How coefficients are scaled; by default the index has standard deviation 1.
        **options: Any other option of the estimator, such as `kernel` or `refine`. `trim` may
            also name a column of booleans.

    Raises:
        DataError: If the formula or the data cannot be fitted.

    Warns:
        FitWarning: If the numbers need care; `Results.warnings` keeps the messages.
    """
    options = {"weights": weights, "cluster": cluster, "chart": chart, **options}
    results = fit_with(analyse, formula, data, method, covariance, options)
    for message in results.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return results


def fit_with(
    analyser: Analyser,
    formula: str,
    data: Any,
    method: str | None,
    covariance: str | None,
    options: dict[str, Any],
) -> Results:
    """`fit`, through the given stand-in for `analyse`, and without issuing warnings."""
    method = "m_estimate" if method is None and options.get("family") is not None else method
    check_choice("method", method or "sls", METHODS)
    check_options(METHODS[method or "sls"].fit_fn, options)
    options = {name: value for name, value in options.items() if value is not None}
    per_row = {name: options.pop(name, None) for name in ("weights", "cluster")}
    if isinstance(options.get("trim"), str) or np.ndim(options.get("trim", 0)):
        per_row["trim"] = options.pop("trim")
    covariance = covariance or ("robust" if per_row["cluster"] is None else "clustered")
    check_choice("covariance", covariance, KINDS)

    design = build_design(formula, data, per_row)
    diagnosis.check_design(design, is_linear="index_fn" not in options)
    is_chosen = method is None and design.is_two_valued
    method = method or ("klein_spady" if is_chosen else "sls")
    family = families.as_family(
        "bernoulli" if method == "klein_spady" else options.get("family", "gaussian")
    )
    if is_chosen or (family is families.bernoulli and not family.accepts(design.y).all()):
        design = design.as_binary()
    diagnosis.check_response(design, family)
    if "index_fn" not in options:
        options.setdefault("chart", "standard")

    with jax.enable_x64(True):
        arrays = _take_arrays(options, design)
        settings = Settings(method, covariance, tuple(sorted(options.items())))
        analysis = jax.device_get(analyser(pad(design.x), pad(design.y), arrays, settings))
    diagnosis.check_status(design, Status(int(analysis.fit.status)))
    concerns = diagnosis.concerns(design, analysis)
    return Results(formula, design, analysis, concerns, covariance, is_chosen)


def _take_arrays(options: dict[str, Any], design: Design) -> dict[str, Any]:
    """Move out the options that are traced, checking now what cannot be checked later."""
    arrays = {name: options.pop(name) for name in _TRACED if name in options}
    if isinstance(options.get("family"), families.Family):
        arrays["family"] = options.pop("family")
    if "key" in arrays:
        arrays["key"] = as_key(arrays["key"])
    if "trim" in arrays:
        arrays["trim"] = as_trim(arrays["trim"], len(design.y))
    if "relative_bandwidth" in arrays:
        check_positive("relative_bandwidth", arrays["relative_bandwidth"])
    if "start" in arrays and "index_fn" not in options:
        arrays["start"] = _start(arrays["start"], design.names)
    per_row = {"weights": np.ones_like(design.y), **design.per_row}
    return arrays | {name: pad(values) for name, values in per_row.items()}


def _start(start: Any, names: list[str]) -> np.ndarray:
    """Starting values in the order of the covariates, matched by name if they have names."""
    if isinstance(start, dict | pd.Series):
        if set(start.keys()) != set(names):
            raise DataError(f"`start` must name exactly the covariates {listing(names)}.")
        start = [start[name] for name in names]
    return np.asarray(start, dtype=float)

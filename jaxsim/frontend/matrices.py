"""Fit a plain matrix as `jaxsim.fit` would, without names or standard errors."""

from typing import Any

import jax
import numpy as np

from jaxsim.core.arrays import check_choice
from jaxsim.core.errors import DataError
from jaxsim.core.status import Status
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.registry import METHODS, default_method
from jaxsim.frontend.analysis import pad


def fit_matrix(
    x: np.ndarray,
    y: np.ndarray,
    per_row: dict[str, np.ndarray],
    method: str | None,
    options: dict[str, Any],
    seed: int | None,
    is_binary: bool,
) -> IndexFit:
    """In float64, on padded rows, so that folds of similar size share a compilation."""
    method = method or default_method(options.get("family"), is_binary)
    check_choice("method", method, METHODS)
    entry = METHODS[method]
    defaults: dict[str, Any] = {} if "index_fn" in options else {"chart": "standard"}
    if is_binary and entry.takes("family"):
        defaults["family"] = "bernoulli"
    if seed is not None and entry.takes("key"):
        defaults["key"] = jax.random.key(seed)
    with jax.enable_x64(True):
        fit = entry.fit_fn(pad(x), pad(y), **jax.tree.map(pad, per_row), **defaults | options)
        fit = jax.device_get(fit)
    if not (status := Status(int(fit.status))).has_estimate:
        raise DataError(status.message)
    return fit


def has_spare_rows(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether anything varies, and the different rows outnumber the columns by more than 2."""
    if not (x.size and np.ptp(y)):
        return False
    parts = (slice(2 * x.shape[1] + 10), slice(None))  # The first nearly always settles it.
    tables = (np.column_stack([x[rows], y[rows]]) for rows in parts)
    return any(len(np.unique(table, axis=0)) > x.shape[1] + 2 for table in tables)

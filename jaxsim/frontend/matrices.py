"""Fit a plain matrix as the front door would, without names or standard errors."""

from typing import Any

import jax
import numpy as np

from jaxsim.arrays import check_choice
from jaxsim.estimators.direct.link import with_link
from jaxsim.estimators.registry import METHODS, default_method
from jaxsim.frontend.analysis import pad
from jaxsim.frontend.errors import DataError
from jaxsim.records import Fit
from jaxsim.status import Status

_REDUNDANT = 1e-10  # 1 - R² of a column on those before it.
_FIRST_ROWS = 4096


def fit_matrix(
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    method: str | None,
    options: dict[str, Any],
    seed: int | None,
    is_binary: bool,
) -> Fit:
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
        data = jax.device_put((pad(x), pad(y)))
        fit = entry.fit_fn(*data, weights=pad(weights), **defaults | options)
        fit = jax.device_get(with_link(fit, *data))
    if not (status := Status(int(fit.status))).has_estimate:
        raise DataError(status.message)
    return fit


def independent_columns(x: np.ndarray) -> np.ndarray:
    """The columns that are not constant, nor a combination of those before them."""
    if len(x) > _FIRST_ROWS:  # Columns that are independent in some rows are so in all.
        found = independent_columns(x[:: -(-len(x) // _FIRST_ROWS)])
        if len(found) == x.shape[1]:
            return found
    # From the median and with far values drawn in, so that one wild row does not hide the rest.
    centred = x - np.median(x[:_FIRST_ROWS], axis=0)
    columns = np.column_stack([np.ones(len(x)), centred / _typical(centred)])
    columns /= np.maximum(np.abs(columns).max(axis=1, keepdims=True), 1)
    left = columns.T @ columns
    sizes, kept = np.diag(left).copy(), []
    for k, size in enumerate(sizes):
        if left[k, k] > _REDUNDANT * size:
            kept.append(k - 1)
            left[k:, k:] -= np.outer(left[k:, k], left[k, k:]) / left[k, k]
    return np.array(kept[1:], int)


def has_spare_rows(x: np.ndarray, y: np.ndarray) -> bool:
    """Whether anything varies, and the different rows outnumber the columns by more than 2."""
    if not (x.size and np.ptp(y)):
        return False
    parts = (slice(2 * x.shape[1] + 10), slice(None))  # The first nearly always settles it.
    tables = (np.column_stack([x[rows], y[rows]]) for rows in parts)
    return any(len(np.unique(table, axis=0)) > x.shape[1] + 2 for table in tables)


def _typical(centred: np.ndarray) -> np.ndarray:
    """Each column's usual distance from 0, where it is not 0."""
    sizes = (np.abs(column[column != 0][:_FIRST_ROWS]) for column in centred.T)
    return np.array([np.median(size) if size.size else 1 for size in sizes])

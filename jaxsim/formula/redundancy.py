"""Find the columns of a matrix that add nothing to those before them."""

import numpy as np

_REDUNDANT = 1e-10  # 1 - R² of a column on those before it.
_FIRST_ROWS = 4096


def independent_columns(x: np.ndarray) -> np.ndarray:
    """The columns that are not constant, nor a combination of those before them."""
    if len(x) > _FIRST_ROWS:  # Columns that are independent in some rows are so in all.
        found = independent_columns(x[:: -(-len(x) // _FIRST_ROWS)])
        if len(found) == x.shape[1]:
            return found
    # From the median and with far values drawn in, so that one outlier does not hide the rest.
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


def _typical(centred: np.ndarray) -> np.ndarray:
    """Each column's usual distance from 0, where it is not 0."""
    sizes = (np.abs(column[column != 0][:_FIRST_ROWS]) for column in centred.T)
    return np.array([np.median(size) if size.size else 1 for size in sizes])

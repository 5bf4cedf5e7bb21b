"""Values that stand apart from the rest of their column, as codes and typing slips do."""

import numpy as np

from jaxsim.core import tuning

_MOST_VALUES = 10  # More distinct ones are a group of their own.
_GAP = 4  # Times the range of the rest, which a long tail seldom leaves empty.
_GLANCE = 2000  # Rows.


def stray_rows(column: np.ndarray) -> np.ndarray:
    """Whether each row holds one of a few values beyond a wide gap, at either end."""
    found, glance = np.zeros(len(column), bool), column[:: -(-len(column) // _GLANCE)]
    if np.ptp(column) < _GAP * np.diff(np.quantile(glance, [0.25, 0.75]))[0] * 2:
        return found  # Which spares an ordinary column its sort.
    for sign in (1, -1):
        values = np.unique(sign * column)
        # The rest may have strays of their own at the other end.
        low = min(values[min(tuning.WILD_VALUES, (len(values) - 1) // 3)], np.median(sign * glance))
        is_gap = (np.diff(values) > _GAP * (values[:-1] - low)) & (values[:-1] > low)
        is_gap[: -min(_MOST_VALUES, len(values) // 2)] = False
        if is_gap.any() and (far := sign * column > values[is_gap.argmax()]).mean() < 0.5:
            found |= far
    return found


def is_unusual(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Whether each of these rows has a covariate far enough out to explain a far response."""
    low, middle, high = np.quantile(x[:: -(-len(x) // _GLANCE)], [0.05, 0.5, 0.95], axis=0)
    return np.any(np.abs(x[rows] - middle) > 2 * (high - low), axis=1)

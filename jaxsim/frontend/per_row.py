"""Options with one value a row: a column's name, or the values themselves."""

from typing import Any

import numpy as np
import pandas as pd

from jaxsim.frontend import columns
from jaxsim.frontend.errors import DataError

DTYPES = {"weights": float, "cluster": np.int32, "trim": bool}


def read_option(option: str, value: Any, data: pd.DataFrame) -> np.ndarray:
    """The option as floats in the data's row order, with NaN for what is missing."""
    column = _aligned(option, value, data)
    if option == "cluster":
        return columns.as_labels(column).cat.codes.where(lambda code: code >= 0).to_numpy(float)
    values = columns.as_numbers(column).to_numpy()
    if option == "weights":
        rule, bad = "Weights must be finite and 0 or more", (values < 0) | np.isinf(values)
    else:
        rule, bad = "`trim` must be true or false", ~np.isin(values, (0, 1)) & ~np.isnan(values)
    if bad.any():
        raise DataError(
            f"{rule}, but {columns.where(data.index, bad.argmax())} has {values[bad.argmax()]}."
        )
    return values


def _aligned(option: str, value: Any, data: pd.DataFrame) -> pd.Series:
    if isinstance(value, str):
        return columns.find(data, value)
    if np.shape(value) != (len(data),):
        raise DataError(
            f"`{option}` must name one column or have one value for each of the {len(data)} "
            f"rows, but has shape {np.shape(value)}."
        )
    if not isinstance(value, pd.Series) or value.index.equals(data.index):
        return pd.Series(np.asarray(value), index=data.index, name=option)
    if value.index.is_unique and data.index.isin(value.index).all():
        return value.reindex(data.index).rename(option)
    raise DataError(f"The index of `{option}` is not the data's. Pass {option}.to_numpy().")

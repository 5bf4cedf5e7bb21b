"""Options with one value a row: a column's name, or the values themselves."""

from typing import Any

import numpy as np
import pandas as pd

from jaxsim.core.errors import DataError
from jaxsim.formula.columns import as_numbers
from jaxsim.formula.frames import as_column, find, where
from jaxsim.formula.labels import as_labels

DTYPES = {"weights": float, "cluster": np.int32, "trim": bool}


def take_per_row(options: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the options that have one value a row. One number as `trim` is a share."""
    is_share = not isinstance(trim := options.get("trim", 0), str) and np.ndim(trim) == 0
    names = [name for name in DTYPES if name in options and not (name == "trim" and is_share)]
    return {name: options.pop(name) for name in names}


def read_option(option: str, value: Any, data: pd.DataFrame) -> np.ndarray:
    """The option as floats in the data's row order, with NaN for what is missing."""
    column = _aligned(option, value, data)
    if option == "cluster":
        return as_labels(column).cat.codes.where(lambda code: code >= 0).to_numpy(float)
    values = as_numbers(column).to_numpy()
    if option == "weights":
        rule, bad = "Weights must be finite and 0 or more", (values < 0) | np.isinf(values)
    else:
        rule, bad = "`trim` must be true or false", ~np.isin(values, (0, 1)) & ~np.isnan(values)
    if bad.any():
        row = bad.argmax()
        raise DataError(f"{rule}, but {where(data.index, row)} has {values[row]}.")
    return values


def _aligned(option: str, value: Any, data: pd.DataFrame) -> pd.Series:
    if isinstance(value, str):
        return find(data, [value])[0]
    if np.shape(value) != (len(data),):
        raise DataError(
            f"`{option}` must name one column or have one value for each of the {len(data)} "
            f"rows, but has shape {np.shape(value)}."
        )
    if not isinstance(value, pd.Series):
        value = as_column(value)
        value = value if isinstance(value, pd.api.extensions.ExtensionArray) else np.asarray(value)
        return pd.Series(value, data.index, name=option)
    if value.index.equals(data.index):
        return value.rename(option)
    if value.index.is_unique and data.index.isin(value.index).all():
        return value.reindex(data.index).rename(option)
    raise DataError(f"The index of `{option}` is not the data's. Pass {option}.to_numpy().")

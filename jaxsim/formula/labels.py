"""Labels of levels, clusters and groups: kept exact, and recognised however they are spelt."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pandas as pd

from jaxsim.core.errors import DataError
from jaxsim.core.text import listing
from jaxsim.formula.frames import folded


def as_labels(column: pd.Series) -> pd.Series:
    """Convert to categories: text without outer spaces, and 2.0 as 2."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise DataError(f"Column {column.name!r} must hold one value a row ({error}).") from error
    if values.dtype.kind == "f":
        labels = _float_labels(values.to_numpy(), column.name)
    else:
        labels = [_label(value) for value in values]
    if values.dtype == object:  # Where 1 and "1" can both stand.
        first: dict[str, Any] = {}
        labels = [
            label if label is None else first.setdefault(str(label), label) for label in labels
        ]
    levels = sorted(set(labels) - {None}, key=_order)
    return relabelled(column, codes, labels, pd.CategoricalDtype(levels))


def as_known(column: pd.Series, dtype: pd.CategoricalDtype, noun: str = "level") -> pd.Series:
    """Convert to the fit's categories, in their order. A label that is none of them is refused."""
    column = as_labels(column)
    if column.cat.categories.equals(dtype.categories):
        return _from_codes(column, column.cat.codes, dtype)
    column = column.cat.remove_unused_categories()
    given = column.cat.categories
    found = recognise(given, dtype.categories)
    if unseen := [label for label, level in zip(given, found, strict=True) if level is None]:
        raise DataError(
            f"In {column.name!r}, the fit never saw the {noun} {listing(unseen)}. "
            f"It knows {listing(dtype.categories)}."
        )
    return relabelled(column, column.cat.codes, found, dtype)


def recognise(labels: Iterable[Any], levels: Iterable[Any]) -> list[Any]:
    """For each label, the level spelt the same, or else the only one that means the same."""
    spelt, meant = {}, defaultdict(list)
    for level in levels:
        spelt[str(level)] = level
        meant[meaning(level)].append(level)

    def level_of(label: Any) -> Any:
        # The number 1.1 has no spelling: it could be the code "1.1" or "1.10".
        if isinstance(label, str) and label in spelt:
            return spelt[label]
        candidates = meant[meaning(label)]
        return candidates[0] if len(candidates) == 1 else None

    return [level_of(label) for label in labels]


def meaning(label: Any) -> Hashable:
    """What is left of a label without its spelling: "02" and 2.0 are 2, and "TRUE" is 1."""
    text = folded(str(label)).removesuffix(" 00:00:00")
    plain = re.sub(r",(?!\d{3}$)", ".", text)  # The comma of 1,000 may not be a decimal mark.
    try:
        number = Decimal({"true": "1", "false": "0"}.get(text, plain))
    except InvalidOperation:
        return text
    return number if number.is_finite() else text


def relabelled(
    column: pd.Series, codes: Any, labels: list[Any], dtype: pd.CategoricalDtype
) -> pd.Series:
    """The column in which code k stands for `labels[k]`. The code -1 and None are missing."""
    return _from_codes(column, places(labels, dtype.categories)[codes], dtype)


def places(labels: Iterable[Any], levels: Iterable[Any]) -> np.ndarray:
    """Each label's place among the levels, or -1; and a last -1, for the code of a gap."""
    place = {level: k for k, level in enumerate(levels)}
    return np.array([place.get(label, -1) for label in labels] + [-1])


def _from_codes(column: pd.Series, codes: Any, dtype: pd.CategoricalDtype) -> pd.Series:
    return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype), column.index, name=column.name)


def _float_labels(values: np.ndarray, name: Hashable) -> list[Any]:
    if (inexact := values[np.spacing(np.abs(values)) > 1]).size:
        raise DataError(
            f"Column {name!r} holds labels such as {inexact[0]:.0f} as floating-point numbers, "
            "which lose their last digits, so different labels may have merged. Store or read "
            "the column as text."
        )
    if values.dtype != float:  # By way of its shortest spelling, a float32's 1.1 stays 1.1.
        values = values.astype(str).astype(float)
    return [_label(value) for value in values.tolist()]


def _order(label: Any) -> tuple[str, Any]:
    """Numbers first; labels of different types cannot be compared."""
    return "" if isinstance(label, int | float) else type(label).__name__, label


def _label(value: Any) -> Any:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip() or None
    value = value.item() if isinstance(value, np.number | np.bool_) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value

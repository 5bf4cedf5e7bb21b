"""Find a frame's columns, and settle whether each holds numbers or labels."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from jaxsim.frontend.errors import DataError
from jaxsim.text import suggestion

# Missing wherever they stand in a file; the rest could be labels, so only among numbers.
MISSING_ANYWHERE = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "#N/A", "<NA>")
_MISSING_NUMBER = {*map(str.lower, MISSING_ANYWHERE), "..", "-", "--", "?", "none", "missing"}
_MISSING_NUMBER |= {"#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}  # A spreadsheet's.
_WIDE = {code + 0xFEE0: code for code in b"+-.0123456789"}
_NUMBER_LIKE = r"[-+−(]?\W?\s?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s?[%€$£)]?"


def folded(name: str) -> str:
    """A name without its case, its outer spaces, or the way that its accents are encoded."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def find(frame: pd.DataFrame, name: str) -> pd.Series:
    """The column of this name, or else the only one that differs in case or word breaks."""
    labels = [str(label) for label in frame.columns]
    matches = [i for i, label in enumerate(labels) if label == name] or [
        i for i, label in enumerate(labels) if folded(label) == folded(name)
    ]
    matches = matches or [i for i, label in enumerate(labels) if joined(label) == joined(name)]
    if not matches:
        raise DataError(f"There is no column {name!r}. {suggestion(name, labels)}")
    if len(matches) > 1:
        raise DataError(f"{len(matches)} columns are named {name!r}. Rename all but one.")
    return frame.iloc[:, matches[0]].rename(name)


def where(index: pd.Index, position: Any) -> str:
    """Name a row by its label, or by its line if the frame came from a file."""
    return f"{'line' if index.name == 'line' else 'row'} {index[position]}"


def clean(column: pd.Series, *, is_factor: bool) -> pd.Series:
    """Numbers as float64 and labels as categories, with NaN for what is missing."""
    if is_factor or isinstance(column.dtype, pd.CategoricalDtype):
        return as_labels(column)
    if _holds_numbers(column):
        return as_numbers(column)
    if column.dtype.kind in "Mm":
        raise DataError(f"Column {column.name!r} holds dates or times. Convert it to a number.")
    counts = column.value_counts(sort=False)
    text = counts.index.astype(str).str.strip()
    known = ~text.str.lower().isin(_MISSING_NUMBER)
    if counts[known & text.str.fullmatch(_NUMBER_LIKE)].sum() >= counts[known].sum() / 2:
        return as_numbers(column)
    labels = as_labels(column)
    _refuse_unlikely_factor(labels)
    return labels


def as_numbers(column: pd.Series) -> pd.Series:
    """Convert to float64, refusing text that is neither a number nor a missing mark."""
    if types.is_complex_dtype(column):
        raise DataError(f"Column {column.name!r} holds complex numbers. Take their real part.")
    if _holds_numbers(column):
        numbers = column.astype("float64")
    else:
        text = column.astype("string").str.strip().str.replace("−", "-")
        text = text.mask(text.str.lower().isin(_MISSING_NUMBER))
        numbers = pd.to_numeric(text, errors="coerce").astype("float64")
        if numbers.count() < text.count():
            plain = text.str.translate(_WIDE).str.lower().replace({"true": "1", "false": "0"})
            numbers = pd.to_numeric(plain, errors="coerce").astype("float64")
        if (bad := (numbers.isna() & text.notna()).to_numpy()).any():
            row = bad.argmax()
            raise DataError(
                f"Column {column.name!r} should hold numbers, but {where(column.index, row)} "
                f"has {column.iloc[row]!r}. Write plain numbers such as 1234.5, leave "
                f"missing ones empty, or use C({column.name}) if the column is a factor."
            )
    return numbers


def as_labels(column: pd.Series) -> pd.Series:
    """Convert to categories: text without outer spaces, and 2.0 as 2."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    codes, values = pd.factorize(column)
    labels = [_label(value) for value in values]
    levels = sorted(set(labels) - {None}, key=lambda label: (isinstance(label, str), label))
    place = {level: i for i, level in enumerate(levels)}
    recoded = np.array([place.get(label, -1) for label in labels] + [-1])[codes]
    categories = pd.Categorical.from_codes(recoded, pd.Index(levels))
    return pd.Series(categories, index=column.index, name=column.name)


def joined(name: str) -> str:
    """So that "Net Pay" is net_pay."""
    return re.sub(r"(?<=[^\W\d_])[ _.]+|[ _.]+(?=[^\W\d_])", "", folded(name))


def _holds_numbers(column: pd.Series) -> bool:
    return bool(types.is_numeric_dtype(column) or types.infer_dtype(column) == "boolean")


def _label(value: Any) -> Any:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value).strip() or None
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _refuse_unlikely_factor(labels: pd.Series) -> None:
    """Text becomes dummies unasked only when it looks like a factor."""
    name, levels = labels.name, labels.cat.categories.astype(str)
    if len(levels) > max(20, labels.count() / 10):
        raise DataError(
            f"Column {name!r} holds {len(levels)} different texts, such as {levels[0]!r}. "
            f"Convert it to numbers, or write C({name}) if each really is a level."
        )
    folded = levels.str.normalize("NFKC").str.casefold().str.rstrip(".")
    if folded.has_duplicates:
        twins = levels[folded == folded[folded.duplicated()][0]]
        raise DataError(
            f"Column {name!r} holds both {twins[0]!a} and {twins[1]!a}. "
            f"Spell them alike, or write C({name}) if they really differ."
        )

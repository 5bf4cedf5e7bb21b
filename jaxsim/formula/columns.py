"""Settle whether a column holds numbers or labels."""

import pandas as pd
from pandas.api import types

from jaxsim.core.errors import DataError
from jaxsim.formula.expressions import Use
from jaxsim.formula.frames import where
from jaxsim.formula.labels import as_labels

# Missing wherever they stand in a file; the rest could be labels, so only among numbers.
MISSING_ANYWHERE = ("", ".", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "#N/A", "<NA>")
MISSING_NUMBER = {*map(str.lower, MISSING_ANYWHERE), "..", "-", "--", "?", "none", "missing"}
MISSING_NUMBER |= {"#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}  # A spreadsheet's.
_WIDE = {code + 0xFEE0: code for code in b"+-.0123456789"}
# A number as a spreadsheet may show it. A band such as <25 or [0, 10) is not one.
_NUMBER_LIKE = r"[-+−(]?[$€£¥₹'-]?\s?[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s?[%€$£)]?"
_BAND = r"[<>≤≥]=?\s?\d+|\d+\s?(?:\+|[-–]\s?\d+)"
_MOST_BANDS = 12


def read_column(column: pd.Series, use: Use) -> pd.Series:
    """Numbers as float64 and labels as categories, with NaN for what is missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if Use.LABEL in use and not use & (Use.BARE | Use.NUMBER):
        return as_labels(column)
    if holds_numbers(column):  # Outside C() they are still numbers, as in C(year) + year:x.
        return as_numbers(column)
    if column.dtype.kind in "Mm" and Use.LABEL not in use:
        raise DataError(f"Column {column.name!r} holds dates or times. Convert it to a number.")
    labels = as_labels(column) if use & (Use.LABEL | Use.TEXT) else None
    if Use.TEXT not in use and _spells_numbers(column):
        numbers = as_numbers(column)
        if labels is None or numbers.nunique() == labels[numbers.notna().to_numpy()].nunique():
            return numbers
    labels = as_labels(column) if labels is None else labels
    if Use.LABEL not in use:
        _refuse_unlikely_factor(labels)
    return labels


def _spells_numbers(column: pd.Series) -> bool:
    """Whether most of a column of text is numbers, and the rest are not bands such as 3+."""
    counts = column.astype("string").value_counts(sort=False)
    text = counts.index.str.strip()
    known, is_number = ~text.str.lower().isin(MISSING_NUMBER), text.str.fullmatch(_NUMBER_LIKE)
    is_band = text.str.fullmatch(_BAND)
    if is_band.any() and known.sum() <= _MOST_BANDS and (is_band | text.str.isdigit())[known].all():
        return False
    return bool(counts[known & is_number].sum() >= counts[known].sum() / 2)


def holds_numbers(column: pd.Series) -> bool:
    """Whether the column's type is a number's. True and False are 1 and 0."""
    if column.dtype == object:
        return types.infer_dtype(column) in (
            "boolean",
            "integer",
            "floating",
            "mixed-integer-float",
        )
    return bool(types.is_numeric_dtype(column) or column.dtype.kind == "b")


def as_numbers(column: pd.Series) -> pd.Series:
    """Convert to float64, refusing text that is neither a number nor a missing mark."""
    if types.is_complex_dtype(column):
        raise DataError(f"Column {column.name!r} holds complex numbers. Take their real part.")
    if holds_numbers(column):
        return (column.astype("Float64") if column.dtype == object else column).astype("float64")
    text = column.astype("string").str.strip().str.replace("−", "-")
    text = text.mask(text.str.lower().isin(MISSING_NUMBER))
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

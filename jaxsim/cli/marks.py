"""Settle which of a file's points and commas are decimal, and which part thousands."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxsim.core.errors import DataError
from jaxsim.formula.columns import MISSING_NUMBER, holds_numbers
from jaxsim.formula.expressions import Use
from jaxsim.formula.frames import where

_SPACES = " \xa0\u202f'"
_OTHER = {".": ",", ",": "."}
_MARKED = "[0-9][, \xa0\u202f'][0-9]|^,[0-9]|[0-9][.][0-9]{3}[.]"
_REMEDY = "Give --decimal . or --decimal , to say which it is."


def has_marks(cells: pd.Series) -> bool:
    """Whether any cell is a number written otherwise than Python writes them."""
    return bool(cells.astype("string").str.contains(_MARKED).any())


def with_plain_numbers(
    columns: dict[int, pd.Series], given: str | None, likely: str | None, separator: str
) -> tuple[dict[int, pd.Series], str | None]:
    """Those of these columns of text that need rewriting, and the decimal mark if one shows."""
    mark = given or _decimal_mark(columns.values(), likely, separator)
    pattern = _MARKED + "|[.]" * (mark == ",")
    marked = {k: cells for k, cells in columns.items() if cells.str.contains(pattern).any()}
    return {k: _plain_numbers(cells, mark or ".") for k, cells in marked.items()}, mark


def _decimal_mark(columns: Iterable[pd.Series], hint: str | None, separator: str) -> str | None:
    """The mark that some cell proves, or else `hint`; None if it does not matter.

    `columns` hold text, by line. A number such as 1,234 or 1.234 proves nothing.
    """
    proofs: dict[str, str] = {}
    doubts: dict[str, str] = {}
    for cells in columns:
        fits = {mark: _is_number(cells, mark) for mark in _OTHER}
        if (fits["."] | fits[","]).sum() <= cells.count() / 2:
            continue
        for mark, other in _OTHER.items():
            # One stray "1,5" in a file of commas is likelier a slip than a convention.
            if (proving := cells[fits[mark] & ~fits[other]]).size > (mark == separator):
                proofs.setdefault(mark, _cell(proving))
            if (open_ := cells[fits["."] & fits[","] & cells.str.contains(mark, regex=False)]).size:
                doubts.setdefault(mark, _cell(open_))
    if len(proofs) == 2:
        raise DataError(
            f"The file has numbers with a decimal comma ({proofs[',']}) and with a decimal point "
            f"({proofs['.']}). Use one decimal mark."
        )
    if settled := next(iter(proofs), hint):
        return settled
    # Semicolons are what spreadsheets write where the decimal mark is a comma.
    if doubt := doubts.get(",") or (separator == ";" and doubts.get(".")):
        raise DataError(f"In {doubt} could have decimals or thousands. {_REMEDY}")
    return "." if doubts else None


def _plain_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """With a decimal point and no thousands separators, if most cells are numbers."""
    is_number = _is_number(cells, mark)
    if is_number.sum() <= cells.count() / 2:
        return cells
    if (wrong := cells[~is_number & _is_number(cells, _OTHER[mark])]).size:
        raise DataError(f"In {_cell(wrong)} lacks the decimal mark {mark!r}.")
    return cells.mask(is_number, _without_marks(cells, mark))


def plain_labels(cells: pd.Series, use: Use, likely_mark: str) -> pd.Series:
    """Labels as numbers, or as true and false, unless that would merge any.

    So 01 and 02 are 1 and 2, but the codes 1.1 and 1.10, or ids of 18 digits, stay text.
    """
    if Use.TEXT in use:
        return cells
    if use & (Use.BARE | Use.NUMBER):  # It may be numbers, among which ? and the like are missing.
        is_mark = cells.astype("string").str.strip().str.lower().isin(MISSING_NUMBER)
        numbers = plain_labels(cells.mask(is_mark), Use.LABEL, likely_mark)
        return numbers if holds_numbers(numbers) else cells
    codes, values = pd.factorize(cells.astype("string").str.strip().replace("", None))
    spelt = pd.Series(values, dtype="string")
    mark = max(likely_mark, _OTHER[likely_mark], key=lambda mark: _is_number(spelt, mark).sum())
    plain = _without_marks(spelt, mark).where(_is_number(spelt, mark))
    numbers = plain.str.replace("−", "-").astype("Float64")
    if spelt.str.lower().isin(["true", "false"]).all():
        labels = (spelt.str.lower() == "true").array
    elif (numbers.abs() < 2**53).fillna(False).all() and numbers.is_unique:
        labels = numbers.array
    elif numbers.notna().any():  # So that 2 comes before 10, as it would among numbers.
        order = np.lexsort([spelt.to_numpy(str), numbers.to_numpy(float, na_value=np.inf)])
        labels = pd.Categorical(spelt, spelt[order])
    else:
        return cells
    return pd.Series(labels.take(codes, allow_fill=True), cells.index)


def _without_marks(cells: pd.Series, mark: str) -> pd.Series:
    return cells.str.replace(f"[{_OTHER[mark]}{_SPACES}]", "", regex=True).str.replace(mark, ".")


def _is_number(cells: pd.Series, mark: str) -> pd.Series:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+"
    pattern = rf" *[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)? *"
    return cells.str.fullmatch(pattern, na=False).astype(bool)


def _cell(found: pd.Series) -> str:
    return f"{found.name!r}, {where(found.index, 0)}: {found.iloc[0]!r}"

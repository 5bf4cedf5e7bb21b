"""Settle which of a text file's points and commas are decimal, and which part thousands."""

import numpy as np
import pandas as pd

from jaxsim.errors import DataError

_SPACES = " \xa0\u202f'"
_OTHER = {".": ",", ",": "."}
_REMEDY = "Give --decimal . or --decimal , to say which it is."


def decimal_mark(columns: dict[str, pd.Series], hint: str | None, separator: str) -> str | None:
    """The mark that some cell proves, or else `hint`; None if it does not matter.

    `columns` hold text, by line. A number such as 1,234 or 1.234 proves nothing.
    """
    proofs: dict[str, str] = {}
    doubts: dict[str, str] = {}
    for name, cells in columns.items():
        fits = {mark: _is_number(cells, mark) for mark in _OTHER}
        if (fits["."] | fits[","]).sum() <= cells.count() / 2:
            continue
        for mark, other in _OTHER.items():
            # One stray "1,5" in a file of commas is likelier a slip than a convention.
            if (proving := cells[fits[mark] & ~fits[other]]).size > (mark == separator):
                proofs.setdefault(mark, _cell(name, proving))
            if (open_ := cells[fits["."] & fits[","] & cells.str.contains(mark, regex=False)]).size:
                doubts.setdefault(mark, _cell(name, open_))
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


def plain_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """With a decimal point and no thousands separators, if most cells are numbers."""
    is_number = _is_number(cells, mark)
    if is_number.sum() <= cells.count() / 2:
        return cells
    if (wrong := cells[~is_number & _is_number(cells, _OTHER[mark])]).size:
        raise DataError(f"In {_cell(str(cells.name), wrong)} lacks the decimal mark {mark!r}.")
    plain = cells.str.replace(f"[{_OTHER[mark]}{_SPACES}]", "", regex=True).str.replace(mark, ".")
    return cells.mask(is_number, plain)


def plain_labels(cells: pd.Series, likely_mark: str) -> pd.Series:
    """Labels as numbers, or as true and false, unless that would merge any.

    So 01 and 02 are 1 and 2, but the codes 1.1 and 1.10, or ids of 18 digits, stay text.
    """
    codes, values = pd.factorize(cells.astype("string").str.strip().replace("", None))
    spelt = pd.Series(values, dtype="string")
    marks = [mark for mark in (likely_mark, _OTHER[likely_mark]) if _is_number(spelt, mark).all()]
    if spelt.str.lower().isin(["true", "false"]).all():
        labels = (spelt.str.lower() == "true").array
    elif marks:
        plain = plain_numbers(spelt, marks[0]).str.replace("−", "-")
        numbers = plain.astype("Float64")
        # Whole numbers gain a ".0" in some programs when a column has a gap.
        is_one_to_one = numbers.nunique() == plain.str.replace(r"\.0*$", "", regex=True).nunique()
        if is_one_to_one and numbers.abs().max() < 2**53:
            labels = numbers.array
        else:
            order = np.lexsort([spelt.to_numpy(str), numbers.to_numpy(float)])
            labels = pd.Categorical(spelt, spelt[order])
    else:
        return cells
    return pd.Series(labels.take(codes, allow_fill=True), cells.index)


def _is_number(cells: pd.Series, mark: str) -> pd.Series:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{_OTHER[mark]}{_SPACES}]\d{{3}})+"
    pattern = rf" *[-+−]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)? *"
    return cells.str.fullmatch(pattern, na=False).astype(bool)


def _cell(name: str, found: pd.Series) -> str:
    return f"{name!r}, line {found.index[0]}: {found.iloc[0]!r}"

"""What is wanted of a file, and finding its header among the title rows above it."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import pandas as pd

from jaxsim.frontend.columns import MISSING_ANYWHERE, folded, joined
from jaxsim.frontend.formula import has_dot

HEADER_WITHIN = 50  # Rows.
_LONGEST_NAME = 12  # In words.


class Reading(NamedTuple):
    """How to read a table."""

    formula: str  # Or any text that names the columns that will be used.
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    decimal: str | None = None
    likely_decimal: str | None = None  # If no cell says otherwise.
    levels: dict[str, Any] | None = None  # For new rows: the fit's, by column; None for numbers.
    verbatim: bool = False  # To copy the table, with every column and cell as it is.

    @property
    def missing(self) -> Sequence[str]:
        """The cells that are."""
        return [""] if self.verbatim else MISSING_ANYWHERE

    def named(self, cells: Sequence[str]) -> list[bool]:
        """Which of these cells the formula names."""
        known = _phrases(self.formula)
        return [bool(re.search(r"[^\W\d]", cell)) and joined(cell) in known for cell in cells]

    def used(self, names: Sequence[str]) -> list[bool]:
        """Which of these columns the formula may read."""
        return [bool(name) for name in names] if has_dot(self.formula) else self.named(names)

    def with_names(self, body: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        """Name the columns. One with no name holds row labels or nothing, and is not for "."."""
        is_filled = body.notna().any() & self.verbatim
        kept = [bool(name or filled) for name, filled in zip(names, is_filled, strict=True)]
        return body.set_axis(names, axis=1).loc[:, kept]


@lru_cache(maxsize=4)
def _phrases(formula: str) -> set[str]:
    """Every run of the formula's words and signs that could be a column's name."""
    words, spans = re.findall(r"[\w.]+|\W", folded(formula)), range(1, 2 * _LONGEST_NAME)
    return {joined("".join(words[k : k + m])) for k in range(len(words)) for m in spans}

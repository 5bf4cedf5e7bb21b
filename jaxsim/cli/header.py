"""What is wanted of a file, and finding its header among the title rows above it."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

from jaxsim.formula.columns import MISSING_ANYWHERE
from jaxsim.formula.expressions import Use
from jaxsim.formula.frames import Header, folded, joined
from jaxsim.formula.parsing import parse

HEADER_WITHIN = 50  # Rows.
_LONGEST_NAME = 12  # In words.


class Reading(NamedTuple):
    """How to read a table: for a `formula`, or as new rows for a fit whose `levels` are given."""

    formula: str = ""
    options: Mapping[str, Use] = {}  # The columns that options name, such as the clusters'.
    levels: Mapping[str, pd.Index | None] | None = None  # By variable; None for numbers.
    encoding: str = "utf-8-sig"
    sheet: str | None = None
    decimal: str | None = None
    likely_decimal: str | None = None  # If no cell says otherwise.
    verbatim: bool = False  # To copy the table, with every column and cell as it is.

    @property
    def missing(self) -> Sequence[str]:
        """The cells that count as missing."""
        return [""] if self.verbatim else MISSING_ANYWHERE

    def named(self, cells: Sequence[str]) -> list[bool]:
        """Which of these cells the formula names."""
        known = _phrases(self.formula) | set(map(joined, [*self.options, *(self.levels or ())]))
        return [bool(re.search(r"[^\W\d]", cell)) and joined(cell) in known for cell in cells]

    def uses(self, names: Sequence[str]) -> dict[int, Use]:
        """What will be done with the columns that are needed, by their position in this header."""
        if self.verbatim:
            return {}
        if self.levels is not None:
            uses = {name: _use_in_fit(levels) for name, levels in self.levels.items()}
        else:
            formula = parse(self.formula, tuple(filter(None, names)), tuple(self.options))
            uses = formula.uses()
        header = Header(names)
        found: dict[int, Use] = {}
        for name, use in (*uses.items(), *self.options.items()):
            position = header.position(name)
            found[position] = found.get(position, use) | use
        return found

    def with_names(self, body: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
        """Name the columns. One with no name holds row labels or nothing, and is not for "."."""
        is_filled = body.notna().any() & self.verbatim
        kept = [bool(name or filled) for name, filled in zip(names, is_filled, strict=True)]
        return body.set_axis(names, axis=1).loc[:, kept]


def _use_in_fit(levels: pd.Index | None) -> Use:
    if levels is None:
        return Use.NUMBER
    return Use.LABEL if levels.dtype.kind in "iuf" else Use.TEXT


@lru_cache(maxsize=4)
def _phrases(formula: str) -> set[str]:
    """Every run of the formula's words and signs that could be a column's name."""
    words, spans = re.findall(r"[\w.]+|\W", folded(formula)), range(1, 2 * _LONGEST_NAME)
    return {joined("".join(words[k : k + m])) for k in range(len(words)) for m in spans}

"""Find a table's header among the title rows above it."""

import re
import unicodedata
from collections.abc import Sequence

import pandas as pd

HEADER_WITHIN = 50  # Rows.


def named(cells: Sequence[str], formula: str) -> int:
    """How many of these cells the formula names."""
    formula = unicodedata.normalize("NFC", formula)
    return sum(
        bool(re.search(r"[^\W\d]", cell))
        and bool(re.search(rf"(?<![\w.]){re.escape(cell)}(?![\w.])", formula, re.IGNORECASE))
        for cell in {unicodedata.normalize("NFC", cell).lower() for cell in cells}
    )


def with_names(body: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Name the columns. One with no name holds row labels or nothing, and must not enter "."."""
    return body.set_axis(names, axis=1).loc[:, [bool(name) for name in names]]

"""Accept the tables that users hold, and find their columns and rows by name."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxsim.core.errors import DataError
from jaxsim.core.text import suggestion

_NAMED_ROWS = 5
_NAMED_COLUMNS = 40


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a frame, or a mapping from names to columns or to one row's values."""
    data = data.collect() if hasattr(data, "collect_schema") and not hasattr(data, "rows") else data
    if isinstance(data, pd.DataFrame):
        return data
    if hasattr(data, "to_pandas"):
        return as_frame(_from_arrow(data))
    if isinstance(data, dict | pd.Series):
        if all(np.ndim(value) == 0 for _, value in data.items()):
            return pd.DataFrame([dict(data)])
        return pd.DataFrame({name: as_column(values) for name, values in data.items()})
    raise TypeError(
        "The data must be a pandas or Polars frame or a dict of columns, not "
        f"{type(data).__name__}. For arrays, call jaxsim.sls(x, y)."
    )


def as_column(values: Any) -> Any:
    """Values for a pandas column. pandas itself would turn integers with a gap into floats."""
    if hasattr(values, "to_pandas"):
        return _from_arrow(values).array
    return pd.array(values) if isinstance(values, list | tuple) else values


def _from_arrow(data: Any) -> Any:
    """Or from Polars. Levels that have no order of their own are sorted, as text's are."""
    table = data.to_pandas(types_mapper=exact_integers)
    if isinstance(table, pd.DataFrame):
        for name, column in table.select_dtypes("category").items():
            if not column.cat.ordered:
                table[name] = column.cat.reorder_categories(sorted(column.cat.categories))
    return table


def exact_integers(arrow_type: Any) -> Any:
    """Arrow's `types_mapper` for long integers, which a null would otherwise turn into floats."""
    return {"int64": pd.Int64Dtype(), "uint64": pd.UInt64Dtype()}.get(str(arrow_type))


def folded(name: str) -> str:
    """A name without its case, its spacing, or the way that its accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).casefold()


def joined(name: str) -> str:
    """A folded name without its word breaks, so that "Net Pay" is net_pay."""
    return re.sub(r"(?<=[^\W\d_])[ _.]+|[ _.]+(?=[^\W\d_])", "", folded(name))


class Header:
    """A table's column names, to look up as users spell them."""

    def __init__(self, labels: Iterable[Any]) -> None:
        self.labels = [str(label) for label in labels]

    @cached_property
    def _loose_labels(self) -> list[list[str]]:
        return [list(map(loosen, self.labels)) for loosen in (folded, joined)]

    def matches(self, name: str) -> list[int]:
        """The columns of this name, or else those that differ only in case or word breaks."""
        if name in self.labels:
            return [k for k, label in enumerate(self.labels) if label == name]
        for wanted, labels in zip((folded(name), joined(name)), self._loose_labels, strict=True):
            if wanted in labels:
                return [k for k, label in enumerate(labels) if label == wanted]
        return []

    def position(self, name: str) -> int:
        """The one column that the name means."""
        found = self.matches(name)
        if not found:
            advice = suggestion(name, self.labels, _NAMED_COLUMNS)
            raise DataError(f"There is no column {name!r}. {advice}")
        if len(found) > 1:
            raise DataError(f"{len(found)} columns are named {name!r}. Rename all but one.")
        return found[0]


def find(frame: pd.DataFrame, names: Iterable[str]) -> list[pd.Series]:
    """The columns that these names mean, each under the name given."""
    header = Header(frame.columns)
    return [frame.iloc[:, header.position(name)].rename(name) for name in names]


def where(index: pd.Index, positions: Any) -> str:
    """Name one row or several by label, or by line if the frame came from a file."""
    positions = np.atleast_1d(positions)
    noun = ("line" if index.name == "line" else "row") + "s" * (len(positions) > 1)
    rest = len(positions) - _NAMED_ROWS
    labels = ", ".join(map(str, index[positions[:_NAMED_ROWS]]))
    return f"{noun} {labels}" + f" and {rest} more" * (rest > 0)

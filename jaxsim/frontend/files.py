"""Read a table from a file, by its ending."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from jaxsim.frontend.columns import MISSING_ANYWHERE
from jaxsim.frontend.delimited import read_delimited
from jaxsim.frontend.errors import DataError
from jaxsim.frontend.header import HEADER_WITHIN, named, with_names
from jaxsim.text import listing, suggestion

PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: Path,
    formula: str,
    encoding: str = "utf-8-sig",
    sheet: str | None = None,
    *,
    verbatim: bool = False,
) -> pd.DataFrame:
    """The table whose header names the formula's columns, indexed by line or row from 1.

    With `verbatim`, a text file's cells stay the text that they are.
    """
    ending = path.suffix.lower()
    if ending in _WORKBOOKS:
        return _read_workbook(path, formula, sheet, verbatim)
    if sheet is not None:
        raise DataError(f"--sheet is for a workbook, which {path} is not.")
    if ending not in (*PARQUET, ".dta"):
        return read_delimited(path, formula, encoding, verbatim)
    with _reading(path):
        frame = _read_stata(path) if ending == ".dta" else pd.read_parquet(path.absolute())
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    path.stat()
    try:
        yield
    except Exception as error:  # Each reader has its own, and a damaged file can raise any.
        cause = " ".join(str(error).split())[:200]
        raise DataError(
            f"{path} cannot be read as a {path.suffix} file ({cause}). Save it again, or give it "
            "the ending of its real format."
        ) from error


def _read_stata(path: Path) -> pd.DataFrame:
    """A column whose values all have labels is a factor; one with a few labels is a number."""
    with pd.io.stata.StataReader(path, convert_categoricals=False) as reader:
        frame = reader.read()
        is_labelled = bool(reader.value_labels())
    if is_labelled:
        for name, column in pd.read_stata(path).select_dtypes("category").items():
            if all(isinstance(label, str) for label in column.cat.categories):
                frame[name] = column
    return frame


def _read_workbook(path: Path, formula: str, sheet: str | None, verbatim: bool) -> pd.DataFrame:
    # pandas calls calamine in a way that is deprecated, which no user can change.
    with _reading(path), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheets = pd.read_excel(
            path,
            sheet_name=None,
            engine="calamine",
            header=None,
            dtype=object,
            keep_default_na=False,
            na_values=[""] if verbatim else MISSING_ANYWHERE,
        )
    if sheet is not None and sheet not in sheets:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    headers = {
        name: _best_row(cells, formula)
        for name, cells in sheets.items()
        if cells.size and sheet in (None, name)
    }
    if not headers:
        raise DataError(f"{path} is empty.")
    most = max(header[0] for header in headers.values())
    name, *rivals = (name for name, header in headers.items() if header[0] == most)
    if rivals:
        raise DataError(f"The sheets {listing([name, *rivals])} fit equally well. Give --sheet.")
    *_, above, names = headers[name]
    body = sheets[name].iloc[1 - above :].dropna(how="all").infer_objects()
    return with_names(body.set_axis(body.index + 1), names)


def _best_row(cells: pd.DataFrame, formula: str) -> tuple[int, int, int, list[str]]:
    """The row that has the most of the formula's names, then the most cells, then is first."""
    rows = cells.head(HEADER_WITHIN).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    return max(
        (named(row, formula), sum(map(bool, row)), -number, row)
        for number, row in enumerate(rows.to_numpy().tolist())
    )

"""Read a table from a file, by its ending."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from jaxsim.frontend.delimited import read_delimited
from jaxsim.frontend.errors import DataError
from jaxsim.frontend.header import HEADER_WITHIN, Reading
from jaxsim.text import listing, suggestion

PARQUET = (".parquet", ".pq")
_ARCHIVES = (".gz", ".zip", ".bz2", ".xz", ".zst")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(path: Path, reading: Reading) -> pd.DataFrame:
    """The table whose header names the formula's columns, indexed by line or row from 1."""
    ending = path.suffix.lower()
    if ending in _WORKBOOKS:
        return _read_workbook(path, reading)
    if reading.sheet is not None:
        raise DataError(f"Only a workbook has sheets, and {path} is not one.")
    if ending in _ARCHIVES:
        raise DataError(f"{path} is compressed. Unpack it first.")
    if ending not in (*PARQUET, ".dta"):
        return read_delimited(path, reading)
    with _reading(path):
        if ending == ".dta":
            frame = _read_stata(path, reading)
        else:  # Arrow's own types copy any column exactly.
            types = {"dtype_backend": "pyarrow"} if reading.verbatim else {}
            frame = pd.read_parquet(path.absolute(), **types)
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


def _read_stata(path: Path, reading: Reading) -> pd.DataFrame:
    """A column whose values all have labels is a factor; one with a few labels is a number."""
    frame = pd.read_stata(path, convert_categoricals=False)
    numbers = [name for name, levels in (reading.levels or {}).items() if levels is None]
    used = frame.columns[reading.used(list(frame.columns))].difference(numbers)
    if len(used) and not reading.verbatim:
        for name, column in pd.read_stata(path, columns=list(used)).items():
            if column.dtype == "category" and column.cat.categories.inferred_type == "string":
                frame[name] = column
    return frame


def _read_workbook(path: Path, reading: Reading) -> pd.DataFrame:
    sheet = reading.sheet
    # pandas calls calamine in a way that is deprecated, which no user can change.
    with _reading(path), warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        sheets = pd.read_excel(
            path,
            sheet_name=None,
            engine="calamine",
            header=None,
            dtype=object,
            keep_default_na=False,
            na_values=reading.missing,
        )
    if sheet is not None and sheet not in sheets:
        raise DataError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
    headers = {
        name: _best_row(cells, reading)
        for name, cells in sheets.items()
        if cells.size and sheet in (None, name)
    }
    if not headers:
        raise DataError(f"{path} is empty.")
    most = max(header[0] for header in headers.values())
    name, *rivals = (name for name, header in headers.items() if header[0] == most)
    if rivals:
        flag = "--sheet" if reading.levels is None else "--predict-sheet"
        raise DataError(f"The sheets {listing([name, *rivals])} fit equally well. Give {flag}.")
    *_, above, names = headers[name]
    body = sheets[name].iloc[1 - above :].dropna(how="all")
    body = body if reading.verbatim else body.infer_objects()
    return reading.with_names(body.set_axis(body.index + 1), names)


def _best_row(cells: pd.DataFrame, reading: Reading) -> tuple[int, int, int, list[str]]:
    """The row that has the most of the formula's names, then the most cells, then is first."""
    rows = cells.head(HEADER_WITHIN).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    return max(
        (sum(reading.named(list(set(row)))), sum(map(bool, row)), -number, row)
        for number, row in enumerate(rows.to_numpy().tolist())
    )

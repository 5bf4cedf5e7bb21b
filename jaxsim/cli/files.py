"""Read a table from a file, by its ending."""

import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.io.stata import StataReader
from pyarrow import parquet

from jaxsim.cli.delimited import read_delimited
from jaxsim.cli.header import HEADER_WITHIN, Reading
from jaxsim.cli.marks import has_marks, plain_labels, with_plain_numbers
from jaxsim.core.errors import DataError
from jaxsim.core.text import listing, suggestion
from jaxsim.formula.columns import holds_numbers
from jaxsim.formula.expressions import Use
from jaxsim.formula.frames import exact_integers
from jaxsim.formula.labels import as_labels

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
    frame = _read_stata(path, reading) if ending == ".dta" else _read_parquet(path, reading)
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


def _read_parquet(path: Path, reading: Reading) -> pd.DataFrame:
    with _reading(path), path.open("rb") as file:
        # Arrow's own types copy any column exactly.
        types = pd.ArrowDtype if reading.verbatim else exact_integers
        return parquet.read_table(file).to_pandas(types_mapper=types)


def _read_stata(path: Path, reading: Reading) -> pd.DataFrame:
    """A variable whose values all have labels is a factor, unless it is used as a number."""
    with _reading(path):  # Dates are numbers, as they are to Stata.
        frame = pd.read_stata(path, convert_categoricals=False, convert_dates=False)
        if reading.verbatim:
            dates = pd.read_stata(path, convert_categoricals=False).select_dtypes("datetime")
            return frame.assign(**{k: v for k, v in dates.items() if not _is_year(v, frame[k])})
    uses = {frame.columns[k]: use for k, use in reading.uses(list(frame.columns)).items()}
    # New rows have codes where the fit had numbers as levels.
    as_codes = Use.NUMBER if reading.levels is None else Use.NUMBER | Use.LABEL
    wanted = [name for name, use in uses.items() if Use.TEXT in use or not use & as_codes]
    with _reading(path), StataReader(path, convert_dates=False) as reader:
        # pandas refuses codes that share a label. These are the tables that it goes on to apply.
        for labels in reader.value_labels().values():
            counts = Counter(labels.values())
            labels |= {
                code: f"{text} ({code})" for code, text in labels.items() if counts[text] > 1
            }
        labelled = reader.read(columns=wanted).select_dtypes("category") if wanted else {}
    for name, column in labelled.items():
        levels = column.cat.categories
        steps = np.diff(np.unique(frame[name].dropna()))  # 1 to 5 is a score, but not with a 99.
        is_score = Use.RESPONSE in uses[name] and len(levels) > 2 and np.ptp(steps) == 0
        if levels.inferred_type == "string" and not is_score:
            frame[name] = column
    return frame


def _is_year(dates: pd.Series, numbers: pd.Series) -> bool:
    return bool((dates.dt.year == numbers)[numbers.notna()].all())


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
    body, texts = body.set_axis(body.index + 1), {}
    if reading.verbatim:
        return reading.with_names(body, names)
    for k, use in reading.uses(names).items():
        cells = body[k].rename(names[k])
        if use & (Use.LABEL | Use.TEXT):
            body[k] = plain_labels(_as_text(cells), use, ".")
        elif not holds_numbers(cells) and has_marks(cells):  # Numbers entered as text.
            texts[k] = cells[cells.map(type).isin([str])].astype("string")
    plain, _ = with_plain_numbers(texts, reading.decimal, reading.likely_decimal, "")
    for k, cells in plain.items():
        body.loc[cells.index, k] = cells
    return reading.with_names(body.infer_objects(), names)


def _as_text(cells: pd.Series) -> pd.Series:
    """So that a label is the same whether its cell is formatted as a number or as text."""
    as_labels(cells[cells.map(type).isin([int, float])].astype(float))  # Refuses rounded ids.
    return cells.astype("string")


def _best_row(cells: pd.DataFrame, reading: Reading) -> tuple[int, int, int, list[str]]:
    """The row that has the most of the formula's names, then the most cells, then is first."""
    rows = cells.head(HEADER_WITHIN).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    return max(
        (sum(reading.named(list(set(row)))), sum(map(bool, row)), -number, row)
        for number, row in enumerate(rows.to_numpy().tolist())
    )

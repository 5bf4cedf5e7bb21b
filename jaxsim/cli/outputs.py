"""The files that the command line writes: predictions and pictures."""

import io
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxsim.cli.files import PARQUET
from jaxsim.core.text import listing
from jaxsim.formula.columns import MISSING_NUMBER

PICTURES = (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", "")
TABLES = (".csv", ".tsv", ".txt", *PARQUET)
# What a spreadsheet would run as a formula. A signed number is not one.
_FORMULA = r"(?:[\s\xa0]*[-=+@]|[\t\r])"
_SIGNED_NUMBER = r"[-+][\d.,]*(?:[eE][-+]?\d+)?"
_SPLITTING = r'[,;|"\t\r\n]|\s[-=+@]'


def check_outputs(
    outputs: list[tuple[Path, Collection[str]]], inputs: list[Path], overwrite: bool
) -> None:
    """Refuse, before any work, a file that could not be written or would cost the user another."""
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise ValueError("Two outputs have the same name. Give each its own.")
    for path, endings in outputs:
        if path.suffix.lower() not in endings:
            raise ValueError(f"{path} must end in one of {listing(filter(None, endings))}.")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(f"{path} must name a file in a folder that exists.")
        if path.exists() and any(source.exists() and path.samefile(source) for source in inputs):
            raise ValueError(f"{path} is an input. Give the output another name.")
        if path.exists() and not overwrite:
            raise ValueError(f"{path} exists. Give another name, or --overwrite.")


def write_picture(path: Path, figure: Any) -> None:
    """In the format of its ending."""
    figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower() or "png", dpi=130)
    _write(path, picture.getvalue())


def write_predictions(path: Path, rows: pd.DataFrame, predictions: pd.Series) -> None:
    """The rows, with a last column "prediction"."""
    name = "prediction"
    while name in rows:
        name += "_"
    table, ending = rows.assign(**{name: predictions}), path.suffix.lower()
    if ending in PARQUET:
        names = [str(label) or f"column {k}" for k, label in enumerate(table.columns, 1)]
        columns = [_typed(column) for _, column in table.items()]
        parquet.write_table(pa.table(columns, names), content := io.BytesIO())
        return _write(path, content.getvalue())
    separator = "," if ending == ".csv" else "\t"
    header = _cells(pd.Series(table.columns, dtype=object))
    lines = [header, *zip(*(_cells(column) for _, column in table.items()), strict=True)]
    return _write(path, "".join(separator.join(line) + "\n" for line in lines).encode())


def _typed(column: pd.Series) -> Any:
    """As an Arrow array. A workbook's column has its cells' type, if they share one."""
    if column.dtype != object:
        return pa.array(column, from_pandas=True)
    text = column.astype("string")
    values = column.mask(text.str.strip().str.lower().isin(MISSING_NUMBER))
    kind = pd.api.types.infer_dtype(values)
    if kind in ("mixed-integer-float", "integer") and values.abs().max() >= 2**53:
        return pa.array(values.astype(float), from_pandas=True)
    is_text = kind in ("string", "mixed", "mixed-integer", "empty") or values.isna().all()
    return pa.array(text if is_text else values, from_pandas=True)


def _cells(column: pd.Series) -> list[str]:
    """A column as the cells of a text file, in which text stays text.

    The csv module quotes only for the file's own separator, but a spreadsheet may split at any.
    """
    cells = column.astype(object).map(str, "ignore") if column.dtype.kind in "OS" else column
    text = cells.astype("string").fillna("")
    if column.dtype.kind in "biufM":
        return text.tolist()
    text = text.mask(text.str.match(_FORMULA) & ~text.str.fullmatch(_SIGNED_NUMBER), "'" + text)
    quoted = '"' + text.str.replace('"', '""') + '"'
    return text.mask(text.str.contains(_SPLITTING), quoted).tolist()


def _write(path: Path, content: bytes) -> None:
    """So that a failure leaves any old file whole."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".jaxsim") as folder:
        (draft := Path(folder, path.name)).write_bytes(content)
        os.replace(draft, path)

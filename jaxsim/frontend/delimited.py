"""Read a delimited text file as people save it."""

import csv
import io
import re
import warnings
from pathlib import Path

import pandas as pd

from jaxsim.frontend.columns import GROUPERS, MISSING_ANYWHERE
from jaxsim.frontend.errors import DataError
from jaxsim.frontend.header import HEADER_WITHIN, named, with_names

_SEPARATORS = (",", ";", "\t", "|", " ")
_COMMA_NUMBER = r"[-+]?\d*,?\d+(?:[eE][-+]?\d+)?"
_GROUPED = rf" *[-+]?[1-9]\d{{0,2}}(?:[.{GROUPERS}]\d{{3}})+,\d+ *"
_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


def read_delimited(path: Path, formula: str, encoding: str, verbatim: bool) -> pd.DataFrame:
    """The table whose header names the formula's columns, indexed by line number."""
    try:
        text = path.read_text(encoding) + "\n"
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8 CSV, or name "
            "its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    lines = text.split("\n", HEADER_WITHIN)[:-1]
    above, separator, names = _find_header(lines, formula)
    if not any(names):
        raise DataError(f"{path} has no header row in its first {HEADER_WITHIN} lines.")
    body = ("\n" * (above + 1) + text.split("\n", above + 1)[-1]).encode()

    def parse(dtype: type | None = None) -> pd.DataFrame:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)  # It would drop cells.
                frame = pd.read_csv(
                    io.BytesIO(body),
                    sep=r"\s+" if separator == " " else separator,
                    skiprows=above + 1,
                    names=range(len(names)),
                    dtype=dtype,
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values=[""] if verbatim else MISSING_ANYWHERE,
                    low_memory=False,
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            detail = "".join(re.findall(r" in line \d+", str(error)))
            raise DataError(
                f"{path} has more cells{detail} than the {len(names)} columns named in line "
                f"{above + 1}, or an unclosed quote. Name every column, row labels too, and quote "
                f"cells that hold {separator!r}."
            ) from error
        frame.index = pd.RangeIndex(above + 2, above + 2 + len(frame), name="line")
        return frame.dropna(how="all")

    if verbatim:
        return with_names(parse(str), names)
    frame = parse()
    if separator != ",":
        text_columns = frame.select_dtypes(exclude=["number", "bool"]).astype("string")
        # A column with numbers such as 1.234,5 settles its own marks, in `columns`.
        grouped = [k for k, cells in text_columns.items() if cells.str.fullmatch(_GROUPED).any()]
        commas = _decimal_comma_columns(text_columns.drop(columns=grouped), bool(grouped))
        if commas or grouped:
            _refuse_points(parse(str), grouped + commas, grouped, names)
        for column in commas:
            frame[column] = frame[column].str.replace(",", ".")
    return with_names(frame, names)


def _find_header(lines: list[str], formula: str) -> tuple[int, str, list[str]]:
    """The line and separator that give the most of the formula's names, then the most cells."""

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[bool, bool, int, int]:
        _, separator, cells = candidate
        used = named(cells, formula)
        # A title in prose may name the same columns, so spaces separate only as a last resort.
        return bool(used), separator != " ", used, sum(map(bool, cells))

    candidates = [
        (number, separator, [cell.strip() for cell in cells])
        for number, line in enumerate(lines)
        for separator in _SEPARATORS
        for cells in csv.reader(
            [line[:100_000].strip(" ")], delimiter=separator, skipinitialspace=True
        )
    ]
    return max(candidates, key=merit)


def _decimal_comma_columns(frame: pd.DataFrame, certain: bool) -> list[int]:
    """The columns of numbers with commas, if some comma can only be a decimal one."""
    columns = []
    for column in frame:
        cells = pd.Series(frame[column].dropna().unique(), dtype=str).str.strip()
        numbers = cells[cells.str.fullmatch(_COMMA_NUMBER)]
        commas = numbers[numbers.str.contains(",")]
        if len(commas) and len(numbers) > len(cells) / 2:
            columns.append(column)
            certain |= not commas.str.fullmatch(_THOUSANDS).all()
    return columns if certain else []


def _refuse_points(
    cells: pd.DataFrame, commas: list[int], settled: list[int], names: list[str]
) -> None:
    """Beside decimal commas, 24.000 could be 24 or 24000."""

    def first(column: int, pattern: str) -> str | None:
        found = cells[column][cells[column].str.fullmatch(pattern, na=False)]
        return (
            f"{names[column]!r}, line {found.index[0]}: {found.iloc[0]!r}" if len(found) else None
        )

    for column in cells.columns.difference(settled):
        if point := first(column, r"[-+]?\d*\.\d+\s*"):
            raise DataError(
                f"The file has numbers with commas ({first(commas[0], '.*,.*')}) and with points "
                f"({point}). Use one decimal mark, and no thousands separators."
            )

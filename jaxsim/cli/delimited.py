"""Read a delimited text file as people save it."""

import csv
import io
import itertools
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from jaxsim.cli.header import HEADER_WITHIN, Reading
from jaxsim.cli.marks import has_marks, plain_labels, with_plain_numbers
from jaxsim.core.errors import DataError
from jaxsim.formula.expressions import Use

_SEPARATORS = (",", ";", "\t", "|", " ")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")


def read_delimited(path: Path, reading: Reading) -> pd.DataFrame:
    """The table, indexed by line number; `attrs["decimal"]` is its decimal mark, if it shows."""
    encoding = reading.encoding
    try:
        text = path.read_bytes().decode(encoding) + "\n"  # A cell keeps its own line breaks.
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as UTF-8 CSV, or name "
            "its encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from error
    lines = [line[0] for line in itertools.islice(_LINE.finditer(text), HEADER_WITHIN)]
    above, separator, names = _find_header(lines, reading)
    if not any(names):
        raise DataError(f"{path} has no header row in its first {HEADER_WITHIN} lines.")
    body = ("\n" * above + text[sum(map(len, lines[:above])) :]).encode()
    uses = reading.uses(names)
    labels = [k for k, use in uses.items() if use & (Use.LABEL | Use.TEXT)]

    def parse(dtype: Any, missing: Sequence[str] = reading.missing) -> pd.DataFrame:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("error", pd.errors.ParserWarning)  # It would drop cells.
                frame = pd.read_csv(
                    io.BytesIO(body),
                    sep=r"\s+" if separator == " " else separator,
                    skiprows=above,
                    names=range(len(names)),
                    dtype=dtype,
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    keep_default_na=False,
                    na_values=missing,
                    low_memory=False,
                )
        except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
            detail = "".join(re.findall(r" in line \d+", str(error)))
            raise DataError(
                f"{path} has more cells{detail} than the {len(names)} columns named in line "
                f"{above}, or an unclosed quote. Name every column, row labels too, and quote "
                f"cells that hold {separator!r}."
            ) from error
        frame.index = pd.RangeIndex(above + 1, above + 1 + len(frame), name="line")
        filled = frame.dropna(how="all")
        has_holes = len(filled) and filled.index[-1] - above > len(filled)
        # A line of NAs is a row that a lag must not skip, where an empty line is not.
        return frame.loc[parse(str, [""]).index] if has_holes and missing != [""] else filled

    if reading.verbatim:
        return reading.with_names(parse(str), names)
    frame = parse(dict.fromkeys(labels, str))
    used = frame[sorted(uses.keys() - labels)]
    # What the parser took for numbers is right, unless a point may part thousands.
    texts = used.select_dtypes(exclude=["number", "bool"])
    is_marked = any(has_marks(cells) for _, cells in texts.items())
    mark = reading.decimal or ("." if (used.select_dtypes(float) % 1 > 0).any(axis=None) else None)
    if is_marked or separator == ";" or "," in (reading.decimal, reading.likely_decimal):
        cells = parse(str)[used.columns].astype("string")
        named = {k: column.rename(names[k]) for k, column in cells.items()}
        plain, mark = with_plain_numbers(named, reading.decimal, reading.likely_decimal, separator)
        for k, column in plain.items():
            frame[k] = column
    likely = mark or reading.likely_decimal or ("," if separator == ";" else ".")
    for k in labels:
        frame[k] = plain_labels(frame[k], uses[k], likely)
    frame = reading.with_names(frame, names)
    frame.attrs["decimal"] = mark
    return frame


def _find_header(lines: list[str], reading: Reading) -> tuple[int, str, list[str]]:
    """The row and separator that give the most of the formula's names, then the most cells.

    A row is known by the number of its last line, since a quoted cell may hold line breaks.
    """

    def merit(candidate: tuple[int, str, list[str]]) -> tuple[bool, bool, int, int]:
        _, separator, cells = candidate
        used = sum(reading.named(list(set(cells))))
        # A title in prose may name the same columns, so spaces separate only as a last resort.
        return bool(used), separator != " ", used, sum(map(bool, cells))

    starts, candidates = [line[:100_000].lstrip(" ") for line in lines], []
    for above, separator in itertools.product(range(len(lines)), _SEPARATORS):
        rows = csv.reader(starts[above:], delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # A title's stray quote can run on past the limit of a cell.
            cells = [cell.strip() for cell in next(rows)]
            candidates.append((above + rows.line_num, separator, cells))
    return max(candidates, key=merit)

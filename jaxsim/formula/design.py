"""From a formula and a frame to arrays, and the same encoding again for new rows."""

import dataclasses
from collections import defaultdict
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsim.core.arrays import is_two_valued
from jaxsim.core.errors import DataError
from jaxsim.core.text import listing
from jaxsim.formula.columns import read_column
from jaxsim.formula.empty_cells import in_empty_cell
from jaxsim.formula.encoding import Encoding, as_table, check_finite, encode, learn, levels_in
from jaxsim.formula.evaluation import Table, Values
from jaxsim.formula.expressions import Expression
from jaxsim.formula.frames import as_frame, find, where
from jaxsim.formula.labels import as_labels
from jaxsim.formula.other_rows import check_continuation, reads_other_rows
from jaxsim.formula.parsing import expressions_of, parse, parse_terms
from jaxsim.formula.per_row import DTYPES, read_option


class NewRows(NamedTuple):
    """Rows to predict for."""

    x: np.ndarray  # The covariates of those that can have a prediction.
    present: np.ndarray  # A mask of those.
    index: pd.Index  # The labels of all.
    warnings: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design:
    """The rows that will be fitted, and how they were encoded."""

    x: np.ndarray
    y: np.ndarray
    index: pd.Index  # The labels of those rows.
    per_row: dict[str, np.ndarray]  # Those of weights, cluster and trim that were given.
    encoding: Encoding
    response: str
    coding: str | None  # Which label of a two-valued response is 1.
    missing: dict[str, int]  # Missing values by column.
    dropped: int  # Rows with any.
    weightless: int
    table: Table  # The variables in all rows, since a lag may read a row that is not fitted.
    rows: np.ndarray  # A mask of the rows fitted.

    @property
    def names(self) -> list[str]:
        """Of the covariates."""
        return self.encoding.names

    @property
    def linear(self) -> tuple[int, ...]:
        """The covariates of terms after a "|"."""
        return tuple(k for k, column in enumerate(self.encoding.columns) if column.term.is_linear)

    @cached_property
    def levels(self) -> dict[str, pd.Index | None]:
        """For each variable, its levels in the rows fitted, or None if it is no factor."""
        factors = {e.subject for e in self.encoding.levels}
        return {
            name: levels_in(as_labels(self.table[name][self.rows]).array)
            if dtype is not None or name in factors
            else None
            for name, dtype in self.encoding.dtypes.items()
        }

    @cached_property
    def reading_other_rows(self) -> list[Expression]:
        """The expressions that do so other than through lag()."""
        return [e for e, m in self.encoding.memories.items() if reads_other_rows(e, self.table, m)]

    @property
    def is_two_valued(self) -> bool:
        """Whether the response is."""
        return bool(is_two_valued(self.y))

    def as_binary(self) -> "Design":
        """Code a response with two values as 0 and 1."""
        low, high = self.y.min(), self.y.max()
        if not self.is_two_valued or (low, high) == (0, 1):
            return self
        coding = f"{high:g} is 1 and {low:g} is 0"
        return dataclasses.replace(self, y=(self.y == high).astype(float), coding=coding)

    def new_rows(self, data: Any) -> NewRows:
        """Encode rows as the fitted ones were; None means those themselves."""
        if data is None:
            return NewRows(self.x, np.ones(len(self.y), bool), self.index, [])
        data, encoding = as_frame(data), self.encoding
        table = encoding.read(data)
        if not len(data):
            return NewRows(self.x[:0], np.zeros(0, bool), data.index, [])
        for expression, memory in encoding.memories.items():
            if expression.has_lag or expression in self.reading_other_rows:
                check_continuation(expression, memory, self.table, self.rows, table)
        values = encoding.evaluate(table, encoding.memories)
        complete = ~np.any([own.missing for own in values.values()], axis=0)
        unfitted = complete & in_empty_cell(encoding.cells, values)
        for expression, levels in encoding.dropped_levels.items():
            unfitted |= complete & values[expression].categories().isin(levels)
        complete &= ~unfitted
        x = encoding.checked_matrix(values, complete, data.index[complete])
        warnings = [
            f"Extrapolation: {e.label!r} is beyond the range that was fitted in "
            f"{where(data.index, np.flatnonzero(beyond))}."
            for e, own in values.items()
            if (beyond := own.outside & complete).any()
        ]
        if unfitted.any():
            warnings.append(
                f"There is no prediction for {where(data.index, np.flatnonzero(unfitted))}, "
                "because no fitted row has that level or combination of levels."
            )
        return NewRows(x, complete, data.index, warnings)

    def further_terms(self, terms: Any) -> np.ndarray:
        """Columns for the rows fitted: from terms such as "a:b + I(c**2)", or given as values."""
        if not isinstance(terms, str):
            if isinstance(terms, pd.Series | pd.DataFrame) and self.index.is_unique:
                terms = terms.reindex(self.index)
            if len(values := np.asarray(terms, float)) != len(self.y):
                raise DataError(f"`term` needs a value for each of the {len(self.y)} rows fitted.")
            return values
        try:
            parsed = parse_terms(terms, self.table)
        except DataError as error:
            raise DataError(f"A term may use only the fit's covariates. {error}") from error
        learnt = {e: learn(e, self.table, self.rows) for e in expressions_of(parsed)}
        for expression, (own, _) in learnt.items():
            if (gaps := own.missing[self.rows]).any():
                rows = where(self.index, np.flatnonzero(gaps))
                raise DataError(f"{expression.label!r} is missing in {rows}, which the fit uses.")
        return encode(parsed, learnt, self.table, self.rows, self.index)[1]


def build_design(
    formula: str, data: Any, per_row: dict[str, Any], reserved: tuple[str, ...]
) -> Design:
    """Evaluate the formula on all rows, then drop the incomplete and weightless ones."""
    data = as_frame(data)
    named = {option: value for option, value in per_row.items() if isinstance(value, str)}
    parsed = parse(formula, tuple(map(str, data.columns)), (*named.values(), *reserved))
    uses = parsed.uses()
    table = as_table(map(read_column, find(data, uses), uses.values()))
    per_row = {k: read_option(k, value, data) for k, value in per_row.items()}
    if not table:
        raise DataError(f"The formula {formula!r} names no column.")

    expressions = [parsed.response, *expressions_of(parsed.terms)]
    has_weight = per_row.get("weights", np.ones(len(data))) != 0
    learnt = {e: learn(e, table, has_weight) for e in expressions}
    gaps: dict[str, Any] = defaultdict(bool)
    for expression, (values, _) in learnt.items():
        for name, mask in _gaps_by_name(expression, values, table).items():
            gaps[name] = gaps[name] | mask
    for option, column in per_row.items():
        gaps[named.get(option, option)] = gaps[named.get(option, option)] | np.isnan(column)
    missing = {name: n for name, mask in gaps.items() if (n := int(np.sum(mask & has_weight)))}
    rows = has_weight.copy()
    for name in missing:
        rows &= ~gaps[name]
    if not rows.any():
        raise DataError(
            f"None of the {len(data)} rows is complete with a weight above 0. "
            f"Missing values by column: {missing or 'none'}."
        )
    if missing:  # Means and knots are to suit the rows that are fitted.
        learnt |= {e: learn(e, table, rows) for e in expressions if learnt[e].memory}

    index = data.index if rows.all() else data.index[rows]
    y, coding = _response(parsed.response.label, learnt[parsed.response].values, rows, index)
    encoding, x = encode(parsed.terms, learnt, table, rows, index)
    return Design(
        x=x,
        y=y,
        index=index,
        per_row={name: values[rows].astype(DTYPES[name]) for name, values in per_row.items()},
        encoding=encoding,
        response=parsed.response.label,
        coding=coding,
        missing=missing,
        dropped=int(has_weight.sum() - rows.sum()),
        weightless=int(np.sum(~has_weight)),
        table={name: table[name].copy() for name in encoding.dtypes},
        rows=rows,
    )


def _gaps_by_name(expression: Expression, values: Values, table: Table) -> dict[str, np.ndarray]:
    """Put each missing value down to a column that lacks one in that row, or else to the term."""
    if not values.missing.any():
        return {}
    gaps = {name: values.missing & table[name].isna().to_numpy() for name in expression.variables}
    rest = values.missing & ~np.any(list(gaps.values()), axis=0)
    return gaps | {expression.label: rest} if rest.any() else gaps


def _response(
    name: str, values: Values, rows: np.ndarray, index: pd.Index
) -> tuple[np.ndarray, str | None]:
    """The response as numbers, and for two labels, which is 1."""
    if values.labels is None:
        parts, most = [name + suffix for suffix in values.numbers], 1
        y, coding = next(iter(values.numbers.values()))[rows], None
    else:
        labels = values.labels[rows]
        parts, most = [str(level) for level in levels_in(labels)], 2
        y = np.where(labels.isna(), np.nan, labels.codes == labels.codes.max())
        coding = f"{parts[-1]!r} is 1 and {parts[0]!r} is 0" if parts else None
    if len(parts) > most:
        raise DataError(
            f"The response {name!r} must be one number or two labels, but holds {listing(parts)}. "
            "If they are scores, convert them to numbers."
        )
    check_finite(y[:, None], [name], index)
    return y, coding

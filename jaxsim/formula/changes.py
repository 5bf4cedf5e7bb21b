"""What a change in one variable does to every column built from it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsim.core.arrays import is_two_valued
from jaxsim.formula.design import Design
from jaxsim.formula.empty_cells import in_empty_cell
from jaxsim.formula.expressions import Use
from jaxsim.formula.other_rows import subset
from jaxsim.formula.parsing import expressions_of
from jaxsim.inference.effects import derivative_step

_CHECKED_ROWS = 2000
_NO_SLOPE = (
    "There is no slope for {}: a term jumps or is infinitely steep. Make a threshold a column of "
    "its own."
)
_NOT_ITS_OWN = "There is no effect for {}: a term depends on other rows. Make it a column."
_UNDEFINED = "There is no effect for {}: the change leaves a term undefined."
_NO_ROWS = "There is no effect for {}: the change moves every row into an empty cell."
_SOME_ROWS = "For {}, the mean is over the rows that the change does not move into an empty cell."


class Change(NamedTuple):
    """A variable's own columns at two values of it, and how far apart those are in each row."""

    name: str
    description: str
    caveat: str  # A warning with {} for the name, if one is needed.
    columns: list[int]
    high: np.ndarray
    low: np.ndarray
    step: np.ndarray  # 0 in a row that is left out of the average; NaN if there is no effect.


def changes(design: Design) -> Iterator[Change]:
    """One for each number, and one for each level of a factor but its first.

    The variable changes in all rows at once, so its lags change too.
    """
    for name, levels in design.levels.items():
        variable = _Variable(design, name)
        uses = {
            e: e.uses[e.variables.index(name)] for e in variable.expressions if name in e.variables
        }
        groups = [e for e, use in uses.items() if use == Use.LABEL | Use.GROUP]
        if len(groups) == len(uses):  # It only groups rows, or its only interaction was left out.
            continue
        if groups or uses.keys() & design.reading_other_rows:
            yield variable.undefined("", _NOT_ITS_OWN)
        elif levels is not None and len(levels) > 1:
            baseline = variable.at_level(levels[0])
            for level in levels[1:]:
                x = variable.at_level(level)
                yield variable.change(f"{name}[{level}]", f"from {levels[0]}", x, baseline, 1.0)
        elif levels is None:
            yield _numerical_change(variable)


class _Variable:
    """One variable of a design, to set to other values."""

    def __init__(self, design: Design, name: str) -> None:
        self.design, self.name, self.encoding = design, name, design.encoding
        self.columns = self.encoding.columns_of[name]
        terms = (self.encoding.columns[k].term for k in self.columns)
        self.expressions = expressions_of(terms)
        self.cells = [c for c in self.encoding.cells if any(name in e.variables for e in c.levels)]
        self.rows = slice(None) if design.rows.all() else design.rows

    def at(self, values: Any) -> tuple[np.ndarray, Any]:
        """Its columns in the fitted rows, had it these values, and which are in an empty cell."""
        table = {**self.design.table, self.name: pd.Series(values, copy=False)}
        needed = {*self.expressions, *(e for cells in self.cells for e in cells.levels)}
        found = self.encoding.evaluate(table, needed)
        is_empty = in_empty_cell(self.cells, found) & self.design.rows
        return self.encoding.matrix(found, self.rows, self.columns), is_empty[self.rows]

    def at_level(self, level: Any) -> tuple[np.ndarray, Any]:
        """The same, with one value in every row."""
        column = pd.Series([level], dtype=self.design.table[self.name].dtype)
        return self.at(column.array.repeat(len(self.design.rows)))

    def along(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Its columns in these rows, which may repeat, had it always had these values there."""
        table = {**subset(self.design.table, self.expressions, rows), self.name: pd.Series(values)}
        found = self.encoding.evaluate(table, self.expressions, lags=False)
        return self.encoding.matrix(found, slice(None), self.columns)

    def change(self, name: str, description: str, high: Any, low: Any, step: Any) -> Change:
        """The move between two results of `at`."""
        is_empty = high[1] | low[1]
        caveat = _NO_ROWS if is_empty.all() else _SOME_ROWS * bool(is_empty.any())
        if not (np.isfinite(high[0]).all() and np.isfinite(low[0]).all()):
            step, caveat = np.nan, _UNDEFINED
        steps = np.where(is_empty, np.nan if is_empty.all() else 0, step)
        return Change(name, description, caveat, self.columns, high[0], low[0], steps)

    def undefined(self, description: str, caveat: str) -> Change:
        """No change, and the reason."""
        x = self.design.x[:, self.columns]
        return Change(self.name, description, caveat, self.columns, x, x, np.full(len(x), np.nan))


def _numerical_change(variable: _Variable) -> Change:
    values = variable.design.table[variable.name].to_numpy()
    own = [e for e in variable.expressions if variable.name in e.variables]
    has_lag = any(expression.has_lag for expression in own)
    is_read = np.isfinite(values) & (has_lag or variable.design.rows)
    seen = values if is_read.all() else values[is_read]
    least, most = seen.min(), seen.max()
    if least < most and is_two_valued(seen):
        description = f"from {least:g} to {most:g}" + ", per unit" * bool(most - least != 1)
        ends = variable.at_level(most), variable.at_level(least)
        return variable.change(variable.name, description, *ends, most - least)
    is_plain = all(expression.code == "_0" for expression in own)
    is_factor = any(expression in variable.encoding.levels for expression in own)
    if least == most or is_factor or not (is_plain or _is_smooth(variable, is_read)):
        return variable.undefined("slope", _NO_SLOPE)
    high, low = _nearby(values, seen, 1)
    if has_lag:  # A row's step must then be that of the rows before it.
        step = np.min((high - low)[is_read])
        high, low = values + step, values
    # A row without a value, whose gap a term fills, does not move, and counts as no change.
    step = np.nan_to_num((high - low)[variable.rows], nan=1)
    return variable.change(variable.name, "slope", variable.at(high), variable.at(low), step)


def _nearby(values: np.ndarray, seen: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """A step each way, within the range, and small beside a value that may be under a log."""
    spread, least, most = seen.std(), seen.min(), seen.max()
    size = np.clip(values, 1e-6 * spread, spread) if least >= 0 else spread
    step = scale * derivative_step(values.dtype) * size
    return np.minimum(values + step, most), np.maximum(values - step, least)


def _is_smooth(variable: _Variable, is_read: np.ndarray) -> bool:
    """Whether no term jumps, as I(x > 3) does, or is infinitely steep, as sqrt(x) is at 0."""
    values = variable.design.table[variable.name].to_numpy()
    seen, rows = values[is_read], np.flatnonzero(is_read & variable.design.rows)
    rows, slopes = rows[:: 1 + len(rows) // _CHECKED_ROWS], []
    for high, low in (_nearby(values[rows], seen, scale) for scale in (1, 0.25)):
        rise = variable.along(rows, high) - variable.along(rows, low)
        slopes.append(rise / (high - low)[:, None])
    if np.any(np.nansum(np.abs(slopes[0] - slopes[1]), 0) > 0.02 * np.nansum(np.abs(slopes[0]), 0)):
        return False
    # Walk a few rows along the variable's range: at a jump, one small step outdoes those near it.
    edges = np.unique(np.quantile(seen, np.linspace(0, 1, 33), method="nearest"))
    path = np.linspace(edges[:-1], edges[1:], 65).T
    walkers = rows[np.linspace(0, len(rows) - 1, 8).astype(int)].repeat(path.size)
    x = variable.along(walkers, np.tile(path.ravel(), 8))
    steps = np.abs(np.diff(x.reshape(8, *path.shape, -1), axis=2))
    rounding = 1e-9 * steps.sum(axis=(1, 2))[:, None]
    return not np.any(steps.max(axis=2) > 0.4 * steps.sum(axis=2) + rounding)

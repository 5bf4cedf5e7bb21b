"""Terms whose value in one row depends on other rows, such as a lag or a rank."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxsim.core.errors import DataError
from jaxsim.formula.evaluation import Memory, Table, agree, evaluate
from jaxsim.formula.expressions import Expression

_GROWTH = 4


def reads_other_rows(expression: Expression, table: Table, memory: Memory) -> bool:
    """Whether it does so other than through lag(), or a summary that the `memory` holds.

    An expression is any Python, so this is found by trial. The rows are shuffled, which shows up a
    dependence on their order, and evaluated in batches of 1, 4, 16 and so on, which shows up a
    dependence on their company.
    """
    if expression.code in ("_0", "C(_0)"):
        return False
    whole = evaluate(expression, table, memory, lags=False)
    order = np.random.default_rng(0).permutation(np.flatnonzero(~whole.missing))
    expected, size = whole.as_array(), 1
    while len(order):
        rows, order, size = order[:size], order[size:], size * _GROWTH
        try:
            found = evaluate(expression, subset(table, [expression], rows), memory, lags=False)
        except DataError:
            return True
        if found.missing.any() or not agree(expected[rows], found.as_array()):
            return True
    return False


def check_continuation(
    expression: Expression, memory: Memory, fitted: Table, rows: np.ndarray, new: Table
) -> None:
    """Refuse new rows for such a term, unless they are the fit's table, perhaps with rows added.

    Nothing else says which rows are neighbours: every other row of a series looks like a series.
    """
    names = expression.variables or list(fitted)
    pairs = ([np.asarray(table[name][: len(rows)]) for table in (fitted, new)] for name in names)
    if all(agree(*pair) for pair in pairs):
        before, after = (evaluate(expression, table, memory).as_array() for table in (fitted, new))
        if agree(before[rows], after[: len(rows)][rows]):
            return
    raise DataError(
        f"{expression.label!r} depends on other rows, so on these rows it would not be what it was "
        "in the fit. Predict for the whole of the fit's data, with any later rows added at the "
        "end, or make the term a column of the data."
    )


def subset(table: Table, expressions: Iterable[Expression], rows: Any) -> Table:
    """Some rows of the columns that these expressions read."""
    names = {name for e in expressions for name in e.variables} or list(table)[:1]
    return {name: table[name].iloc[rows].reset_index(drop=True) for name in names}

"""Evaluate an expression on a table, and on later tables as it was evaluated on the first.

Whatever an expression learns from the data is kept in its `memory`: the state of a transform such
as center() or bs(), and the value of a summary such as x.median().
"""

import ast
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns

from jaxsim.errors import DataError
from jaxsim.formula.columns import as_numbers, holds_numbers
from jaxsim.formula.expressions import Expression
from jaxsim.formula.labels import as_known, as_labels
from jaxsim.formula.transforms import FUNCTIONS, STATEFUL, Factor

Table = Mapping[str, pd.Series]  # Columns of floats or categories, with rows numbered from 0.

# A row lacks a value if a column that it reads does, except through these calls. They fill gaps or
# take values from other rows, so their own results say which rows lack one.
_SETTLE_GAPS = {
    *("fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num"),
    *("isna", "isnull", "notna", "notnull", "isnan"),
    *("lag", "shift", "diff", "pct_change"),
}


class Values(NamedTuple):
    """An expression's values: labels, or columns of numbers by the suffix of their names."""

    labels: pd.Categorical | None
    numbers: dict[str, np.ndarray]
    missing: np.ndarray  # The rows that lack something that it reads.
    outside: Any = False  # The rows beyond the range of a spline.
    contrasts: Any = None
    spans_intercept: bool = False

    def categories(self) -> pd.Categorical:
        """The labels, or the values of its one column of numbers as labels."""
        return pd.Categorical(self.numbers[""]) if self.labels is None else self.labels

    def as_array(self) -> np.ndarray:
        """One row a row, for comparing values."""
        if self.labels is not None:
            return np.asarray(self.labels, object)[:, None]
        return np.column_stack(list(self.numbers.values()))


def evaluate(
    expression: Expression,
    table: Table,
    memory: dict[int, Any],
    *,
    learn_from: np.ndarray | None = None,
    lags: bool = True,
) -> Values:
    """The expression's values in every row of the table.

    Args:
        expression, table: What to evaluate, and on what.
        memory: What was learnt, by the number of the call that learnt it.
        learn_from: A mask of rows. If given, transforms learn from these and fill the `memory`.
        lags: If false, lag(x) is x, as it would be if x never changed.
    """
    columns = [table[name] for name in expression.variables]
    run = _Run(columns, len(next(iter(table.values()))), memory, learn_from, lags)
    try:
        with np.errstate(all="ignore"):
            result = run.column(0) if expression.code == "_0" else run.result(expression.code)
            return _as_values(result, expression, run)
    except DataError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise DataError(
            f"{expression.label!r} cannot be evaluated on these data. {type(error).__name__}: "
            f"{error}"
        ) from error


def agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two results of `Values.as_array` are the same but for rounding."""
    if first.shape != second.shape or object in (first.dtype, second.dtype):
        return pd.DataFrame(first).equals(pd.DataFrame(second))
    size = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=1e-9, atol=1e-12 * size, equal_nan=True)


class _Run:
    """One evaluation. The compiled code reads columns and makes calls through its methods."""

    def __init__(
        self,
        columns: list[pd.Series],
        size: int,
        memory: dict[int, Any],
        learn_from: np.ndarray | None,
        lags: bool,
    ) -> None:
        self._columns, self._memory, self._learn_from, self._lags = (
            columns,
            memory,
            learn_from,
            lags,
        )
        self.size, self.missing, self.outside = size, np.zeros(size, bool), False

    def result(self, code: str) -> Any:
        stateful = {name: partial(self._transform, f) for name, f in STATEFUL.items()}
        return eval(_compiled(code), FUNCTIONS | stateful | {"lag": self._lag, "_run": self})

    def column(self, k: int, has_method: bool = False) -> pd.Series:
        column = self._columns[k]
        self.missing = self.missing | column.isna().to_numpy()
        if has_method and isinstance(column.dtype, pd.CategoricalDtype) and not column.cat.ordered:
            return column.astype(object)  # So that g.map() gives numbers, and g.fillna() any text.
        return column

    def call(self, number: int, settles_gaps: bool, compute: Callable[[], Any]) -> Any:
        if number in self._memory:
            return self._memory[number]
        before, self.missing = self.missing, np.zeros(self.size, bool)
        value = compute()
        if self._learn_from is not None and self._is_summary(value):
            self._memory[number], self.missing = value, before
        elif settles_gaps and np.shape(value) == (self.size,):
            self.missing = before | np.asarray(pd.isna(value))
        else:
            self.missing = before | self.missing
        return value

    def _is_summary(self, value: Any) -> bool:
        if isinstance(value, np.ndarray | pd.Series | pd.Index):
            return self.size not in value.shape
        return isinstance(value, np.generic | int | float | str)

    def _lag(self, data: Any, k: int = 1, offset: int | None = None) -> pd.Series:
        steps = k if offset is None else offset  # formulaic has both names.
        column = pd.Series(data)
        column = column.astype(float) if column.dtype == bool else column
        return column.mask(self.missing).shift(steps * self._lags)

    def _transform(self, function: Any, x: Any, *args: Any, _number: int, **options: Any) -> Any:
        x = np.asarray(x, float)
        state = self._memory.setdefault(-_number, {})
        if self._learn_from is not None and not (rows := self._learn_from & np.isfinite(x)).all():
            function(x[rows], *args, _state=state, **options)
        value = function(x, *args, _state=state, **options)
        if "upper_bound" in state:
            self.outside = self.outside | (x < state["lower_bound"]) | (x > state["upper_bound"])
        return value


class _ThroughRun(ast.NodeTransformer):
    """Rewrite code to go through a `_Run`, numbering its calls from 1."""

    def __init__(self) -> None:
        self._count, self._lambdas = 0, 0

    def visit_Name(self, node: ast.Name, has_method: bool = False) -> ast.expr:
        is_column = node.id[0] == "_" and node.id[1:].isdigit()
        return _code(f"_run.column({node.id[1:]}, {has_method})") if is_column else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.value, ast.Name) and node.attr != "cat":
            return ast.Attribute(self.visit_Name(node.value, True), node.attr, node.ctx)
        return self.generic_visit(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        """A function runs once for each row or group, so none of its results is a summary."""
        self._lambdas += 1
        self.generic_visit(node)
        self._lambdas -= 1
        return node

    def visit_Call(self, node: ast.Call | ast.Subscript) -> ast.AST:
        number = self._count = self._count + 1
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) in STATEFUL:
            node.keywords.append(ast.keyword("_number", ast.Constant(number)))
        settles_gaps = _settles_gaps(node)
        self.generic_visit(node)
        if self._lambdas:
            return node
        return _code(f"_run.call({number}, {settles_gaps}, lambda: {ast.unparse(node)})")

    visit_Subscript = visit_Call


def _settles_gaps(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Attribute(attr=window)))) if (
            window in ("rolling", "expanding", "ewm")
        ):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in _SETTLE_GAPS
    return False


def _code(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


@lru_cache(maxsize=256)
def _compiled(code: str) -> Any:
    return compile(ast.unparse(_ThroughRun().visit(_code(code))), "<formula>", "eval")


def _as_values(result: Any, expression: Expression, run: _Run) -> Values:
    def as_series(values: Any) -> pd.Series:
        values = getattr(values, "__wrapped__", values)  # formulaic's transforms return proxies.
        is_shuffled = isinstance(values, pd.Series) and not values.index.equals(rows)
        if np.shape(values) != (run.size,) or is_shuffled:
            raise DataError(f"{expression.label!r} must give one value a row, in the rows' order.")
        return pd.Series(values, name=expression.subject, copy=False)

    rows = pd.RangeIndex(run.size)
    metadata = getattr(result, "__formulaic_metadata__", None)
    if not isinstance(result, Factor):
        parts = as_columns(result)
        parts = {f"[{k}]": v for k, v in parts.items()} if isinstance(parts, dict) else {"": parts}
        parts = {suffix: as_series(part) for suffix, part in parts.items()}
        is_categorical = metadata is not None and metadata.kind.value == "categorical"
        if len(parts) > 1 or (holds_numbers(*parts.values()) and not is_categorical):
            numbers = {suffix: as_numbers(part).to_numpy() for suffix, part in parts.items()}
            spans_intercept = metadata is not None and metadata.spans_intercept
            return Values(None, numbers, run.missing, run.outside, None, spans_intercept)
        result = Factor(*parts.values())
    labels = as_labels(as_series(result.data).mask(run.missing))
    if result.levels is not None:
        labels = as_known(labels, pd.CategoricalDtype(list(result.levels)))
    return Values(labels.array, {}, run.missing, run.outside, result.contrasts, True)

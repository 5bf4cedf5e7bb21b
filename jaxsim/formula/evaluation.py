"""Evaluate an expression on a table, and on later tables as it was evaluated on the first.

Whatever an expression learns from the data is kept in its `memory`: the state of a transform such
as center() or bs(), and the value of a summary such as x.median().
"""

import ast
import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns

from jaxsim.core.errors import DataError
from jaxsim.formula.columns import as_numbers, holds_numbers
from jaxsim.formula.expressions import Expression
from jaxsim.formula.labels import as_known, as_labels
from jaxsim.formula.transforms import FUNCTIONS, STATEFUL, Factor

Table = Mapping[str, pd.Series]  # Columns of floats or categories, with rows numbered from 0.
Memory = dict[tuple[str, int], Any]  # A "summary" or a "state", by the number of its call.

# A row lacks a value if a column that it reads does, except through calls that fill gaps or take
# values from other rows. Their own results say which rows lack one.
_TESTS = {"isna", "isnull", "notna", "notnull", "isnan"}
_FILLS = {"fillna", "ffill", "bfill", "interpolate", "combine_first", "nan_to_num"}
_WINDOWS = {"rolling", "expanding", "ewm"}
_SETTLE_GAPS = _TESTS | _FILLS | {"lag", "shift", "diff", "pct_change", "transform"}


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
    memory: Memory,
    *,
    learn_from: np.ndarray | None = None,
    lags: bool = True,
) -> Values:
    """The expression's values in every row of the table.

    Args:
        expression, table: What to evaluate, and on what.
        memory: What was learnt from the rows fitted.
        learn_from: A mask of rows. If given, transforms learn from these and fill the `memory`.
        lags: If false, lag(x) is x, as it would be if x never changed.
    """
    columns = [table[name] for name in expression.variables]
    run = _Run(columns, len(next(iter(table.values()))), memory, learn_from, lags)
    try:
        with np.errstate(all="ignore"):
            result = run.column(0) if expression.code == "_0" else run.result(expression.code)
            values = _as_values(result, expression, run)
    except DataError:
        raise
    except Exception as error:  # The user's code may raise anything.
        raise DataError(
            f"{expression.label!r} cannot be evaluated on these data. {type(error).__name__}: "
            f"{error}"
        ) from error
    if run.tested.any():  # A gap that the expression tested for counts only if it left one.
        left = run.tested & pd.isna(values.as_array()).any(axis=1)
        values = values._replace(missing=values.missing | left)
    return values


def agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two results of `Values.as_array` are the same but for rounding."""
    if first.shape != second.shape or object in (first.dtype, second.dtype):
        return pd.DataFrame(first).equals(pd.DataFrame(second))
    size = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=1e-9, atol=1e-12 * size, equal_nan=True)


@dataclasses.dataclass
class _Run:
    """One evaluation. The compiled code reads columns and makes calls through its methods."""

    columns: list[pd.Series]
    size: int
    memory: Memory
    learn_from: np.ndarray | None
    lags: bool

    def __post_init__(self) -> None:
        self.missing = self.tested = self.outside = np.zeros(self.size, bool)

    def result(self, code: str) -> Any:
        stateful = {name: partial(self._transform, f) for name, f in STATEFUL.items()}
        own = {"lag": self._lag, "_run": self, "_partial": partial}
        return eval(_compiled(code), FUNCTIONS | stateful | own)

    def column(self, k: int, is_tested: bool = False) -> pd.Series:
        gaps = self.columns[k].isna().to_numpy()
        if is_tested:
            self.tested = self.tested | gaps
        else:
            self.missing = self.missing | gaps
        return self.columns[k]

    def receiver(self, value: Any, method: str) -> Any:
        """What a method is called on, in the form that the method needs to do as it says."""
        if not isinstance(value, pd.Series):
            return value
        if value.dtype == "category" and (method == "map" or not value.cat.ordered):
            return value.astype(object)  # So that g.map() gives numbers, and g.fillna() any text.
        sees_gaps = method in _SETTLE_GAPS | _WINDOWS | {"groupby"}
        return self._with_gaps(value) if sees_gaps and len(value) == self.size else value

    def mask(self, value: Any) -> Any:
        """True and False are held as 1 and 0, which would pick rows by number."""
        is_flag = getattr(value, "dtype", None) == np.float64 and value.dropna().isin([0, 1]).all()
        return value == 1 if is_flag else value

    def shift(self, value: Any, *args: Any, **options: Any) -> Any:
        return value.shift(*args, **options) if self.lags else value.shift(0)

    def call(self, number: int, settles_gaps: bool, compute: Callable[[], Any]) -> Any:
        if ("summary", number) in self.memory:
            return self.memory["summary", number]
        before, self.missing = self.missing, np.zeros(self.size, bool)
        value = compute()
        if self.learn_from is not None and self._is_summary(value):
            if self.missing.any() and np.any(pd.isna(value)):  # NumPy's summaries skip no gaps.
                value = self._without_gaps(compute)
            self.memory["summary", number], self.missing = value, before
        elif settles_gaps and np.shape(value) == (self.size,):
            self.missing = before | np.asarray(pd.isna(value))
        else:
            self.missing = before | self.missing
        return value

    def _is_summary(self, value: Any) -> bool:
        if isinstance(value, np.ndarray | pd.Series | pd.Index):
            return self.size not in value.shape
        return isinstance(value, np.generic | int | float | str)

    def _with_gaps(self, column: pd.Series) -> pd.Series:
        """Put back the gaps that a comparison such as x > 0 has turned into False."""
        return (column.astype(float) if column.dtype == bool else column).mask(self.missing)

    def _without_gaps(self, compute: Callable[[], Any]) -> Any:
        whole, rows = vars(self).copy(), ~self.missing
        self.columns = [column[rows].reset_index(drop=True) for column in self.columns]
        self.size, self.learn_from = int(rows.sum()), None
        self.__post_init__()
        value = compute()
        vars(self).update(whole)
        return value

    def _lag(self, data: Any, k: int = 1, offset: int | None = None) -> pd.Series:
        steps = k if offset is None else offset  # formulaic has both names.
        return self.shift(self._with_gaps(pd.Series(data)), steps)

    def _transform(self, function: Any, x: Any, *args: Any, _number: int, **options: Any) -> Any:
        x, state = np.asarray(x, float), self.memory.setdefault(("state", _number), {})
        if self.learn_from is not None and not (rows := self.learn_from & np.isfinite(x)).all():
            function(x[rows], *args, _state=state, **options)
        value = function(x, *args, _state=state, **options)
        if "upper_bound" in state:
            self.outside = self.outside | (x < state["lower_bound"]) | (x > state["upper_bound"])
        return value


class _ThroughRun(ast.NodeTransformer):
    """Rewrite code to go through a `_Run`, numbering its calls."""

    def __init__(self, code: str) -> None:
        self._count, self._lambdas, tests = 0, 0, "|".join(_TESTS)
        found = re.findall(rf"\b(_\d+)\.(?:{tests})\(|\b(?:{tests})\((_\d+)\)", code)
        self._tested = {name for pair in found for name in pair}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if not re.fullmatch(r"_\d+", node.id):
            return node
        return _code(f"_run.column({node.id[1:]}, {node.id in self._tested})")

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if node.attr == "cat" or self._lambdas:
            return self.generic_visit(node)
        receiver = f"_run.receiver({ast.unparse(self.visit(node.value))}, {node.attr!r})"
        is_shift = node.attr == "shift"
        return _code(f"_partial(_run.shift, {receiver})" if is_shift else f"{receiver}.{node.attr}")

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

    def generic_visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Subscript(slice=ast.Name() as flag) | ast.UnaryOp(ast.Invert(), flag):
                flags = [flag]
            case ast.Call(func=ast.Attribute(attr="where" | "mask"), args=[flag, *_]):
                flags = [flag]
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr(), right):
                flags = [left, right]
            case _:
                flags = []
        for flag in flags:
            if isinstance(flag, ast.Name) and re.fullmatch(r"_\d+", flag.id):
                flag.id = f"_run.mask({ast.unparse(self.visit_Name(flag))})"
        return super().generic_visit(node)


def _settles_gaps(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Attribute(attr=window)))) if (
            window in _WINDOWS
        ):
            return True
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return name in _SETTLE_GAPS
    return False


def _code(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


@lru_cache(maxsize=256)
def _compiled(code: str) -> Any:
    return compile(ast.unparse(_ThroughRun(code).visit(_code(code))), "<formula>", "eval")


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

"""The record of how a fit turned its variables into covariates. Every later use goes through it."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsim.core.errors import DataError
from jaxsim.core.text import listing
from jaxsim.formula.coding import Column, lay_out
from jaxsim.formula.columns import as_numbers
from jaxsim.formula.empty_cells import Cells, leave_out_empty_cells
from jaxsim.formula.evaluation import Memory, Table, Values, evaluate
from jaxsim.formula.expressions import Expression
from jaxsim.formula.frames import find, where
from jaxsim.formula.labels import as_known, places
from jaxsim.formula.parsing import Term, expressions_of


class Learnt(NamedTuple):
    """An expression's values in the table that was fitted, and what it learnt from them."""

    values: Values
    memory: Memory


def learn(expression: Expression, table: Table, rows: np.ndarray) -> Learnt:
    """Evaluate on the whole table, with transforms that learn from a mask of its rows."""
    memory: Memory = {}
    return Learnt(evaluate(expression, table, memory, learn_from=rows), memory)


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How to compute the covariates of any rows."""

    dtypes: dict[str, pd.CategoricalDtype | None]  # Of each variable; None for numbers.
    memories: dict[Expression, Memory]
    levels: dict[Expression, pd.Index]  # Of each factor, in the rows fitted.
    dropped_levels: dict[Expression, pd.Index]  # Those that are only in the other rows.
    columns: list[Column]
    cells: Sequence[Cells] = ()  # For interactions that have empty ones.

    @cached_property
    def names(self) -> list[str]:
        """The covariates' names."""
        return [column.name for column in self.columns]

    @cached_property
    def columns_of(self) -> dict[str, list[int]]:
        """The covariates that are built from each variable, and that each term makes."""
        found: dict[str, list[int]] = {name: [] for name in self.dtypes}
        for k, (term, _) in enumerate(self.columns):
            variables = (name for e in term.expressions for name in e.variables)
            for name in dict.fromkeys([term.label, *variables]):
                found.setdefault(name, []).append(k)
        return found

    def read(self, data: pd.DataFrame) -> Table:
        """A frame's variables, in the types that they had in the fit."""
        return as_table(
            as_numbers(column) if dtype is None else as_known(column, dtype)
            for column, dtype in zip(find(data, self.dtypes), self.dtypes.values(), strict=True)
        )

    def evaluate(
        self, table: Table, expressions: Iterable[Expression], *, lags: bool = True
    ) -> dict[Expression, Values]:
        """Some expressions' values, with what they learnt in the fit."""
        return {e: evaluate(e, table, self.memories[e], lags=lags) for e in expressions}

    def matrix(
        self, values: Mapping[Expression, Values], rows: Any, columns: Iterable[int] | None = None
    ) -> np.ndarray:
        """The covariates in some rows, with NaN for a level that was not fitted."""
        wanted = self.columns if columns is None else [self.columns[k] for k in columns]
        codes = {e: self.codes(e, v)[rows] for e, v in values.items() if e in self.levels}
        # By column, since that is how it is written, and how the checks of a design read it.
        x = np.empty((len(next(iter(values.values())).missing[rows]), len(wanted)), order="F")
        with np.errstate(invalid="ignore"):
            for out, (term, pieces) in zip(x.T, wanted, strict=True):
                out[:] = term.scale
                for expression, suffix, by_level in pieces:
                    if by_level is None:
                        out *= values[expression].numbers[suffix][rows]
                    else:
                        out *= np.append(by_level, np.nan)[codes[expression]]
        return x

    def codes(self, expression: Expression, values: Values) -> np.ndarray:
        """Each row's place among a factor's fitted levels, or -1."""
        labels = values.categories()
        return places(labels.categories, self.levels[expression])[labels.codes]

    def checked_matrix(
        self, values: Mapping[Expression, Values], rows: np.ndarray, index: pd.Index
    ) -> np.ndarray:
        """The covariates in a mask of complete rows, which `index` labels. They must be finite."""
        x = self.matrix(values, slice(None) if rows.all() else rows)
        if not np.isfinite(x).all():
            for expression, own in values.items():
                if own.labels is not None:  # If an unseen level is the cause, this says so.
                    fitted = pd.CategoricalDtype(self.levels[expression])
                    as_known(pd.Series(own.labels[rows], name=expression.subject), fitted)
            check_finite(x, self.names, index)
        return x


def encode(
    terms: Sequence[Term],
    learnt: Mapping[Expression, Learnt],
    table: Table,
    rows: np.ndarray,
    index: pd.Index,
) -> tuple[Encoding, np.ndarray]:
    """The encoding of these terms for a mask of the table's rows, and those rows' covariates."""
    values = {e: learnt[e].values for e in expressions_of(terms)}
    levels = {e: levels_in(v.labels[rows]) for e, v in values.items() if v.labels is not None}
    dtypes = {name: table[name].dtype for e in values for name in e.variables}
    encoding = Encoding(
        {name: dtype if dtype == "category" else None for name, dtype in dtypes.items()},
        {e: learnt[e].memory for e in values},
        levels,
        {e: levels_in(values[e].labels).difference(own, sort=False) for e, own in levels.items()},
        lay_out(terms, values, levels),
    )
    x = encoding.checked_matrix(values, rows, index)
    kept, cells = leave_out_empty_cells(encoding.columns, values, rows, x)
    if cells:
        columns = [encoding.columns[k] for k in kept]
        encoding, x = dataclasses.replace(encoding, columns=columns, cells=cells), x[:, kept]
    names = pd.Index(encoding.names)
    if names.has_duplicates:
        twice = names[names.duplicated()]
        raise DataError(
            f"Two covariates would be named {listing(twice)}. Rename a column or level."
        )
    return encoding, x


def as_table(columns: Iterable[pd.Series]) -> Table:
    """Number the rows from 0, so that expressions can align columns whatever the frame's index."""
    return {str(column.name): column.reset_index(drop=True) for column in columns}


def levels_in(labels: pd.Categorical) -> pd.Index:
    """The categories that occur, in their order."""
    return labels.categories[np.sort(pd.unique(labels.codes[labels.codes >= 0]))]


def check_finite(x: np.ndarray, names: Sequence[str], index: pd.Index) -> None:
    """Refuse infinity, or a term such as log(-1)."""
    if not np.isfinite(x).all():
        row, column = np.argwhere(~np.isfinite(x))[0].tolist()
        raise DataError(
            f"{names[column]!r} is {x[row, column]} in {where(index, row)}. Drop such rows, or "
            "use a term that is finite on them."
        )

"""Interactions in which no row has some combination of levels, so that it has no coefficient."""

import itertools
from collections.abc import Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsim.core.arrays import is_two_valued
from jaxsim.core.text import listing
from jaxsim.formula.coding import Column
from jaxsim.formula.evaluation import Values
from jaxsim.formula.expressions import Expression
from jaxsim.formula.redundancy import independent_columns

_NAMED_CELLS = 3


class Cells(NamedTuple):
    """The combinations of levels in one interaction."""

    levels: dict[Expression, pd.Index]
    filled: pd.MultiIndex
    left_out: list[str]  # The names of the covariates that the empty ones cost.

    def lack(self, values: Mapping[Expression, Values]) -> np.ndarray:
        """A mask of the rows that have levels of the fit's, but are in no filled cell."""
        labels = [values[e].categories() for e in self.levels]
        is_seen = [
            values[e].labels is None or own.isin(levels)
            for own, (e, levels) in zip(labels, self.levels.items(), strict=True)
        ]
        return reduce(np.logical_and, is_seen, ~pd.MultiIndex.from_arrays(labels).isin(self.filled))

    def message(self) -> str:
        """What was left out, and why."""
        filled = set(self.filled)
        empty = (cell for cell in itertools.product(*self.levels.values()) if cell not in filled)
        named = [
            " with ".join(
                f"{e.label} = {level}" for e, level in zip(self.levels, cell, strict=True)
            )
            for cell in itertools.islice(empty, _NAMED_CELLS)
        ]
        rest = prod(map(len, self.levels.values())) - len(filled) - len(named)
        return (
            f"No row has {', or '.join(named)}{f', or {rest} more combinations' * (rest > 0)}. So "
            f"the fit leaves out {listing(self.left_out)}, and an empty cell has no prediction."
        )


def leave_out_empty_cells(
    columns: Sequence[Column], values: Mapping[Expression, Values], rows: np.ndarray, x: np.ndarray
) -> tuple[list[int], list[Cells]]:
    """The columns to keep, and the cells of each term that loses some.

    An empty cell of a baseline level leaves no column at 0, but makes one a combination of the
    others. As in R, the last such column goes.
    """
    gaps = {}
    for term in dict.fromkeys(c.term for c in columns if len(c.term.expressions) > 1):
        discrete = [e for e in term.expressions if _is_discrete(values[e], rows)]
        if len(discrete) > 1:
            cells = pd.MultiIndex.from_arrays([values[e].categories()[rows] for e in discrete])
            filled = cells.unique().remove_unused_levels()
            if len(filled) < prod(filled.levshape):
                gaps[term] = Cells(dict(zip(discrete, filled.levels, strict=True)), filled, [])
    independent = set(independent_columns(x)) if gaps else ()
    kept = []
    for k, column in enumerate(columns):
        if column.term in gaps and k not in independent:
            gaps[column.term].left_out.append(column.name)
        else:
            kept.append(k)
    return kept, [cells for cells in gaps.values() if cells.left_out]


def in_empty_cell(interactions: Sequence[Cells], values: Mapping[Expression, Values]) -> Any:
    """A mask of the rows that are in an empty cell of any of these; False if there are none."""
    return np.any([cells.lack(values) for cells in interactions], axis=0)


def _is_discrete(values: Values, rows: np.ndarray) -> bool:
    """A factor, or a dummy that the user coded."""
    if values.labels is not None:
        return True
    return "" in values.numbers and bool(is_two_valued(values.numbers[""][rows]))

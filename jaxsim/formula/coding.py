"""Lay out the covariates: which columns each term makes, and what each is the product of."""

import itertools
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.transforms import encode_contrasts

from jaxsim.core.errors import DataError
from jaxsim.core.text import listing
from jaxsim.core.tuning import MAX_COVARIATES
from jaxsim.formula.evaluation import Values
from jaxsim.formula.expressions import Expression
from jaxsim.formula.parsing import Term

# An expression, and whether it loses a column because other terms span that.
_Coded = tuple[Expression, bool]


class Piece(NamedTuple):
    """One column of one expression."""

    expression: Expression
    suffix: str  # Of its name, as "[T.b]".
    by_level: np.ndarray | None = None  # For a factor, the column's value at each level.


class Column(NamedTuple):
    """One covariate, which is the product of its pieces."""

    term: Term
    pieces: tuple[Piece, ...]

    @property
    def name(self) -> str:
        """As in "a:g[T.b]"."""
        return ":".join(piece.expression.label + piece.suffix for piece in self.pieces)


def lay_out(
    terms: Sequence[Term],
    values: Mapping[Expression, Values],
    levels: Mapping[Expression, pd.Index],
) -> list[Column]:
    """The terms' columns, less those that the intercept or an earlier term spans."""
    width = {e: len(levels.get(e, v.numbers)) for e, v in values.items()}
    for term in terms:  # Every cell needs a column, whichever term makes it.
        _check_count(prod(width[e] for e in term.expressions) - 1, term)
    spanning = frozenset(e for e, v in values.items() if v.spans_intercept)
    products = [
        (term, product)
        for term, own in zip(terms, _full_rank(tuple(terms), spanning), strict=True)
        for product in own
    ]
    counts = [prod(width[e] - is_reduced for e, is_reduced in product) for _, product in products]
    _check_count(sum(counts), products[int(np.argmax(counts))][0])

    needed = {coded for _, product in products for coded in product}
    pieces = {(e, r): _pieces(e, values[e], levels.get(e), r) for e, r in needed}
    return [
        Column(term, backwards[::-1])  # As in R, the first factor's levels change fastest.
        for term, product in products
        for backwards in itertools.product(*(pieces[coded] for coded in reversed(product)))
    ]


def _check_count(count: int, widest: Term) -> None:
    if count > MAX_COVARIATES:
        raise DataError(
            f"The formula makes at least {count:,} covariates, and the limit is {MAX_COVARIATES}. "
            f"Its widest term is {widest.label!r}. Use fewer terms, or merge levels."
        )


@lru_cache(maxsize=16)
def _full_rank(
    terms: tuple[Term, ...], spanning: frozenset[Expression]
) -> list[list[tuple[_Coded, ...]]]:
    """For each term, the products that code it. formulaic finds them on a table of two rows."""
    if not any(len(t.expressions) > 1 and spanning.intersection(t.expressions) for t in terms):
        return [[tuple((e, e in spanning) for e in term.expressions)] for term in terms]
    expressions = list({e for term in terms for e in term.expressions})
    word = {e: f"e{k}" for k, e in enumerate(expressions)}
    table = {word[e]: pd.Categorical([0, 1]) if e in spanning else [0.0, 1.0] for e in expressions}
    outline = (":".join(word[e] for e in term.expressions) for term in terms)
    formula: Any = formulaic.Formula(["1", *outline])
    structure = formula.get_model_matrix(pd.DataFrame(table), output="numpy").model_spec.structure
    return [
        [
            tuple((expressions[int(f.factor.expr[1:])], f.reduced) for f in product.factors)
            for product in row.scoped_terms
        ]
        for row in structure[1:]
    ]


def _pieces(
    expression: Expression, values: Values, levels: pd.Index | None, is_reduced: bool
) -> list[Piece]:
    if levels is None:
        return [Piece(expression, suffix) for suffix in values.numbers][is_reduced:]
    if len(levels) == 1:
        raise DataError(f"{expression.label!r} is constant ({listing(levels)}). Drop it.")
    try:
        coding = encode_contrasts(
            pd.Series(pd.Categorical(levels, levels)),
            values.contrasts,
            reduced_rank=is_reduced,
            output="numpy",
        )
    except (ValueError, TypeError, IndexError) as error:
        raise DataError(
            f"The contrasts of {expression.label!r} do not suit it ({error}). To name a baseline, "
            "write C(g, Treatment('b'))."
        ) from error
    metadata = coding.__formulaic_metadata__
    return [
        Piece(expression, metadata.format.format(name="", field=field), column)
        for field, column in zip(metadata.column_names, np.array(coding, float).T, strict=True)
    ]

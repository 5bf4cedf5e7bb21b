"""Parse a formula into its response and terms.

formulaic does the algebra of terms. It is shown a stand-in for each expression, so that nothing in
a column's name or a string can pass for an operator or a number.
"""

import ast
import itertools
from collections.abc import Collection, Iterable
from functools import lru_cache, reduce
from math import prod
from typing import Any, NamedTuple

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.algos import tokenize
from formulaic.parser.types import Operator, OrderedSet

from jaxsim.core.errors import DataError
from jaxsim.core.text import listing
from jaxsim.core.tuning import MAX_COVARIATES
from jaxsim.formula.expressions import Expression, Names, Use

_MOST_TERMS = 5 * MAX_COVARIATES  # Before any are subtracted.


class Term(NamedTuple):
    """A product of expressions."""

    expressions: tuple[Expression, ...]
    scale: float = 1
    is_linear: bool = False  # Whether it follows a "|".

    @property
    def label(self) -> str:
        """As in "a:log(b)"."""
        return ":".join(expression.label for expression in self.expressions)


class Formula(NamedTuple):
    """What is explained, and by what."""

    response: Expression
    terms: tuple[Term, ...]

    def uses(self) -> dict[str, Use]:
        """What is done with each column that is read."""
        uses: dict[str, Use] = {}
        for expression in (self.response, *expressions_of(self.terms)):
            for name, use in zip(expression.variables, expression.uses, strict=True):
                uses[name] = uses.get(name, use) | use
        if self.response.code == "_0":
            uses[self.response.variables[0]] |= Use.RESPONSE
        return uses


def expressions_of(terms: Iterable[Term]) -> list[Expression]:
    """Each expression once, in order of appearance."""
    return list(dict.fromkeys(expression for term in terms for expression in term.expressions))


@lru_cache(maxsize=16)  # Groups, and the command line's reader, parse one formula many times.
def parse(text: str, columns: tuple[str, ...], reserved: tuple[str, ...] = ()) -> Formula:
    """Parse "response ~ terms". A "." is all `columns` but the `reserved` and the response's."""
    outline = _Outline(text, columns)
    left, *right = outline.text.split("~")
    response = outline.expressions.get(left.strip("() "))
    if len(right) != 1 or right[0].count("|") > 1 or response is None:
        raise DataError(
            f"The formula {text!r} must be one response, '~', then covariates. Write arithmetic "
            "on the response inside I(), as I(y - x)."
        )
    terms = outline.terms(right[0], [*response.variables, *reserved])
    if any(term.expressions == (response,) for term in terms):
        raise DataError(f"The formula {text!r} has the response among its covariates.")
    return Formula(response, terms)


def parse_terms(text: str, columns: Iterable[str]) -> tuple[Term, ...]:
    """Parse a right side alone, whose variables are named exactly as `columns` are."""
    outline = _Outline(text, columns, keeps_names=True)
    return outline.terms(outline.text, ())


def has_linear_part(text: str) -> bool:
    """Whether terms follow a "|"."""
    tokens = _tokens(text, Names(()))
    return any(token.kind.value == "operator" and "|" in token.token for token in tokens)


class _Outline:
    """A formula's operators, with the stand-ins e0, e1 and so on for its expressions."""

    def __init__(self, text: str, columns: Iterable[str], keeps_names: bool = False) -> None:
        if text.rstrip().endswith("+"):
            raise DataError(f"The formula {text!r} ends in '+'. Is a term missing?")
        self._source, self._names = text, Names(columns)
        if keeps_names:
            self._names.variables.update(enumerate(self._names.header.labels))
        self.expressions: dict[str, Expression] = {}
        self._stand_ins: dict[tuple[str, tuple[str, ...]], str] = {}
        tokens = _tokens(text, self._names)
        try:
            self.text = " ".join(map(self._word, tokens, ["", *map(str, tokens)]))
        except SyntaxError as error:
            raise _unreadable(text, error) from error

    def terms(self, right: str, reserved: Iterable[str]) -> tuple[Term, ...]:
        """The terms of a right side: main effects, then interactions by their degree."""
        parts, others = right.split("|"), []
        has_dot = ["." in part.split() for part in parts]
        if any(has_dot):
            header = self._names.header
            taken = {header.position(name) for name in reserved}
            free = (header.position(name) for name in header.labels if name)
            others = [self._stand_in(self._names.column_at(k)) for k in free if k not in taken]
        found = [self._expand(part, others) for part in parts]
        if len(found) == 2:
            found = self._without_shared(found, has_dot)
        if not all(found):
            lack = "needs covariates on each side of '|'" if found[1:] else "has no covariates"
            raise DataError(f"The formula {self._source!r} {lack}.")
        terms = [self._term(term, k == 1) for k, part in enumerate(found) for term in part]
        return tuple(sorted(terms, key=lambda term: len(term.expressions)))

    def _word(self, token: Any, previous: str) -> str:
        word, kind = token.token, token.kind.value
        if kind == "python":
            return self._stand_in(self._names.expression(word))
        if kind == "name" and not word.startswith("_text"):
            return self._stand_in(self._names.column(word))
        if word in self._names.header.labels and kind == "value" and previous not in ("**", "^"):
            raise DataError(
                f"In the formula {self._source!r}, {word} is a number. For the column of that "
                f"name, write `{word}` in backticks."
            )
        if kind == "name":
            raise DataError(
                f"The formula {self._source!r} has a quoted text as a term. Put a column's name in "
                "`backticks`, not in quotes."
            )
        return f"%{word}%" if word.isalpha() else word

    def _stand_in(self, expression: Expression) -> str:
        word = self._stand_ins.setdefault(
            (expression.code, expression.variables), f"e{len(self._stand_ins)}"
        )
        self.expressions.setdefault(word, expression)
        return word

    def _expand(self, part: str, others: list[str]) -> list[Any]:
        """Leave out the intercept: the link absorbs a constant, whatever the formula says."""
        try:
            terms = _PARSER.get_terms(part, context={"__formulaic_variables_available__": others})
        except FormulaicError as error:
            raise _unreadable(self._source, error) from error
        return [term for term in terms if term.degree]

    def _without_shared(self, parts: list[list[Any]], has_dot: list[bool]) -> list[list[Any]]:
        """A "." on one side of the "|" stands for what the other side does not name."""
        shared = set(parts[0]).intersection(parts[1])
        if shared and not any(has_dot):
            labels = sorted(self._term(term, False).label for term in shared)
            raise DataError(
                f"{listing(labels)} is on both sides of '|'. To let covariates be in both parts, "
                "leave the '|' out and use 'extended_plsim' or 'select_structure'."
            )
        loser = int(has_dot[1])
        return [[t for t in part if k != loser or t not in shared] for k, part in enumerate(parts)]

    def _term(self, term: Any, is_linear: bool) -> Term:
        words = [factor.expr for factor in term.factors]
        scale = prod(ast.literal_eval(word) for word in words if word not in self.expressions)
        expressions = tuple(self.expressions[word] for word in words if word in self.expressions)
        return Term(expressions, scale, is_linear)


def _tokens(text: str, names: Names) -> list[Any]:
    if not isinstance(text, str):
        raise TypeError(f"The formula must be text such as 'y ~ x', not {type(text).__name__}.")
    try:
        return list(tokenize(names.hide(text)))
    except FormulaicError as error:
        raise _unreadable(text, error) from error


def _unreadable(text: str, error: Exception) -> DataError:
    cause = error.msg + "." if isinstance(error, SyntaxError) else str(error).splitlines()[0]
    if "`e" in cause:  # It quotes stand-ins, which would mean nothing to the user.
        cause = "An operator such as '+' is missing."
    return DataError(
        f"The formula {text!r} cannot be read: {cause} Write it like 'y ~ x1 + C(g)', with unusual "
        "column names in `backticks`."
    )


def _interactions(left: Collection[Any], right: Collection[Any]) -> Any:
    """The operator ":", which gives up as soon as there are too many terms."""
    terms: dict[Any, None] = {}
    for first, second in itertools.product(left, right):
        terms[first * second] = None
        if len(terms) > _MOST_TERMS:
            raise DataError(
                f"The formula makes over {_MOST_TERMS} terms, and the limit is {MAX_COVARIATES} "
                "covariates. Use fewer interactions."
            )
    return OrderedSet(terms)


def _crossing(left: Any, right: Any) -> Any:
    return left | right | _interactions(left, right)


def _power(terms: Any, exponent: Any) -> Any:
    """(a + b + c)**2 is all interactions of up to two, so x**2 would be x without a word."""
    order = "+".join(map(str, exponent))
    if len(terms) == 1 or not order.isdigit():
        raise DataError("In a formula, write a power inside I(), as I(x**2).")
    return reduce(_interactions, [terms] * (min(int(order), len(terms)) - 1), terms)


class _Operators(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        own = {":": _interactions, "*": _crossing, "**": _power, "^": _power}
        return [
            Operator(
                operator.symbol,
                arity=operator.arity,
                precedence=operator.precedence,
                associativity=operator.associativity,
                to_terms=own[operator.symbol],  # type: ignore[arg-type]
            )
            if operator.symbol in own
            else operator
            for operator in super().operators
        ]


_PARSER = DefaultFormulaParser(operator_resolver=_Operators())

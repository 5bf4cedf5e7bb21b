"""Parse a formula, and find which columns it reads."""

import ast
import builtins
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.transforms import TRANSFORMS

from jaxsim.frontend.columns import folded
from jaxsim.frontend.errors import DataError
from jaxsim.text import listing, suggestion

FUNCTIONS = {"sqrt": np.sqrt, "log1p": np.log1p}  # On top of formulaic's own.

_DOT = re.compile(r"(?<![\w.`])\.(?![\w.`])")
_AWKWARD = re.compile(r"[^\W\d]\w*(?:[ .]\w*)+")
_QUOTED = re.compile(r"`([^`]*)`")


class Parsed(NamedTuple):
    """A formula, the columns it reads, and those that it declares to be factors."""

    formula: Any
    response: list[str]
    covariates: list[str]
    factors: set[str]
    reads: dict[str, list[str]]  # The columns that each term on the right reads.
    linear: set[str]  # The terms after a "|".


def parse(text: str, columns: Sequence[str], options: Iterable[str]) -> Parsed:
    """Parse "response ~ terms", in which "." stands for the `columns` not named as `options`."""
    if text.rstrip().endswith("+"):
        raise DataError(f"The formula {text!r} ends in '+'. Is a term missing?")
    text = with_backticks(text, columns)
    spoken_for = {folded(name) for name in (*options, text.partition("~")[0].strip(" `"))}
    others = [name for name in columns if folded(name) not in spoken_for]
    context = {"__formulaic_variables_available__": others}
    try:
        # With an intercept, factors lose a level, as they must: the link absorbs a constant.
        formula: Any = Formula(f"{text} + 1", _context=context)
        linear: set[str] = set()
        if isinstance(parts := getattr(formula, "rhs", None), tuple) and len(parts) == 2:
            formula, linear = _joined(text, formula)
    except (FormulaicError, SyntaxError) as error:
        raise DataError(
            f"The formula {text!r} cannot be read: {str(error).splitlines()[0]} "
            "Write it like 'y ~ x1 + C(g)', with unusual column names in `backticks`."
        ) from error
    sides = [getattr(formula, side, None) for side in ("lhs", "rhs")]
    if not all(isinstance(side, SimpleFormula) for side in sides) or len(formula.lhs) != 1:
        raise DataError(f"The formula {text!r} must be one response, '~', then covariates.")
    if len(formula.rhs) < 2:
        raise DataError(f"The formula {text!r} has no covariates.")
    if formula.lhs[0] in formula.rhs:
        raise DataError(f"The formula {text!r} has the response among its covariates.")
    _refuse_silent_algebra(text, columns)
    factors: set[str] = set()
    response, covariates = (_columns(side, columns, factors) for side in sides)
    reads = {str(term): _columns([term], columns, factors) for term in formula.rhs}
    return Parsed(formula, response, covariates, factors, reads, linear)


def with_backticks(text: str, columns: Sequence[str]) -> str:
    """Quote the names of columns that hold spaces or dots, wherever they stand bare."""
    names = (unicodedata.normalize("NFC", name).strip() for name in columns)
    awkward = [name for name in names if _AWKWARD.fullmatch(name)]
    if not awkward:
        return text
    either = "|".join(map(re.escape, sorted(awkward, key=len, reverse=True)))
    pattern = rf"""`[^`]*`|'[^']*'|"[^"]*"|(?<![\w.])({either})(?![\w.(])"""
    text = unicodedata.normalize("NFC", text)
    return re.sub(pattern, lambda m: f"`{m[1]}`" if m[1] else m[0], text, flags=re.IGNORECASE)


def _joined(text: str, formula: Any) -> tuple[Any, set[str]]:
    """One formula from "y ~ index terms | linear terms", and the second kind of term."""
    first, second = ([term for term in part if term.degree] for part in formula.rhs)
    shared, dots = (
        [term for term in first if term in second],
        [bool(_DOT.search(part)) for part in _outside_calls(text).split("|")],
    )
    if shared and not any(dots):
        raise DataError(
            f"{listing(shared)} is on both sides of '|'. To let covariates be in both parts, "
            "leave the '|' out and use 'extended_plsim' or 'select_structure'."
        )
    # A "." stands for what the other side does not name.
    second = [term for term in second if not (dots[1] and term in shared)]
    first = [term for term in first if term not in second]
    if not (first and second):
        raise DataError(f"The formula {text!r} needs covariates on each side of '|'.")
    right = SimpleFormula([*Formula("1"), *first, *second])  # type: ignore[misc]
    return Formula(lhs=formula.lhs, rhs=right), set(map(str, second))


def has_dot(text: str) -> bool:
    """Whether a "." stands for all other columns."""
    return bool(_DOT.search(_outside_calls(text)))


def has_linear_part(text: str) -> bool:
    """Whether terms follow a "|"."""
    return "|" in _outside_calls(text)


def _outside_calls(text: str) -> str:
    """The formula with 0 for each call, and _k_ for the k-th name in backticks."""
    quoted = _QUOTED.findall(text)
    outside, replaced = _QUOTED.sub(lambda m: f"_{quoted.index(m[1])}_", text), 1
    while replaced:
        outside, replaced = re.subn(r"[\w.]+\([^()]*\)|\{[^{}]*\}", "0", outside)
    return outside


def _refuse_silent_algebra(text: str, columns: Sequence[str]) -> None:
    """Outside a function, operators act on terms, and some mistakes just vanish."""
    quoted, outside = _QUOTED.findall(text), _outside_calls(text)
    if re.search(r"\w\s*(\*\*|\^)\s*\d", outside):
        raise DataError(f"In the formula {text!r}, write a power inside I(), as I(x**2).")
    if "-" in outside.partition("~")[0]:
        raise DataError(f"In the formula {text!r}, write a difference inside I(), as I(y - x).")
    for name in re.findall(r"-\s*([^\W\d][\w.]*)", outside):
        name = quoted[int(name[1:-1])] if re.fullmatch(r"_\d+_", name) else name
        if name not in columns:
            raise DataError(f"There is no column {name!r} to remove. {suggestion(name, columns)}")


def _columns(side: Any, columns: Sequence[str], factors: set[str]) -> list[str]:
    """The columns that one side reads; those wrapped in C() are added to `factors`.

    formulaic's own `required_variables` cuts names at a dot, which R's files are full of.
    """
    names = []
    for factor in (factor for term in side for factor in term.factors):
        if factor.eval_method.value == "lookup":
            names.append(factor.expr)
        elif factor.eval_method.value == "python":
            tree = ast.parse(_QUOTED.sub(lambda m: f"Q({m[1]!r})", factor.expr), mode="eval")
            called = {id(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
            for node in ast.walk(tree):
                if isinstance(node, ast.BitXor):
                    raise DataError(f"In {factor.expr!r}, '^' is not a power: write '**'.")
                name = None if id(node) in called else _name(node)
                if name is not None and (name in columns or not _is_function(name)):
                    names.append(name)
                if _calls(node, "C") and (name := _name(node.args[0])):  # type: ignore[attr-defined]
                    factors.add(name)
    return list(dict.fromkeys(names))


def _name(node: ast.AST) -> str | None:
    if isinstance(node, ast.Call) and _calls(node, "Q") and isinstance(node.args[0], ast.Constant):
        return str(node.args[0].value)
    return node.id if isinstance(node, ast.Name) else None


def _calls(node: ast.AST, function: str) -> bool:
    return isinstance(node, ast.Call) and bool(node.args) and _name(node.func) == function


def _is_function(name: str) -> bool:
    return name in TRANSFORMS or name in FUNCTIONS or hasattr(builtins, name)

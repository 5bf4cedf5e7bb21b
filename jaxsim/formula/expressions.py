"""The pieces that a formula's terms multiply, such as x, log(x) or C(g), and what they read."""

import ast
import builtins
import enum
import keyword
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

from jaxsim.core.errors import DataError
from jaxsim.formula.frames import Header, folded
from jaxsim.formula.transforms import CONSTANTS, FUNCTIONS

_QUOTED = r"""`(?P<name>[^`]+)`|(?P<text>'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_WORDS = re.compile(r"[^\W\d]\w*(?:[ .]\w*)*")


class Use(enum.Flag):
    """What a formula does with a column, which says how the column is to be read."""

    BARE = enum.auto()  # So that its type decides between one column and dummies.
    RESPONSE = enum.auto()  # Bare on the left: one number or two labels.
    NUMBER = enum.auto()  # In arithmetic or a transform.
    LABEL = enum.auto()  # In C(), or as the labels of groups.
    TEXT = enum.auto()  # Compared with text, so that its spelling matters.
    GROUP = enum.auto()  # In groupby().


class Expression(NamedTuple):
    """Python code, in which `_0`, `_1` and so on are the `variables`."""

    label: str
    code: str
    variables: tuple[str, ...]
    uses: tuple[Use, ...]

    @property
    def subject(self) -> str:
        """What a message about its levels names: the g of C(g), or else the whole."""
        return self.variables[0] if self.code.startswith(("C(_0)", "C(_0,")) else self.label

    @property
    def has_lag(self) -> bool:
        """Whether it calls lag() or shift()."""
        return re.search(r"(?<![\w.])lag\(|\.shift\(", self.code) is not None


class Names:
    """Hides a formula's quoted parts from its parser, and finds the columns that it names.

    Every column has one name, which is the formula's first spelling of it. Columns are kept apart
    from functions and numbers, so one may be called I, C or 1.
    """

    def __init__(self, columns: Iterable[object]) -> None:
        self.header = Header(columns)
        self.variables: dict[int, str] = {}  # By position in the table.
        self._hidden: dict[str, str] = {}

    def hide(self, text: str) -> str:
        """Put a plain word for each string, name in backticks, and bare name of several words."""
        text = unicodedata.normalize("NFC", text)
        pattern = _QUOTED
        if awkward := sorted(self._awkward_names(folded(text)), key=len, reverse=True):
            pattern += rf"|(?<![\w.])(?P<bare>{'|'.join(awkward)})(?![\w.(])"

        def stand_in(match: re.Match[str]) -> str:
            if (bare := match.groupdict().get("bare")) and _is_plain(bare):
                return bare
            word = f"_{'text' if match['text'] else 'name'}{len(self._hidden)}_hidden"
            self._hidden[word] = match["text"] or match["name"] or match["bare"]
            return word

        return re.sub(pattern, stand_in, text, flags=re.IGNORECASE)

    def column(self, word: str) -> Expression:
        """The expression that is just the column of this name."""
        return self.column_at(self._position(word))

    def column_at(self, position: int) -> Expression:
        """The same by position, under its own name unless the formula has spelt it."""
        name = self.variables.setdefault(position, self.header.labels[position])
        return Expression(name, "_0", (name,), (Use.BARE,))

    def expression(self, code: str) -> Expression:
        """The expression for Python code, as `hide` left it."""
        code = re.sub(r"_text\d+_hidden", lambda m: self._hidden.get(m[0], m[0]), code.strip())
        tree = ast.parse(code, mode="eval")
        label = re.sub(r"_name\d+_hidden", lambda m: f"`{self._hidden[m[0]]}`", ast.unparse(tree))
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise DataError(f"In {label!r}, '^' is not a power: write '**'.")
        tree = _Unquote().visit(tree)
        local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
        parents = {node: p for p in ast.walk(tree) for node in ast.iter_child_nodes(p)}
        uses: dict[str, Use] = {}
        for node, parent in parents.items():
            if (
                isinstance(node, ast.Name)
                and node.id not in local
                and self._is_column(node, parent)
            ):
                name = self.variables[self._position(node.id)]
                uses[name] = uses.get(name, Use(0)) | _use(node, parents)
                node.id = f"_{list(uses).index(name)}"
        return Expression(label, ast.unparse(tree), tuple(uses), tuple(uses.values()))

    def _position(self, word: str) -> int:
        name = self._hidden.get(word, word)
        position = self.header.position(name)
        self.variables.setdefault(position, name)
        return position

    def _is_column(self, node: ast.Name, parent: ast.AST) -> bool:
        name = node.id
        if isinstance(parent, ast.Call) and parent.func is node:
            return False
        if name in CONSTANTS:
            is_owner = isinstance(parent, ast.Attribute) and hasattr(CONSTANTS[name], parent.attr)
            return name in self.header.labels and not is_owner
        return bool(self.header.matches(name)) or not (name in FUNCTIONS or hasattr(builtins, name))

    def _awkward_names(self, text: str) -> Iterable[str]:
        """Patterns for the names in this folded text that Python would not take for one name."""
        for label in self.header.labels:
            name = " ".join(unicodedata.normalize("NFC", label).split())
            words = re.split(r"[ ._]+", name)
            is_awkward = len(words) > 1 or keyword.iskeyword(name.lower())
            if is_awkward and _WORDS.fullmatch(name) and all(folded(w) in text for w in words):
                yield r"[\s._]+".join(words) if all(words) else re.escape(name)


class _Unquote(ast.NodeTransformer):
    """Q('a b') is another way to write `a b`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=name)]):
                return ast.Name(str(name), ast.Load())
        return self.generic_visit(node)


def _is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _use(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> Use:
    match parent := parents[node]:
        case ast.List() | ast.Tuple() | ast.keyword():
            return _use(parent, parents)
        case ast.Expression() | ast.Call(func=ast.Name(id="lag")):
            return Use.BARE
        case ast.Call(func=ast.Name(id="C")):
            return Use.LABEL
        case ast.Call(func=ast.Attribute(attr="groupby")):
            return Use.LABEL | Use.GROUP
        case ast.Attribute(attr="cat" | "str"):
            return Use.TEXT
        case ast.Attribute(attr="isin" | "map" | "replace" | "fillna" | "eq" | "ne"):
            parent = parents[parent]
        case ast.Compare():
            pass
        case _:
            return Use.NUMBER
    values = [part.value for part in ast.walk(parent) if isinstance(part, ast.Constant)]
    if any(isinstance(value, int) and value >= 2**53 for value in values):
        return Use.LABEL  # An id, which a float cannot hold.
    return Use.TEXT if any(isinstance(value, str) for value in values) else Use.NUMBER

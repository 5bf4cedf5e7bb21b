"""Tables of text as HTML and LaTeX, in which users' names stay text."""

import html
from collections.abc import Iterable, Sequence

from jaxsim.core.text import printable

Cells = Sequence[Sequence[str]]

_LATEX = str.maketrans(
    {c: "\\" + c for c in "&%$#_{}"}
    | {c: "{" + c + "}" for c in "[]*"}  # After a line break they would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


class Shown(str):
    """Text that a prompt shows as it prints, and a notebook as `html`."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def shown(lines: Iterable[str], title: str, tables: Sequence[Cells], notes: Iterable[str]) -> Shown:
    """The lines, with the same content as HTML. A table with an empty corner has a header."""
    text = Shown("\n".join(map(printable, lines)))
    parts = [f"<p><b>{_escape(title)}</b></p>", *map(_html_table, tables)]
    parts += [f"<p>{_escape(note)}</p>" for note in notes]
    # The classes keep a notebook from reading $ as mathematics.
    text.html = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
    return text


def aligned(cells: Cells) -> list[str]:
    """The lines of a table in plain text."""
    cells = [[printable(cell) for cell in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        row[0].ljust(widths[0])
        + "".join(text.rjust(width + 3) for text, width in zip(row[1:], widths[1:], strict=True))
        for row in cells
    ]


def latex(*blocks: Cells) -> str:
    """A `tabular` for the booktabs package, with a rule after the header and between blocks."""

    def cell(text: str, is_number: bool) -> str:
        text = printable(text).translate(_LATEX)
        return "$-$" + text[1:] if is_number and text.startswith("-") else text

    header, *rest = blocks[0]
    body = [
        "".join(" & ".join(cell(c, k > 0) for k, c in enumerate(row)) + " \\\\\n" for row in block)
        for block in ([header], rest, *blocks[1:])
    ]
    opening = "\\begin{tabular}{l" + "r" * (len(header) - 1) + "}\n\\toprule\n"
    return opening + "\\midrule\n".join(body) + "\\bottomrule\n\\end{tabular}\n"


def _html_table(cells: Cells) -> str:
    has_header = not cells[0][0]

    def line(row: Sequence[str], is_header: bool) -> str:
        parts = []
        for k, text in enumerate(row):
            tag, side = (
                "th" if is_header or not k else "td",
                "right" if k and has_header else "left",
            )
            parts.append(f'<{tag} style="text-align:{side}">{_escape(text)}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    head = f"<thead>{line(cells[0], True)}</thead>" * has_header
    body = "".join(line(row, False) for row in cells[has_header:])
    return f"<table>{head}<tbody>{body}</tbody></table>"


def _escape(text: str) -> str:
    return html.escape(printable(text))

"""The blank figure that every picture starts from."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# Users' names are text, never TeX or mathematics.
_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def new_figure(width: float, height: float) -> Iterator[Any]:
    """A matplotlib figure of so many inches, to draw on within the block. It needs no display."""
    from matplotlib import rc_context  # Slow to import.

    with rc_context(_STYLE):
        yield _figure_class()((width, height), layout="constrained")


@cache
def _figure_class() -> type:
    from matplotlib.figure import Figure

    class Shown(Figure):
        """Shows in a notebook, whether or not pyplot has been started."""

        def _repr_png_(self) -> bytes:
            self.savefig(picture := io.BytesIO(), format="png")
            return picture.getvalue()

    return Shown

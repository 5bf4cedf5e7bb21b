"""How messages quote users' text."""

import difflib
from collections.abc import Iterable


def printable(text: str) -> str:
    """Escape control characters, so that users' text cannot command a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def listing(items: Iterable[object], most: int = 12) -> str:
    """Quote the first few items."""
    quoted = [repr(str(item)) for item in items]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" * (len(quoted) > most))


def suggestion(name: str, choices: Iterable[str], most: int | None = None) -> str:
    """A sentence naming the nearest choice, or else all of them, or the first `most`."""
    choices = list(choices)
    nearest = difflib.get_close_matches(name, choices, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    return f"There are: {listing(choices, most or len(choices))}."

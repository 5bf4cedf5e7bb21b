"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import jax


@contextmanager
def progress_bar(label: str, total: int, show: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. By default it shows in a terminal or a notebook."""
    from rich.console import Console  # Slow to import.
    from rich.progress import Progress

    console = Console(stderr=True)
    show = console.is_terminal or console.is_jupyter if show is None else show
    if not show or jax.process_index() > 0:
        yield lambda _: None
        return
    with Progress(console=console) as bar:
        task = bar.add_task(label, total=total)
        yield lambda done: bar.advance(task, done)

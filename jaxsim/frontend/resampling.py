"""The bootstrap at the front door: a progress bar, and results by name."""

from collections.abc import Callable

import jax
import numpy as np
import pandas as pd

from jaxsim.inference.resampling import Bootstrap

_CHUNK_CELLS = 2**16


class BootstrapResults:
    """Refitted coefficients.

    Attributes:
        draws: One row a draw; NaN for a draw with no estimate.
        status: Each draw's `Status`.
        std_errors, covariance: Of the draws that have an estimate.
        failures: How many do not.
    """

    def __init__(self, record: Bootstrap, names: pd.Index) -> None:
        self._record = record
        self.draws = pd.DataFrame(np.array(record.coef), columns=names)
        self.status = pd.Series(np.array(record.status), name="status")
        self.std_errors = pd.Series(np.array(record.std_errors), names, name="std_error")
        self.covariance = pd.DataFrame(np.array(record.covariance), names, names)
        self.failures = int(record.failures)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Percentile intervals, in columns "lower" and "upper"."""
        with jax.enable_x64(True):
            ends = np.array(self._record.conf_int(level))
        return pd.DataFrame(ends, self.draws.columns, ["lower", "upper"])

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Standard errors and intervals side by side."""
        return pd.concat([self.std_errors, self.conf_int(level)], axis=1)

    def __repr__(self) -> str:
        return f"Bootstrap: {len(self.draws)} draws, {self.failures} failed\n{self.table()}"


def run_draws(
    refit_fn: Callable[[np.ndarray], Bootstrap], draws: int, cells: int, progress: bool | None
) -> Bootstrap:
    """Refit in chunks of one size, so that they share a compilation."""
    from rich.console import Console  # Slow to import.
    from rich.progress import Progress

    console = Console(stderr=True)
    is_shown = console.is_terminal or console.is_jupyter if progress is None else progress
    size = draws if jax.default_backend() != "cpu" else min(max(_CHUNK_CELLS // cells, 1), 20)
    size, chunks = min(size, 200), []
    with Progress(console=console, disable=not is_shown) as bar:
        task = bar.add_task("Bootstrap", total=draws)
        for first in range(0, draws, size):
            chunks.append(jax.device_get(refit_fn(first + np.arange(size))))
            bar.update(task, completed=min(first + size, draws))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:draws], *chunks)

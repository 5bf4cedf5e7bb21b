"""The bootstrap of `Results`, by covariate name."""

import jax
import numpy as np
import pandas as pd

from jaxsim.inference.resampling import Bootstrap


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

"""What `jaxsim.fit` returns."""

import warnings
from statistics import NormalDist
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.frontend.analysis import Analysis, pad
from jaxsim.frontend.design import Design
from jaxsim.frontend.errors import FitWarning
from jaxsim.frontend.summary import render
from jaxsim.inference.prediction import predict
from jaxsim.status import Status


class Results:
    """A fitted single-index model, with the rows it was fitted to.

    Attributes:
        coef, std_errors: Series by covariate, in the chart asked for.
        z_values, p_values: Series by covariate, always from the standard chart.
        covariance: The robust covariance of `coef`, as a frame.
        n: Rows fitted.
        dropped: Rows dropped for a missing value.
        bandwidth: In the units of the index.
        criterion: The mean squared leave-one-out error.
        linear_criterion: The same for a linear model with these covariates.
        status: How the fit ended.
        warnings: Messages on what needs care.
        spec: The options used.
    """

    def __init__(
        self, formula: str, design: Design, analysis: Analysis, concerns: list[str]
    ) -> None:
        fit, (covariance, z_values, p_values), linear_criterion = analysis
        self._design, self._fit = design, fit
        names = pd.Index(design.names)
        self.formula = formula
        self.coef = pd.Series(np.array(fit.coef), names, name="coef")
        variances = np.maximum(np.diag(covariance), 0)
        self.std_errors = pd.Series(np.sqrt(variances), names, name="std_error")
        self.z_values = pd.Series(np.array(z_values), names, name="z")
        self.p_values = pd.Series(np.array(p_values), names, name="p")
        self.covariance = pd.DataFrame(np.array(covariance), names, names)
        self.n, self.dropped = len(design.y), design.dropped
        self.bandwidth, self.criterion = float(fit.bandwidth), float(fit.criterion)
        self.linear_criterion = float(linear_criterion)
        self.status, self.warnings, self.spec = Status(int(fit.status)), concerns, fit.spec

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Normal confidence intervals, in columns "lower" and "upper"."""
        if not 0.5 <= level < 1:
            raise ValueError(f"`level` is the coverage, from 0.5 to 1, such as 0.95; not {level}.")
        half = NormalDist().inv_cdf((1 + level) / 2) * self.std_errors
        return pd.DataFrame({"lower": self.coef - half, "upper": self.coef + half})

    def summary(self) -> str:
        """The table of coefficients, with the fit's vital figures and any warnings."""
        return render(self, self._design)

    def predict(self, data: Any = None) -> pd.Series:
        """Estimate the mean response for each row of `data`, or for the rows fitted.

        A row with a missing covariate gets NaN. Rows beyond the fitted range of the index
        draw a `FitWarning`.
        """
        design = self._design
        if data is None:
            at, complete, labels = design.x, np.ones(self.n, bool), design.index
        else:
            at, complete, labels = design.encode(data)
        values = np.full(len(labels), np.nan)
        if len(at):
            with jax.enable_x64(True):
                fitted = predict(self._fit, pad(design.x), pad(design.y), at=pad(at))
            values[complete] = np.asarray(fitted)[: len(at)]
            self._flag_extrapolation(at)
        return pd.Series(values, labels, name=design.response)

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, ready for JSON; None stands for NaN."""

        def by_name(series: pd.Series) -> dict[str, float | None]:
            return {str(k): float(v) if np.isfinite(v) else None for k, v in series.items()}

        return {
            "formula": self.formula,
            "method": self.spec.method,
            "chart": self.spec.chart,
            "kernel": self.spec.kernel,
            "coef": by_name(self.coef),
            "std_errors": by_name(self.std_errors),
            "z_values": by_name(self.z_values),
            "p_values": by_name(self.p_values),
            "n": self.n,
            "dropped": self.dropped,
            "response_coding": self._design.coding,
            "bandwidth": self.bandwidth,
            "criterion": self.criterion,
            "linear_criterion": self.linear_criterion,
            "status": int(self.status),
            "warnings": self.warnings,
        }

    def __repr__(self) -> str:
        return self.summary()

    def _flag_extrapolation(self, at: np.ndarray) -> None:
        centre, coef = self._fit.solution.scaling.centre, self._fit.coef
        seen, index = (self._design.x - centre) @ coef, (at - centre) @ coef
        slack = 1e-6 * self.bandwidth
        if outside := int(np.sum((index < seen.min() - slack) | (index > seen.max() + slack))):
            warnings.warn(
                f"Extrapolation: the index of {outside} of {len(at)} rows is outside the range "
                "that was fitted, where the link is unknown.",
                FitWarning,
                stacklevel=3,
            )

"""A fit's numbers by name, from which every summary, table and picture is made."""

from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy import special

from jaxsim.core.status import Status
from jaxsim.estimators.fits import GROUPS, DirectFit, IndexFit, PartialFit
from jaxsim.formula.design import Design
from jaxsim.inference.covariance import Uncertainty
from jaxsim.inference.distributions import check_level
from jaxsim.model.link import SplineLink


class Estimates:
    """The plain values of `Results`, which documents them."""

    def __init__(
        self,
        formula: str,
        design: Design,
        names: pd.Index,
        fit: IndexFit,
        coef: Any,
        uncertainty: Uncertainty,
        linear_criterion: Any,
        concerns: list[str],
        covariance_kind: str,
    ) -> None:
        covariance, z_values, df = uncertainty
        self._design = design
        self.formula, self.covariance_kind = formula, covariance_kind
        self.response, self.variables = design.response, dict(design.levels)
        self.coef = pd.Series(np.array(coef), names, name="coef")
        variances = np.maximum(np.diag(covariance), 0)
        self.std_errors = pd.Series(np.sqrt(variances), names, name="std_error")
        self.z_values = pd.Series(np.array(z_values), names, name="z")
        self.df = pd.Series(np.array(df), names, name="df")
        self.p_values = pd.Series(student_tail(z_values, df), names, name="p")
        self.covariance = pd.DataFrame(np.array(covariance), names, names)
        self.params = None if fit.spec.index_fn is None else jax.tree.map(np.array, fit.coef)
        self.n, self.dropped = len(design.y), design.dropped
        self.outliers = int(fit.outliers)
        self.trimmed = 0 if fit.trim is None else int(fit.trim.sum())
        self.clusters = None if fit.cluster is None else int(fit.cluster.max()) + 1
        self.bandwidth, self.criterion = float(fit.bandwidth), float(fit.criterion)
        self.edf = float(fit.edf) if isinstance(fit.link, SplineLink) else None
        self.history = fit.history
        self.response_bandwidth = jax.tree.map(float, fit.response_bandwidth)
        self.linear_criterion, self.family = float(linear_criterion), fit.family
        self.status, self.warnings, self.spec = Status(int(fit.status)), concerns, fit.spec
        self.directions = self.linear_coef = self.groups = self.lambdas = None
        self.path = getattr(fit, "path", None)
        if isinstance(fit, PartialFit):
            own = np.array(design.names)[fit.linear_columns]
            self.linear_coef = pd.Series(np.array(fit.linear_coef), own, name="linear_coef")
            self.groups = pd.Series(np.array(GROUPS)[fit.groups], design.names, name="group")
        if self.path is not None:
            self.lambdas = tuple(self.path.lambdas[np.array(self.path.best)].tolist())
        if isinstance(fit, DirectFit):
            self.directions = pd.DataFrame(np.array(fit.directions).T, names).rename(
                columns=lambda k: k + 1
            )
            if len(fit.directions) > 1:  # The loss is of the first alone.
                self.criterion = np.nan
        self.eigenvalues = jax.tree.map(np.array, getattr(fit, "eigenvalues", None))
        self.relative_bandwidth = jax.tree.map(float, getattr(fit, "relative_bandwidth", None))
        self.duan_li_bound = jax.tree.map(float, getattr(fit, "duan_li_bound", None))
        self.components = jax.tree.map(int, getattr(fit, "components", None))

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals, in columns "lower" and "upper", from Student's t on `df`."""
        check_level(level)
        half = student_reach(level, self.df) * self.std_errors
        return pd.DataFrame({"lower": self.coef - half, "upper": self.coef + half})

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row a coefficient, with term, part, coef, std_error, z, p, lower and upper."""
        linear = [] if self.linear_coef is None else list(self.linear_coef.index)
        count = len(self.coef) - len(linear)
        labels = {"term": [*self.coef.index[:count], *linear]}
        labels["part"] = ["index"] * count + ["linear"] * len(linear)
        columns = [self.coef, self.std_errors, self.z_values, self.p_values, self.conf_int(level)]
        return pd.DataFrame(labels).join(pd.concat(columns, axis=1).reset_index(drop=True))

    def to_dict(self) -> dict[str, Any]:
        """The results as plain values, ready for JSON; None stands for NaN."""
        fields: dict[str, Any] = {
            "formula": self.formula,
            "method": self.spec.method,
            "family": None if self.spec.method == "sml" else self.family.name,
            "family_params": [float(value) for value in self.family.params],
            "chart": self.spec.chart,
            "kernel": self.spec.kernel,
            "covariance": self.covariance_kind,
            "response_coding": self._design.coding,
            "status": int(self.status),
        }
        for name in ("coef", "std_errors", "z_values", "df", "p_values"):
            fields[name] = getattr(self, name).to_dict()
        names = "n dropped trimmed outliers clusters edf bandwidth response_bandwidth criterion"
        fields |= {
            name: getattr(self, name) for name in [*names.split(), "linear_criterion", "warnings"]
        }
        if self.directions is not None:
            fields["directions"] = list(self.directions.to_dict().values())
            names = "eigenvalues relative_bandwidth duan_li_bound components"
            fields |= {name: np.asarray(getattr(self, name)).tolist() for name in names.split()}
        if self.groups is not None and self.linear_coef is not None:
            fields |= {"linear_coef": self.linear_coef.to_dict(), "groups": self.groups.to_dict()}
            fields["lambdas"] = self.lambdas
        return without_nan(fields)


def student_tail(z_values: Any, df: Any) -> np.ndarray:
    """Two-sided p-values. On the host, which spares every summary a compilation."""
    return 2 * special.stdtr(np.asarray(df), -np.abs(np.asarray(z_values)))


def student_reach(level: float, df: Any) -> np.ndarray:
    """How many standard errors an interval reaches on each side."""
    return special.stdtrit(np.asarray(df), (1 + level) / 2)


def without_nan(value: Any) -> Any:
    """Put None, which JSON has, for numbers that are not finite."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value

"""What `jaxsim.fit` returns."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.core.errors import DataError, FitWarning
from jaxsim.core.status import Status
from jaxsim.estimators.fits import GROUPS, DirectFit, Fit, PartialFit, Test
from jaxsim.formula.design import Design
from jaxsim.formula.frames import where
from jaxsim.frontend.analysis import Analysis, as_key, pad
from jaxsim.frontend.diagnosis import coefficient_names
from jaxsim.frontend.effects import effects_table
from jaxsim.frontend.hypotheses import restrictions
from jaxsim.frontend.resampling import BootstrapResults
from jaxsim.frontend.verdicts import Verdict, run_test
from jaxsim.inference import prediction
from jaxsim.inference.bands import link_bands
from jaxsim.inference.covariance import choose_errors
from jaxsim.inference.distributions import check_level, critical_value
from jaxsim.inference.resampling import bootstrap
from jaxsim.inference.wald import wald_test
from jaxsim.reports.fit_figure import PANELS, draw_fit
from jaxsim.reports.markup import Shown, latex
from jaxsim.reports.path_figure import draw_path
from jaxsim.reports.summary import estimate_cells, render


class Results:
    """A fitted single-index model, with the rows it was fitted to.

    Attributes:
        coef, std_errors: Series by covariate, in the chart asked for.
        z_values, p_values: Series by covariate, always from the standard chart.
        covariance: That of `coef`, as a frame; `covariance_kind` says which.
        params: With an `index_fn`, its fitted parameters as a pytree.
        response, variables: The response's name, and for each column that a prediction needs, its
            levels, or None if it holds numbers.
        n, dropped, trimmed: Rows fitted, dropped for a missing value, and trimmed.
        clusters: How many, or None.
        bandwidth: In the units of the index.
        response_bandwidth: For `sml`, in the units of the response.
        criterion: The method's leave-one-out criterion.
        linear_criterion: The same for a linear, logit or log-linear model.
        directions: For a direct estimator, a frame with one column for each; otherwise None.
        eigenvalues, relative_bandwidth, duan_li_bound, components: As in a `DirectFit`, or None.
        linear_coef, groups: For a partially linear fit, Series by covariate: β, which also ends
            `coef`, and which part each is in. Otherwise None.
        path, lambdas: If the support was chosen: the penalised `Path`, and its best (λ1, λ2).
        family: With any parameter that was estimated.
        status: How the fit ended.
        warnings: Messages on what needs care.
        spec: The options used.
    """

    def __init__(
        self,
        formula: str,
        design: Design,
        analysis: Analysis,
        concerns: list[str],
        covariance_kind: str,
        is_method_chosen: bool,
    ) -> None:
        fit, coef, (covariance, z_values, p_values, freedom), linear_criterion, _ = analysis
        self._design, self._fit, self._freedom = design, fit, freedom
        self._is_method_chosen = is_method_chosen
        names = pd.Index(coefficient_names(design, fit))
        self.formula, self.covariance_kind = formula, covariance_kind
        self.response, self.variables = design.response, dict(design.levels)
        self.coef = pd.Series(np.array(coef), names, name="coef")
        variances = np.maximum(np.diag(covariance), 0)
        self.std_errors = pd.Series(np.sqrt(variances), names, name="std_error")
        self.z_values = pd.Series(np.array(z_values), names, name="z")
        self.p_values = pd.Series(np.array(p_values), names, name="p")
        self.covariance = pd.DataFrame(np.array(covariance), names, names)
        self.params = None if fit.spec.index_fn is None else jax.tree.map(np.array, fit.coef)
        self.n, self.dropped = len(design.y), design.dropped
        self.trimmed = 0 if fit.trim is None else int(fit.trim.sum())
        self.clusters = None if fit.cluster is None else int(fit.cluster.max()) + 1
        self.bandwidth, self.criterion = float(fit.bandwidth), float(fit.criterion)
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
        self.eigenvalues = jax.tree.map(np.array, getattr(fit, "eigenvalues", None))
        self.relative_bandwidth = jax.tree.map(float, getattr(fit, "relative_bandwidth", None))
        self.duan_li_bound = jax.tree.map(float, getattr(fit, "duan_li_bound", None))
        self.components = jax.tree.map(int, getattr(fit, "components", None))

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals, in columns "lower" and "upper": normal, or t for clusters."""
        half = self._critical_value(level) * self.std_errors
        return pd.DataFrame({"lower": self.coef - half, "upper": self.coef + half})

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """One row a coefficient, with term, part, coef, std_error, z, p, lower and upper."""
        linear = [] if self.linear_coef is None else list(self.linear_coef.index)
        count = len(self.coef) - len(linear)
        labels = {"term": [*self.coef.index[:count], *linear]}
        labels["part"] = ["index"] * count + ["linear"] * len(linear)
        columns = [self.coef, self.std_errors, self.z_values, self.p_values, self.conf_int(level)]
        return pd.DataFrame(labels).join(pd.concat(columns, axis=1).reset_index(drop=True))

    def to_latex(self) -> str:
        """The table of coefficients as a `tabular`, for the booktabs package."""
        return latex(estimate_cells(self))

    def plot(self, panels: str | Sequence[str] = tuple(PANELS)) -> Any:
        """A matplotlib figure of any of "link", "coefficients", "residuals" and "bandwidth"."""
        return draw_fit(self, self._fit, self._design, panels)

    def summary(self) -> Shown:
        """The table of coefficients, with the fit's vital figures and any warnings."""
        return render(self, self._design, self._is_method_chosen)

    def predict(self, data: Any = None) -> pd.Series:
        """Estimate the mean response for each row of `data`, or for the rows fitted.

        A row with a missing covariate gets NaN. Rows beyond the fitted range of the index or of
        a spline term draw a `FitWarning` that names them.
        """
        return self._at_rows(prediction.predict, data, [self._design.response]).iloc[:, 0]

    def predict_index(self, data: Any = None) -> pd.Series:
        """Like `predict`, the index itself, on the axis of `link_bands`."""
        return self._at_rows(lambda fit, x, y, at: fit.index_at(at), data, ["index"]).iloc[:, 0]

    def conditional_density(self, values: Any, data: Any = None) -> pd.DataFrame:
        """Like `predict`, an `sml` fit's density at these values of the response, one a column."""
        values = np.atleast_1d(values)
        return self._at_rows(partial(prediction.conditional_density, values=values), data, values)

    def conditional_quantiles(self, levels: Any, data: Any = None) -> pd.DataFrame:
        """Like `predict`, an `sml` fit's quantiles at these levels, one a column."""
        levels = np.atleast_1d(levels)
        return self._at_rows(partial(prediction.conditional_quantiles, levels=levels), data, levels)

    def marginal_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each variable's average effect on the mean response, through every term built from it.

        A factor's levels are compared with its first, and a two-valued number's values with each
        other; otherwise it is the slope.
        """
        errors = choose_errors(self._fit, self.covariance_kind, None)
        with jax.enable_x64(True):
            critical = self._critical_value(level)
            table, caveats = effects_table(self._fit, self._design, errors, critical)
        for message in caveats:
            _warn(message, 3)
        return table

    def link_bands(self, at: Any = None, level: float = 0.95, key: Any = None) -> pd.DataFrame:
        """The link and its confidence bands, by value of the index; see `jaxsim.link_bands`."""
        bands = self._call(
            link_bands, at=at, level=level, kind=self.covariance_kind, key=as_key(key)
        )
        columns = dataclasses.asdict(jax.device_get(bands))
        return pd.DataFrame(columns).set_index("index").rename(columns={"std_errors": "std_error"})

    def wald_test(self, hypothesis: str | Sequence[str]) -> Test:
        """Test "a = 2*b, c = 0", or that a coefficient, term or variable of this name is 0.

        A list is tested jointly.
        """
        groups = self._design.encoding.columns_of if self.params is None else {}
        if isinstance(self._fit, PartialFit):  # A variable may have a coefficient in each part.
            columns, is_free = self._fit.entries % len(self._design.names), self.std_errors.notna()
            groups = {
                name: np.flatnonzero(np.isin(columns, own) & is_free).tolist()
                for name, own in groups.items()
            }
        matrix, value = restrictions(hypothesis, list(self.coef.index), groups)
        if not 0 < len(matrix) < len(self.coef) + (self.params is not None):
            raise DataError(
                f"{hypothesis!r} restricts {len(matrix)} of {len(self.coef)} coefficients. Only "
                "ratios are identified, so a test must restrict some and leave one free."
            )
        test = jax.tree.map(float, self._call(wald_test, matrix, value, kind=self.covariance_kind))
        if np.isnan(test.statistic):
            raise DataError(
                f"{hypothesis!r} cannot be tested: it repeats itself, restates the chart, "
                "involves a parameter that is not identified, or needs more clusters."
            )
        return test

    def test(self, name: str = "stute_zhu", **options: Any) -> Verdict:
        """Test the model itself. The result prints as a statistic, a p-value and their meaning.

        Args:
            name: "stute_zhu", "fan_li" or "cylinder" for whether one index is enough; "dimension";
                "link", or "linear", "logit", "probit" or "log", for whether that model would do.
            **options: Those of `jaxsim.stute_zhu_test` and its like. `term` may be a formula's
                terms, such as "age:educ + I(age**2)". Here "dimension" permutes by default.
        """
        return run_test(self._fit, self._design, name, options)

    def bootstrap(
        self,
        draws: int = 199,
        *,
        kind: str | None = None,
        key: Any = None,
        progress: bool | None = None,
    ) -> BootstrapResults:
        """Refit resampled data; see `jaxsim.bootstrap`.

        By default a progress bar shows in a terminal or a notebook.
        """
        kind = kind or ("cluster" if self.covariance_kind == "clustered" else "pairs")
        record = self._call(bootstrap, draws=draws, kind=kind, key=as_key(key), progress=progress)
        with jax.enable_x64(True):
            coef: Any = np.where(self.std_errors.isna(), np.nan, record.coef)  # Not identified.
            results = BootstrapResults(dataclasses.replace(record, coef=coef), self.coef.index)
        if unfinished := int(np.sum(results.status == Status.NOT_CONVERGED)):
            _warn(f"{unfinished} of {draws} refits did not converge. Raise `max_steps`.", 3)
        if results.failures:
            cause = Status(int(results.status.max())).name
            _warn(
                f"{results.failures} of {draws} draws have no estimate ({cause}) and are left "
                "out. A rare level that some draws miss is the usual cause; merge it.",
                3,
            )
        return results

    def plot_path(self) -> Any:
        """A matplotlib figure of the penalised coefficients against λ; see its `savefig`."""
        if not isinstance(self._fit, PartialFit) or self.path is None:
            raise ValueError("Only 'select_structure' and 'select_variables' have a path.")
        return draw_path(self._fit, self._design.names)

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
        for name in ("coef", "std_errors", "z_values", "p_values"):
            fields[name] = getattr(self, name).to_dict()
        names = "n dropped trimmed clusters bandwidth response_bandwidth criterion linear_criterion"
        fields |= {name: getattr(self, name) for name in [*names.split(), "warnings"]}
        if self.directions is not None:
            fields["directions"] = list(self.directions.to_dict().values())
            names = "eigenvalues relative_bandwidth duan_li_bound components"
            fields |= {name: np.asarray(getattr(self, name)).tolist() for name in names.split()}
        if self.groups is not None and self.linear_coef is not None:
            fields |= {"linear_coef": self.linear_coef.to_dict(), "groups": self.groups.to_dict()}
            fields["lambdas"] = self.lambdas
        return without_nan(fields)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a function of the core that follows a fit."""
        with jax.enable_x64(True):
            return function(
                self._fit, pad(self._design.x), pad(self._design.y), *arguments, **options
            )

    def _critical_value(self, level: float) -> float:
        check_level(level)
        if self._freedom is None:  # Spares every summary a compilation.
            return NormalDist().inv_cdf((1 + level) / 2)
        with jax.enable_x64(True):
            return float(critical_value(level, self._freedom))

    @cached_property
    def _index_range(self) -> tuple[float, float]:
        seen = np.asarray(_centred_index(self._fit, pad(self._design.x)))[: self.n]
        slack = 1e-6 * self.bandwidth
        return seen.min() - slack, seen.max() + slack

    def _at_rows(self, function: Callable[..., Any], data: Any, columns: Any) -> pd.DataFrame:
        at, complete, labels, messages = self._design.new_rows(data)
        values = np.full((len(labels), len(columns)), np.nan)
        if len(at):
            with jax.enable_x64(True):
                padded, (low, high) = pad(at), self._index_range
                found = self._call(function, at=padded), _centred_index(self._fit, padded)
            fitted, index = (np.asarray(array)[: len(at)] for array in found)
            values[complete] = fitted.reshape(len(at), -1)
            if (outside := np.flatnonzero(complete)[(index < low) | (index > high)]).size:
                messages.append(
                    f"Extrapolation: the index of {len(outside)} of {len(at)} rows is outside the "
                    f"range that was fitted, where the link is unknown ({where(labels, outside)})."
                )
        for message in messages:
            _warn(message, 4)
        return pd.DataFrame(values, labels, columns)


@jax.jit
def _centred_index(fit: Fit, x: Any) -> Any:
    return fit.centred_index(x)


def without_nan(value: Any) -> Any:
    """Put None, which JSON has, for numbers that are not finite."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def _warn(message: str, depth: int) -> None:
    warnings.warn(message, FitWarning, stacklevel=depth)

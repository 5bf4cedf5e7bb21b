"""What `jaxsim.fit` returns."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.core.arrays import check_choice
from jaxsim.core.errors import DataError, FitWarning
from jaxsim.core.status import Status
from jaxsim.estimators.fits import IndexFit, PartialFit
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
from jaxsim.inference.curves import covariate_sd, criterion_curve, row_curve
from jaxsim.inference.distributions import check_level
from jaxsim.inference.resampling import bootstrap
from jaxsim.inference.wald import Test, wald_test
from jaxsim.reports.estimates import Estimates
from jaxsim.reports.fit_figure import FACTORS, PANELS, Scene, draw_fit
from jaxsim.reports.markup import Shown, latex
from jaxsim.reports.path_figure import draw_path
from jaxsim.reports.summary import estimate_cells, render


class Results(Estimates):
    """A fitted single-index model, with the rows it was fitted to.

    Attributes:
        coef, std_errors: Series by covariate, in the chart asked for.
        z_values, p_values, df: Series by covariate, always from the standard chart. Each z is
            referred to Student's t on its own `df`.
        covariance: That of `coef`, as a frame; `covariance_kind` says which.
        params: With an `index_fn`, its fitted parameters as a pytree.
        response, variables: The response's name, and for each column that a prediction needs, its
            levels, or None if it holds numbers.
        n, dropped, trimmed: Rows fitted, dropped for a missing value, and trimmed.
        outliers: Rows that counted less, or not at all, for an outlier among their covariates.
        clusters: How many, or None.
        edf: The spline link's effective degrees of freedom; None if the link is a kernel's.
        bandwidth: In the units of the index. With a spline link, that of the equivalent kernel.
        history: With `history=True`, the optimiser's `History`.
        response_bandwidth: For `sml`, in the units of the response.
        criterion: The leave-one-out loss, as in an `IndexFit`.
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

    Example:
        >>> print(jaxsim.fit("y ~ a + b + c", frame).conf_int().round(2).loc["a"].tolist())
        [0.81, 0.83]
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
        names = pd.Index(coefficient_names(design, analysis.fit))
        super().__init__(formula, design, names, *analysis[:4], concerns, covariance_kind)
        self._fit, self._is_method_chosen = analysis.fit, is_method_chosen

    def to_latex(self) -> str:
        """The table of coefficients as a `tabular`, for the booktabs package."""
        return latex(estimate_cells(self))

    def plot(self, panels: str | Sequence[str] = tuple(PANELS)) -> Any:
        """A matplotlib figure of any of "link", "coefficients", "residuals" and "bandwidth"."""
        panels = [panels] if isinstance(panels, str) else list(panels)
        for panel in panels or [""]:
            check_choice("panels", panel, PANELS)
        rows = [np.asarray(part)[: self.n] for part in self._call(row_curve)]
        scene = Scene(self, self._design, np.asarray(self._call(covariate_sd)), rows)
        if "link" in panels and not self.spec.is_extended:
            tail = np.clip(20 / self.n, 0.001, 0.05)
            low, high = np.quantile(rows[0], [tail, 1 - tail])
            scene.bands = self.link_bands(np.linspace(low, high, 101))
        if "bandwidth" in panels:
            scene.criteria = np.asarray(self._call(criterion_curve, FACTORS))
        return draw_fit(scene, panels)

    def summary(self) -> Shown:
        """The table of coefficients, with the fit's vital figures and any warnings."""
        return render(self, self._design, self._is_method_chosen)

    def predict(self, data: Any = None) -> pd.Series:
        """Estimate the mean response for each row of `data`, or for the rows fitted.

        A row with a missing covariate gets NaN. Rows beyond the fitted range of the index or of
        a spline term draw a `FitWarning` that names them.
        """
        return self._at_rows(self._fit.predict, data, [self._design.response]).iloc[:, 0]

    def predict_index(self, data: Any = None) -> pd.Series:
        """Like `predict`, the index itself, on the axis of `link_bands`."""
        return self._at_rows(self._fit.index_at, data, ["index"]).iloc[:, 0]

    def conditional_density(self, values: Any, data: Any = None) -> pd.DataFrame:
        """Like `predict`, an `sml` fit's density at these values of the response, one a column."""
        values = np.atleast_1d(values)
        return self._at_rows(
            lambda at: self._call(prediction.conditional_density, values, at=at), data, values
        )

    def conditional_quantiles(self, levels: Any, data: Any = None) -> pd.DataFrame:
        """Like `predict`, an `sml` fit's quantiles at these levels, one a column."""
        levels = np.atleast_1d(levels)
        return self._at_rows(
            lambda at: self._call(prediction.conditional_quantiles, levels, at=at), data, levels
        )

    def marginal_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each variable's average effect on the mean response, through every term built from it.

        A factor's levels are compared with its first, and a two-valued number's values with each
        other; otherwise it is the slope.
        """
        check_level(level)
        errors = choose_errors(self._fit, self.covariance_kind, None)
        with jax.enable_x64(True):
            table, caveats = effects_table(self._fit, self._design, errors, level)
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
                found = function(padded), _centred_index(self._fit, padded)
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
def _centred_index(fit: IndexFit, x: Any) -> Any:
    return fit.centred_index(x)


def _warn(message: str, depth: int) -> None:
    warnings.warn(message, FitWarning, stacklevel=depth)

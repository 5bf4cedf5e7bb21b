"""From the arguments of `jaxsim.fit` to those of the compiled analysis, and back to results."""

import dataclasses
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxsim import families
from jaxsim.core.arrays import as_trim, check_choice, check_positive
from jaxsim.core.errors import DataError
from jaxsim.core.status import Status
from jaxsim.core.text import listing
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.registry import METHODS, default_method
from jaxsim.estimators.signatures import check_options
from jaxsim.formula.design import Design, build_design
from jaxsim.formula.parsing import has_linear_part
from jaxsim.formula.per_row import take_per_row
from jaxsim.frontend import diagnosis
from jaxsim.frontend.analysis import Analyser, Analysis, Settings, as_key, pad
from jaxsim.frontend.results import Results
from jaxsim.inference.covariance import KINDS

_TRACED = ("start", "relative_bandwidth", "start_bandwidth", "key", "trim", "support")


@dataclasses.dataclass(frozen=True)
class Request:
    """What was asked for, whatever the data."""

    formula: str
    method: str | None
    covariance: str
    per_row: dict[str, Any]
    options: dict[str, Any]
    reserved: tuple[str, ...] = ()  # Further columns that "." leaves out.
    is_method_chosen: bool = False  # For the user, by the response.

    @classmethod
    def of(
        cls, formula: str, method: str | None, covariance: str | None, options: dict[str, Any]
    ) -> "Request":
        """Check the options, and sort out those that have one value a row."""
        if method is None and has_linear_part(formula):
            method = "plsim"
        if method is None and options.get("family") is not None:
            method = default_method(options["family"], False)
        check_choice("method", method or "sls", METHODS)
        check_options(METHODS[method or "sls"].fit_fn, options)
        options = {name: value for name, value in options.items() if value is not None}
        if options.keys() & {"z", "linear"}:
            raise TypeError(
                "`z` and `linear` are for arrays. Here every covariate goes in the formula, with "
                "any linear ones after '|'."
            )
        per_row = take_per_row(options)
        if "index_fn" not in options:
            options.setdefault("chart", "standard")
        covariance = covariance or ("clustered" if "cluster" in per_row else "robust")
        check_choice("covariance", covariance, KINDS)
        return cls(formula, method, covariance, per_row, options)

    def design(self, data: Any) -> Design:
        """Evaluate the formula, and refuse what plainly cannot be fitted."""
        design = build_design(self.formula, data, self.per_row, self.reserved)
        may_be_constant = "index_fn" in self.options or bool(self.options.get("drop_collinear"))
        diagnosis.check_design(
            design, may_be_constant=may_be_constant, may_be_wide=self.method == "pls"
        )
        return design

    def with_method(self, design: Design) -> "Request":
        """Choose the method, or its family, if the user did not."""
        is_open = self.method not in (None, "m_estimate") and self._takes("family")
        if is_open and design.is_two_valued and "family" not in self.options:
            options = self.options | {"family": "bernoulli"}
            return dataclasses.replace(self, options=options, is_method_chosen=True)
        if self.method is not None:
            return self
        method = default_method(None, design.is_two_valued)
        return dataclasses.replace(self, method=method, is_method_chosen=design.is_two_valued)

    def job(self, design: Design) -> "Job":
        """Pad the arrays, checking now what cannot be checked once they are traced."""
        assert self.method is not None
        options = dict(self.options)
        if design.linear:
            if not self._takes("linear"):
                raise DataError(
                    f"Method {self.method!r} takes no terms after '|'. Write '+' in its place, or "
                    "use 'plsim' or 'select_variables'."
                )
            options["linear"] = design.linear
        name = "bernoulli" if self.method == "klein_spady" else options.get("family", "gaussian")
        family = families.as_family(name)
        if family is families.bernoulli and (
            self.is_method_chosen or not family.accepts(design.y).all()
        ):
            design = design.as_binary()
        diagnosis.check_response(design, family)
        arrays = {name: options.pop(name) for name in _TRACED if name in options}
        if isinstance(options.get("family"), families.Family):
            arrays["family"] = options.pop("family")
        if "key" in arrays:
            arrays["key"] = as_key(arrays["key"])
        if "support" in arrays:
            arrays["support"] = np.asarray(arrays["support"])
        if "trim" in arrays:
            with jax.enable_x64(True):
                arrays["trim"] = as_trim(arrays["trim"], len(design.y))
        for name in arrays.keys() & {"relative_bandwidth", "start_bandwidth"}:
            check_positive(name, arrays[name])
        if isinstance(arrays.get("start"), str):
            options["start"] = arrays.pop("start")
        elif "start" in arrays and "index_fn" not in options:
            arrays["start"] = _start(
                arrays["start"], np.delete(design.names, design.linear).tolist()
            )
        per_row = jax.tree.map(pad, {"weights": np.ones_like(design.y), **design.per_row})
        settings = Settings(self.method, self.covariance, tuple(sorted(options.items())))
        return Job(self, design, pad(design.x), pad(design.y), per_row, arrays, settings)

    def run(self, data: Any, analyser: Analyser) -> Results:
        """Fit, through the given stand-in for `analyse`, and without issuing warnings."""
        design = self.design(data)
        job = self.with_method(design).job(design)
        with jax.enable_x64(True):
            analysis = analyser(job.x, job.y, job.per_row | job.arrays, job.settings)
        return job.results(jax.device_get(analysis))

    def _takes(self, option: str) -> bool:
        return METHODS[self.method or "sls"].takes(option)


class Job(NamedTuple):
    """One analysis, ready to run."""

    request: Request
    design: Design
    x: np.ndarray
    y: np.ndarray
    per_row: dict[str, np.ndarray]
    arrays: dict[str, Any]
    settings: Settings

    def results(self, analysis: Analysis) -> Results:
        """Raise if there is no estimate."""
        request, design = self.request, self.design
        diagnosis.check_status(design, Status(int(analysis.fit.status)))
        concerns = diagnosis.concerns(design, analysis)
        return Results(
            request.formula,
            design,
            analysis,
            concerns,
            request.covariance,
            request.is_method_chosen,
        )


def _start(start: Any, names: list[str]) -> np.ndarray:
    """Starting values in the order of the covariates, matched by name if they have names."""
    if isinstance(start, Results):  # Without any linear part.
        linear = 0 if start.linear_coef is None else len(start.linear_coef)
        start = start.coef.iloc[: len(start.coef) - linear]
    start = start.coef if isinstance(start, IndexFit) else start
    if isinstance(start, dict | pd.Series):
        if set(start.keys()) != set(names):
            raise DataError(f"`start` must name exactly the covariates {listing(names)}.")
        start = [start[name] for name in names]
    return np.asarray(start, dtype=float)

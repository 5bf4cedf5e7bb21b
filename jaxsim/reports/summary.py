"""Results as text."""

import math
import textwrap

import numpy as np
import pandas as pd

from jaxsim.core.text import listing
from jaxsim.estimators.registry import METHODS
from jaxsim.estimators.smoothers import Spline
from jaxsim.formula.design import Design
from jaxsim.reports.estimates import Estimates
from jaxsim.reports.markup import Shown, aligned, shown

_SCALES = {
    "standard": "the index has standard deviation 1",
    "sphere": "the coefficients have norm 1; z and p are the standard chart's",
    "first": "the first coefficient is 1; z and p are the standard chart's",
    None: "that of index_fn",
}
_ERRORS = {
    "robust": "Standard errors are robust to heteroskedasticity; p-values use Student's t.",
    "clustered": "Standard errors are clustered; p-values and intervals use Student's t.",
    "model": "Standard errors are model-based: they take the variance function to be right.",
}
_ONE_COVARIATE = "With one covariate the scale fixes the coefficient; only the link is estimated."
_FEW_DF = 5
_EIGENVALUES = 6  # Shown, at most.
_LINEAR_SCALES = ("", ", in log mean", ", in log odds")
_GROUP_TITLES = {
    "both": "In both",
    "index": "Index only",
    "linear": "Linear only",
    "irrelevant": "Not selected",
}
_HEADINGS = {"std_error": "std error", "lower": "[2.5%", "upper": "97.5%]"}
_STYLES = {"std_error": "#.3g", "z": ".1f", "p": ".3f", "extrapolated": ".1%"}


def render(results: Estimates, design: Design, is_method_chosen: bool) -> Shown:
    """The whole summary."""
    spec, family = results.spec, results.family
    method = METHODS[spec.method].title + ", unrefined" * (
        not getattr(spec.direct, "refine", spec.refine)
    )
    sizes = "".join(f", size {v:.3g}" for v in family.params if family.name == "negative_binomial")
    smoother = ("Nadaraya-Watson", "local linear")[spec.degree]
    bandwidth = f"{results.bandwidth:.3g} ({spec.kernel} kernel, {smoother})"
    is_kernel = spec.parts.smoother != Spline()
    if (second := results.response_bandwidth) is not None:
        bandwidth += f"; {second:.3g} for the response" if second else "; the response is discrete"
    facts = {
        "Formula": results.formula,
        "Method": is_method_chosen
        and spec.method == "klein_spady"
        and "Klein-Spady, because the response has two values",
        "Family": METHODS[spec.method].takes("family") and family.name + sizes,
        "Response": design.coding,
        "Rows": _rows(results, design),
        "Scale": _SCALES[spec.chart]
        + ", outliers aside" * (spec.chart == "standard" and results.outliers > 0),
        "Penalty": _penalty(results),
        **_direct_facts(results),
        "Link": results.edf is not None
        and f"penalised spline, {results.edf:.1f} degrees of freedom",
        "Bandwidth": is_kernel and bandwidth,
    } | _criteria(results)
    title, width = f"Single-index model: {method}", max(map(len, facts)) + 2
    tables = [[[name, str(fact)] for name, fact in facts.items() if fact], estimate_cells(results)]
    lines = [title, "", *(f"{name:<{width}}{fact}" for name, fact in tables[0])]
    lines += ["", *(line.rstrip() for line in aligned(tables[1])), ""]
    if results.groups is not None and results.path is not None:
        members = {g: ", ".join(results.groups.index[results.groups == g]) for g in _GROUP_TITLES}
        tables.append([[_GROUP_TITLES[group], text] for group, text in members.items() if text])
        for label, text in tables[-1]:
            lines += textwrap.wrap(
                text, 88, initial_indent=f"{label:<14}", subsequent_indent=" " * 14
            )
        lines.append("")
    notes = []
    if results.directions is not None and results.directions.shape[1] > 1:
        tables.append(cells(results.directions.add_prefix("direction "), is_by_covariate=True))
        lines += [*aligned(tables[-1]), ""]
        notes.append("All else is of the first direction.")
    is_lone = len(design.names) == 1 and spec.index_fn is None
    notes.append(_ONE_COVARIATE if is_lone else _ERRORS[results.covariance_kind])
    notes += [
        "They take the groups as known. A covariate that was not selected may still matter."
    ] * (spec.penalty is not None)
    if len(few := results.df.index[results.df < _FEW_DF]):
        notes.append(
            f"Few rows or clusters decide the error of {listing(few)}: t has under {_FEW_DF} "
            "degrees of freedom, so p is larger than z suggests."
        )
    notes += [f"Warning: {message}" for message in results.warnings]
    lines += [line for note in notes for line in textwrap.wrap(note, 88)]
    return shown(lines, title, tables, notes)


def table(frame: pd.DataFrame, *, is_by_covariate: bool = False) -> list[str]:
    """The lines of `cells`."""
    return aligned(cells(frame, is_by_covariate=is_by_covariate))


def cells(frame: pd.DataFrame, *, is_by_covariate: bool = False) -> list[list[str]]:
    """A table of estimates and 95% intervals, or one with a column a covariate, as text."""
    styles, headings = ({}, {}) if is_by_covariate else (_STYLES, _HEADINGS)

    def cell(value: float | str, style: str) -> str:
        if isinstance(value, str):
            return value
        return format(value, style) if math.isfinite(value) else ""

    columns = [["", *(cell(label, "#.4g") for label in frame.index)]]
    for name, values in frame.items():
        style = styles.get(str(name), "#.4g")
        columns.append([headings.get(str(name), str(name)), *(cell(v, style) for v in values)])
    return [list(row) for row in zip(*columns, strict=True)]


def estimate_cells(results: Estimates) -> list[list[str]]:
    """The coefficients; for a partially linear fit, those that are not 0, by part."""
    frame = results.tidy().set_index("term")
    if not results.spec.columns:
        return cells(frame.drop(columns="part"))
    frame = frame[frame.coef != 0].rename(lambda term: f"  {term}")
    header, *rows = cells(frame.drop(columns="part"))
    split, blanks = int((frame.part == "index").sum()), [""] * (len(header) - 1)
    linear = [[f"Linear part{_LINEAR_SCALES[results.family.bounds]}", *blanks], *rows[split:]]
    return [header, ["Index", *blanks], *rows[:split], *linear * (split < len(rows))]


def _penalty(results: Estimates) -> str:
    lambdas = (results.lambdas or ())[: 1 + bool(results.spec.columns and results.spec.columns[1])]
    return "".join(
        [results.spec.penalty or "", *(f", λ{k} = {v:.3g}" for k, v in enumerate(lambdas, 1))]
    )


def _direct_facts(results: Estimates) -> dict[str, str]:
    values = results.eigenvalues
    facts = {
        "Eigenvalues": None
        if values is None
        else np.where(abs(values) > 1e-12 * abs(values[0]), values, 0),
        "Duan-Li bound on sin²": results.duan_li_bound,
        "Components": results.components,
        "Relative bandwidth": results.relative_bandwidth,
    }
    return {
        name: ", ".join(f"{value:.3g}" for value in np.ravel(values)[:_EIGENVALUES])
        for name, values in facts.items()
        if values is not None
    }


def rival_name(results: Estimates) -> str:
    """The model that `linear_criterion` is of."""
    if results.response_bandwidth is not None:
        return "normal linear"
    return ("linear", "log-linear", "logit")[results.family.bounds]


def _criteria(results: Estimates) -> dict[str, str]:
    family, is_density = results.family, results.response_bandwidth is not None
    if math.isnan(results.criterion):
        return {}
    name = "MSE" if family.is_gaussian and not is_density else "loss"
    rival = rival_name(results)
    text = f"{results.criterion:.4g}" + ", leaving out clusters" * bool(results.clusters)
    text += ", with the estimated weights" * (results.spec.method == "efficient_sls")
    if math.isfinite(results.linear_criterion):
        text += f" ({rival} model: {results.linear_criterion:.4g})"
    return {f"Leave-one-out {name}": text}


def _rows(results: Estimates, design: Design) -> str:
    text = f"{results.n}" + ", weighted" * ("weights" in design.per_row)
    if results.clusters:
        text += f", in {results.clusters} clusters"
    if results.trimmed:
        text += f"; {results.trimmed} trimmed"
    if design.dropped:
        columns = ", ".join(f"{name}: {count}" for name, count in design.missing.items())
        text += f"; {design.dropped} dropped for missing values ({columns})"
    if design.weightless:
        text += f"; {design.weightless} of weight 0 left out"
    return text

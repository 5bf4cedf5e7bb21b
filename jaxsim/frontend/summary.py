"""Results as plain text."""

import math
import textwrap
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from jaxsim.estimators.registry import METHODS
from jaxsim.estimators.signatures import option_names
from jaxsim.frontend.design import Design
from jaxsim.text import printable

if TYPE_CHECKING:
    from jaxsim.frontend.results import Results

_SCALES = {
    "standard": "the index has standard deviation 1",
    "sphere": "the coefficients have norm 1; z and p are the standard chart's",
    "first": "the first coefficient is 1; z and p are the standard chart's",
    None: "that of index_fn",
}
_ERRORS = {
    "robust": "Standard errors are robust to heteroskedasticity.",
    "clustered": "Standard errors are clustered; p-values and intervals use Student's t.",
    "model": "Standard errors are model-based: they take the variance function to be right.",
}
_EIGENVALUES = 6  # Shown, at most.
_LINEAR_SCALES = ("", ", in the log of the mean", ", in the log odds")
_GROUP_TITLES = {
    "both": "In both",
    "index": "Index only",
    "linear": "Linear only",
    "irrelevant": "Irrelevant",
}
_HEADINGS = {"std_error": "std error", "lower": "[2.5%", "upper": "97.5%]"}
_STYLES = {"std_error": "#.3g", "z": ".1f", "p": ".3f", "extrapolated": ".1%"}


def render(results: "Results", design: Design, is_method_chosen: bool) -> str:
    """The whole summary."""
    spec, family = results.spec, results.family
    method = METHODS[spec.method].title + ", unrefined" * (
        not getattr(spec.recipe, "refine", spec.refine)
    )
    sizes = "".join(f", size {v:.3g}" for v in family.params if family.name == "negative_binomial")
    smoother = ("Nadaraya-Watson", "local linear")[spec.degree]
    bandwidth = f"{results.bandwidth:.3g} ({spec.kernel} kernel, {smoother})"
    if (second := results.response_bandwidth) is not None:
        bandwidth += f"; {second:.3g} for the response" if second else "; the response is discrete"
    facts = {
        "Formula": results.formula,
        "Method": is_method_chosen
        and spec.method == "klein_spady"
        and "Klein-Spady, because the response has two values",
        "Family": "family" in option_names(METHODS[spec.method].fit_fn) and family.name + sizes,
        "Response": design.coding,
        "Rows": _rows(results, design),
        "Scale": _SCALES[spec.chart],
        "Penalty": _penalty(results),
        **_direct_facts(results),
        "Bandwidth" if spec.recipe is None else "Link's bandwidth": bandwidth,
    } | _criteria(results)
    width = max(map(len, facts)) + 2
    lines = [f"Single-index model: {method}", ""]
    lines += [f"{name:<{width}}{fact}" for name, fact in facts.items() if fact]
    columns = [results.coef, results.std_errors, results.z_values, results.p_values]
    estimates = pd.concat([*columns, results.conf_int()], axis=1)
    lines += ["", *(table(estimates) if spec.parts is None else _by_part(results, estimates)), ""]
    if results.directions is not None and results.directions.shape[1] > 1:
        frame = results.directions.add_prefix("direction ")
        lines += [*table(frame, is_by_covariate=True), "", "All else is of the first direction."]
    if len(design.names) == 1 and spec.index_fn is None:
        lines.append(
            "With one covariate the scale fixes the coefficient; only the link is estimated."
        )
    else:
        lines.append(_ERRORS[results.covariance_kind])
    if spec.penalty is not None:
        lines.append("They take the groups as known.")
    for message in results.warnings:
        lines += textwrap.wrap(f"Warning: {message}", 88)
    return "\n".join(map(printable, lines))


def table(frame: pd.DataFrame, *, is_by_covariate: bool = False) -> list[str]:
    """The lines of a table of estimates and 95% intervals, or of one with a column a covariate."""
    styles, headings = ({}, {}) if is_by_covariate else (_STYLES, _HEADINGS)

    def cell(value: float | str, style: str) -> str:
        if isinstance(value, str):
            return printable(value)
        return format(value, style) if math.isfinite(value) else ""

    columns = [["", *(cell(label, "#.4g") for label in frame.index)]]
    for name, values in frame.items():
        style = styles.get(str(name), "#.4g")
        columns.append(
            [printable(headings.get(str(name), str(name))), *(cell(v, style) for v in values)]
        )
    widths = [max(map(len, column)) for column in columns]
    return [
        row[0].ljust(widths[0])
        + "".join(text.rjust(width + 3) for text, width in zip(row[1:], widths[1:], strict=True))
        for row in zip(*columns, strict=True)
    ]


def _by_part(results: "Results", estimates: pd.DataFrame) -> list[str]:
    """The table of coefficients that are not 0, under a heading for each part; then any groups."""
    assert results.groups is not None
    assert results.linear_coef is not None
    count = len(estimates) - len(results.linear_coef)
    labels = [*estimates.index[:count], *results.linear_coef.index]
    kept = (estimates.coef != 0).to_numpy()
    header, *rows = table(estimates.set_axis([f"  {label}" for label in labels])[kept])
    split, scale = int(kept[:count].sum()), _LINEAR_SCALES[_bounds(results)]
    lines = [header, "Index", *rows[:split]]
    lines += [f"Linear part{scale}", *rows[split:]] * (split < len(rows))
    if results.path is not None:
        lines.append("")
        for group, title in _GROUP_TITLES.items():
            members = ", ".join(results.groups.index[results.groups == group])
            lines += textwrap.wrap(
                members, 88, initial_indent=f"{title:<13}", subsequent_indent=" " * 13
            )
    return lines


def _penalty(results: "Results") -> str:
    lambdas = (results.lambdas or ())[: 1 + bool(results.spec.parts and results.spec.parts[1])]
    return "".join(
        [results.spec.penalty or "", *(f", λ{k} = {v:.3g}" for k, v in enumerate(lambdas, 1))]
    )


def _bounds(results: "Results") -> int:
    return math.isfinite(results.family.lower) + math.isfinite(results.family.upper)


def _direct_facts(results: "Results") -> dict[str, str]:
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


def _criteria(results: "Results") -> dict[str, str]:
    family, is_density = results.family, results.response_bandwidth is not None
    name = "MSE" if family.is_gaussian and not is_density else "loss"
    rival = "normal linear" if is_density else ("linear", "log-linear", "logit")[_bounds(results)]
    text = f"{results.criterion:.4g}" + ", leaving out clusters" * bool(results.clusters)
    text += ", with the estimated weights" * (results.spec.method == "efficient_sls")
    if math.isfinite(results.linear_criterion):
        text += f" ({rival} model{', leaving out rows' * bool(results.clusters)}: "
        text += f"{results.linear_criterion:.4g})"
    return {f"Leave-one-out {name}": text}


def _rows(results: "Results", design: Design) -> str:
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

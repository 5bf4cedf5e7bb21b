"""Results as plain text."""

import math
import textwrap
from typing import TYPE_CHECKING

from jaxsim.estimators.registry import METHODS
from jaxsim.frontend.design import Design
from jaxsim.frontend.errors import printable

if TYPE_CHECKING:
    from jaxsim.frontend.results import Results

_SCALES = {
    "standard": "the index has standard deviation 1",
    "sphere": "the coefficients have norm 1; z and p are the standard chart's",
    "first": "the first coefficient is 1; z and p are the standard chart's",
}


def render(results: "Results", design: Design) -> str:
    """The whole summary."""
    spec, linear = results.spec, results.linear_criterion
    smoother = ("Nadaraya-Watson", "local linear")[spec.degree]
    facts = {
        "Formula": results.formula,
        "Response": design.coding,
        "Rows": _rows(design),
        "Scale": _SCALES[spec.chart],
        "Bandwidth": f"{results.bandwidth:.3g} ({spec.kernel} kernel, {smoother})",
        "Leave-one-out MSE": f"{results.criterion:.4g} (linear model: {linear:.4g})",
    }
    lines = [
        f"Single-index model: {METHODS[spec.method].title}" + ", unrefined" * (not spec.refine),
        "",
    ]
    lines += [f"{name:<19}{fact}" for name, fact in facts.items() if fact]
    lines += ["", *_table(results), ""]
    if len(design.names) == 1:
        lines.append(
            "With one covariate the scale fixes the coefficient; only the link is estimated."
        )
    else:
        lines.append("Standard errors are robust to heteroskedasticity.")
    for message in results.warnings:
        lines += textwrap.wrap(f"Warning: {message}", 88)
    return "\n".join(map(printable, lines))


def _rows(design: Design) -> str:
    text = f"{len(design.y)}" + ", weighted" * (design.weights is not None)
    if design.dropped:
        columns = ", ".join(f"{name}: {count}" for name, count in design.missing.items())
        text += f"; {design.dropped} dropped for missing values ({columns})"
    if design.weightless:
        text += f"; {design.weightless} of weight 0 left out"
    return text


def _table(results: "Results") -> list[str]:
    intervals = results.conf_int()
    columns = {
        "coef": (results.coef, "#.4g"),
        "std error": (results.std_errors, "#.3g"),
        "z": (results.z_values, ".1f"),
        "p": (results.p_values, ".3f"),
        "[2.5%": (intervals["lower"], "#.4g"),
        "97.5%]": (intervals["upper"], "#.4g"),
    }
    table = [["", *map(printable, results.coef.index)]]
    for title, (values, style) in columns.items():
        table.append([title, *(format(v, style) if math.isfinite(v) else "" for v in values)])
    widths = [max(map(len, column)) for column in table]
    return [
        row[0].ljust(widths[0])
        + "".join(cell.rjust(width + 3) for cell, width in zip(row[1:], widths[1:], strict=True))
        for row in zip(*table, strict=True)
    ]

"""Several fits side by side."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jaxsim.reports.estimates import Estimates
from jaxsim.reports.markup import Shown, aligned, latex, shown


class Comparison:
    """A table with one column a fit, and each standard error under its coefficient.

    Example:
        >>> table = jaxsim.compare({"plain": jaxsim.fit("y ~ a + b + c", frame)})
        >>> "plain" in table.to_latex()
        True
    """

    def __init__(self, fits: Mapping[Any, Estimates]) -> None:
        self._fits = dict(fits)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Each fit's `tidy` frame, one under another, after a column "fit" with its label."""
        frames = [fit.tidy(level) for fit in self._fits.values()]
        for label, frame in zip(self._fits, frames, strict=True):
            frame.insert(0, "fit", [label] * len(frame))
        return pd.concat(frames, ignore_index=True)

    def to_latex(self) -> str:
        """A `tabular`, for the booktabs package."""
        return latex(self._estimates(), self._facts())

    def summary(self) -> Shown:
        """The table as text."""
        estimates, facts = self._estimates(), self._facts()
        lines, notes = aligned([*estimates, *facts]), ["Standard errors are in brackets."]
        notes += [f"Warning, {k}: {text}" for k, fit in self._fits.items() for text in fit.warnings]
        lines = [*lines[: len(estimates)], "", *lines[len(estimates) :], "", *notes]
        return shown(lines, "Single-index models", [[*estimates, *facts]], notes)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html

    def _estimates(self) -> list[list[str]]:
        frames = [fit.tidy().set_index(["part", "term"]) for fit in self._fits.values()]
        keys = dict.fromkeys(key for frame in frames for key in frame.index)
        rows = [["", *map(str, self._fits)]]
        for key in sorted(keys, key=lambda key: key[0]):
            found = [f.loc[key] if key in f.index else None for f in frames]
            label = key[1] if key[0] == "index" else f"linear({key[1]})"
            rows.append([label, *("" if r is None else f"{r.coef:#.4g}" for r in found)])
            errors = [math.nan if r is None else r.std_error for r in found]
            rows.append(["", *(f"({e:#.3g})" if e > 0 else "" for e in errors)])
        return rows

    def _facts(self) -> list[list[str]]:
        facts = {
            "Response": lambda fit: fit.response,
            "Method": lambda fit: fit.spec.method,
            "Loss": lambda fit: "density" if fit.spec.method == "sml" else fit.family.name,
            "Chart": lambda fit: fit.spec.chart or "",
            "Errors": lambda fit: fit.covariance_kind,
            "Rows": lambda fit: str(fit.n),
            "Leave-one-out loss": lambda fit: f"{fit.criterion:.4g}",
            "Status": lambda fit: fit.status.name,
        }
        return [[name, *map(fact, self._fits.values())] for name, fact in facts.items()]


def compare(
    fits: Mapping[Any, Estimates] | Sequence[Estimates] | Estimates, *more: Estimates
) -> Comparison:
    """Set fits side by side.

    Args:
        fits: Results of `jaxsim.fit`: a dict by label, a list, or the first of several.
        *more: The rest of those.

    Returns:
        A `Comparison`.

    Example:
        >>> fits = [jaxsim.fit(formula, frame) for formula in ("y ~ a + b + c", "y ~ c + b + a")]
        >>> len(jaxsim.compare(fits).tidy())
        6
    """
    if isinstance(fits, Estimates | list | tuple):
        listed = [fits, *more] if isinstance(fits, Estimates) else [*fits, *more]
        fits, more = {f"({k})": fit for k, fit in enumerate(listed, 1)}, ()
    is_sound = isinstance(fits, Mapping) and all(isinstance(f, Estimates) for f in fits.values())
    if more or not is_sound or not fits:
        raise TypeError("`compare` takes results of `jaxsim.fit`: several, a list or a dict.")
    return Comparison(fits)  # type: ignore[arg-type]

"""What `jaxsim fit` does, once its arguments are parsed."""

import json
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from jaxsim.cli import extras, outputs
from jaxsim.cli.files import read_table
from jaxsim.cli.header import Reading
from jaxsim.core.arrays import check_choice
from jaxsim.core.errors import FitWarning
from jaxsim.formula.expressions import Use
from jaxsim.frontend.cache import analyse_once, later_programs
from jaxsim.frontend.groups import fit_groups
from jaxsim.frontend.jobs import Request


class Wanted(NamedTuple):
    """What is asked for besides the fit."""

    wald: list[str]
    tests: list[str]
    terms: list[str]
    effects: bool
    bands: bool
    bootstrap: int | None
    bootstrap_kind: str | None
    key: int | None

    def sections(self, results: Any) -> list[extras.Extra]:
        """Compute it."""
        found = [extras.wald(results, self.wald)] if self.wald else []
        if self.tests or self.terms:
            found.append(extras.tests(results, self.tests, self.terms, self.key))
        found += [extras.effects(results)] if self.effects else []
        found += [extras.bands(results, self.key)] if self.bands else []
        if self.bootstrap is not None:
            found.append(extras.bootstrap(results, self.bootstrap, self.bootstrap_kind, self.key))
        return found


class Files(NamedTuple):
    """What is read and written."""

    data: Path
    encoding: str
    sheet: str | None
    decimal: str | None
    new: Path | None
    new_sheet: str | None
    predictions: Path | None
    plot: Path | None
    plot_path: Path | None
    overwrite: bool

    def check(self) -> None:
        """Before any work."""
        if (self.new is None) != (self.predictions is None):
            raise ValueError("--predict NEW and --output FILE go together.")
        check_choice("--decimal", self.decimal or ".", (".", ","))
        if self.new_sheet is not None and self.new is None:
            raise ValueError("--predict-sheet needs --predict.")
        inputs = [self.data, *filter(None, [self.new])]
        for path in inputs:
            if not path.exists():
                raise ValueError(f"There is no file {path}.")
        kinds: list[tuple[Path | None, Any]] = [(self.predictions, outputs.TABLES)]
        kinds += [(path, outputs.PICTURES) for path in (self.plot, self.plot_path)]
        outputs.check_outputs([(p, kind) for p, kind in kinds if p], inputs, self.overwrite)

    def write(self, results: Any, decimal: str | None) -> None:
        """Make everything first, so that an error leaves no file."""
        pictures = [(self.plot, results.plot())] if self.plot else []
        pictures += [(self.plot_path, results.plot_path())] if self.plot_path else []
        if self.new is not None and self.predictions is not None:
            reading = Reading(
                levels=results.variables,
                encoding=self.encoding,
                sheet=self.new_sheet,
                decimal=self.decimal,
                likely_decimal=decimal,
            )
            rows = read_table(self.new, reading._replace(verbatim=True))
            predictions = results.predict(read_table(self.new, reading)).reindex(rows.index)
            if missing := int(predictions.isna().sum()):
                message = f"{missing} of {len(rows)} new rows have no prediction."
                warnings.warn(message, FitWarning, stacklevel=1)
            outputs.write_predictions(self.predictions, rows, predictions)
        for path, figure in pictures:
            outputs.write_picture(path, figure)


def run(
    request: Request, by: list[str], files: Files, wanted: Wanted, cache: bool, style: str
) -> tuple[str, list[str]]:
    """Fit and write; return the output in this style, and the warnings that it does not show."""
    if wanted.bootstrap_kind is not None and wanted.bootstrap is None:
        raise ValueError("--bootstrap-kind needs --bootstrap and a number of draws.")
    has_sections = any(wanted._replace(key=None))
    if by and (has_sections or files.plot or files.plot_path):
        raise ValueError("With --by, tests, effects, bands, plots and the bootstrap need Python.")
    if style == "latex" and has_sections:
        raise ValueError("--latex prints only the coefficients. Ask for the rest without it.")
    files.check()
    named = {name: Use.LABEL for name in by} | {
        name: Use.LABEL if option == "cluster" else Use.NUMBER
        for option, name in request.per_row.items()
    }
    reading = Reading(request.formula, named, None, files.encoding, files.sheet, files.decimal)
    data = read_table(files.data, reading)
    folder = platformdirs.user_cache_path("jaxsim") if cache else None
    results: Any = None if by else request.run(data, partial(analyse_once, folder))
    has_more = by or has_sections or files.new or files.plot
    with (
        later_programs(folder if has_more else None),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", FitWarning)
        results = fit_groups(request, data, by) if by else results
        sections = wanted.sections(results)
        files.write(results, data.attrs.get("decimal"))
    results.warnings += [str(w.message) for w in caught if w.category is FitWarning]
    if style == "json":
        values = results.to_dict() | {section.key: section.values for section in sections}
        return json.dumps(values, indent=2), results.warnings
    if style == "latex":
        return results.to_latex(), results.warnings
    return "\n\n".join([results.summary(), *("\n".join(s.lines) for s in sections)]), []

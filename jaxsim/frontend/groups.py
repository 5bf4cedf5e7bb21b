"""One fit for each group of a data frame's rows."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.core.devices import Work, map_members
from jaxsim.core.errors import DataError
from jaxsim.core.text import listing
from jaxsim.formula.design import Design
from jaxsim.formula.frames import as_frame, find
from jaxsim.formula.labels import as_known, as_labels
from jaxsim.formula.per_row import read_option
from jaxsim.frontend.analysis import Analysis, Settings, analyse
from jaxsim.frontend.jobs import Job, Request
from jaxsim.frontend.results import Results
from jaxsim.reports.comparison import Comparison
from jaxsim.reports.markup import Shown, aligned, shown
from jaxsim.reports.summary import cells


class GroupResults(Mapping[Any, Results]):
    """A mapping from each group's label to its `Results`.

    Attributes:
        coef, std_errors: Frames with one row a group; NaN for one that failed.
        table: Each group's rows, status and criterion.
        errors: For each group that could not be fitted, why.
        warnings: Messages on what needs care.
        dropped: Rows with no label.
        variables: As for `Results`, with the groups' columns.

    Example:
        >>> groups = jaxsim.fit("y ~ a + b + c", frame.assign(half=frame.index % 2), by="half")
        >>> groups.coef.shape
        (2, 3)
    """

    def __init__(self, by: list[str], outcomes: dict[Any, Results | str], dropped: int) -> None:
        self._by, self.dropped = by, dropped
        self._fits = {k: v for k, v in outcomes.items() if isinstance(v, Results)}
        self.errors = {k: v for k, v in outcomes.items() if isinstance(v, str)}
        labels = pd.Index(list(outcomes)).set_names(by)
        self._labels = {name: labels.unique(name) for name in by}
        self.variables = next(iter(self._fits.values())).variables | self._labels

        def frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
            return pd.DataFrame(rows, pd.Index(list(self._fits))).reindex(labels)

        self.coef = frame([fit.coef.to_dict() for fit in self.values()])
        self.std_errors = frame([fit.std_errors.to_dict() for fit in self.values()])
        facts = [
            {"n": f.n, "criterion": f.criterion, "status": f.status.name} for f in self.values()
        ]
        self.table = frame(facts).fillna({"status": "FAILED"}).astype({"n": "Int64"})
        concerned = defaultdict(list)
        for label, outcome in outcomes.items():
            for message in [f"Not fitted. {outcome}"] if label in self.errors else outcome.warnings:  # type: ignore[union-attr]
                concerned[message].append(label)
        self.warnings = [f"{listing(groups)}: {message}" for message, groups in concerned.items()]

    def __getitem__(self, label: Any) -> Results:
        if label in self.errors:
            raise KeyError(f"Group {label!r} was not fitted. {self.errors[label]}")
        return self._fits[label]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def predict(self, data: Any) -> pd.Series:
        """Each row's prediction by its own group's fit; NaN if it has no label or that failed."""
        data = as_frame(data)
        values = np.full(len(data), np.nan)
        labels = [
            as_known(column, pd.CategoricalDtype(self._labels[column.name]), "group")
            for column in find(data, self._by)
        ]
        for label, rows in _groups(labels).items():
            if label not in self and label not in self.errors:
                raise DataError(f"The fit never saw the group {label!r}. It knows {listing(self)}.")
            if label in self:
                values[rows] = self[label].predict(data.iloc[rows])
        return pd.Series(values, data.index)

    def summary(self) -> Shown:
        """The coefficients and standard errors of every group."""
        first, names = next(iter(self.values())), self.coef.index.map(str)
        heading = f"{first.formula}, by {', '.join(self._by)}; method {first.spec.method}"
        notes = [f"{self.dropped} rows with no label dropped"] * bool(self.dropped)
        lines, tables = [heading, *notes], []
        facts = self.table.astype({"n": "string"}).fillna({"n": ""})
        errors = f"Standard errors ({first.covariance_kind})"
        for title, frame in (
            ("Groups", facts),
            ("Coefficients", self.coef),
            (errors, self.std_errors),
        ):
            tables += [[[title]], cells(frame.set_axis(names), is_by_covariate=True)]
            lines += ["", title, *aligned(tables[-1])]
        warnings = [f"Warning: {message}" for message in self.warnings]
        return shown(lines + warnings, heading, tables, notes + warnings)

    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """Each fitted group's `tidy` frame, after a column "fit" with its label."""
        return Comparison(self).tidy(level)

    def to_latex(self) -> str:
        """A `tabular` with one column a fitted group, for the booktabs package."""
        return Comparison(self).to_latex()

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        groups = {str(label): fit.to_dict() for label, fit in self.items()}
        errors = {str(label): message for label, message in self.errors.items()}
        return {"by": self._by, "groups": groups, "errors": errors, "dropped": self.dropped}

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html


@dataclasses.dataclass(frozen=True)
class _Analyser:
    settings: Settings

    def __call__(self, own: tuple[Any, Any, dict[str, Any]], shared: dict[str, Any]) -> Analysis:
        return analyse(own[0], own[1], own[2] | shared, self.settings)


def fit_groups(request: Request, data: Any, by: Any) -> GroupResults:
    """Fit each group as if it were alone, but all by one method; a failure is its group's own."""
    data, by = as_frame(data), list(by) if isinstance(by, list | tuple) else [by]
    if not by or not all(isinstance(name, str) for name in by):
        raise TypeError("`by` must be a column's name, or a list of names.")
    groups = _groups([as_labels(column) for column in find(data, by)])
    request = dataclasses.replace(request, reserved=tuple(by))
    whole = request.design(data)  # Faults of the whole are raised here.
    request = request.with_method(whole)
    # Values a row are put in the frame's order once, so that a group can take its own.
    arrays = {
        k: read_option(k, v, data) for k, v in request.per_row.items() if not isinstance(v, str)
    }

    outcomes: dict[Any, Results | str] = dict.fromkeys(groups, "")
    alike: dict[Any, dict[Any, Job]] = defaultdict(dict)
    for label, rows in groups.items():
        per_row = request.per_row | {name: values[rows] for name, values in arrays.items()}
        own = dataclasses.replace(request, per_row=per_row)
        try:
            job = own.job(own.design(data.iloc[rows]))
            alike[job.x.shape, *job.design.names][label] = job
        except DataError as error:
            outcomes[label] = str(error)
    for (shape, *_), jobs in alike.items():
        first = next(iter(jobs.values()))
        members = [(job.x, job.y, job.per_row) for job in jobs.values()]
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *members)
        with jax.enable_x64(True):
            work = Work(_Analyser(first.settings), stacked, first.arrays, shape)
            analyses = map_members(work, None, "Fitting", None)
        for k, (label, job) in enumerate(jobs.items()):
            try:
                outcomes[label] = fit = job.results(jax.tree.map(itemgetter(k), analyses))
                fit.warnings += _other_baselines(job.design, whole)
            except DataError as error:
                outcomes[label] = str(error)
    if not any(isinstance(outcome, Results) for outcome in outcomes.values()):
        cause = next((f"In {k!r}: {v}" for k, v in outcomes.items()), "No row has a label.")
        raise DataError(f"None of the {len(groups)} groups can be fitted. {cause}")
    return GroupResults(by, outcomes, len(data) - sum(map(len, groups.values())))


def _other_baselines(group: Design, whole: Design) -> list[str]:
    return [
        f"The first level of {name!r} is absent, so its coefficients are from {str(own[0])!r}."
        for (name, own), levels in zip(group.levels.items(), whole.levels.values(), strict=True)
        if own is not None and levels is not None and own[0] != levels[0]
    ]


def _groups(labels: list[pd.Series]) -> dict[Any, np.ndarray]:
    """The positions of each group's rows, in the order of the labels."""
    grouped = pd.Series(range(len(labels[0]))).groupby([c.array for c in labels], observed=True)
    return {label if len(labels) > 1 else label[0]: rows.to_numpy() for label, rows in grouped}

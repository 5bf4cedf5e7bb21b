"""From a formula and a frame to arrays, and the same encoding again for new rows."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import pandas as pd
from formulaic.errors import DataMismatchWarning, FormulaicError

from jaxsim.arrays import MAX_COVARIATES, is_two_valued
from jaxsim.frontend import columns
from jaxsim.frontend.errors import DataError
from jaxsim.frontend.formula import FUNCTIONS, parse
from jaxsim.frontend.per_row import DTYPES, read_option
from jaxsim.text import listing


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design:
    """The rows that will be fitted, and how they were encoded."""

    x: np.ndarray
    y: np.ndarray
    per_row: dict[str, np.ndarray]  # Those of weights, cluster and trim that were given.
    names: list[str]
    columns_of: dict[str, list[int]]  # For each variable and each term.
    linear: tuple[int, ...]  # The columns of terms after a "|".
    response: str
    coding: str | None  # Which label of a two-valued response is 1.
    missing: dict[str, int]  # Missing values by column.
    dropped: int  # Rows with any.
    weightless: int
    levels: dict[str, pd.Index | None]  # For each column read; None for numbers.
    model_spec: Any
    frame: pd.DataFrame  # The columns that the covariates are built from.

    @property
    def is_two_valued(self) -> bool:
        """Whether the response is."""
        return bool(is_two_valued(self.y))

    def as_binary(self) -> "Design":
        """Code a response with two values as 0 and 1."""
        low, high = self.y.min(), self.y.max()
        if not self.is_two_valued or (low, high) == (0, 1):
            return self
        coding = f"{high:g} is 1 and {low:g} is 0"
        return dataclasses.replace(self, y=(self.y == high).astype(float), coding=coding)

    def encode(self, data: Any) -> tuple[np.ndarray, np.ndarray, pd.Index]:
        """The covariates of new rows that are complete, a mask of those, and all labels."""
        data = as_frame(data)
        frame = pd.DataFrame(
            {
                name: _like_training(columns.find(data, name), levels).array
                for name, levels in self.levels.items()
            },
            index=data.index,
        )
        complete = frame.notna().all(axis=1).to_numpy()
        x = self.covariates(frame[complete]) if complete.any() else self.x[:0]
        return x, complete, data.index

    def further_terms(self, terms: Any) -> np.ndarray:
        """Columns for the rows fitted: from terms such as "a:b + I(c**2)", or given as values."""
        if not isinstance(terms, str):
            if isinstance(terms, pd.Series | pd.DataFrame) and self.frame.index.is_unique:
                terms = terms.reindex(self.frame.index)
            if len(values := np.asarray(terms, float)) != len(self.y):
                raise DataError(f"`term` needs a value for each of the {len(self.y)} rows fitted.")
            return values
        parsed = parse(f"_ ~ {terms}", list(self.levels), ())
        try:
            frame = {name: columns.find(self.frame, name).array for name in parsed.covariates}
        except DataError as error:
            raise DataError(f"A term may use only the fit's covariates. {error}") from error
        return _covariates(_materialise(parsed.formula.rhs, pd.DataFrame(frame)), self.frame.index)

    def covariates(self, frame: pd.DataFrame) -> np.ndarray:
        """The covariates of complete rows whose columns are like the fitted ones."""
        # A fitted row goes along, to show up terms whose value depends on the other rows.
        frame = pd.concat([self.frame.iloc[:1], frame])
        x = _covariates(_materialise(self.model_spec, frame), frame.index)
        if (moved := ~np.isclose(x[0], self.x[0], rtol=1e-9, atol=1e-12)).any():
            raise DataError(
                f"{listing(np.array(self.names)[moved])} would be computed from the new rows, not "
                "as in the fit. Use center() or scale(), or make it a column of the data."
            )
        return x[1:]


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a frame, or a mapping from names to columns or to one row's values."""
    data = data.collect() if hasattr(data, "collect_schema") and not hasattr(data, "rows") else data
    if not isinstance(data, pd.DataFrame) and hasattr(data, "to_pandas"):
        return _from_polars(data)
    if isinstance(data, dict | pd.Series):
        is_one_row = all(np.ndim(value) == 0 for _, value in data.items())
        return pd.DataFrame([dict(data)] if is_one_row else data)
    if not isinstance(data, pd.DataFrame):
        raise TypeError(
            "The data must be a pandas or Polars frame or a dict of columns, not "
            f"{type(data).__name__}. For arrays, call jaxsim.sls(x, y)."
        )
    return data


def _from_polars(data: Any) -> pd.DataFrame:
    """Or from Arrow. Levels that have no order of their own are sorted, as text's are."""
    frame = as_frame(data.to_pandas())
    for name, column in frame.select_dtypes("category").items():
        if not column.cat.ordered:
            frame[name] = column.cat.reorder_categories(sorted(column.cat.categories))
    return frame


def build_design(
    formula: str, data: Any, per_row: dict[str, Any], reserved: tuple[str, ...]
) -> Design:
    """Drop incomplete and weightless rows, then evaluate the formula on the rest."""
    data = as_frame(data)
    named = {option: value for option, value in per_row.items() if isinstance(value, str)}
    parsed = parse(formula, [str(label) for label in data.columns], [*named.values(), *reserved])
    frame = pd.DataFrame(
        {
            name: columns.clean(columns.find(data, name), is_factor=name in parsed.factors).array
            for name in dict.fromkeys(parsed.response + parsed.covariates)
        },
        index=data.index,
    )
    absent = {str(name): frame[name].isna().to_numpy() for name in frame}
    per_row = {k: read_option(k, value, data) for k, value in per_row.items()}
    for option, values in per_row.items():
        name = named.get(option, option)
        absent[name] = np.isnan(values) | absent.get(name, False)
    w = per_row.get("weights", np.ones(len(data)))
    incomplete = np.any(list(absent.values()), axis=0) & (w != 0)
    missing = {name: n for name, mask in absent.items() if (n := int(np.sum(mask & incomplete)))}
    keep = ~incomplete & (w != 0)
    if not keep.any():
        raise DataError(
            f"None of the {len(data)} rows is complete with a weight above 0. "
            f"Missing values by column: {missing or 'none'}."
        )

    frame = frame if keep.all() else frame[keep]
    levels: dict[str, pd.Index | None] = dict.fromkeys(parsed.covariates)
    for name in frame.select_dtypes("category"):
        frame[name] = frame[name].cat.remove_unused_categories()
        if name in levels:
            levels[str(name)] = _checked_levels(frame[name])
    matrices = _materialise(parsed.formula, frame)
    x = _covariates(matrices.rhs, frame.index)
    response = str(parsed.formula.lhs[0])
    y, coding = _response(matrices.lhs, response, frame.index)
    columns_of: dict[str, list[int]] = {name: [] for name in levels}
    terms = matrices.rhs.model_spec.term_indices
    for term, positions in terms.items():
        for name in dict.fromkeys([str(term), *parsed.reads[str(term)]]):
            columns_of.setdefault(name, []).extend(k - 1 for k in positions if k)
    return Design(
        x=x,
        y=y,
        per_row={name: values[keep].astype(DTYPES[name]) for name, values in per_row.items()},
        names=list(matrices.rhs.model_spec.column_names[1:]),
        columns_of=columns_of,
        linear=tuple(
            sorted(
                k - 1
                for term, positions in terms.items()
                if str(term) in parsed.linear
                for k in positions
            )
        ),
        response=response,
        coding=coding,
        missing=missing,
        dropped=int(incomplete.sum()),
        weightless=int(np.sum(w == 0)),
        levels=levels,
        model_spec=matrices.rhs.model_spec,
        frame=frame[list(levels)],
    )


def _checked_levels(column: pd.Series) -> pd.Index:
    levels = column.cat.categories
    if len(levels) == 1:
        raise DataError(f"Column {column.name!r} is constant ({listing(levels)}). Drop it.")
    if len(levels) > MAX_COVARIATES:
        raise DataError(
            f"Column {column.name!r} has {len(levels)} levels, and the limit is "
            f"{MAX_COVARIATES} covariates. Merge levels."
        )
    return levels


def _like_training(column: pd.Series, levels: pd.Index | None) -> pd.Series:
    if levels is None:
        return columns.as_numbers(column)
    labels = columns.as_labels(column).cat.remove_unused_categories()
    as_text = {str(level): level for level in levels}  # The code 2 may come as '2'.
    as_text |= {f"{level}.0": level for level in levels if isinstance(level, int)}
    as_text |= {str(level).upper(): level for level in levels if isinstance(level, bool)}
    labels = columns.as_labels(labels.map(lambda label: as_text.get(str(label), label)))
    if len(unseen := labels.cat.categories.difference(levels, sort=False)):
        raise DataError(
            f"Column {column.name!r} has the level {listing(unseen)}, which the fit never saw. "
            f"It knows {listing(levels)}."
        )
    return labels.cat.set_categories(levels)


def _materialise(spec: Any, frame: pd.DataFrame) -> Any:
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)  # Else a new level is the baseline.
        try:
            return spec.get_model_matrix(
                frame.reset_index(drop=True), context=FUNCTIONS, na_action="ignore", output="numpy"
            )
        except (FormulaicError, DataMismatchWarning, TypeError, ValueError) as error:
            raise DataError(f"The formula cannot be evaluated on these data. {error}") from error


def _covariates(matrix: Any, index: pd.Index) -> np.ndarray:
    return _finite(matrix, index)[:, 1:]  # The first column is the intercept.


def _response(matrix: Any, name: str, index: pd.Index) -> tuple[np.ndarray, str | None]:
    values = _finite(matrix, index)
    labels = next(iter(matrix.model_spec.encoder_state.values()))[1].get("categories")
    if labels is not None and len(labels) <= 2:
        return values[:, -1], f"{str(labels[-1])!r} is 1 and {str(labels[0])!r} is 0"
    if values.shape[1] > 1:
        raise DataError(
            f"The response {name!r} must be one number or two labels, but holds "
            f"{listing(labels or matrix.model_spec.column_names)}."
        )
    return values[:, 0], None


def _finite(matrix: Any, index: pd.Index) -> np.ndarray:
    values = np.asarray(matrix, dtype=float)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise DataError(
            f"{matrix.model_spec.column_names[column]!r} is {values[row, column]} in "
            f"{columns.where(index, row)}. Drop such rows, or use a term that is finite on them."
        )
    return values

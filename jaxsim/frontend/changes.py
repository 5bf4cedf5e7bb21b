"""What a change in one variable does to every column built from it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsim.frontend.design import Design
from jaxsim.inference.effects import derivative_step

_CHECKED_ROWS = 2000


class Change(NamedTuple):
    """The covariates at two values of a variable, and how far apart those are in each row."""

    name: str
    description: str
    high: np.ndarray
    low: np.ndarray
    step: np.ndarray  # NaN if the variable has no derivative.


def changes(design: Design) -> Iterator[Change]:
    """One for each number, and one for each level of a factor but its first."""
    ones = np.ones(len(design.y))
    for name, levels in design.levels.items():
        column = design.frame[name]
        if levels is not None:
            codes = (np.full(len(column), code) for code in range(len(levels)))
            designs = (_with(design, name, pd.Categorical.from_codes(c, levels)) for c in codes)
            baseline = next(designs)
            for level, x in zip(levels[1:], designs, strict=True):
                yield Change(f"{name}[T.{level}]", f"from {levels[0]}", x, baseline, ones)
            continue
        values = column.to_numpy()
        least, most = values.min(), values.max()
        if np.all((values == least) | (values == most)):
            high, low, description = most * ones, least * ones, f"from {least:g} to {most:g}"
            description += ", per unit" * bool(most - least != 1)
            step = high - low
        else:
            (high, low), description = _nearby(values, 1), "slope"
            step = (high - low) * (1 if _is_smooth(design, name) else np.nan)
        yield Change(name, description, _with(design, name, high), _with(design, name, low), step)


def _nearby(values: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """A step each way, within the range, and small beside a value that may be under a log."""
    spread = values.std()
    size = np.clip(values, 1e-6 * spread, spread) if values.min() > 0 else spread
    step = scale * derivative_step(values.dtype) * size
    return np.minimum(values + step, values.max()), np.maximum(values - step, values.min())


def _with(design: Design, name: str, values: Any, rows: Any = slice(None)) -> np.ndarray:
    """The covariates of these rows, had the variable these values."""
    if not _is_plain(design, name):
        return design.covariates(design.frame.assign(**{name: values}).iloc[rows])
    x = design.x.copy()
    x[:, design.columns_of[name][0]] = values
    return x


def _is_plain(design: Design, name: str) -> bool:
    return [design.names[k] for k in design.columns_of[name]] == [name]


def _is_smooth(design: Design, name: str) -> bool:
    """Whether no term jumps, as I(x > 3) does, or is infinitely steep, as sqrt(x) is at 0."""
    if _is_plain(design, name):
        return True
    values, rows = (
        design.frame[name].to_numpy(),
        slice(None, None, 1 + len(design.y) // _CHECKED_ROWS),
    )
    slopes = []
    for high, low in (_nearby(values, scale) for scale in (1, 0.25)):
        rise = _with(design, name, high, rows) - _with(design, name, low, rows)
        slopes.append(rise / (high - low)[rows, None])
    mirrored = np.clip(values.min() + values.max() - values, values.min(), values.max())
    depends = (_with(design, name, mirrored, rows) != design.x[rows]).any(axis=0)
    size, disagreement = np.abs(slopes[0]).sum(0), np.abs(slopes[0] - slopes[1]).sum(0)
    return bool(np.all(~depends | ((size > 0) & (disagreement <= 0.02 * size))))

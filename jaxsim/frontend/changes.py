"""What a change in one variable does to every column built from it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxsim.arrays import is_two_valued
from jaxsim.frontend.design import Design
from jaxsim.inference.effects import derivative_step

_CHECKED_ROWS = 2000


class Change(NamedTuple):
    """A variable's own columns at two values of it, and how far apart those are in each row."""

    name: str
    description: str
    columns: list[int]
    high: np.ndarray
    low: np.ndarray
    step: np.ndarray  # NaN if the variable has no derivative.


def changes(design: Design) -> Iterator[Change]:
    """One for each number, and one for each level of a factor but its first."""
    ones = np.ones(len(design.y))
    for name, levels in design.levels.items():
        column, own = design.frame[name], design.columns_of[name]
        if levels is not None:
            codes = (np.full(len(column), code) for code in range(len(levels)))
            designs = (_with(design, name, pd.Categorical.from_codes(c, levels)) for c in codes)
            baseline = next(designs)
            for level, x in zip(levels[1:], designs, strict=True):
                yield Change(f"{name}[{level}]", f"from {levels[0]}", own, x, baseline, ones)
            continue
        values = column.to_numpy()
        least, most = values.min(), values.max()
        if is_two_valued(values):
            high, low, description = most * ones, least * ones, f"from {least:g} to {most:g}"
            description += ", per unit" * bool(most - least != 1)
            step = high - low
        else:
            (high, low), description = _nearby(values, 1), "slope"
            step = (high - low) * (1 if _is_smooth(design, name) else np.nan)
        high, low = _with(design, name, high), _with(design, name, low)
        yield Change(name, description, own, high, low, step)


def _nearby(values: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """A step each way, within the range, and small beside a value that may be under a log."""
    spread = values.std()
    size = np.clip(values, 1e-6 * spread, spread) if values.min() >= 0 else spread
    step = scale * derivative_step(values.dtype) * size
    return np.minimum(values + step, values.max()), np.maximum(values - step, values.min())


def _with(design: Design, name: str, values: Any, rows: Any = slice(None)) -> np.ndarray:
    """The variable's own columns in these rows, had it these values."""
    if _is_plain(design, name):
        return values[:, None]
    x = design.covariates(design.frame.assign(**{name: values}).iloc[rows])
    return x[:, design.columns_of[name]]


def _is_plain(design: Design, name: str) -> bool:
    return [design.names[k] for k in design.columns_of[name]] == [name]


def _is_smooth(design: Design, name: str) -> bool:
    """Whether no term jumps, as I(x > 3) does, or is infinitely steep, as sqrt(x) is at 0."""
    if _is_plain(design, name):
        return True
    values, n = design.frame[name].to_numpy(), len(design.y)
    rows, slopes = slice(None, None, 1 + n // _CHECKED_ROWS), []
    for high, low in (_nearby(values, scale) for scale in (1, 0.25)):
        rise = _with(design, name, high, rows) - _with(design, name, low, rows)
        slopes.append(rise / (high - low)[rows, None])
    if np.any(np.abs(slopes[0] - slopes[1]).sum(0) > 0.02 * np.abs(slopes[0]).sum(0)):
        return False
    # Walk a few rows along the variable's range: at a jump, one small step outdoes those near it.
    edges = np.unique(np.quantile(values, np.linspace(0, 1, 33), method="nearest"))
    path = np.linspace(edges[:-1], edges[1:], 65).T
    walkers = design.frame.iloc[np.linspace(0, n - 1, 8).astype(int).repeat(path.size)]
    x = design.covariates(walkers.assign(**{name: np.tile(path.ravel(), 8)}))
    steps = np.abs(np.diff(x[:, design.columns_of[name]].reshape(8, *path.shape, -1), axis=2))
    rounding = 1e-9 * steps.sum(axis=(1, 2))[:, None]
    return not np.any(steps.max(axis=2) > 0.4 * steps.sum(axis=2) + rounding)

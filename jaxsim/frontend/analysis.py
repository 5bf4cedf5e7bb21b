"""The one compiled call behind `jaxsim.fit`, on rows padded to one of a few sizes."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsim.estimators.registry import METHODS
from jaxsim.inference.covariance import Uncertainty, uncertainty
from jaxsim.linear.regression import linear_criterion
from jaxsim.records import IndexFit

Settings = tuple[tuple[str, Any], ...]


class Analysis(NamedTuple):
    """Everything that a summary shows."""

    fit: IndexFit
    uncertainty: Uncertainty
    linear_criterion: Any


Analyser = Callable[[Any, Any, Any, dict[str, Any], str, Settings], Analysis]


@partial(jax.jit, static_argnums=(4, 5))
def analyse(
    x: Any, y: Any, weights: Any, arrays: dict[str, Any], method: str, settings: Settings
) -> Analysis:
    """Fit and infer. Options come as `arrays`, which are traced, and static `settings`."""
    fit = METHODS[method].fit_fn(x, y, weights=weights, **arrays, **dict(settings))
    return Analysis(
        fit,
        uncertainty(fit, x, y, fit.spec.chart),
        linear_criterion(fit.solution.scaling, x, y, weights),
    )


def pad(rows: np.ndarray) -> np.ndarray:
    """Append zero rows up to a standard size, so that similar sizes share a compilation."""
    n = len(rows)
    step = max(384, 2 ** (n.bit_length() - 4))
    padded = np.zeros((n + -n % step, *rows.shape[1:]))
    padded[:n] = rows
    return padded

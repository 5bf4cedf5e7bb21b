"""The one compiled call behind `jaxsim.fit`, on rows padded to one of a few sizes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsim.estimators.fits import DirectFit, IndexFit
from jaxsim.estimators.registry import METHODS
from jaxsim.inference.bias import Bias, decisive_rows, find_bias
from jaxsim.inference.covariance import Uncertainty, choose_errors, standard_influence, uncertainty
from jaxsim.inference.rival import linear_criterion

_ALIGNMENT = 64  # Bytes.


class Settings(NamedTuple):
    """What a compiled analysis depends on, besides its arrays' shapes."""

    method: str
    covariance: str
    options: tuple[tuple[str, Any], ...]


class Analysis(NamedTuple):
    """Everything that a summary shows."""

    fit: IndexFit
    flat_coef: Any
    uncertainty: Uncertainty
    linear_criterion: Any
    bias: Bias | None
    decisive_rows: Any


Analyser = Callable[[Any, Any, dict[str, Any], Settings], Analysis]


@partial(jax.jit, static_argnums=3)
def analyse(x: Any, y: Any, arrays: dict[str, Any], settings: Settings) -> Analysis:
    """Fit and infer. Options come as `arrays`, which are traced, and static `settings`."""
    fit = METHODS[settings.method].fit_fn(x, y, **arrays, **dict(settings.options))
    errors = choose_errors(fit, settings.covariance, None)
    found = standard_influence(fit, x, y, errors)
    is_checked = isinstance(fit, DirectFit) and len(fit.directions) == 1 and fit.spec.whitens
    return Analysis(
        fit,
        fit.flat_coef,
        uncertainty(found, errors, fit.spec.chart),
        linear_criterion(fit, x, y) if fit.spec.index_fn is None else np.nan,
        find_bias(fit, x, y, found, errors) if is_checked else None,  # type: ignore[arg-type]
        decisive_rows(fit, x, y, found),
    )


def pad(rows: np.ndarray) -> np.ndarray:
    """Append zero rows up to a standard size, so that similar sizes share a compilation."""
    n = len(rows)
    step = max(384, 2 ** (n.bit_length() - 4))
    shape = (n + -n % step, *rows.shape[1:])
    # JAX copies an array again unless it is aligned.
    room = np.zeros(math.prod(shape) * rows.itemsize + _ALIGNMENT, np.uint8)
    padded = np.ndarray(shape, rows.dtype, room, -room.ctypes.data % _ALIGNMENT)
    padded[:n] = rows
    return padded


def as_key(key: Any) -> Any:
    """Accept a seed in place of a JAX key."""
    return jax.random.key(key) if isinstance(key, int | np.integer) else key

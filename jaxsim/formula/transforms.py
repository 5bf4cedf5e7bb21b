"""The functions that a formula may call: formulaic's, with those that would mislead replaced."""

import inspect
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from formulaic.transforms import TRANSFORMS


class Factor(NamedTuple):
    """What C() returns: values that are to be taken as labels, and how to code them."""

    data: Any
    contrasts: Any = None
    levels: Iterable[Any] | None = None


# These remember what they learn from the fitted rows, such as a mean or knots.
STATEFUL = {name: TRANSFORMS[name] for name in ("center", "scale", "standardize", "poly")} | {
    # As in R, a spline goes on past its range.
    "bs": partial(TRANSFORMS["bs"], extrapolation="extend"),
    # Unless centred, these bases sum to 1, which the link absorbs.
    **{name: partial(TRANSFORMS[name], constraints="center") for name in ("cr", "cs", "cc")},
}

FUNCTIONS = TRANSFORMS | {
    "C": Factor,
    "exp10": partial(np.power, 10.0),  # formulaic 1.2.2 computes x¹⁰.
    "log1p": np.log1p,
    "sqrt": np.sqrt,
}

# Names that stand as arguments without being columns, as in C(g, Sum) or x.astype(int).
CONSTANTS = {
    name: value
    for name, value in TRANSFORMS.items()
    if inspect.isclass(value) or inspect.ismodule(value)
} | {kind.__name__: kind for kind in (bool, float, int, str)}

"""The estimators by name, for the front door and for inference."""

from collections.abc import Callable
from typing import NamedTuple

from jaxtyping import Array

from jaxsim.estimators.sls import sls
from jaxsim.estimators.sls_influence import sls_influence
from jaxsim.records import IndexFit


class Method(NamedTuple):
    """An estimator, its influence rows in the standard chart, and its name in a summary."""

    fit_fn: Callable[..., IndexFit]
    influence_fn: Callable[[IndexFit, Array, Array], tuple[Array, Array]]
    title: str


METHODS = {"sls": Method(sls, sls_influence, "semiparametric least squares")}

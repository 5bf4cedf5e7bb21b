"""The direct estimators by name. One that is listed here is a method everywhere, and a start."""

from collections.abc import Callable
from typing import NamedTuple

from jaxsim.estimators.direct.cells import horowitz_hardle
from jaxsim.estimators.direct.cylinders import cylinder_estimate
from jaxsim.estimators.direct.density_weighted import dwade
from jaxsim.estimators.direct.gradients import opg
from jaxsim.estimators.direct.hessian import phd
from jaxsim.estimators.direct.inverse_regression import kernel_sir, sir
from jaxsim.estimators.direct.iterated import iade
from jaxsim.estimators.direct.local_likelihood import huh_park
from jaxsim.estimators.direct.minimum_variance import mave
from jaxsim.estimators.direct.partial_least_squares import pls
from jaxsim.estimators.direct.rank_correlation import max_rank_correlation, monotone_rank
from jaxsim.estimators.direct.unweighted import uade
from jaxsim.records import DirectFit


class Named(NamedTuple):
    """An estimator, and what a summary calls it."""

    fit_fn: Callable[..., DirectFit]
    title: str


DIRECT = {
    entry.fit_fn.__name__: entry
    for entry in (
        Named(uade, "unweighted average derivative"),
        Named(dwade, "density-weighted average derivative"),
        Named(horowitz_hardle, "Horowitz-Härdle average derivative"),
        Named(iade, "iterated average derivative"),
        Named(opg, "outer product of gradients"),
        Named(mave, "minimum average variance"),
        Named(huh_park, "Huh-Park local likelihood"),
        Named(sir, "sliced inverse regression"),
        Named(kernel_sir, "kernel inverse regression"),
        Named(phd, "principal Hessian directions"),
        Named(pls, "partial least squares"),
        Named(max_rank_correlation, "maximum rank correlation"),
        Named(monotone_rank, "monotone rank"),
        Named(cylinder_estimate, "least difference of cylinders"),
    )
}

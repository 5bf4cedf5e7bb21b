"""The direct estimators by name. One that is listed here is a method everywhere, and a start."""

from collections.abc import Callable
from typing import NamedTuple

from jaxsim.estimators.direct.cylinder_estimate import cylinder_estimate
from jaxsim.estimators.direct.dwade import dwade
from jaxsim.estimators.direct.horowitz_hardle import horowitz_hardle
from jaxsim.estimators.direct.huh_park import huh_park
from jaxsim.estimators.direct.iade import iade
from jaxsim.estimators.direct.mave import mave
from jaxsim.estimators.direct.opg import opg
from jaxsim.estimators.direct.phd import phd
from jaxsim.estimators.direct.pls import pls
from jaxsim.estimators.direct.rank_correlation import max_rank_correlation, monotone_rank
from jaxsim.estimators.direct.sir import kernel_sir, sir
from jaxsim.estimators.direct.uade import uade
from jaxsim.estimators.fits import DirectFit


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

"""The direct estimators and their titles. Each is then a method everywhere, and a start."""

from collections.abc import Callable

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

DIRECT: dict[Callable[..., DirectFit], str] = {
    uade: "unweighted average derivative",
    dwade: "density-weighted average derivative",
    horowitz_hardle: "Horowitz-Härdle average derivative",
    iade: "iterated average derivative",
    opg: "outer product of gradients",
    mave: "minimum average variance",
    huh_park: "Huh-Park local likelihood",
    sir: "sliced inverse regression",
    kernel_sir: "kernel inverse regression",
    phd: "principal Hessian directions",
    pls: "partial least squares",
    max_rank_correlation: "maximum rank correlation",
    monotone_rank: "monotone rank",
    cylinder_estimate: "least difference of cylinders",
}

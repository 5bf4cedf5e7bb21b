"""The estimators by name, for formulas, batches and the command line."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxsim.estimators import plsim, sls, sml
from jaxsim.estimators.direct.names import DIRECT
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.signatures import option_names


class Method(NamedTuple):
    """An estimator, and what a summary calls it."""

    fit_fn: Callable[..., IndexFit]
    title: str

    def takes(self, option: str) -> bool:
        """Whether the estimator has this option."""
        return option in option_names(self.fit_fn)


METHODS = {
    "sls": Method(sls.sls, "semiparametric least squares"),
    "efficient_sls": Method(sls.efficient_sls, "efficient semiparametric least squares"),
    "klein_spady": Method(sls.klein_spady, "Klein-Spady"),
    "m_estimate": Method(sls.m_estimate, "pseudo-likelihood"),
    "sml": Method(sml.sml, "conditional-density likelihood"),
    "plsim": Method(plsim.plsim, "partially linear"),
    "extended_plsim": Method(plsim.extended_plsim, "extended partially linear"),
    "select_structure": Method(plsim.select_structure, "structure chosen by BIC"),
    "select_variables": Method(plsim.select_variables, "variables chosen by BIC"),
} | {fit_fn.__name__: Method(fit_fn, title) for fit_fn, title in DIRECT.items()}


def default_method(family: Any, is_binary: bool) -> str:
    """The method for a user who names none."""
    return "m_estimate" if family is not None else "klein_spady" if is_binary else "sls"

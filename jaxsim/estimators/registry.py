"""The estimators by name, for the front door and for inference."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array

from jaxsim.estimators import plsim, sls, sml
from jaxsim.estimators.density_sandwich import density_influence
from jaxsim.estimators.direct.fitting import direct_influence, fit_direct
from jaxsim.estimators.direct.names import DIRECT
from jaxsim.estimators.fits import Errors, Fit, Influence
from jaxsim.estimators.partial_fit import fit_partial
from jaxsim.estimators.pipeline import fit_mean
from jaxsim.estimators.sandwich import mean_influence
from jaxsim.estimators.signatures import option_names


class Method(NamedTuple):
    """An estimator, and what the calls after a fit need of it."""

    fit_fn: Callable[..., Fit]
    title: str
    refit_fn: Callable[..., Fit] = fit_mean  # Takes the fields of an `options.Call`.
    influence_fn: Callable[[Any, Array, Array, Errors], Influence] = mean_influence

    def takes(self, option: str) -> bool:
        """Whether the estimator has this option."""
        return option in option_names(self.fit_fn)


METHODS = {
    "sls": Method(sls.sls, "semiparametric least squares"),
    "efficient_sls": Method(sls.efficient_sls, "efficient semiparametric least squares"),
    "klein_spady": Method(sls.klein_spady, "Klein-Spady"),
    "m_estimate": Method(sls.m_estimate, "pseudo-likelihood"),
    "sml": Method(sml.sml, "conditional-density likelihood", sml.fit_density, density_influence),
    "plsim": Method(plsim.plsim, "partially linear", fit_partial),
    "extended_plsim": Method(plsim.extended_plsim, "extended partially linear", fit_partial),
    "select_structure": Method(plsim.select_structure, "structure chosen by BIC", fit_partial),
    "select_variables": Method(plsim.select_variables, "variables chosen by BIC", fit_partial),
} | {name: Method(*entry, fit_direct, direct_influence) for name, entry in DIRECT.items()}


def default_method(family: Any, is_binary: bool) -> str:
    """The method for a user who names none."""
    return "m_estimate" if family is not None else "klein_spady" if is_binary else "sls"

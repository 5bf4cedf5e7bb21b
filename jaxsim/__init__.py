"""Differentiable single-index models, E[y | x] = g(θ'x) with g unknown.

Names load on first use, so the core never imports pandas and `jaxsim --help` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxsim import charts, families, kernels
    from jaxsim.estimators.criterion import m_criterion, sls_criterion
    from jaxsim.estimators.density_criterion import sml_criterion
    from jaxsim.estimators.m_estimators import efficient_sls, klein_spady, m_estimate, sls
    from jaxsim.estimators.sml import sml
    from jaxsim.frontend.errors import DataError, FitWarning
    from jaxsim.frontend.fitting import fit
    from jaxsim.frontend.groups import GroupResults
    from jaxsim.frontend.results import Results
    from jaxsim.inference.bands import link_bands
    from jaxsim.inference.covariance import covariance, influence
    from jaxsim.inference.effects import marginal_effects
    from jaxsim.inference.prediction import conditional_density, conditional_quantiles, predict
    from jaxsim.inference.resampling import Bootstrap, bootstrap
    from jaxsim.inference.wald import wald_test
    from jaxsim.records import Bands, Effects, IndexFit, Smoothed, Test
    from jaxsim.smoothing.local import smooth
    from jaxsim.status import Status
    from jaxsim.studies.batches import batch
    from jaxsim.studies.designs import Design
    from jaxsim.studies.runner import simulate
    from jaxsim.studies.summary import Study

__version__ = "0.2.0"

__all__ = [
    "Bands",
    "Bootstrap",
    "DataError",
    "Design",
    "Effects",
    "FitWarning",
    "GroupResults",
    "IndexFit",
    "Results",
    "Smoothed",
    "Status",
    "Study",
    "Test",
    "batch",
    "bootstrap",
    "charts",
    "conditional_density",
    "conditional_quantiles",
    "covariance",
    "efficient_sls",
    "families",
    "fit",
    "influence",
    "kernels",
    "klein_spady",
    "link_bands",
    "m_criterion",
    "m_estimate",
    "marginal_effects",
    "predict",
    "simulate",
    "sls",
    "sls_criterion",
    "sml",
    "sml_criterion",
    "smooth",
    "wald_test",
]

_HOMES = {
    "Bands": "records",
    "Bootstrap": "inference.resampling",
    "DataError": "frontend.errors",
    "Design": "studies.designs",
    "Effects": "records",
    "FitWarning": "frontend.errors",
    "GroupResults": "frontend.groups",
    "IndexFit": "records",
    "Results": "frontend.results",
    "Smoothed": "records",
    "Status": "status",
    "Study": "studies.summary",
    "Test": "records",
    "batch": "studies.batches",
    "bootstrap": "inference.resampling",
    "conditional_density": "inference.prediction",
    "conditional_quantiles": "inference.prediction",
    "covariance": "inference.covariance",
    "efficient_sls": "estimators.m_estimators",
    "fit": "frontend.fitting",
    "influence": "inference.covariance",
    "klein_spady": "estimators.m_estimators",
    "link_bands": "inference.bands",
    "m_criterion": "estimators.criterion",
    "m_estimate": "estimators.m_estimators",
    "marginal_effects": "inference.effects",
    "predict": "inference.prediction",
    "simulate": "studies.runner",
    "sls": "estimators.m_estimators",
    "sls_criterion": "estimators.criterion",
    "sml": "estimators.sml",
    "sml_criterion": "estimators.density_criterion",
    "smooth": "smoothing.local",
    "wald_test": "inference.wald",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxsim' has no attribute {name!r}")
    module = importlib.import_module(f"jaxsim.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

"""Differentiable single-index models, E[y | x] = g(θ'x) with g unknown.

Names load on first use, so the core never imports pandas and `jaxsim --help` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxsim import charts, families, kernels
    from jaxsim.estimators.criterion import m_criterion, sls_criterion
    from jaxsim.estimators.density_criterion import sml_criterion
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
    from jaxsim.estimators.m_estimators import efficient_sls, klein_spady, m_estimate, sls
    from jaxsim.estimators.partial_criterion import plsim_criterion
    from jaxsim.estimators.partially_linear import (
        extended_plsim,
        plsim,
        select_structure,
        select_variables,
    )
    from jaxsim.estimators.sml import sml
    from jaxsim.frontend.errors import DataError, FitWarning
    from jaxsim.frontend.fitting import fit
    from jaxsim.frontend.groups import GroupResults
    from jaxsim.frontend.results import Results
    from jaxsim.frontend.verdicts import Verdict
    from jaxsim.inference.bands import link_bands
    from jaxsim.inference.covariance import covariance, influence
    from jaxsim.inference.effects import marginal_effects
    from jaxsim.inference.prediction import conditional_density, conditional_quantiles, predict
    from jaxsim.inference.resampling import Bootstrap, bootstrap
    from jaxsim.inference.specification.cylinder import cylinder_test
    from jaxsim.inference.specification.dimension import dimension_test
    from jaxsim.inference.specification.fan_li import fan_li_test
    from jaxsim.inference.specification.link import link_test
    from jaxsim.inference.specification.stute_zhu import stute_zhu_test
    from jaxsim.inference.wald import wald_test
    from jaxsim.records import (
        Bands,
        DirectFit,
        Effects,
        IndexFit,
        ModelTest,
        PartialFit,
        Smoothed,
        Test,
    )
    from jaxsim.smoothing.local import smooth
    from jaxsim.status import Status
    from jaxsim.studies.batches import batch
    from jaxsim.studies.designs import Design
    from jaxsim.studies.runner import simulate
    from jaxsim.studies.summary import Study

__version__ = "0.4.0"

__all__ = [
    "Bands",
    "Bootstrap",
    "DataError",
    "Design",
    "DirectFit",
    "Effects",
    "FitWarning",
    "GroupResults",
    "IndexFit",
    "ModelTest",
    "PartialFit",
    "Results",
    "Smoothed",
    "Status",
    "Study",
    "Test",
    "Verdict",
    "batch",
    "bootstrap",
    "charts",
    "conditional_density",
    "conditional_quantiles",
    "covariance",
    "cylinder_estimate",
    "cylinder_test",
    "dimension_test",
    "dwade",
    "efficient_sls",
    "extended_plsim",
    "families",
    "fan_li_test",
    "fit",
    "horowitz_hardle",
    "huh_park",
    "iade",
    "influence",
    "kernel_sir",
    "kernels",
    "klein_spady",
    "link_bands",
    "link_test",
    "m_criterion",
    "m_estimate",
    "marginal_effects",
    "mave",
    "max_rank_correlation",
    "monotone_rank",
    "opg",
    "phd",
    "pls",
    "plsim",
    "plsim_criterion",
    "predict",
    "select_structure",
    "select_variables",
    "simulate",
    "sir",
    "sls",
    "sls_criterion",
    "sml",
    "sml_criterion",
    "smooth",
    "stute_zhu_test",
    "uade",
    "wald_test",
]

_HOMES = {
    "Bands": "records",
    "Bootstrap": "inference.resampling",
    "DataError": "frontend.errors",
    "Design": "studies.designs",
    "DirectFit": "records",
    "Effects": "records",
    "FitWarning": "frontend.errors",
    "GroupResults": "frontend.groups",
    "IndexFit": "records",
    "ModelTest": "records",
    "PartialFit": "records",
    "Results": "frontend.results",
    "Smoothed": "records",
    "Status": "status",
    "Study": "studies.summary",
    "Test": "records",
    "Verdict": "frontend.verdicts",
    "batch": "studies.batches",
    "bootstrap": "inference.resampling",
    "conditional_density": "inference.prediction",
    "conditional_quantiles": "inference.prediction",
    "covariance": "inference.covariance",
    "cylinder_estimate": "estimators.direct.cylinders",
    "cylinder_test": "inference.specification.cylinder",
    "dimension_test": "inference.specification.dimension",
    "dwade": "estimators.direct.density_weighted",
    "efficient_sls": "estimators.m_estimators",
    "extended_plsim": "estimators.partially_linear",
    "fan_li_test": "inference.specification.fan_li",
    "fit": "frontend.fitting",
    "horowitz_hardle": "estimators.direct.cells",
    "huh_park": "estimators.direct.local_likelihood",
    "iade": "estimators.direct.iterated",
    "influence": "inference.covariance",
    "kernel_sir": "estimators.direct.inverse_regression",
    "klein_spady": "estimators.m_estimators",
    "link_bands": "inference.bands",
    "link_test": "inference.specification.link",
    "m_criterion": "estimators.criterion",
    "m_estimate": "estimators.m_estimators",
    "marginal_effects": "inference.effects",
    "mave": "estimators.direct.minimum_variance",
    "max_rank_correlation": "estimators.direct.rank_correlation",
    "monotone_rank": "estimators.direct.rank_correlation",
    "opg": "estimators.direct.gradients",
    "phd": "estimators.direct.hessian",
    "pls": "estimators.direct.partial_least_squares",
    "plsim": "estimators.partially_linear",
    "plsim_criterion": "estimators.partial_criterion",
    "predict": "inference.prediction",
    "select_structure": "estimators.partially_linear",
    "select_variables": "estimators.partially_linear",
    "simulate": "studies.runner",
    "sir": "estimators.direct.inverse_regression",
    "sls": "estimators.m_estimators",
    "sls_criterion": "estimators.criterion",
    "sml": "estimators.sml",
    "sml_criterion": "estimators.density_criterion",
    "smooth": "smoothing.local",
    "stute_zhu_test": "inference.specification.stute_zhu",
    "uade": "estimators.direct.unweighted",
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

"""Differentiable single-index models, E[y | x] = g(θ'x) with g unknown.

Names load on first use, so the core never imports pandas and `jaxsim --help` is instant.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxsim import charts, kernels
    from jaxsim.estimators.criterion import sls_criterion
    from jaxsim.estimators.sls import sls
    from jaxsim.frontend.errors import DataError, FitWarning
    from jaxsim.frontend.fitting import fit
    from jaxsim.frontend.results import Results
    from jaxsim.inference.covariance import covariance, influence
    from jaxsim.inference.prediction import predict
    from jaxsim.records import IndexFit, Smoothed
    from jaxsim.smoothing.local import smooth
    from jaxsim.status import Status

__version__ = "0.1.0"

__all__ = [
    "DataError",
    "FitWarning",
    "IndexFit",
    "Results",
    "Smoothed",
    "Status",
    "charts",
    "covariance",
    "fit",
    "influence",
    "kernels",
    "predict",
    "sls",
    "sls_criterion",
    "smooth",
]

_HOMES = {
    "DataError": "frontend.errors",
    "FitWarning": "frontend.errors",
    "IndexFit": "records",
    "Results": "frontend.results",
    "Smoothed": "records",
    "Status": "status",
    "covariance": "inference.covariance",
    "fit": "frontend.fitting",
    "influence": "inference.covariance",
    "predict": "inference.prediction",
    "sls": "estimators.sls",
    "sls_criterion": "estimators.criterion",
    "smooth": "smoothing.local",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxsim' has no attribute {name!r}")
    module = importlib.import_module(f"jaxsim.{_HOMES.get(name, name)}")
    globals()[name] = getattr(module, name) if name in _HOMES else module
    return globals()[name]


def __dir__() -> list[str]:
    return __all__

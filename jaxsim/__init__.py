"""Differentiable single-index models, E[y | x] = g(θ'x) with g unknown.

Names load on first use, so the core never imports pandas and `jaxsim --help` is instant.
"""

import lazy_loader

__version__ = "0.5.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

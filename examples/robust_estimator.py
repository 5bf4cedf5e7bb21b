"""A new estimator from the public parts: a robust loss, with standard errors."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

import jaxsim


def pseudo_huber(y: Array, fitted: Array) -> Array:
    """Like a square for residuals under 0.3, and like their size beyond."""
    return jnp.sqrt(0.3**2 + (y - fitted) ** 2)


def robust_sls(x: ArrayLike, y: ArrayLike) -> jaxsim.IndexFit:
    """The global search, the spline and Newton's steps are those of `sls`."""
    return jaxsim.fit_model(x, y, loss=pseudo_huber)


rng = np.random.default_rng(0)
x, truth = rng.normal(size=(1000, 3)), np.array([2, -2, 1]) / 3
y = np.sin(1.5 * x @ truth) + 0.2 * rng.standard_t(2, size=1000)

fits = {"robust": robust_sls(x, y), "least squares": jaxsim.sls(x, y)}
errors = {name: np.sqrt(np.diag(jaxsim.covariance(fit, x, y))) for name, fit in fits.items()}
for name, fit in fits.items():
    print(f"{name}: {fit.coef.round(3)} with standard errors {errors[name].round(3)}")

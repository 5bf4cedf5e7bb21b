"""Whether a direct estimator is visibly biased on these data."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.arrays import full_precision
from jaxsim.estimators.direct.checks import chance_limit
from jaxsim.estimators.direct.link import as_index_fit
from jaxsim.estimators.sandwich import least_squares_step
from jaxsim.linear.algebra import solve
from jaxsim.records import DirectFit, Errors


class Bias(NamedTuple):
    """Least squares asks nothing of the covariates' law, so a step of it should be only noise."""

    degrees: Float[Array, ""]  # By which one Gauss-Newton step would turn the index.
    is_clear: Bool[Array, ""]


@full_precision
def least_squares_gap(
    fit: DirectFit, x: Array, y: Array, covariance: Array, errors: Errors
) -> Bias:
    """Judge that step by the fit's `covariance`, in the standard chart, plus its own."""
    step, own, length = least_squares_step(as_index_fit(fit, x, y), x, y, errors)
    sd, eps = fit.solution.scaling.sd, jnp.finfo(x.dtype).eps
    step, total = step * sd, (covariance + own) * sd * sd[:, None]
    total += eps**0.5 * jnp.trace(total) * jnp.eye(sd.size, dtype=sd.dtype)  # Its rank is p - 1.
    is_clear = step @ solve(total, step) > chance_limit(sd.size - 1)
    return Bias(jnp.degrees(jnp.arctan(length)), is_clear & (length > 0.01))

"""The parametric model that a summary compares a fit with."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core.arrays import full_precision
from jaxsim.core.whitening import effective
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.leave_out import Subsample
from jaxsim.solvers.regression import orthonormaliser, regress, with_intercept


@full_precision
def linear_criterion(fit: IndexFit, x: Array, y: Array) -> Array:
    """The fit's leave-one-out loss for a linear, logit or log-linear model with an intercept.

    The conditional density's rival has normal noise, so for a discrete response there is none.
    """
    problem = fit.solution.problem(x, y)[0]
    w = effective(problem.sample.weights)
    sample, loss = problem.sample._replace(weights=w), problem.loss
    coef, few = regress(sample, loss), Subsample.of(problem._replace(sample=sample), fit.cluster)
    mean = w @ loss.reported(sample.y, with_intercept(sample.z) @ coef) / w.sum()
    z, (_, y, w) = with_intercept(few.problem.sample.z), few.problem.sample
    mean += few.optimism(
        z @ coef, z @ orthonormaliser(z, w * loss.working(y, z @ coef).information).T
    )
    if fit.response_bandwidth is None:
        return mean
    return jnp.where(fit.response_bandwidth > 0, (1 + jnp.log(2 * jnp.pi * mean)) / 2, jnp.nan)

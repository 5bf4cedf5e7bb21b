"""Signs, in the influence rows, that an estimate is not what it seems."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core import tuning
from jaxsim.core.arrays import full_precision
from jaxsim.core.clusters import outer_sum
from jaxsim.estimators.direct.checks import is_beyond_chance
from jaxsim.estimators.fits import DirectFit, IndexFit
from jaxsim.estimators.influence import CovarianceType, Influence, mean_influence


class Bias(NamedTuple):
    """How far a direct estimate is from least squares, which asks nothing of x's law."""

    degrees: Float[Array, ""]
    is_clear: Bool[Array, ""]  # At about 0.1%.


@full_precision
def find_bias(fit: DirectFit, x: Array, y: Array, found: Influence, errors: CovarianceType) -> Bias:
    """Hausman's test. Least squares' influence rows at this estimate add up to one of its steps."""
    rows = mean_influence(fit, x, y, CovarianceType(None)).direction_rows
    step, weights = rows.sum(0), fit.solution.problem(x, y)[1]
    rows -= jnp.outer(weights / weights.sum(), step)
    # The two may agree to first order, and still not be equal.
    total = outer_sum(found.direction_rows - rows, errors.cluster)
    total += outer_sum(rows, errors.cluster) / 2
    degrees = jnp.degrees(jnp.arctan(jnp.linalg.norm(step)))
    ridge = 1e-3 * jnp.trace(total) / step.size
    return Bias(degrees, (degrees > 0.5) & is_beyond_chance(step, total, ridge, step.size - 1))


@full_precision
def decisive_rows(fit: IndexFit, x: Array, y: Array, found: Influence) -> Int[Array, " k"]:
    """The few rows, padded with -1, that each outweigh all ordinary ones in loss and influence."""
    problem = fit.solution.problem(x, y)[0]
    (_, y, w), f = problem.sample, fit.solution.optimum.predictor(problem)
    losses = jnp.where(w > 0, w * (problem.loss.value(y, f) - problem.loss.saturated(y)), 0)
    pulls = jnp.sum(found.direction_rows**2, axis=1)
    largest, rows = lax.top_k(losses.astype(jnp.float32), tuning.WILD_VALUES)
    # Residuals that are only the spline's error decide nothing, nor do the largest of a few.
    is_ordinary = losses.astype(jnp.float32) < largest[-1]
    rest = jnp.sum(losses, where=is_ordinary) + tuning.MISSED * w.sum()
    is_decisive = (largest > rest) & (pulls[rows] > jnp.sum(pulls, where=is_ordinary) / 2)
    return jnp.where(is_decisive & (jnp.sum(w > 0) >= tuning.LEAST_GROUP_ROWS), rows, -1)

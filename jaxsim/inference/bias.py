"""Whether a direct estimator is visibly biased on these data."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim.arrays import full_precision
from jaxsim.clusters import outer_sum
from jaxsim.estimators.direct.checks import chance_limit
from jaxsim.estimators.direct.link import as_index_fit
from jaxsim.estimators.sandwich import least_squares_step
from jaxsim.estimators.setup import Resumed, resume
from jaxsim.linear.algebra import gram, inverse_root, solve
from jaxsim.records import DirectFit, Errors


class Bias(NamedTuple):
    """Two signs of it, each judged at about 0.1%."""

    degrees: Float[Array, ""]  # By which one Gauss-Newton step of least squares would turn it.
    is_clear: Bool[Array, ""]  # Least squares asks nothing of x's law, so that should be noise.
    is_design_curved: Bool[Array, ""] | bool  # For a method that needs E[x | index] linear.


@full_precision
def find_bias(fit: DirectFit, x: Array, y: Array, rows: Array, errors: Errors) -> Bias:
    """Judge that step by the difference of the fit's influence `rows` from its own (Hausman)."""
    linked = as_index_fit(fit, x, y)
    step, own, length = least_squares_step(linked, x, y, errors)
    sd = fit.solution.scaling.sd
    # The two may agree to first order, and a step would still not be exactly 0.
    total = outer_sum(rows - own, errors.cluster) + 0.25 * outer_sum(own, errors.cluster)
    is_clear = _is_beyond_chance(step * sd, total * sd * sd[:, None])
    is_curved = fit.spec.recipe.needs_linear_design and _is_curved(resume(linked, x, y), errors)
    return Bias(jnp.degrees(jnp.arctan(length)), is_clear & (length > 0.01), is_curved)


def _is_curved(resumed: Resumed, errors: Errors) -> Array:
    """A Wald test of a bend in the regression of the covariates on the index."""
    (z, _, w), direction = resumed.sample, resumed.direction
    line = jnp.column_stack([jnp.ones_like(w), z @ direction])
    columns = jnp.column_stack([jnp.sqrt(1 + line[:, 1] ** 2), z])
    line @= inverse_root(gram(line, w)).T
    columns -= line @ ((line.T * w) @ columns)
    scores = (w * columns[:, 0])[:, None] * columns[:, 1:]
    total, covariance = (
        scores.sum(0),
        outer_sum(scores - jnp.outer(w, scores.sum(0) / w.sum()), errors.cluster),
    )
    return _is_beyond_chance(total, covariance)


def _is_beyond_chance(vector: Array, covariance: Array) -> Array:
    """For a covariance of rank p - 1."""
    ridge = jnp.finfo(vector.dtype).eps ** 0.5 * jnp.trace(covariance)
    covariance += ridge * jnp.eye(vector.size, dtype=vector.dtype)
    return (vector.size > 1) & (vector @ solve(covariance, vector) > chance_limit(vector.size - 1))

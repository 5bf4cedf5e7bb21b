"""Whether a direct estimator is visibly biased on these data."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxsim import families
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import blank_absent, full_precision
from jaxsim.core.clusters import outer_sum
from jaxsim.core.moments import mean_and_covariance
from jaxsim.core.subsample import subsample
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.checks import is_beyond_chance
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.influence import CovarianceType, Influence, mean_influence
from jaxsim.estimators.pipeline import Parts, estimate
from jaxsim.model.spec import Inputs, Spec

_RIVAL_ROWS = 2**14


class Bias(NamedTuple):
    """Two signs of it, each judged at about 0.1%."""

    degrees: Float[Array, ""]  # Between its index and that of least squares.
    is_clear: Bool[Array, ""]  # Least squares asks nothing of x's law, so that should be noise.
    is_design_curved: Bool[Array, ""] | bool  # For a method that needs E[x | index] linear.


@full_precision
def find_bias(fit: DirectFit, x: Array, y: Array, found: Influence, errors: CovarianceType) -> Bias:
    """Hausman's test against `sls`, from the difference of the two fits' influence rows."""
    rival, coef, rows = _least_squares(fit, x, y, errors)
    (problem, population), sd = fit.solution.problem(x, y), fit.solution.scaling.sd
    indices = blank_absent(x - fit.solution.scaling.centre, population) @ jnp.stack(
        [found.coef, coef], 1
    )
    moments = mean_and_covariance(indices, population)[1]
    spread = jnp.sqrt(moments[1, 1])  # The other is 1.
    cosine = moments[0, 1] / spread
    gap, rows = (jnp.sign(cosine) * a * sd / spread for a in (coef, rows))
    gap -= found.coef * sd
    # The two may agree to first order, and still not be equal.
    total = outer_sum(found.rows * sd - rows, errors.cluster) + outer_sum(rows, errors.cluster) / 2
    degrees = jnp.degrees(jnp.arccos(jnp.minimum(jnp.abs(cosine), 1)))
    is_clear = (rival.status == 0) & (degrees > 0.5) & _is_clear(gap, total)
    return Bias(
        degrees,
        is_clear,
        fit.spec.direct.needs_linear_design
        and _is_curved(problem.sample, fit.solution.optimum.direction, errors),
    )


def _least_squares(
    fit: DirectFit, x: Array, y: Array, errors: CovarianceType
) -> tuple[Any, Array, Array]:
    """The fit, its coefficients and its influence rows; a subsample shows any bias that matters."""
    kept, taken = subsample(y.size, _RIVAL_ROWS, fit.weights)
    weights = (jnp.ones_like(y) if fit.weights is None else fit.weights)[kept] * taken
    cluster = None if errors.cluster is None else errors.cluster[kept]
    inputs, data = Inputs(families.gaussian, weights, cluster), (x[kept], y[kept])
    rival = estimate(*data, inputs, None, None, Spec(method="sls", chart="standard", parts=Parts()))
    coef, rows, *_ = mean_influence(rival, *data, CovarianceType(rival.cluster))
    return rival, coef, jnp.zeros_like(x).at[kept].add(rows)


def _is_curved(sample: Sample, direction: Array, errors: CovarianceType) -> Array:
    """A Wald test of a bend in the regression of the covariates on the index."""
    z, _, w = sample
    line = jnp.column_stack([jnp.ones_like(w), z @ direction])
    columns = jnp.column_stack([jnp.sqrt(1 + line[:, 1] ** 2), z])
    line @= inverse_root(gram(line, w)).T
    columns -= line @ ((line.T * w) @ columns)
    scores = (w * columns[:, 0])[:, None] * columns[:, 1:]
    total, covariance = (
        scores.sum(0),
        outer_sum(scores - jnp.outer(w, scores.sum(0) / w.sum()), errors.cluster),
    )
    return _is_clear(total, covariance)


def _is_clear(vector: Array, covariance: Array) -> Array:
    """For a covariance of rank p - 1; the ridge allows for a chart that is not flat."""
    ridge = 1e-3 * jnp.trace(covariance) / vector.size
    return (vector.size > 1) & is_beyond_chance(vector, covariance, ridge, vector.size - 1)

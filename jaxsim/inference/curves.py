"""What pictures of a fit show: the link at each row, and the criterion under other smoothing."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.arrays import fill_absent, standard_deviation
from jaxsim.core.programs import program
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.smoothers import ProfileObjective, Spline, leave_out_loss
from jaxsim.model.kernel_criteria import DensityCriterion, MeanCriterion, Rows


@program()
def row_curve(fit: IndexFit, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's index, its fitted mean had it the mean linear part, and its residual."""
    x = fill_absent(x, fit.weights)
    return fit.index_at(x), fit.link(fit.index_at(x)), y - fit.predict(x)


@program()
def covariate_sd(fit: IndexFit, x: Array, y: Array) -> Float[Array, " p"]:
    """Each covariate's standard deviation among the rows that count."""
    weights = fit.solution.problem(x, y)[1]
    return jax.vmap(standard_deviation, (1, None))(fill_absent(x, weights), weights)


@program()
def criterion_curve(fit: IndexFit, x: Array, y: Array, factors: Array) -> Float[Array, " m"]:
    """The fit's own criterion at its θ, with the smoothing so many times as wide."""
    x, bandwidths = fill_absent(x, fit.weights), fit.bandwidth * factors
    rows = Rows(
        y, fit.weights, fit.cluster, fit.trim, None, fit.offset_at(x) if fit.linear_size else None
    )
    if fit.spec.parts.smoother == Spline():
        problem, optimum = fit.solution.problem(x, y)[0], fit.solution.optimum

        def criterion(penalty: Array) -> Array:
            coef = ProfileObjective(problem, optimum.basis(problem), penalty, factors[:0]).link(
                optimum.direction
            )
            return leave_out_loss(
                problem, optimum._replace(coef=coef, penalty=penalty), fit.cluster
            )

        return lax.map(criterion, optimum.penalty * factors**4)
    kernel: MeanCriterion | DensityCriterion = MeanCriterion(
        fit.family, fit.spec.kernel, fit.spec.degree
    )
    if (second := fit.response_bandwidth) is not None:
        kernel = DensityCriterion(second == 0, fit.spec.kernel)
        bandwidths = jnp.column_stack([bandwidths, second + 0 * bandwidths])
    return lax.map(kernel.along(fit.centred_index(x), rows, fit.bandwidth / 4), bandwidths)[1]

"""The sampling error of the link, from which bands and effects follow."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.programs import program
from jaxsim.core.whitening import Scaling
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.influence import CovarianceType
from jaxsim.inference.covariance import standard_influence
from jaxsim.model.objective import Problem
from jaxsim.smoothers.spline import Basis, Place
from jaxsim.solvers.linearised import Linearised, as_modelled, unshrunk
from jaxsim.solvers.reml import equivalent_penalty


class Undersmoothed(NamedTuple):
    """The fit's spline under `light_penalty`.

    To first order, the error of `coef` is Σ inverse·B(u_i)·errors_i + shift·direction_rows_i.
    """

    problem: Problem
    population: Float[Array, " n"]  # The weights of the rows that are described.
    scaling: Scaling
    direction: Float[Array, " d"]
    basis: Basis
    coef: Float[Array, " k"]
    penalty: Float[Array, ""]
    dispersion: Float[Array, ""]
    inverse: Float[Array, "k k"]
    shift: Float[Array, "k d"]
    place: Place
    errors: Float[Array, " n"]  # Weighted residuals, with each row left out.
    direction_rows: Float[Array, "n d"]

    def at(self, place: Place, coef: Array, derivative: int = 0) -> Array:
        """The spline with these coefficients."""
        return place.evaluate(self.basis.cubics @ coef, derivative)


def light_penalty(fit: IndexFit, problem: Problem) -> Float[Array, ""]:
    """Less smoothing than the fit's, to leave less bias.

    That the data do not reject a straight link is no reason to trust one, so there is a
    ceiling on the penalty too.
    """
    count = problem.sample.weights.sum()
    ceiling = equivalent_penalty(tuning.BAND_WIDTH * count**-0.2, count)
    return jnp.minimum(tuning.BAND_PENALTY * fit.solution.optimum.penalty, ceiling)


@program(4)
def undersmooth(
    fit: IndexFit, x: Array, y: Array, kind: CovarianceType, chart: str | None = "standard"
) -> Undersmoothed:
    """For the link as a function of the index in this chart."""
    fit.check_one_index()
    (problem, population), scaling, optimum = (
        fit.solution.problem(x, y),
        fit.solution.scaling,
        fit.solution.optimum,
    )
    line, direction = (
        Linearised.of(problem, optimum, light_penalty(fit, problem)),
        optimum.direction,
    )
    errors, link, w = (
        line.weights * line.residual / unshrunk(line.leverage),
        line.at.link,
        problem.sample.weights,
    )
    if kind.is_model:
        errors = as_modelled(errors, line.weights, line.dispersion(line.leverage))
    dispersion = jnp.sum(errors**2 / jnp.where(w > 0, w, 1)) / line.weights.sum()

    # The chart's scale is uncertain too, which stretches the link.
    size_fn = problem.index.size(
        scaling, problem.sample._replace(weights=population), direction, chart
    )
    growth, normal = (
        jax.grad(lambda d: jnp.log(jnp.abs(size_fn(d))))(direction),
        problem.index.normal(direction),
    )
    rows = standard_influence(fit, x, y, kind).direction_rows
    rows -= jnp.outer(rows @ growth, normal * (normal @ direction))
    # The link is unknown where rows were trimmed, so they are no part of what is described.
    counted = population if fit.trim is None else population * ~fit.trim
    spline = (
        line.basis,
        link.coef,
        link.penalty,
        dispersion,
        link.root.T @ link.root,
        line.at.link_shift,
    )
    return Undersmoothed(problem, counted, scaling, direction, *spline, line.place, errors, rows)

"""Each row's influence on an index that solves the conditional density's score equation."""

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core.whitening import tame_response
from jaxsim.estimators.fits import Errors, IndexFit, Influence
from jaxsim.estimators.sandwich import Equation, free_root
from jaxsim.model.setup import resume
from jaxsim.solvers.density_score import curvature, density_score


def density_influence(fit: IndexFit, x: Array, y: Array, errors: Errors) -> Influence:
    """ψ_i = M⁻¹·w_i·a_i·(x_i - Ê[x | u_i]), with M the slope of the score equation."""
    sample, population, model, direction = resumed = resume(fit, x, y)
    tame = tame_response(y, fit.weights, population, fit.solution.scaling)[0]
    score, w = density_score(sample._replace(y=tame), model, direction), sample.weights
    # The slope row by row assumes less, but in a small sample it may not be positive.
    ratio = jnp.clip(w @ score.slope / (w @ score.information), 0.2, 1)
    weights, pulled = w * score.information * ratio, w * score.value
    slope = curvature(score, weights, model.indexer.normal(direction))
    root, identified = free_root(slope, fit, resumed)
    dispersion, scores = pulled @ pulled / weights.sum(), score.centred @ root.T
    equation = Equation(scores, weights, pulled, score.leverage, dispersion, root, identified)
    return equation.influence(fit, resumed, errors)

"""The equations that a finished descent solves, from which the derivatives of a fit follow."""

from functools import partial

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core.derivatives import as_if, as_root
from jaxsim.model.expansion import Expansion, expand
from jaxsim.model.objective import Null, Problem
from jaxsim.smoothers.spline import Basis, SplineFit
from jaxsim.solvers.reml import Reml, equivalent_penalty
from jaxsim.solvers.result import Optimum

# The direction, the penalty's logarithm, and the link unless one solve gives it.
Root = tuple[Array, Array, Array | None]


def differentiable(problem: Problem, optimum: Optimum) -> Optimum:
    """The optimum, with the derivative in the problem's data that keeps it one."""
    root = (
        optimum.direction,
        jnp.log(optimum.penalty),
        None if problem.loss.is_quadratic else optimum.coef,
    )
    root = as_root(_equations, problem.index.is_linear, root, (problem, optimum))
    return as_if(_rest, optimum, (root, problem))


def expand_at(
    problem: Problem, optimum: Optimum, penalty: Array | None = None
) -> tuple[Basis, Expansion]:
    """Gauss-Newton's expansion about an optimum, with its link refitted under any penalty."""
    basis, direction = optimum.basis(problem), optimum.direction
    link_fn = partial(SplineFit.of, basis, penalty=optimum.penalty if penalty is None else penalty)
    f = problem.predictor(basis, direction, optimum.coef)
    return basis, expand(problem, basis, direction, f, link_fn, Null.of(problem).saturated)


def _moved(problem: Problem, optimum: Optimum, root: Root) -> Optimum:
    direction, penalty, coef = problem.index.move(root[0]), jnp.exp(root[1]), root[2]
    return optimum._replace(
        direction=direction, penalty=penalty, coef=optimum.coef if coef is None else coef
    )


def _equations(root: Root, data: tuple[Problem, Optimum]) -> Root:
    """One equation for each unknown, of slope about 1 in it, and all 0 at the optimum."""
    problem, optimum = data[0], _moved(*data, root)
    (basis, at), count = expand_at(problem, optimum), problem.sample.weights.sum()
    if problem.width is None:
        gap = Reml.of(problem, optimum.direction, at.residuals).gap(basis, at.moments, at.link)[0]
    else:
        gap = jnp.log(equivalent_penalty(problem.width, count)) - root[1]
    descent = at.descent - problem.index.ridge() * at.residuals.dispersion * root[0]
    change = None if root[2] is None else root[2] - at.link.coef
    return root[0] - optimum.direction - descent / count, -gap, change


def _rest(optimum: Optimum, data: tuple[Root, Problem]) -> Optimum:
    optimum = _moved(data[1], optimum, data[0])
    at = expand_at(data[1], optimum)[1]
    deviance, dispersion, *_ = at.residuals
    return optimum._replace(
        coef=at.link.coef, edf=at.link.edf, deviance=deviance, dispersion=dispersion
    )

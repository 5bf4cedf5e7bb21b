"""The solver of a partially linear fit: any choice of the support, and the check of its link."""

from functools import partial
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.loops import search
from jaxsim.core.status import Status
from jaxsim.model.objective import Null, Problem
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.evidence import chance
from jaxsim.solvers.implicit import differentiable
from jaxsim.solvers.multistart import multistart
from jaxsim.solvers.regression import regress
from jaxsim.solvers.result import SolverResult, Starts
from jaxsim.solvers.selection.supports import bic_weight, choose_support


def partially_linear(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    """Newton's, on the support that was given or on the one that BIC chooses."""
    result = search(partial(_solve, spec=spec), setup, starts)
    index: Any = setup.problem.index
    problem = setup.problem._replace(index=index.on(result.index.support))  # type: ignore[attr-defined]
    return result._replace(optimum=differentiable(problem, result.optimum), index=problem.index)


def _solve(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    problem, (z, y, w) = setup.problem, setup.problem.sample
    line = regress(problem.sample, problem.loss)
    # Noise under this is rounding, or what the spline misses of a smooth link.
    scores = jnp.where(w > 0, problem.loss.working(y, line[0] + z @ line[1:]).score, 0)
    least = tuning.MISSED * (w @ scores**2) / w.sum() + 1e3 * jnp.finfo(w.dtype).eps ** 2
    if spec.penalty is None:
        result = multistart(problem, starts, spec)
    else:
        result = choose_support(setup, starts, line[1:], least, spec)
    is_plain = _is_plain(problem, result, least, spec)
    faults = {
        Status.LINEAR_LINK: spec.is_extended & is_plain & ~result.faults[Status.NO_SIGNAL],
        Status.FLAT_LINK: bool(spec.columns[1]) & is_plain & ~result.faults[Status.NO_SIGNAL],
        Status.NO_SIGNAL: is_plain,
    }
    return result._replace(faults=result.faults | faults)


def _is_plain(problem: Problem, result: SolverResult, least: Array, spec: Spec) -> Array:
    """Whether a linear model on the columns that may be linear would have done as well."""
    index: Any = result.index
    (z, y, w), own, count = problem.sample, result.optimum, problem.sample.weights.sum()
    z @= index.columns * (index.support.any(0) if spec.is_extended else index.support[1])
    line = regress(problem.sample._replace(z=z), problem.loss)
    rival = w @ problem.loss.value(y, line[0] + z @ line[1:]) - Null.of(problem).saturated
    gain = (rival - own.deviance) / (own.dispersion + least)
    gain = count * jnp.log1p(gain / count) if problem.loss.is_quadratic else gain
    gain, count = own.worth * gain, own.worth * count
    searched = len(index.reported[0])
    bar = chance(own.edf, searched)
    if spec.penalty is not None:  # The index has paid for its columns, but for the first.
        bar = bic_weight(problem, spec) * jnp.log(count * searched) + 2 * (own.edf - 2)
    # With few rows to spare, the best of many fits leaves little of any noise.
    return ~(gain * (1 - (index.support.sum() + 2 * own.edf) / count) > bar) | (gain < 0)

"""The starts and the solver for a user's own index, whose parameters the data may not identify."""

import dataclasses
from functools import partial
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.loops import search, select
from jaxsim.core.status import Status
from jaxsim.model.objective import Problem
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.implicit import differentiable
from jaxsim.solvers.multistart import multistart
from jaxsim.solvers.result import SolverResult, Starts


def straight_link_starts(setup: Setup, key: Array | None, spec: Spec) -> Starts:
    """The user's start, and where that leads under a straight link.

    From a poor start a flexible link bends to suit the index, and traps it there.
    """
    assert setup.start is not None
    straight = _held(setup.problem, tuning.PRIOR_PRECISION)._replace(
        width=3 + 0 * setup.problem.reach
    )
    rough = dataclasses.replace(spec, max_steps=min(spec.max_steps, 100), tolerance=0.3)
    found = search(partial(multistart, spec=rough), straight, Starts.only(setup.start))
    directions = jnp.stack([setup.start, found.optimum.direction])
    return Starts(directions, jnp.full(2, -1e30, directions.dtype))


def held_then_free(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    """A network has no minimum until its parameters are held near their start.

    A model that the data do identify soon converges once they are let go.
    """

    def solve(problem: Problem, starts: Starts) -> SolverResult:
        loose = dataclasses.replace(spec, tolerance=spec.tolerance or 10 * tuning.LOOSE)
        held = multistart(_held(problem, tuning.PRIOR_PRECISION), starts, loose)
        brief = dataclasses.replace(spec, max_steps=min(spec.max_steps, tuning.FREE_STEPS))
        free = multistart(_held(problem, 0), Starts.only(held.optimum.direction, held), brief)
        return select(free.faults[Status.NOT_CONVERGED], held, free)

    result = search(solve, setup.problem, starts)
    problem = _held(setup.problem, result.index.ridge())
    return result._replace(optimum=differentiable(problem, result.optimum), index=problem.index)


def _held(problem: Problem, prior: Any) -> Problem:
    index: Any = problem.index
    return problem._replace(index=dataclasses.replace(index, prior=prior + 0 * index.prior))

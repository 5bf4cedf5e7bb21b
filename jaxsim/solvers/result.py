"""What every solver starts from, and what it returns."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxsim.core import tuning
from jaxsim.core.overlap import Lattice
from jaxsim.core.records import exportable
from jaxsim.core.status import Status
from jaxsim.model.index import Index
from jaxsim.model.objective import Problem
from jaxsim.smoothers.knots import even_grid, place_knots
from jaxsim.smoothers.spline import Basis
from jaxsim.solvers.reml import equivalent_penalty


@exportable
class Optimum(NamedTuple):
    """A direction and its spline link, in a problem's units."""

    direction: Float[Array, " d"]
    grid: Float[Array, " cells+1"]  # Of the knots.
    coef: Float[Array, " k"]
    penalty: Float[Array, ""]
    edf: Float[Array, ""]
    deviance: Float[Array, ""]
    dispersion: Float[Array, ""]
    worth: Float[Array, ""]  # Of the rows as evidence, over the sum of their weights.

    @classmethod
    def first(cls, problem: Problem, direction: Array) -> "Optimum":
        """Where a search begins: with even knots, and no link yet."""
        count, size = problem.sample.weights.sum(), tuning.SPLINES
        penalty = equivalent_penalty(
            tuning.FIRST_WIDTH if problem.width is None else problem.width, count
        )
        return cls(
            direction,
            jnp.asarray(even_grid(size, count)),
            jnp.zeros(size, count.dtype),
            penalty,
            *[count] * 4,
        )

    def basis(self, problem: Problem) -> Basis:
        """That of the link."""
        return Basis.on(place_knots(self.grid, problem.reach))

    def predictor(self, problem: Problem) -> Float[Array, " n"]:
        """f at each row."""
        return problem.predictor(self.basis(problem), self.direction, self.coef)


class SolverResult(NamedTuple):
    """Where a solver ended, and whether to doubt it."""

    optimum: Optimum
    index: Index  # type: ignore[assignment]  # A solver may change its support.
    steps: Int[Array, ""]
    faults: dict[Status, Any]
    fields: dict[str, Any]  # Anything more that the fit's record or its smoother needs.


class Starts(NamedTuple):
    """Directions to finish on all rows, lowest rank first; +∞ means never, and -∞ the favourite."""

    directions: Float[Array, "c d"]
    rank: Float[Array, " c"]
    lattice: Lattice | None = None
    pilot: SolverResult | None = None  # If given, the search goes on from its link.
    faults: dict[Status, Any] = {}  # Of whatever found them,
    fields: dict[str, Any] = {}  # and what else it has to report.
    metric: Float[Array, "p p"] | None = None  # E[zz'] with far rows counted in full.

    @classmethod
    def only(cls, direction: Array, pilot: SolverResult | None = None) -> "Starts":
        """One direction and no rivals."""
        found = () if pilot is None else (None, pilot, pilot.faults, pilot.fields)
        return cls(direction[None], jnp.zeros(1, direction.dtype), *found)

"""The one path from data to a fit, for every estimator."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.programs import program
from jaxsim.core.status import Status, first_fault
from jaxsim.estimators.fits import IndexFit, Solution
from jaxsim.estimators.influence import mean_influence
from jaxsim.estimators.pilot import adjusted, needs_pilot, trimmed
from jaxsim.estimators.smoothers import Spline
from jaxsim.model.index import Index
from jaxsim.model.setup import Setup, set_up
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.knots import place_knots
from jaxsim.smoothers.spline import mirrored
from jaxsim.solvers.multistart import newton
from jaxsim.solvers.result import SolverResult, Starts
from jaxsim.solvers.starts import global_starts

Solver = Callable[[Setup, Starts, Spec], SolverResult]


class Parts(NamedTuple):
    """What a fit is made of. The defaults are those of `sls`."""

    index: type[Index] = Index  # type: ignore[assignment]
    starts: Callable[[Setup, Array | None, Spec], Starts] = global_starts
    solver: Solver = newton
    pilot: Solver = newton  # Of a first fit, for options and solvers that need one.
    smoother: Any = Spline()
    influence: Callable[..., Any] = mean_influence
    record: type[IndexFit] = IndexFit


@program(5)
def estimate(x: Array, y: Array, inputs: Inputs, start: Any, key: Array | None, spec: Spec) -> Any:
    """Set the data up, find starts, solve (twice, if a pilot changes the problem), and report."""
    parts: Parts = spec.parts
    setup = trimmed(set_up(x, y, inputs, spec, start, parts.index), inputs.trim)
    starts = parts.starts(setup, key, spec)
    chex.assert_shape(starts.directions, (starts.rank.size, None))
    if needs_pilot(inputs, spec):
        is_rough = y.size > 4 * tuning.WARM_ROWS and spec.tolerance is None
        pilot = parts.pilot(
            setup, starts, dataclasses.replace(spec, tolerance=1.0) if is_rough else spec
        )
        setup, starts = (
            adjusted(setup, pilot.optimum, spec),
            Starts.only(pilot.optimum.direction, pilot),
        )
    return _report(setup, parts.solver(setup, starts, spec), spec)


def _report(setup: Setup, result: SolverResult, spec: Spec) -> IndexFit:
    """Choose the sign, the status and the scale, and let the smoother make the link."""
    prepared, scaling = setup.prepared, setup.prepared.scaling
    result, sign = _oriented(setup, result, spec)
    setup = setup._replace(problem=setup.problem._replace(index=result.index))
    status = jnp.where(setup.status > 0, setup.status, first_fault(_faults(setup, result, spec)))
    void = jnp.where(status >= Status.NONFINITE, jnp.nan, 1).astype(setup.y.dtype)
    link, *smoothing = spec.parts.smoother.finish(setup, result, spec)
    bandwidth, criterion, response_bandwidth = jax.tree.map(lambda a: void * a, smoothing)

    (sample, index, loss, reach, _), optimum = setup.problem, result.optimum
    direction = void * optimum.direction
    size = void * index.size(scaling, prepared.sample, direction, spec.chart)(direction)
    origin = index.origin(scaling, prepared.sample, direction, size)
    own = {field.name for field in dataclasses.fields(spec.parts.record)}
    fields = {name: value for name, value in result.fields.items() if name in own}
    fields = jax.tree.map(lambda a: void * a if a.dtype == void.dtype else a, fields)
    for name in fields.keys() & {"history", "path"}:  # Which were in the solver's sign.
        fields[name] = dataclasses.replace(
            fields[name], coef=jax.tree.map(lambda a: sign * a, fields[name].coef)
        )
    optimum = optimum._replace(direction=direction)
    return spec.parts.record(
        coef=index.charted(scaling, direction, size),
        link=dataclasses.replace(link, origin=origin, scale=size),
        criterion=criterion,
        bandwidth=bandwidth / jnp.abs(size),
        response_bandwidth=response_bandwidth,
        edf=void * optimum.edf,
        penalty=void * optimum.penalty / sample.weights.sum(),
        knots=place_knots(optimum.grid, reach),
        status=status,
        steps=result.steps,
        outliers=jnp.sum(prepared.share < 1, dtype=jnp.int32),
        weights=setup.weights,
        cluster=setup.cluster,
        trim=setup.trim,
        family=loss.family,
        solution=Solution(
            setup.inputs, scaling, index, loss, reach, optimum, setup.weight_multiplier
        ),
        shape=setup.x.shape,
        spec=spec,
        **fields | index.fields(scaling, direction, loss.units()[1]),
    )


def _oriented(setup: Setup, result: SolverResult, spec: Spec) -> tuple[SolverResult, Array]:
    """Turn the direction round if need be, so that the link rises, or θ₁ is positive."""
    (sample, _, loss, *_), index, optimum = setup.problem, result.index, result.optimum
    direction, response = optimum.direction, setup.prepared.winsorized.y
    if index.has_offset:  # The sign follows the link's trend, and not the linear part's.
        response = loss.working(sample.y, index.offset(sample, direction)).score
    sign = index.sign(setup.prepared, direction, response, spec.chart)
    index, direction = index.settled(
        sample, direction.at[: index.head(direction).size].multiply(sign)
    )
    grid = jnp.where(sign < 0, -optimum.grid[::-1], optimum.grid)
    coef = jnp.where(sign < 0, mirrored(optimum.coef), optimum.coef)
    return result._replace(
        optimum=optimum._replace(direction=direction, grid=grid, coef=coef), index=index
    ), sign


def _faults(setup: Setup, result: SolverResult, spec: Spec) -> dict[Status, Any]:
    """The solver's doubts, and those that any fit may raise."""
    (_, y, weights), optimum, lattice = setup.problem.sample, result.optimum, setup.prepared.lattice
    family, faults = setup.problem.loss.family, {}
    faults[Status.NONFINITE] = ~jnp.isfinite(optimum.deviance + optimum.direction.sum())
    if spec.chart == "first":
        first = result.index.charted(setup.prepared.scaling, optimum.direction, 1.0)[0]
        faults[Status.BAD_CHART] = first == 0
    if lattice is not None:
        faults[Status.NO_OVERLAP] = (
            lattice.separation(result.index.head(optimum.direction)) > tuning.SPLIT
        )
    if family.bounds == 2:  # Every response is at a bound, and nearer its mean than the other is.
        error = jnp.abs(y - setup.problem.loss.mean(optimum.predictor(setup.problem)))
        is_right = ((y == family.lower) | (y == family.upper)) & (
            2 * error < family.upper - family.lower
        )
        faults[Status.SEPARATION] = jnp.all(is_right | (weights == 0))
    faults |= result.faults
    return {code: faults[code] for code in WORST_FIRST if code in faults}


WORST_FIRST = (
    *(Status.DISCRETE, Status.BAD_CELLS, Status.TOO_SPARSE, Status.NONFINITE, Status.BAD_CHART),
    *(
        Status.LINEAR_LINK,
        Status.FLAT_LINK,
        Status.FLAT_SLOPE,
        Status.NOT_MONOTONE,
        Status.SEPARATION,
    ),
    *(
        Status.NOT_CONVERGED,
        Status.NO_SIGNAL,
        Status.NO_GAP,
        Status.NO_OVERLAP,
        Status.STARTS_DISAGREE,
        Status.FALSE_TREND,
        Status.NOT_NORMAL,
    ),
)

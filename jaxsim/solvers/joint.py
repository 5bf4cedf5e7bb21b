"""The optax solver: minimise a smoother's criterion over the direction and its bandwidths."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import search
from jaxsim.core.records import record, static
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample, Scaling
from jaxsim.model.index import Index
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.evidence import convincing
from jaxsim.solvers.minimize import Minimum, minimize
from jaxsim.solvers.multistart import fit_link
from jaxsim.solvers.newton import step_tolerance
from jaxsim.solvers.result import SolverResult, Starts


@record
class History:
    """An optax optimiser's path, from `history=True`: one entry a step, and NaN after the last.

    Attributes:
        coef: Shape (max_steps, p), in the fit's chart. The first is the start.
        bandwidth: In the units of the index; None if a spline's objective was minimised.
        criterion: What was minimised.

    Example:
        >>> jaxsim.sls(x, y, refine=False, history=True).history.coef.shape
        (1000, 3)
    """

    coef: Any
    bandwidth: Float[Array, " steps"] | None
    criterion: Float[Array, " steps"]


class Standardised(NamedTuple):
    """Coordinates in standard errors about one estimate, so one learning rate suits any data."""

    index: Index  # type: ignore[assignment]
    direction: Float[Array, " p"]
    spread: Float[Array, "q p"]  # spread'spread is about its covariance; no rows hold it still.
    bandwidths: Float[Array, " b"]
    errors: Float[Array, " b"]  # About the standard errors of their logarithms.
    scale: Float[Array, ""]  # Turns the criterion into a negative log-likelihood.

    def point(self, params: Array, floors: Array) -> tuple[Array, Array]:
        """The direction and the bandwidths."""
        move, normal = params[: len(self.spread)] @ self.spread, self.index.normal(self.direction)
        first = jnp.arccosh(jnp.maximum(self.bandwidths / lax.stop_gradient(floors), 1.05))
        # An even function of its argument, so that a floor is a smooth minimum.
        heights = jnp.cosh(jnp.clip(first + self.errors * params[len(self.spread) :], -15, 15))
        return self.index.move(self.direction, move - normal * (normal @ move)), floors * heights


@record
class Charted:
    """The user's coordinates: θ's free entries in its chart, then the bandwidths' logarithms."""

    index: Index
    scaling: Scaling
    sample: Sample
    chart: str | None = static()
    scale: float = static(default=1.0)

    def params(self, direction: Array, bandwidths: Array) -> Array:
        """The inverse of `point`."""
        size = self.size(direction)
        coef = jax.flatten_util.ravel_pytree(self.index.charted(self.scaling, direction, size))[0]
        return jnp.append(
            coef[int(self.chart == "first") :], jnp.log(bandwidths.at[:1].divide(jnp.abs(size)))
        )

    def point(self, params: Array, floors: Array) -> tuple[Array, Array]:
        """The direction and the bandwidths."""
        coef, logs = jnp.split(params, [params.size - floors.size])
        coef = jnp.append(1, coef) if self.chart == "first" else coef
        direction = self.index.move(self.index.direction(self.scaling, coef))
        return direction, jnp.exp(logs).at[:1].multiply(jnp.abs(self.size(direction)))

    def size(self, direction: Array) -> Array:
        """One unit of the charted index, in the standardised one's."""
        return self.index.size(self.scaling, self.sample, direction, self.chart)(direction)


def joint(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    """From the user's start if there is an `optimizer` too, and otherwise the default estimate."""
    first, (sample, index, *_) = spec.parts.pilot(setup, starts, spec), setup.problem
    objective, near = spec.parts.smoother.objective(setup, first, spec)
    charted = Charted(index, setup.prepared.scaling, setup.prepared.sample, spec.chart)
    own = None
    if spec.is_users_start and setup.start is not None:
        start, bandwidths = index.move(setup.start), near.bandwidths
        if (given := setup.inputs.start_bandwidth) is not None:  # In the units of x @ start.
            size = 1 / jnp.linalg.norm(setup.start) if index.is_linear else charted.size(start)
            bandwidths = bandwidths.at[:1].set(given * size)
        own = charted, lax.stop_gradient(charted.params(start, bandwidths))
    direction, bandwidths, found = minimize_jointly(
        objective, near, spec, sample.weights.sum(), own
    )
    fields = first.fields | {"bandwidths": bandwidths}

    def entry(row: Array) -> History:
        coordinates = near if own is None else charted
        direction, bandwidths = coordinates.point(row[:-1], objective.floors)
        size = charted.size(direction)
        bandwidth = (
            objective.evaluate(direction, bandwidths)[0][0] / jnp.abs(size)
            if bandwidths.size
            else None
        )
        return History(
            index.charted(charted.scaling, direction, size), bandwidth, row[-1] / coordinates.scale
        )

    if found.history is not None:
        fields["history"] = lax.map(entry, found.history)
    link = fit_link(setup.problem._replace(index=first.index), direction, spec)
    is_stuck = jnp.zeros((), bool)
    if own is not None:  # Where the criterion is flat, as at a huge bandwidth, no step is taken.
        reached, usual = (
            objective.loss(*lax.stop_gradient(point))
            for point in ((direction, bandwidths), (near.direction, near.bandwidths))
        )
        is_stuck = lax.stop_gradient(near.scale * (reached - usual) > convincing(direction.size))
    faults = first.faults | {Status.NOT_CONVERGED: ~found.converged | is_stuck}
    return link._replace(steps=found.steps, faults=faults, fields=fields)


def minimize_jointly(
    objective: Any,
    near: Standardised,
    spec: Spec,
    count: Array,
    own: tuple[Charted, Array] | None = None,
) -> tuple[Array, Array, Minimum]:
    """Minimise `objective.loss`, from `near` or in one's `own` coordinates; differentiably."""
    near, count = lax.stop_gradient((near, count))
    is_loose = spec.optimizer is not None and spec.tolerance is None  # Adam never gets closer.
    tolerance = (
        tuning.LOOSE
        if is_loose
        else jnp.minimum(step_tolerance(spec, count), spec.tolerance or tuning.LOOSE)
    )
    limit = jnp.maximum(tolerance**2, 10 * jnp.finfo(count.dtype).eps * count)
    coordinates: Any = near
    first, units = jnp.zeros(len(near.spread) + near.bandwidths.size, count.dtype), ()
    if own is not None:
        spread = jax.jacfwd(lambda params: own[0].params(*near.point(params, objective.floors)))(
            first
        )
        (coordinates, first), units = own, (near.scale, spread.T)  # type: ignore[assignment]

    def run(data: Any, first: Array, limit: Array, units: Any) -> Minimum:
        return minimize(partial(_value, data=data), first, spec, limit, *units)

    found = search(run, (objective, coordinates), first, limit, units)
    params = as_root(jax.grad(_value), False, found.params, (objective, coordinates))
    direction, bandwidths = coordinates.point(params, objective.floors)
    return direction, bandwidths, found


def _value(params: Array, data: tuple[Any, Any]) -> Array:
    objective, coordinates = data
    return coordinates.scale * objective.loss(*coordinates.point(params, objective.floors))

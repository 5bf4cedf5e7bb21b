"""The smoothers as parts of a fit. Each gives its link, its bandwidth and its criterion."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim import kernels
from jaxsim.core import tuning
from jaxsim.core.arrays import blank_absent, fill_absent, standard_deviation
from jaxsim.core.loops import repeat
from jaxsim.estimators.leave_out import Subsample
from jaxsim.model.kernel_criteria import MeanCriterion
from jaxsim.model.link import KernelLink, Link, SplineLink
from jaxsim.model.objective import Null, Problem, objective
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.smoothers.spline import Basis, Moments, SplineFit
from jaxsim.solvers.implicit import expand_at
from jaxsim.solvers.joint import Standardised
from jaxsim.solvers.kernel_objective import KernelObjective, least_bandwidth
from jaxsim.solvers.linearised import Linearised
from jaxsim.solvers.result import Optimum, SolverResult


class Smoothing(NamedTuple):
    """What a smoother reports. The index is still standardised, and the link not yet placed."""

    link: Link
    bandwidth: Array
    criterion: Array
    response_bandwidth: Array | None = None


class ProfileObjective(NamedTuple):
    """The default objective for each row, as a function of the direction alone."""

    problem: Problem
    basis: Basis
    penalty: Array
    floors: Array  # Of bandwidths, of which it has none.

    def link(self, direction: Array) -> Array:
        """The coefficients of the best link along this direction."""
        (sample, index, loss, *_), basis = self.problem, self.basis
        u, offset = index.values(sample, direction), index.offset(sample, direction)

        def refit(f: Array) -> Array:
            response, information, _ = loss.working(sample.y, f)
            moments = Moments.of(
                basis, basis.place(u), response - offset, sample.weights * information
            )
            return SplineFit.of(basis, moments, self.penalty).coef

        coef, steps = refit(loss.guess(sample.y)), 0 if loss.is_quadratic else tuning.PROFILE_STEPS
        return repeat(
            steps, lambda _, coef: refit(self.problem.predictor(basis, direction, coef)), coef
        )

    def loss(self, direction: Array, bandwidths: Array) -> Array:
        """In the units of the family's loss."""
        total = objective(self.problem, self.basis, direction, self.link(direction), self.penalty)
        return total * self.problem.loss.units()[2] / self.problem.sample.weights.sum()


@dataclasses.dataclass(frozen=True)
class Spline:
    """The penalised spline that the solver fitted."""

    def objective(self, setup: Setup, first: SolverResult, spec: Spec) -> tuple[Any, Standardised]:
        """What an optax optimiser minimises, and its coordinates about a first estimate."""
        optimum, none = first.optimum, first.optimum.direction[:0]
        profile = ProfileObjective(
            setup.problem, optimum.basis(setup.problem), optimum.penalty, none
        )
        return profile, _near(setup, first, none)

    def finish(self, setup: Setup, result: SolverResult, spec: Spec) -> Smoothing:
        """The criterion is the leave-one-out loss of the whole model, θ included."""
        problem, optimum = setup.problem, result.optimum
        link = spline_link(
            problem, optimum, problem.index.tilt(setup.prepared.scaling, optimum.direction)
        )
        if problem.width is None or setup.inputs.relative_bandwidth is None:
            bandwidth = _equivalent_bandwidth(problem, optimum, spec)
        else:
            index = problem.index.values(problem.sample, optimum.direction)
            bandwidth = setup.inputs.relative_bandwidth * standard_deviation(
                index, setup.prepared.sample.weights
            )
        criterion = leave_out_loss(problem, optimum, setup.cluster, result.fields.get("optimism"))
        return Smoothing(link, bandwidth, criterion)


def spline_link(problem: Problem, optimum: Optimum, tilt: Array | float = 0.0) -> SplineLink:
    """The link as a value."""
    (sample, index, loss, *_), basis, zero = problem, optimum.basis(problem), 0 * optimum.penalty
    ends = _ends(index.values(sample, optimum.direction), sample.weights)
    cubics, middles = basis.cubics @ optimum.coef, (basis.knots[1:] + basis.knots[:-1]) / 2
    # Each end's slope is trusted in proportion to how far back in the data it kept its sign.
    slopes = basis.place(ends).evaluate(cubics, 1)[:, None]
    has_turned = (cubics[:, 1] * slopes < 0) & (middles > ends[0]) & (middles < ends[1])
    runs = jnp.where(has_turned, jnp.abs(middles - ends[:, None]), ends[1] - ends[0]).min(axis=1)
    return SplineLink(
        zero, zero + 1, basis.knots, cubics, ends, tuning.HORIZON * runs, zero + tilt, loss
    )


def _ends(index: Array, weights: Array) -> Array:
    return jnp.stack(
        [
            index.min(where=weights > 0, initial=jnp.inf),
            index.max(where=weights > 0, initial=-jnp.inf),
        ]
    )


def leave_out_loss(
    problem: Problem, optimum: Optimum, cluster: Array | None, optimism: Array | None = None
) -> Array:
    """The spline's own mean loss, and what leaving out each row or cluster would add to it."""
    (sample, index, loss, *_), direction = problem, optimum.direction
    if optimism is None:
        few = Subsample.of(problem, cluster)
        own, ridge = few.problem, (index.ridge() + 0.01) * optimum.dispersion
        penalty = optimum.penalty * own.sample.weights.sum() / sample.weights.sum()
        columns = Linearised.of(own, optimum, penalty).columns(ridge)
        optimism = few.optimism(
            optimum.predictor(own), columns, index.offset(own.sample, direction)
        )
    losses = blank_absent(loss.reported(sample.y, optimum.predictor(problem)), sample.weights)
    return sample.weights @ losses / sample.weights.sum() + optimism


def _equivalent_bandwidth(problem: Problem, optimum: Optimum, spec: Spec) -> Array:
    """The bandwidth at which a kernel would best recover this link, by its asymptotic error."""
    few, count, basis = (
        Subsample.of(problem, None).problem,
        problem.sample.weights.sum(),
        optimum.basis(problem),
    )
    (_, y, w), u = few.sample, few.index.values(few.sample, optimum.direction)
    place, offset = basis.place(u), few.index.offset(few.sample, optimum.direction)
    f, slope, bend = (place.evaluate(basis.cubics @ optimum.coef, k) for k in range(3))
    if spec.degree == 0:  # A local mean is of y itself, and is drawn to where rows are denser.
        rate, growth = jax.jvp(
            lambda f: jax.jvp(few.loss.mean, (f,), (f**0,))[1], (f + offset,), (f**0,)
        )
        bend += growth / (rate + 1e-30) * slope**2 - 2 * slope * jnp.clip(u, -2, 2)
    bias = (w * few.loss.working(y, f + offset).information) @ bend**2 / w.sum() + 1e-12
    sd = jnp.minimum(
        (tuning.KERNEL_VARIANCE * (optimum.dispersion + 1e-12) / (count * bias)) ** 0.2, 1
    )
    return sd / kernels.KERNELS[spec.kernel].sd


@dataclasses.dataclass(frozen=True)
class Kernel:
    """A local mean or line, with a cross-validated bandwidth."""

    def objective(self, setup: Setup, first: SolverResult, spec: Spec) -> tuple[Any, Standardised]:
        """What an optax optimiser minimises, and its coordinates about a first estimate."""
        kernel = self._objective(setup, first, spec)
        bandwidths = lax.stop_gradient(kernel).choose_bandwidth(
            lax.stop_gradient(first.optimum.direction)
        )[0]
        return kernel, _near(setup, first, bandwidths)

    def link(self, setup: Setup, result: SolverResult, bandwidth: Array, spec: Spec) -> KernelLink:
        """The link as a value, which holds the rows that it smooths."""
        (sample, index, loss, *_), direction = setup.problem, result.optimum.direction
        u, y, weights = (
            index.values(setup.prepared.sample, direction),
            fill_absent(setup.y, setup.weights),
            setup.weights,
        )
        if index.has_offset:
            response, information, _ = loss.working(
                sample.y, result.optimum.predictor(setup.problem)
            )
            (origin, gain, _), tilt = loss.units(), index.tilt(setup.prepared.scaling, direction)
            y = origin + gain * (response - index.offset(sample, direction) + tilt * u)
            weights = information if weights is None else weights * information
        shape = spec.kernel, spec.degree, index.has_offset
        return KernelLink(
            0 * bandwidth, 0 * bandwidth + 1, u, y, weights, bandwidth, loss.family, *shape
        )

    def finish(self, setup: Setup, result: SolverResult, spec: Spec) -> Smoothing:
        """The criterion is that of `sls_criterion` and its like, in which θ is held."""
        kernel, direction = self._objective(setup, result, spec), result.optimum.direction
        if (bandwidths := result.fields.get("bandwidths")) is None or not bandwidths.size:
            bandwidths, criterion = kernel.choose_bandwidth(direction)
        else:
            bandwidths, criterion = kernel.evaluate(direction, bandwidths)
        return Smoothing(self.link(setup, result, bandwidths[0], spec), bandwidths[0], criterion)

    def _objective(self, setup: Setup, result: SolverResult, spec: Spec) -> KernelObjective:
        (sample, index, loss, *_), null = setup.problem, Null.of(setup.problem).residuals
        unexplained = result.optimum.deviance * null.dispersion / null.deviance
        floor = least_bandwidth(sample.weights.sum(), unexplained, spec)
        # Least squares is on the standardised response, and a family on the user's.
        _, gain, unit = loss.units()
        gain, unit = (gain**0, unit) if loss.family.is_gaussian else (gain, unit**0)
        criterion = MeanCriterion(loss.family, spec.kernel, spec.degree)
        kernel = KernelObjective.of(setup, sample.y, criterion, floor[None], unit)
        offset = gain * index.offset(sample, result.optimum.direction) if index.has_offset else None
        return kernel._replace(rows=kernel.rows._replace(offset=offset))


def _near(setup: Setup, first: SolverResult, bandwidths: Array) -> Standardised:
    problem, optimum = lax.stop_gradient((setup.problem, first.optimum))
    count, variance = problem.sample.weights.sum(), jnp.maximum(optimum.dispersion, 1e-4)
    spread = expand_at(problem, optimum)[1].curvature.root(variance) * jnp.sqrt(variance)
    scale, errors = (
        count / (2 * variance * problem.loss.units()[2]),
        0 * bandwidths + 0.4 * count**-0.1,
    )
    return Standardised(problem.index, optimum.direction, spread, bandwidths, errors, scale)

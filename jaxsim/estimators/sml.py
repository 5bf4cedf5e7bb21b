"""Semiparametric maximum likelihood for the whole conditional density."""

import dataclasses
from typing import Any, Unpack

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core import tuning
from jaxsim.core.arrays import fill_absent
from jaxsim.core.loops import select, while_loop
from jaxsim.core.status import Status
from jaxsim.core.whitening import winsorize
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.influence import CovarianceType, Influence, free_root, sandwich_rows
from jaxsim.estimators.options import Options, configure
from jaxsim.estimators.pipeline import Parts, estimate
from jaxsim.estimators.signatures import takes_options
from jaxsim.estimators.smoothers import Kernel, Smoothing, spline_link
from jaxsim.model.kernel_criteria import DensityCriterion
from jaxsim.model.link import Link
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.density_score import density_score, solve_score, winsorized
from jaxsim.solvers.function_index import held_then_free, straight_link_starts
from jaxsim.solvers.joint import Standardised, minimize_jointly
from jaxsim.solvers.kernel_objective import KernelObjective, least_bandwidth
from jaxsim.solvers.multistart import newton
from jaxsim.solvers.result import SolverResult, Starts
from jaxsim.solvers.starts import global_starts


@takes_options
def sml(x: ArrayLike, y: ArrayLike, **options: Unpack[Options]) -> IndexFit:
    """Fit a model in which the whole law of y depends on x through θ'x, by its likelihood.

    θ solves Σ w_i·a(y_i, θ'x_i)·(x_i - E[x | θ'x_i]) = 0, for a smooth estimate a of ∂ log f(y |
    u)/∂u, and the bandwidths minimise `sml_criterion` there. Without `refine`, all three minimise
    that. It gains on `sls` when the noise is far from normal or its spread follows the index, and
    is biased if the noise depends on x in any other way.

    Args:
        x, y, **options: As for `sls`. `degree` must be 0.

    Returns:
        An `IndexFit`. Its `link` is the mean of y.

    Example:
        >>> print(jaxsim.sml(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Delecroix, Härdle and Hristache (2003); Geenens and Delecroix (2005), section 4.1.2.
    """
    if options.get("degree"):
        raise ValueError(
            "`degree` must be 0 for `sml`: a local line could make a density negative."
        )
    parts = Parts(
        starts=_mean_or_spread,
        solver=solve_score,
        pilot=solve_score,
        smoother=_Density(),
        influence=_influence,
    )
    return estimate(*configure("sml", x, y, families.gaussian, options, parts))


def _mean_or_spread(setup: Setup, key: Array | None, spec: Spec) -> Starts:
    """Start from least squares on y or, if its mean does not move with x, on its spread."""
    setup = lax.stop_gradient(setup)
    prepared, problem = setup.prepared, winsorized(setup.problem, setup.prepared.sample.weights)
    starts_fn, solver = (
        (global_starts, newton)
        if problem.index.is_linear
        else (straight_link_starts, held_then_free)
    )
    z, y, w = problem.sample
    size = jnp.abs(y) - w @ jnp.abs(y) / w.sum()
    responses = jnp.stack([y, size * lax.rsqrt(w @ size**2 / w.sum() + 1e-12)])
    State = tuple[Array, tuple[Array, Array, Array]]

    def attempt(state: State) -> State:
        tried, y = state[0], responses[state[0]]
        own = setup._replace(
            problem=problem._replace(sample=problem.sample._replace(y=y), width=None),
            prepared=prepared._replace(winsorized=prepared.winsorized._replace(y=y)),
        )
        found = solver(own, starts_fn(own, key, spec), spec)
        new = (
            found.optimum.direction,
            found.faults[Status.NO_SIGNAL],
            found.faults[Status.STARTS_DISAGREE],
        )
        return tried + 1, select((tried == 0) | ~new[1], new, state[1])

    first = z[0] if setup.start is None else setup.start, jnp.ones((), bool), jnp.zeros((), bool)
    direction, _, is_tied = while_loop(
        lambda s: (s[0] < 2) & s[1][1], attempt, (jnp.int32(0), first)
    )[1]
    return Starts.only(direction)._replace(faults={Status.STARTS_DISAGREE: is_tied})


@dataclasses.dataclass(frozen=True)
class _Density:
    """A kernel estimate of y's density, as the smoother of a fit. The link is of y's mean."""

    has_kernel_link: bool = False

    def with_kernel_link(self) -> "_Density":
        return _Density(True)

    def objective(self, setup: Setup, first: SolverResult, spec: Spec) -> tuple[Any, Standardised]:
        problem, population = setup.problem, setup.prepared.sample.weights
        y, count = fill_absent(setup.y, setup.weights), problem.sample.weights.sum()
        (is_discrete, gap), unexplained = (
            _ties(y, jnp.sum(population > 0)),
            first.fields["unexplained"],
        )
        scale = problem.loss.scale * winsorize(problem.sample.y, population)[1]
        noise = scale * jnp.sqrt(jnp.clip(unexplained, 1e-4, 1)) * count ** (-1 / 6)
        floors = jnp.stack(
            [least_bandwidth(count, unexplained, spec), jnp.maximum(0.1 * noise, gap / 2)]
        )
        score = density_score(
            *lax.stop_gradient((winsorized(problem, population), first.optimum.direction))
        )
        spread = score.curvature(problem.sample.weights * score.information).root(1.0)
        guess, errors = (
            jnp.stack([2 * floors[0], noise]),
            0.4 * jnp.stack([count**-0.1, count**-0.15]),
        )
        near = Standardised(problem.index, first.optimum.direction, spread, guess, errors, count)
        return KernelObjective.of(
            setup, y, DensityCriterion(is_discrete, spec.kernel), floors
        ), near

    def finish(self, setup: Setup, result: SolverResult, spec: Spec) -> Smoothing:
        kernel, near = self.objective(setup, result, spec)
        if (bandwidths := result.fields.get("bandwidths")) is None:
            few, share = kernel.thinned(tuning.DENSITY_ROWS)
            shrink = share ** (1 / 6)  # As the best bandwidths of a bivariate density do.
            still = near._replace(
                spread=near.spread[:0],
                bandwidths=near.bandwidths / shrink,
                scale=near.scale * share,
            )
            rough = dataclasses.replace(spec, tolerance=spec.tolerance or 0.1)
            bandwidths = (
                shrink
                * minimize_jointly(
                    few._replace(floors=few.floors / shrink), still, rough, near.scale
                )[1]
            )
        (bandwidth, second), criterion = kernel.evaluate(near.direction, bandwidths)
        link: Link
        if self.has_kernel_link:
            link = Kernel().link(setup, result, bandwidth, spec)
        else:  # The mean of a discrete response, such as a probability, stays among its values.
            y = fill_absent(setup.y, setup.weights)
            limits = jnp.where(
                kernel.criterion.is_discrete,
                jnp.stack([y.min(), y.max()]),
                jnp.array([-1, 1]) * jnp.inf,
            )
            link = dataclasses.replace(spline_link(setup.problem, result.optimum), limits=limits)
        return Smoothing(
            link, bandwidth, criterion, jnp.where(kernel.criterion.is_discrete, 0, second)
        )


def _ties(y: Array, count: Array) -> tuple[Array, Array]:
    """Whether y is discrete, and the least gap between its values."""
    steps = jnp.diff(jnp.sort(y))
    values = 1 + jnp.sum(steps > 0)
    is_discrete = (values <= tuning.DISCRETE_RESPONSE) & (2 * values <= count)
    return is_discrete, jnp.where(steps > 0, steps, jnp.inf).min()


def _influence(fit: IndexFit, x: Array, y: Array, kind: CovarianceType) -> Influence:
    """ψ_i = M⁻¹·w_i·a_i·(x_i - Ê[x | u_i]), with M the slope of the score equation."""
    problem, population = fit.solution.problem(x, y)
    score, w = (
        density_score(winsorized(problem, population), fit.solution.optimum.direction),
        problem.sample.weights,
    )
    # The slope row by row assumes less, but in a small sample it may not be positive.
    weights = w * score.information * jnp.clip(w @ score.slope / (w @ score.information), 0.2, 1)
    (root, identified), weighted = (
        free_root(score.curvature(weights), fit, problem),
        w * score.value,
    )
    dispersion = weighted @ weighted / weights.sum()
    rows = sandwich_rows(
        score.centred @ root.T, weights, weighted, score.leverage, dispersion, population, fit, kind
    )
    return Influence.of(fit, problem, population, rows, root, identified)

"""A direct estimator as the solver of a fit, and its influence rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core import tuning
from jaxsim.core.algebra import unit
from jaxsim.core.arrays import blank_absent, check_count, fill_absent, standard_deviation
from jaxsim.core.loops import search
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data, DirectEstimator, weight_influence
from jaxsim.estimators.direct.checks import discrete_columns, is_outdone
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.influence import CovarianceType, Influence, mean_influence
from jaxsim.estimators.leave_out import Subsample, folds
from jaxsim.estimators.options import configure
from jaxsim.estimators.pipeline import Parts, estimate
from jaxsim.estimators.smoothers import spline_link
from jaxsim.families import Family
from jaxsim.model.setup import Setup, set_up
from jaxsim.model.spec import Spec
from jaxsim.solvers.linearised import unshrunk
from jaxsim.solvers.multistart import fit_link
from jaxsim.solvers.result import Optimum, SolverResult, Starts


def run(
    method: str,
    direct: DirectEstimator,
    x: ArrayLike,
    y: ArrayLike,
    relative_bandwidth: ArrayLike | None = None,
    family: Family = families.gaussian,
    *,
    options: Any,
) -> DirectFit:
    """Check a call, and fit."""
    options, kernel = (
        options | {"relative_bandwidth": relative_bandwidth},
        getattr(direct, "kernel", "matern"),
    )
    call = configure(method, x, y, family, options, _PARTS, direct=direct, kernel=kernel)
    n, p = call.x.shape
    if n > direct.max_rows:
        raise ValueError(
            f"{method!r} visits every pair of rows, so it takes at most {direct.max_rows:,}. "
            "Use 'sls' or 'mave', which take any number."
        )
    if p > direct.max_covariates:
        raise ValueError(
            f"{method!r} takes at most {direct.max_covariates} covariates, and there are {p}. "
            "Use 'sls', or fewer covariates."
        )
    check_count("directions", getattr(direct, "directions", 1), 1, p)
    return estimate(*call)


def direct_data(setup: Setup) -> Data:
    """The data as a direct estimator takes them."""
    (z, y, _), prepared, given = setup.problem.sample, setup.prepared, setup.inputs.weights
    sample = prepared.sample._replace(z=blank_absent(z, prepared.sample.weights), y=y)
    rows = prepared.winsorized.weights, fill_absent(setup.x, given), fill_absent(setup.y, given)
    return Data(
        sample, *rows, prepared.scaling, setup.problem.loss, setup.inputs.relative_bandwidth
    )


def _estimate_as_start(setup: Setup, key: Array | None, spec: Spec) -> Starts:
    """Tune and solve. The direction is final, so only its link is left to the solver."""
    data, prepared, index = direct_data(setup), setup.prepared, setup.problem.index
    tuned = search(spec.direct.tune, data)
    directions, faults, fields, _ = spec.direct.solve(data, tuned)
    directions = unit(directions)
    if not spec.whitens:  # The link takes an index of sd 1.
        directions /= standard_deviation(data.sample.z @ directions[0], data.robust_weights)
    # A kernel in all the covariates does not reach from one of a dummy's values to the other.
    if spec.direct.needs_continuous or not getattr(spec.direct, "refine", True):
        faults[Status.DISCRETE] = discrete_columns(data.x).any()
    faults[Status.NOT_NORMAL] = spec.direct.lacks_design(data)
    if spec.direct.needs_trend:
        faults[Status.FALSE_TREND] = is_outdone(prepared.winsorized, directions[0])
    faults[Status.TOO_SPARSE] = (
        faults.get(Status.TOO_SPARSE, False) | ~jnp.isfinite(directions).all()
    )

    def charted(direction: Array) -> Array:
        direction *= index.sign(prepared, direction, prepared.winsorized.y, spec.chart)
        return index.charted(
            data.scaling,
            direction,
            index.size(data.scaling, data.sample, direction, spec.chart)(direction),
        )

    fields |= {"directions": jnp.stack([*map(charted, directions)]), "tuned": tuned}
    return Starts.only(directions[0])._replace(faults=faults, fields=fields)


def _link_alone(setup: Setup, starts: Starts, spec: Spec) -> SolverResult:
    # No search has pulled a dummy's groups, or the two responses, apart.
    faults = dict.fromkeys((Status.NO_OVERLAP, Status.SEPARATION), False) | starts.faults
    # The status needs no link, so the compiler drops the link from a program that takes only θ.
    faults.setdefault(Status.NONFINITE, False)
    result, fields = fit_link(setup.problem, starts.directions[0], spec), starts.fields
    if not spec.whitens:
        slopes_fn = partial(spec.direct.shrunk_slopes, tuned=fields["tuned"])
        fields = fields | {"optimism": _refit_optimism(setup, result.optimum, slopes_fn)}
    return result._replace(faults=faults, fields=fields)


def _refit_optimism(setup: Setup, optimum: Optimum, slopes_fn: Callable[[Sample], Array]) -> Array:
    """What the link loses along an index that was fitted without each row's fold."""
    few, link = Subsample.of(setup.problem, setup.cluster), spline_link(setup.problem, optimum)
    z, y, w = sample = few.problem.sample
    fold = folds(sample, few.cluster)
    # The last fit leaves nothing out.
    slopes = lax.map(
        lambda k: slopes_fn(sample._replace(weights=w * (fold != k))), jnp.arange(tuning.FOLDS + 1)
    )
    slopes *= jnp.linalg.norm(optimum.direction) / jnp.linalg.norm(slopes[-1])
    held, own = (
        w @ few.problem.loss.reported(y, link.predictor(index)) / w.sum()
        for index in (jnp.sum(z * slopes[fold], axis=1), z @ slopes[-1])
    )
    return few.share * (held - own)


def direct_influence(fit: DirectFit, x: Array, y: Array, kind: CovarianceType) -> Influence:
    """The derivative of the estimate in each row's weight, with its tuning held still."""
    direct, direction = fit.spec.direct, fit.solution.optimum.direction
    if direct.is_least_squares:
        return mean_influence(fit, x, y, kind)
    setup = set_up(x, y, fit.solution.inputs, fit.spec)
    data = direct_data(setup)
    tuned = direct.tune_for_errors(data, fit.tuned)

    def estimate_fn(data: Data) -> Array:
        found = direct.solve(data, tuned)
        return unit(found.directions[0]) * lax.stop_gradient(found.overfit)

    (found, rows), (z, _, w) = weight_influence(estimate_fn, data), data.sample
    # As in least squares, a far row has drawn the estimate towards itself.
    rows /= unshrunk(w * (1 + direct.whitens * jnp.sum(z**2, axis=1)) / w.sum())[:, None]
    root = jnp.diag(0 * found + unit(found) @ direction)
    return Influence.of(fit, setup.problem, w, rows, root, jnp.ones(direction.size, bool))


_PARTS = Parts(
    starts=_estimate_as_start,
    solver=_link_alone,
    pilot=_link_alone,
    influence=direct_influence,
    record=DirectFit,
)

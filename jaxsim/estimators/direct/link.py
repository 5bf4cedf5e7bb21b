"""The link along a direct estimator's index, for predictions, bands and effects."""

import dataclasses
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core.arrays import fill_absent, full_precision
from jaxsim.estimators.fits import DirectFit, Fit, IndexFit, Scaling, Spec
from jaxsim.estimators.pipeline import fit_mean

F = TypeVar("F", bound=Fit)


def with_link(fit: F, x: Array, y: Array) -> F:
    """The fit with its `bandwidth` and `criterion`, if it has none yet."""
    if isinstance(fit, IndexFit) or fit.solution.line is not None:
        return fit
    index, start = _index(fit.coef, fit.solution.scaling.centre, x, fit.weights)
    inputs = fit.solution.inputs._replace(relative_bandwidth=None)
    # Compiled apart from the estimator, so that all of them share it.
    line = fit_mean(
        index, y, inputs, start, None, Spec(method="sls", chart="first", kernel=fit.spec.kernel)
    )
    solution = fit.solution._replace(line=line)
    return dataclasses.replace(
        fit,
        bandwidth=line.bandwidth,
        criterion=line.criterion,
        family=line.family,
        solution=solution,
    )


def as_index_fit(fit: Fit, x: Array, y: Array) -> IndexFit:
    """What an M-estimator would have recorded, had it ended at this direction."""
    if not isinstance(fit, DirectFit):
        return fit
    inputs, scaling, direction, _, line = with_link(fit, x, y).solution
    assert line is not None
    # Shift and scale the units, so that z @ direction is the index that the line was fitted to.
    own, coef = line.solution.scaling, fit.coef
    stretch = jnp.linalg.norm(coef) / jnp.linalg.norm(scaling.whitener @ direction) / own.sd[0]
    shift = coef * scaling.sd**2
    centre = scaling.centre + own.centre[0] * shift / (shift @ coef)
    scaling = Scaling(*scaling[:2], centre, scaling.sd, scaling.whitener * stretch, *own[-2:])
    solution = line.solution._replace(inputs=inputs, scaling=scaling, direction=direction)
    return dataclasses.replace(line, coef=coef, solution=solution, shape=fit.shape, spec=fit.spec)


@jax.jit
@full_precision
def _index(coef: Array, centre: Array, x: Array, weights: Array | None) -> tuple[Array, Array]:
    """The index as a sample's one covariate, and its coefficient."""
    return ((fill_absent(x, weights) - centre) @ coef)[:, None], jnp.ones(1, x.dtype)

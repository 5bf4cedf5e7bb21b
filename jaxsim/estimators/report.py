"""From where a search ended to the record that users see."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim.core.overlap import SPLIT
from jaxsim.core.status import Status, first_fault
from jaxsim.estimators.fits import IndexFit, Inputs, Solution, Spec
from jaxsim.estimators.pilot import Adjusted
from jaxsim.estimators.scale import signed_size
from jaxsim.model.index import GeneralIndex
from jaxsim.model.setup import Setup
from jaxsim.solvers.multistart import Found


class Smoothing(NamedTuple):
    """What the kernel criterion chose; the index's bandwidth is still in working units."""

    bandwidth: Float[Array, ""]
    criterion: Float[Array, ""]
    response_bandwidth: Float[Array, ""] | None = None


def report(
    setup: Setup,
    adjusted: Adjusted,
    found: Found,
    smoothing: Smoothing,
    inputs: Inputs,
    spec: Spec,
    doubts: dict[Status, Array] | None = None,
) -> IndexFit:
    """Choose the sign, the scale and the status; `doubts` are further statuses, the worst first."""
    (direction, link, penalty, unexplained, variance, decay), index = (
        found.optimum,
        setup.model.indexer,
    )
    scaling, _, lattice, _, _, share, _ = setup.prepared
    head = index.head(direction)
    faults: dict[Status, Any] = {
        Status.BAD_OPTION: ~adjusted.usable,
        Status.NONFINITE: ~jnp.isfinite(unexplained + direction.sum()),
        **(doubts or {}),
        Status.SEPARATION: link is not None and _is_separated(setup, direction, link),
        Status.NOT_CONVERGED: ~found.converged,
        Status.NO_SIGNAL: found.no_signal,
        Status.NO_OVERLAP: lattice is not None and lattice.separation(head).max() > SPLIT,
        Status.STARTS_DISAGREE: found.disagree,
    }
    status = jnp.where(setup.status > 0, setup.status, first_fault(faults))
    void = jnp.where(status >= Status.NONFINITE, jnp.nan, 1).astype(direction.dtype)

    if isinstance(index, GeneralIndex):
        coef, size = index.params(direction * void), 1 / index.moments(setup.sample, direction)[1]
    else:
        coef = index.coef(scaling.whitener, direction)
        coef = coef if spec.parts is None else coef[np.array(spec.parts[0])]
        size = signed_size(coef, head, setup.prepared, spec.chart)  # type: ignore[arg-type]
        coef = void * coef / size
        direction = void * direction.at[: head.size].multiply(jnp.sign(size))
        link = None if link is None else jnp.where(size < 0, link[::-1], link)
    bandwidth, criterion, response_bandwidth = jax.tree.map(lambda a: void * a, smoothing)
    return IndexFit(
        coef=coef,
        bandwidth=bandwidth / jnp.abs(size),
        response_bandwidth=response_bandwidth,
        criterion=criterion,
        status=status,
        steps=found.steps,
        outliers=jnp.sum(share < 1, dtype=jnp.int32),
        weights=adjusted.weights,
        cluster=setup.cluster,
        trim=adjusted.trim,
        family=adjusted.family,
        solution=Solution(
            inputs,
            scaling,
            setup.reach,
            direction,
            link,
            penalty,
            decay * variance,
            adjusted.emphasis,
        ),
        shape=setup.sample.z.shape,  # type: ignore[arg-type]
        spec=spec,
    )


def _is_separated(setup: Setup, direction: Array, link: Array) -> Array | bool:
    """Whether every response is at a bound, and nearer to its fitted mean than the other is."""
    assert setup.model.likelihood is not None
    family, (_, y, weights) = setup.model.likelihood.family, setup.sample
    half = (family.upper - family.lower) / 2
    if half == float("inf"):
        return False
    mean = setup.model.mean(setup.model.spline(setup.sample, direction, link))
    is_right = ((y == family.lower) | (y == family.upper)) & (jnp.abs(y - mean) < half)
    return jnp.all(is_right | (weights == 0))

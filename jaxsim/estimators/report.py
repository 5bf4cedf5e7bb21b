"""From where a search ended to the record that users see."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.estimators.pilot import Adjusted
from jaxsim.estimators.scale import signed_size
from jaxsim.estimators.setup import Setup
from jaxsim.linear.overlap import SPLIT
from jaxsim.records import IndexFit, Inputs, Solution, Spec
from jaxsim.search.finish import Found
from jaxsim.search.index import GeneralIndex
from jaxsim.search.partial import PartialIndex
from jaxsim.status import Status, first_fault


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
    """Choose the sign, the scale and the status; `doubts` are further statuses."""
    (direction, link, penalty, unexplained, variance, decay), index = (
        found.optimum,
        setup.model.indexer,
    )
    scaling, _, lattice, _, _, share, _ = setup.prepared
    head, doubts = index.head(direction), doubts or {}
    faults: dict[Status, Any] = {
        Status.BAD_OPTION: ~adjusted.usable,
        Status.NONFINITE: ~jnp.isfinite(unexplained + direction.sum()),
        Status.SEPARATION: link is not None and _is_separated(setup, direction, link),
        **{code: holds for code, holds in doubts.items() if code != Status.NO_SIGNAL},
        Status.NOT_CONVERGED: ~found.converged,
        Status.NO_SIGNAL: doubts.get(Status.NO_SIGNAL, found.no_signal),
        Status.NO_OVERLAP: lattice is not None and lattice.separation(head).max() > SPLIT,
        Status.STARTS_DISAGREE: found.disagree,
    }
    status = jnp.where(setup.status > 0, setup.status, first_fault(faults))
    void = jnp.where(status >= Status.NONFINITE, jnp.nan, 1).astype(direction.dtype)

    if isinstance(index, GeneralIndex):
        coef, size = index.params(direction * void), 1 / index.moments(setup.sample, direction)[1]
    else:
        coef, prepared = scaling.whitener @ head, setup.prepared
        if isinstance(index, PartialIndex):
            coef = index.coefficients(direction)[0]
            line = setup.sample.z @ (index.columns @ (index.coefficients(direction)[1] * index.sd))
            net = prepared.sample.y - (line if link is None else 0)
            prepared = prepared._replace(tame=prepared.tame._replace(y=net))
        size = signed_size(head, prepared, spec.chart)  # type: ignore[arg-type]
        if spec.chart == "first" and spec.parts is not None:
            size = coef[spec.parts[0][0]]
            status = jnp.where((size == 0) & (status < Status.NONFINITE), Status.BAD_CHART, status)
            void = jnp.where(size == 0, jnp.nan, void)
        coef = void * coef / size
        coef = jnp.where(coef == 0, 0, coef) if spec.parts else coef  # No negative zeros.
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

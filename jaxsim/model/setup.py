"""From a call's data to the problem that a solver takes."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsim import kernels
from jaxsim.core.arrays import fill_absent
from jaxsim.core.clusters import MISSING, renumber
from jaxsim.core.status import Status, first_fault
from jaxsim.core.whitening import Prepared
from jaxsim.model.index import Index
from jaxsim.model.loss import make_loss
from jaxsim.model.objective import Problem
from jaxsim.model.spec import Inputs, Spec


class Setup(NamedTuple):
    """A call, ready to be solved. A pilot fit may change the problem, and all from `weights` on."""

    x: Float[Array, "n p"]
    y: Float[Array, " n"]
    inputs: Inputs
    prepared: Prepared
    start: Array | None  # The user's, as a direction of any length.
    cluster: Int[Array, " n"] | None  # Renumbered.
    problem: Problem
    weights: Float[Array, " n"] | None  # As a criterion takes them.
    weight_multiplier: Float[Array, " n"] | None  # The problem's weights over the prepared ones.
    trim: Bool[Array, " n"] | None
    status: Int[Array, ""]


def set_up(
    x: Array,
    y: Array,
    inputs: Inputs,
    spec: Spec,
    start: Any = None,
    index_type: type[Index] = Index,
) -> Setup:
    """Choose units, and say whether the data and the traced options are usable."""
    family, weights, cluster, trim, relative, *_ = inputs
    index, prepared, start, is_usable = index_type.set_up(x, y, inputs, start, spec)
    scaling, sample, width = prepared.scaling, prepared.sample, None
    for bandwidth in (relative, inputs.start_bandwidth):
        is_usable &= bandwidth is None or (bandwidth > 0) & (bandwidth < jnp.inf)
    if relative is not None and spec.direct is None:  # Which has a kernel of its own.
        width = relative * kernels.KERNELS[spec.kernel].sd
    if trim is not None and trim.ndim == 0:
        is_usable &= (trim >= 0) & (trim < 0.5)
    elif trim is not None:
        is_usable &= jnp.sum(~trim & (sample.weights > 0)) > x.shape[1] + 2

    loss = make_loss(family, spec.loss_fn, scaling.y_centre, scaling.y_scale, sample.weights.sum())
    problem = Problem(
        sample._replace(y=loss.standardise(y, weights)), index, loss, prepared.reach, width
    )
    faults: dict[Status, Any] = {Status.BAD_OPTION: ~is_usable}
    if spec.loss_fn is not None:  # Its unit is its curvature.
        faults[Status.BAD_OPTION] |= ~(loss.units()[2] > 0)
    if family.is_bounded:
        faults[Status.BAD_RESPONSE] = ~family.accepts(fill_absent(y, weights)).all()
    if cluster is not None:
        is_unlabelled = jnp.any(fill_absent(cluster, weights) == MISSING)
        cluster = renumber(cluster, weights)
        faults[Status.BAD_CLUSTER] = is_unlabelled | (cluster.max() == 0)
    status = jnp.where(prepared.status > 0, prepared.status, first_fault(faults))
    return Setup(x, y, inputs, prepared, start, cluster, problem, weights, None, None, status)

"""Where to estimate, and which rows of a line each estimate may use."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.smoothers.kernel.line import Line, group_rows, run_starts, unsort


class Queries(NamedTuple):
    """Where to evaluate, and which sorted rows count: [0, below) and [above, present)."""

    position: Float[Array, " m"]
    below: Int[Array, " m"]
    above: Int[Array, " m"]
    group: Int[Array, " m"] | None = None  # On a grouped line, only this group's rows count.
    own: "tuple[Line, Queries] | None" = None  # The query's cluster, whose rows do not.


def all_rows(line: Line, points: Float[Array, " m"]) -> Queries:
    """Estimate at finite points from every row."""
    present = jnp.arange(line.order.size) < line.present
    found = jnp.searchsorted(jnp.where(present, line.position, jnp.inf), points)
    return Queries(points, found, found)


def other_rows(line: Line, cluster: Int[Array, " n"] | None) -> Queries:
    """Estimate at each row from the other rows, or from those of other clusters.

    `cluster` is in the order that the line was sorted from. A total less the own cluster's
    part would cancel where clusters are tight. So each side skips to its nearest foreign
    row, and only the own rows beyond it, which the kernel weights less, are subtracted.
    """
    n = line.order.size
    rank = jnp.arange(n, dtype=jnp.int32)
    present = rank < line.present
    # Absent rows read the first row, so that they stay finite; they carry no weight.
    position = jnp.where(present, line.position, line.position[0])
    below, above, own = rank, rank + 1, None
    if cluster is not None:
        own_line = group_rows(line, cluster[line.order])
        assert own_line.group is not None
        own_rank = unsort(own_line, rank)
        group = jnp.where(present, own_line.group[own_rank], -1)
        starts = run_starts(group)
        below = lax.cummax(jnp.where(starts, rank, 0))
        above = lax.cummin(jnp.where(jnp.roll(starts, -1), rank + 1, n), reverse=True)
        own = own_line, Queries(position, below + own_rank - rank, above + own_rank - rank, group)
    return Queries(position, jnp.where(present, below, 1), above, line.group, own)

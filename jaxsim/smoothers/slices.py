"""Weighted ranks, and slices of about equal weight that keep ties together."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.core import tuning
from jaxsim.core.subsample import subsample
from jaxsim.smoothers.kernel.line import Line, run_starts, sort_rows, unsort


class Ranks(NamedTuple):
    """Each row's place among the present rows; ties share theirs."""

    middle: Float[Array, " n"]  # The share of the weight below it, and half of that tied with it.
    dense: Int[Array, " n"]  # How many distinct values are below it.


def ranks(values: Array, weights: Array) -> Ranks:
    """Rank the rows. The result has no derivative."""
    line, found = _sorted_ranks(values, weights)
    return Ranks(unsort(line, found.middle), unsort(line, found.dense))


def slice_edges(values: Array, weights: Array, slices: int) -> Float[Array, " slices-1"]:
    """The least value in each slice but the first; infinity for slices that are not needed.

    Each value has its own slice if there are enough, of 5 rows on average. Otherwise a row's slice
    follows from its rank, and there are few enough for 10 rows each. A subsample sets the edges.
    """
    rows, taken = subsample(values.size, max(tuning.PILOT_ROWS, 16 * slices), weights)
    line, (middle, dense) = _sorted_ranks(values[rows], weights[rows] * taken)
    count = jnp.clip(line.present // 10, 2, slices)
    # A rank that falls on an edge must not be left to rounding.
    by_rank = jnp.floor(middle * count + 1e-4).astype(jnp.int32)
    number = jnp.where(dense.max() < jnp.clip(line.present // 5, 2, slices), dense, by_rank)
    later = number >= jnp.arange(1, slices)[:, None]
    edges = jnp.where(later, line.place, jnp.inf).min(axis=1)
    # The subsample may have missed every row of a rare class.
    only, seen = line.place[0], jnp.where(weights > 0, values, line.place[0])
    rare = jnp.where(seen.max() > only, seen.max(), only)
    return lax.stop_gradient(jnp.where(dense.max() == 0, rare, edges))


def membership(values: Array, edges: Array) -> Float[Array, "n slices"]:
    """1 in the column of each row's slice."""
    bounds = jnp.pad(edges, 1, constant_values=(-jnp.inf, jnp.inf))
    return ((values[:, None] >= bounds[:-1]) & (values[:, None] < bounds[1:])).astype(edges.dtype)


def _sorted_ranks(values: Array, weights: Array) -> tuple[Line, Ranks]:
    values, weights = lax.stop_gradient((values, weights))
    line = sort_rows(values, weights, jnp.zeros((), values.dtype))
    w, starts = weights[line.order], run_starts(line.place)
    running = jnp.cumsum(w)
    below = lax.cummax(jnp.where(starts, running - w, 0))
    upto = lax.cummin(jnp.where(jnp.roll(starts, -1), running, jnp.inf), reverse=True)
    dense = jnp.cumsum(starts & (w != 0), dtype=jnp.int32) - 1
    return line, Ranks((below + upto) / (2 * running[-1]), dense)

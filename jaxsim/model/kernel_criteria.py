"""The leave-one-out losses of kernel smoothers along an index: of the mean, and of the density."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool

from jaxsim.core import tuning
from jaxsim.core.arrays import blank_absent, fill_absent, standard_deviation
from jaxsim.core.loops import repeat
from jaxsim.core.records import record, static
from jaxsim.families import Family
from jaxsim.model.loss import Likelihood
from jaxsim.smoothers.kernel.conditional import leave_out_density
from jaxsim.smoothers.kernel.local import leave_out

# From the bandwidths to the two results of `Rows.means`.
Losses = Callable[[Array], tuple[Array, Array]]


class Rows(NamedTuple):
    """What a criterion knows of each row, besides its index."""

    y: Array
    weights: Array | None
    cluster: Array | None
    trim: Array | None
    share: Array | None = None  # In the loss that is minimised, so that outliers do not steer.
    offset: Array | None = None  # A linear part, on the scale of the family's link.

    def means(self, losses: Array, order: Any = slice(None)) -> tuple[Array, Array]:
        """The mean loss that is minimised, and the criterion; `losses` are of the rows `order`."""
        whole = jnp.ones_like(self.y) if self.weights is None else self.weights
        whole = whole if self.trim is None else jnp.where(self.trim, 0, whole)
        shared = whole if self.share is None else whole * self.share
        return shared[order] @ losses / shared.sum(), whole[order] @ losses / whole.sum()


@record
class MeanCriterion:
    """A kernel estimate of the mean, judged by a family's loss."""

    family: Family
    kernel: str = static()
    degree: int = static()

    def along(self, index: Array, rows: Rows, least: Array) -> Losses:
        """Sort once, for bandwidths of about `least` or more."""
        y, family = fill_absent(rows.y, rows.weights), self.family
        if rows.offset is not None:
            offset = rows.offset - jnp.average(rows.offset, weights=rows.weights)
            if not family.is_gaussian:
                return lambda h: self._by_scoring(index, y, offset, rows, least, h.reshape(()))
            y -= offset
        order, estimate_fn = leave_out(
            index, y, rows.weights, rows.cluster, least, self.kernel, self.degree
        )
        target, typical = (
            jnp.where(family.accepts(y), y, jnp.nan)[order],
            jnp.average(y, weights=rows.weights),
        )

        def losses(bandwidth: Array) -> tuple[Array, Array]:
            mean, value = estimate_fn(bandwidth.reshape(()))
            value = family.confine(value, mean) if self.degree else value
            return rows.means(family.loss(target, family.inside(value, typical)), order)

        return losses

    def _by_scoring(
        self, index: Array, y: Array, offset: Array, rows: Rows, least: Array, h: Array
    ) -> tuple[Array, Array]:
        w = jnp.ones_like(y) if rows.weights is None else rows.weights
        moments = jnp.average(y, weights=w), standard_deviation(y, w), jnp.sum(w > 0, dtype=y.dtype)
        loss = Likelihood(self.family, *moments)
        gain = loss.units()[1]

        def step(_: Array, f: Array) -> Array:
            response, information, _ = loss.working(y, f)
            net, weights = response - offset / gain, w * information
            order, estimate_fn = leave_out(index, net, weights, rows.cluster, least, self.kernel, 1)
            # At a lone row a local line has a long lever, and scoring would overshoot.
            new, most = (offset / gain).at[order].add(estimate_fn(h)[1]), 3 / jnp.abs(gain)
            return f + jnp.clip(new - f, -most, most)

        f = repeat(tuning.SCORING_STEPS, step, loss.guess(y))
        return rows.means(loss.reported(jnp.where(self.family.accepts(y), y, jnp.nan), f))


@record
class DensityCriterion:
    """A kernel estimate of y's density, with a second bandwidth for y."""

    is_discrete: Bool[Array, ""]
    kernel: str = static()

    def along(self, index: Array, rows: Rows, least: Array) -> Losses:
        """Sort once, for bandwidths of about `least` or more."""
        y, weights, cluster = rows[:3]
        density_fn = leave_out_density(index, y, weights, cluster, least, self.kernel)
        sd = jnp.where(self.is_discrete, 1, standard_deviation(blank_absent(y, weights), weights))

        def losses(bandwidths: Array) -> tuple[Array, Array]:
            density = density_fn(bandwidths[0], jnp.where(self.is_discrete, 0, bandwidths[1]))
            return rows.means(-jnp.log(density + tuning.LEAST_DENSITY / sd))

        return losses

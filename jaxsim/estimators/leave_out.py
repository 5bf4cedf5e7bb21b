"""The loss that a model would have on rows, or clusters, that it was not fitted to."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.clusters import cluster_sums, renumber
from jaxsim.core.loops import repeat
from jaxsim.core.subsample import search_rows, subsample
from jaxsim.core.whitening import Sample, effective
from jaxsim.model.objective import Problem


class Subsample(NamedTuple):
    """Rows on which to measure how far a fit's own loss flatters it; all, unless they are many."""

    problem: Problem
    cluster: Array | None
    share: Float[Array, ""]  # Of the rows.

    @classmethod
    def of(cls, problem: Problem, cluster: Array | None) -> "Subsample":
        """Take them."""
        n, p = problem.sample.z.shape
        rows, taken = subsample(
            n, max(tuning.LEAVE_OUT_ROWS, search_rows(p)), problem.sample.weights
        )
        few = jax.tree.map(lambda column: column[rows], problem.sample)
        few = few._replace(weights=effective(few.weights * taken))
        cluster = (
            cluster if cluster is None or n == taken.size else renumber(cluster[rows], few.weights)
        )
        share = taken.sum(dtype=few.weights.dtype) / jnp.sum(problem.sample.weights > 0)
        return cls(problem._replace(sample=few), cluster, share)

    def optimism(
        self, f: Array, columns: Float[Array, "m k"], offset: Array | float = 0.0
    ) -> Array:
        """What leaving out adds to the mean loss of all rows, for a fit near f.

        Its hat matrix is H = columns·columns'W, for the working response less any `offset`. A row
        that is left out has its residual divided by 1 - H_ii, and a cluster by I - H_gg.
        """
        (_, y, w), loss = self.problem.sample, self.problem.loss
        response, information, _ = loss.working(y, f)
        weighted = columns * (w * information)[:, None]
        fitted = offset + columns @ ((response - offset) @ weighted)
        residual, leverage = response - fitted, (columns * weighted) @ jnp.ones_like(columns[0])
        # A row that alone decides a coefficient has no prediction without it.
        is_usable = 1 - leverage > tuning.LEAST_RESIDUAL_SHARE

        def mean_loss(change: Array | float, weights: Array = w * is_usable) -> Array:
            return weights @ loss.reported(y, fitted - change) / weights.sum()

        by_row = mean_loss(residual * leverage / jnp.where(is_usable, 1 - leverage, 1))
        optimism = self.share * (by_row - mean_loss(0.0, w))
        if (cluster := self.cluster) is None:
            return optimism

        def add_power(_: Array, change: Array) -> Array:
            own = cluster_sums(weighted * (residual + change)[:, None], cluster)[cluster]
            return jnp.sum(columns * own, axis=1)

        # (I - H_gg)⁻¹ as a series, which stays finite if a cluster has a dummy of its own. What
        # clusters add depends on their number, and not on how many of their rows are here.
        by_cluster = mean_loss(repeat(tuning.CLUSTER_POWERS, add_power, 0 * fitted))
        return optimism + jnp.maximum(by_cluster - by_row, 0)


def folds(sample: Sample, cluster: Array | None) -> Array:
    """Deal out the clusters; or the rows, by y so that their order does not matter."""
    if cluster is not None:
        return cluster % tuning.FOLDS
    z, y, w = sample
    return jnp.argsort(jnp.lexsort((z.sum(axis=1), jnp.where(w > 0, y, jnp.inf)))) % tuning.FOLDS

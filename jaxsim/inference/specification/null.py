"""A fitted null model as a linear smoother, which is all that the bootstrap needs of it."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxsim.core.algebra import gram
from jaxsim.core.arrays import blank_absent, standard_deviation
from jaxsim.core.clusters import cluster_sums
from jaxsim.core.status import Status
from jaxsim.core.whitening import prepare
from jaxsim.estimators.fits import IndexFit
from jaxsim.inference.link import light_penalty
from jaxsim.smoothers.spline import SplineFit
from jaxsim.solvers.linearised import Linearised, unshrunk
from jaxsim.solvers.regression import orthonormaliser


class Null(NamedTuple):
    """Refitting takes weighted errors ε to ε - weights·columns @ columns'ε, to first order."""

    z: Float[Array, "n p"]  # Whitened.
    place: Float[Array, " n"]  # The index, standardised.
    population: Float[Array, " n"]  # The rows' own weights.
    weights: Float[Array, " n"]  # Those, times a family's information.
    columns: Float[Array, "n k"]
    weighted_residual: Float[Array, " n"]  # Weights times residuals.
    cluster: Int[Array, " n"] | None  # Renumbered.
    status: Int[Array, ""]

    @classmethod
    def of(
        cls,
        z: Array,
        index: Array,
        population: Array,
        weights: Array,
        columns: Array,
        response: Array,
        cluster: Array | None,
        status: Array,
    ) -> "Null":
        """Fit a working response."""
        index -= jnp.average(index, weights=population)
        index /= standard_deviation(index, population) + 1e-30
        z, index, columns = (blank_absent(a, population) for a in (z, index, columns))
        is_short = jnp.sum(population > 0) < 3 * jnp.sum(weights @ columns**2)
        status = jnp.where(is_short & (status < Status.NONFINITE), Status.UNTESTABLE, status)
        status = status if cluster is None else _with_clusters(status, cluster)
        null = cls(z, index, population, weights, columns, response, cluster, status)
        weighted_residual = blank_absent(weights * response, weights)
        return null._replace(weighted_residual=null.refit(weighted_residual[:, None])[:, 0])

    def refit(self, errors: Float[Array, "n b"]) -> Float[Array, "n b"]:
        """The weighted residuals that each column of weighted errors would leave."""
        return errors - self.weights[:, None] * (self.columns @ (self.columns.T @ errors))

    @property
    def errors(self) -> Float[Array, " n"]:
        """The weighted residuals, grown back to the size of the errors that left them."""
        w, columns = self.weights, self.columns
        twice = 2 * columns - columns @ gram(columns, w)
        errors = self.weighted_residual / jnp.sqrt(unshrunk(w * jnp.sum(columns * twice, axis=1)))
        if self.cluster is None:
            return errors
        # The rest of a row's cluster has shrunk it too.
        rows = columns * errors[:, None]
        rest = cluster_sums(rows, self.cluster)[self.cluster] - rows
        return errors + w * jnp.sum(twice * rest, axis=1) / 2


def null_of_fit(fit: IndexFit, x: Array, y: Array, cluster: Array | None) -> Null:
    """A lightly smoothed link, which leaves little bias, and the fit's derivative in θ."""
    (problem, _), optimum = fit.solution.problem(x, y), fit.solution.optimum
    (basis, at, place, w, _, _, slopes), sample = Linearised.of(problem, optimum), problem.sample
    root = SplineFit.of(basis, at.moments, light_penalty(fit, problem)).root
    splines = place.evaluate(basis.cubics @ root.T)
    slopes -= place.evaluate(basis.cubics @ at.link_shift)  # To centre them on these splines.
    slopes -= slopes @ at.curvature.across
    slopes -= splines @ ((splines.T * w) @ slopes)
    columns, z = jnp.hstack([splines, orthonormal(slopes, w)]), sample.z
    if not problem.index.is_linear:
        z = prepare(
            x, y, fit.solution.inputs.weights, whiten=False, keep_outliers=fit.spec.keep_outliers
        ).sample.z
    index = problem.index.values(sample, optimum.direction)
    return Null.of(z, index, sample.weights, w, columns, at.working.response, cluster, fit.status)


def orthonormal(columns: Float[Array, "n k"], weights: Array) -> Float[Array, "n k"]:
    """A basis of the columns' span under these weights; a column that adds nothing gives 0."""
    return columns @ orthonormaliser(columns, weights, 0.7).T


def _with_clusters(status: Array, cluster: Array) -> Array:
    is_single = (cluster.max() == 0) & (status < Status.NONFINITE)
    return jnp.where(is_single, Status.BAD_CLUSTER, status)

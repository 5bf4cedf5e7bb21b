"""Each row's influence on an index that solves an estimating equation Σ w·e·q = 0."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core import tuning
from jaxsim.core.clusters import cluster_sums, effective_units
from jaxsim.core.records import record, static
from jaxsim.estimators.fits import IndexFit
from jaxsim.model.expansion import Curvature
from jaxsim.model.objective import Problem
from jaxsim.solvers.linearised import Linearised, as_modelled, unshrunk


@record
class CovarianceType:
    """A checked choice of covariance: clustered if there are clusters, else robust or model."""

    cluster: Int[Array, " n"] | None  # Renumbered.
    is_model: bool = static(default=False)

    def df(self, rows: Float[Array, "n k"]) -> Float[Array, " k"]:
        """Student's degrees of freedom for each column's sum. A model's variance uses every row."""
        if self.is_model:
            return jnp.maximum(jnp.sum(rows != 0, axis=0, dtype=rows.dtype), 1)
        return effective_units(rows, self.cluster)


class Influence(NamedTuple):
    """An estimate in the standard chart, and its sampling error to first order."""

    coef: Float[Array, " p"]
    rows: Float[Array, "n p"]  # θ̂ - θ ≈ their sum.
    identified: Bool[Array, " p"]
    linear_size: int  # How many, at the end, no chart rescales.
    direction_rows: Float[Array, "n d"]  # The same for the direction.

    @classmethod
    def of(
        cls,
        fit: IndexFit,
        problem: Problem,
        population: Array,
        rows: Array,
        root: Array,
        identified: Array,
    ) -> "Influence":
        """From the direction's rows, which are rows @ root."""
        (sample, index, loss, *_), scaling, at = (
            problem,
            fit.solution.scaling,
            fit.solution.optimum.direction,
        )
        size_fn = index.size(scaling, sample._replace(weights=population), at, "standard")

        def standard(direction: Array) -> Array:
            coef, linear_coef = index.coefficients(scaling, direction)
            return index.flat(
                coef / size_fn(direction) if index.is_linear else coef,
                loss.units()[1] * linear_coef,
            )

        return cls(
            standard(at),
            rows @ (root @ jax.jacfwd(standard)(at).T),
            identified,
            fit.linear_size,
            rows @ root,
        )


def mean_influence(fit: IndexFit, x: Array, y: Array, kind: CovarianceType) -> Influence:
    """ψ_i = M⁻¹·q_i·e_i, for any loss.

    With D_i = ĝ'(u_i)·x_i along the free directions and S the link's smoother, q = w·(D - SD)
    allows for estimating g, which centres x on the index; M = Σ q_i·D_i'; and e_i is the
    residual with row i left out of both g and θ.
    """
    (problem, population), optimum = fit.solution.problem(x, y), fit.solution.optimum
    line = Linearised.of(problem, optimum, tuning.SANDWICH_PENALTY * optimum.penalty)
    root, identified = free_root(line.at.curvature, fit, problem)
    scores, w = line.slopes @ root.T, line.weights
    dispersion = line.dispersion(line.leverage + w * jnp.sum(scores**2, axis=1))
    rows = sandwich_rows(
        scores, w, w * line.residual, line.leverage, dispersion, population, fit, kind
    )
    return Influence.of(fit, problem, population, rows, root, identified)


def sandwich_rows(
    scores: Float[Array, "n d"],
    w: Float[Array, " n"],
    weighted_residual: Float[Array, " n"],
    nuisance_leverage: Float[Array, " n"],
    dispersion: Array,
    population: Float[Array, " n"],
    fit: IndexFit,
    kind: CovarianceType,
) -> Float[Array, "n d"]:
    """Solve the equation for each row, in coordinates where its slope Σ w·q·q' is the identity."""
    leverage = w * jnp.sum(scores**2, axis=1)
    # A row that decides a coefficient nearly alone, as in a rare level, hides its own error.
    variance = jnp.sum(weighted_residual**2 / jnp.where(w > 0, population, 1)) / w.sum()
    least = leverage * jnp.sqrt(variance * w * population + 1e-30)
    size = jnp.maximum(jnp.abs(weighted_residual) / unshrunk(nuisance_leverage + leverage), least)
    errors = jnp.copysign(size, weighted_residual)
    rows = sums = (
        scores * (as_modelled(errors, w, dispersion) if kind.is_model else errors)[:, None]
    )
    if kind.cluster is not None:
        # A row's residual has also been shrunk by the leverage of the rest of its cluster.
        sums = cluster_sums(rows, kind.cluster)
        rows += scores * (w * jnp.sum(scores * (sums[kind.cluster] - rows), axis=1))[:, None]
    if fit.spec.refine:
        return rows
    # A kernel criterion's minimiser scatters about this root, which adds to its variance.
    distance = jnp.sum((weighted_residual @ scores) ** 2) / jnp.sum(sums**2)
    return rows * jnp.sqrt(1 + jnp.nan_to_num(distance, posinf=0))


def free_root(curvature: Curvature, fit: IndexFit, problem: Problem) -> tuple[Array, Array]:
    """R with R'R = M⁻¹ along the directions the data decide, and which coefficients those fix."""
    index: Any = problem.index
    sample, optimum = problem.sample, fit.solution.optimum
    if index.is_linear:
        return curvature.root(), index.identified(optimum.direction)
    tiny = jnp.finfo(optimum.direction.dtype).eps ** 0.6
    values, vectors = jnp.linalg.eigh(curvature.matrix)
    values += index.ridge() * optimum.dispersion
    is_null = values < tiny * values.max()
    root = (vectors * jnp.where(is_null, 0, jnp.where(is_null, 1, values) ** -0.5)).T
    null = (vectors * is_null) @ vectors.T
    # If the parameters can rescale the index, hold its sd still, as the standard chart does.
    weighted = sample.weights * index.values(sample, optimum.direction) / sample.weights.sum()
    growth = weighted @ index.gradients(sample, optimum.direction)
    stretch = null @ growth
    stretch *= (stretch @ stretch > 1e3 * tiny) / jnp.maximum(stretch @ stretch, tiny)
    is_fixed = jnp.diag(null) - stretch * (null @ growth) < 1e3 * tiny
    return root - jnp.outer(root @ growth, stretch), is_fixed & (index.ridge() == 0)

"""Influence rows, and the covariances that follow from them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxsim import charts
from jaxsim.core.arrays import check_choice, full_precision
from jaxsim.core.clusters import outer_sum
from jaxsim.core.programs import program
from jaxsim.estimators.fits import DirectFit, IndexFit
from jaxsim.estimators.influence import CovarianceType, Influence
from jaxsim.inference.sample import fitted_clusters, fitted_sample

KINDS = ("robust", "clustered", "model")


class Uncertainty(NamedTuple):
    """A covariance in some chart, and z statistics, which always come from "standard"."""

    covariance: Float[Array, "p p"]
    z_values: Float[Array, " p"]
    df: Float[Array, " p"]


def influence(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    chart: str | None = None,
) -> Float[Array, "n p"]:
    """Rows ψ_i with θ̂ - θ ≈ Σ ψ_i. For least squares, ψ_i = M⁻¹·e_i·ĝ′(u_i)·(x_i - Ê[x | u_i]).

    Args:
        fit, x, y, z: A fit and its data.
        chart: By default the fit's.

    Returns:
        Shape (n, p), with 0 for a row of weight 0. Columns follow `fit.flat_coef`, and are NaN
        where that is not identified.

    Example:
        >>> print(jaxsim.influence(fit, x, y).shape)
        (400, 3)

    Source:
        Ichimura (1993); Newey and Stoker (1993).
    """
    return _influence(fit, *fitted_sample(fit, x, y, z), _chart(fit, chart))


def covariance(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    kind: str | None = None,
    cluster: ArrayLike | None = None,
    chart: str | None = None,
) -> Float[Array, "p p"]:
    """The sandwich covariance of the coefficients, Σ ψ_i·ψ_i', from the rows of `influence`.

    Args:
        fit, x, y, z, chart: As for `influence`.
        kind: "robust" is Σ ψ_i·ψ_i'. "clustered" sums ψ within clusters first. "model" takes
            the family's variance to be right up to a constant, and weights to be precisions.
            The default is "clustered" if there are clusters, and otherwise "robust".
        cluster: Labels of shape (n,), in place of the fit's own.

    Returns:
        Shape (p, p). It has rank p - 1, as θ's scale is fixed.

    Example:
        >>> print(jnp.sqrt(jnp.diag(jaxsim.covariance(fit, x, y))).round(2))
        [0.01 0.01 0.01]

    Source:
        Ichimura (1993), with MacKinnon and White's (1985) correction for leverage.
    """
    errors, sample = choose_errors(fit, kind, cluster), fitted_sample(fit, x, y, z)
    return _covariance(fit, *sample, errors, _chart(fit, chart))


def degrees_of_freedom(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    kind: str | None = None,
    cluster: ArrayLike | None = None,
) -> Float[Array, " p"]:
    """Student's, for each coefficient: (Σψ²)²/Σψ⁴, with ψ its influence by row or cluster.

    A sandwich variance that rests on a few rows is itself uncertain, as with a skewed response, a
    rare level or a few large clusters. Normal intervals are then too short.

    Args:
        fit, x, y, z, kind, cluster: As for `covariance`.

    Returns:
        Shape (p,). Under the model-based covariance, the number of rows.

    Example:
        >>> bool(jnp.all(jaxsim.degrees_of_freedom(fit, x, y) > 10))
        True

    Source:
        After Satterthwaite (1946).
    """
    return _df(fit, *fitted_sample(fit, x, y, z), choose_errors(fit, kind, cluster))


@program()
def _df(fit: IndexFit, x: Array, y: Array, errors: CovarianceType) -> Array:
    return uncertainty(standard_influence(fit, x, y, errors), errors, None).df


def choose_errors(fit: IndexFit, kind: str | None, cluster: ArrayLike | None) -> CovarianceType:
    """Check the options of `covariance`."""
    if kind is not None:
        check_choice("kind", kind, KINDS)
    if kind == "model" and isinstance(fit, DirectFit):
        raise ValueError(
            f"{fit.spec.method!r} has no model of the variance. Use the robust covariance."
        )
    if kind in ("robust", "model"):
        if cluster is not None:
            raise ValueError(f"The {kind} covariance takes rows as independent: drop `cluster`.")
        return CovarianceType(None, kind == "model")
    labels = fitted_clusters(fit, cluster)
    if kind == "clustered" and labels is None:
        raise ValueError("A clustered covariance needs `cluster`, here or in the fit.")
    return CovarianceType(labels)


@program(4)
def _covariance(
    fit: IndexFit, x: Array, y: Array, errors: CovarianceType, chart: str | None
) -> Array:
    return uncertainty(standard_influence(fit, x, y, errors), errors, chart).covariance


@full_precision
def standard_influence(fit: IndexFit, x: Array, y: Array, errors: CovarianceType) -> Influence:
    """The method's own influence rows."""
    return fit.spec.parts.influence(fit, x, y, errors)


@full_precision
def uncertainty(found: Influence, errors: CovarianceType, chart: str | None) -> Uncertainty:
    """The covariance in a chart, and the z statistics."""
    (coef, _, identified, linear_size, _), standard = found, outer_sum(found.rows, errors.cluster)
    jacobian = from_standard(coef, chart, linear_size)
    charted = jacobian @ standard @ jacobian.T
    charted = jnp.where(identified & identified[:, None], (charted + charted.T) / 2, jnp.nan)
    is_free = identified & (coef.size > 1 or chart is None)
    z_values = jnp.where(is_free, coef / jnp.sqrt(jnp.diag(standard)), jnp.nan)
    return Uncertainty(charted, z_values, jnp.where(identified, errors.df(found.rows), jnp.nan))


def from_standard(coef: Array, chart: str | None, linear_size: int = 0) -> Array:
    """The Jacobian of the map from the standard chart to another."""
    identity = jnp.eye(coef.size, dtype=coef.dtype)
    if chart in ("standard", None):
        return identity
    jacobian = jax.jacfwd(in_chart)(coef, chart, linear_size)
    return jacobian.at[0].set(0) if chart == "first" else jacobian  # Free of rounding.


def in_chart(coef: Array, chart: str, linear_size: int, x: Array | None = None) -> Array:
    """Rescale all but the last `linear_size` coefficients."""
    head = coef[: coef.size - linear_size]
    return coef.at[: head.size].set(charts.normalize(head, chart, x))


@program(3)
def _influence(fit: IndexFit, x: Array, y: Array, chart: str | None) -> Array:
    coef, rows, identified, *_ = standard_influence(fit, x, y, CovarianceType(fit.cluster))
    return jnp.where(identified, rows @ from_standard(coef, chart, fit.linear_size).T, jnp.nan)


def _chart(fit: IndexFit, chart: str | None) -> str | None:
    if chart is None:
        return fit.spec.chart
    if fit.spec.index_fn is not None:
        raise ValueError("`chart` scales a linear index. With `index_fn`, leave it out.")
    check_choice("chart", chart, charts.CHARTS)
    return chart

"""Influence rows, and the robust covariance that follows from them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxsim import charts
from jaxsim.arrays import check_choice, full_precision
from jaxsim.estimators.registry import METHODS
from jaxsim.inference.sample import fitted_sample
from jaxsim.records import IndexFit


class Uncertainty(NamedTuple):
    """A covariance in some chart, and z statistics, which always come from "standard"."""

    covariance: Float[Array, "p p"]
    z_values: Float[Array, " p"]
    p_values: Float[Array, " p"]


def influence(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, *, chart: str | None = None
) -> Float[Array, "n p"]:
    """Rows ψ_i with θ̂ - θ ≈ Σ ψ_i, in the fit's chart unless another is named.

    `x` and `y` are the data that were fitted. A row of weight 0 has influence 0.
    """
    return _influence(fit, *fitted_sample(fit, x, y), _chart(fit, chart))


def covariance(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, *, chart: str | None = None
) -> Float[Array, "p p"]:
    """The heteroskedasticity-robust covariance Σ ψ_i·ψ_i' of the coefficients.

    Arguments are as for `influence`. The matrix has rank p - 1, as θ's scale is fixed.
    """
    return uncertainty(fit, *fitted_sample(fit, x, y), _chart(fit, chart)).covariance


@partial(jax.jit, static_argnums=3)
@full_precision
def uncertainty(fit: IndexFit, x: Array, y: Array, chart: str) -> Uncertainty:
    """`covariance` and the z statistics, from one pass."""
    coef, rows = METHODS[fit.spec.method].influence_fn(fit, x, y)
    standard, jacobian = rows.T @ rows, _from_standard(coef, chart)
    charted = jacobian @ standard @ jacobian.T
    z_values = coef / jnp.sqrt(jnp.diag(standard)) if coef.size > 1 else coef * jnp.nan
    return Uncertainty((charted + charted.T) / 2, z_values, lax.erfc(jnp.abs(z_values) / 2**0.5))


@partial(jax.jit, static_argnums=3)
@full_precision
def _influence(fit: IndexFit, x: Array, y: Array, chart: str) -> Array:
    coef, rows = METHODS[fit.spec.method].influence_fn(fit, x, y)
    return rows @ _from_standard(coef, chart).T


def _chart(fit: IndexFit, chart: str | None) -> str:
    chart = fit.spec.chart if chart is None else chart
    check_choice("chart", chart, charts.CHARTS)
    return chart


def _from_standard(coef: Array, chart: str) -> Array:
    """The Jacobian of the map from the standard chart to another."""
    identity = jnp.eye(coef.size, dtype=coef.dtype)
    if chart == "standard":
        return identity
    size, gradient = jax.value_and_grad(charts.size)(coef, chart)
    return (identity - jnp.outer(coef / size, gradient)) / size

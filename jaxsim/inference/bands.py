"""Confidence bands for the link."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import as_float, as_vector, full_precision
from jaxsim.core.clusters import outer_sum
from jaxsim.core.loops import sum_blocks
from jaxsim.core.subsample import subsample
from jaxsim.estimators.fits import Bands, Errors, Fit
from jaxsim.estimators.options import check_key
from jaxsim.inference.covariance import choose_errors
from jaxsim.inference.distributions import check_level, critical_value
from jaxsim.inference.link import FittedLink, fit_link
from jaxsim.inference.sample import fitted_sample
from jaxsim.model.index import GeneralIndex
from jaxsim.smoothers.spline import Place

_POINTS = 101
_DRAWS = 4000


def link_bands(
    fit: Fit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    at: ArrayLike | None = None,
    level: float = 0.95,
    kind: str | None = None,
    cluster: ArrayLike | None = None,
    key: Array | None = None,
) -> Bands:
    """The link, with pointwise and simultaneous confidence bands that allow for estimating θ.

    The curve is a spline, smoothed less than is best so that its bias is small beside the band.

    Args:
        fit, x, y, z: A fit and its data.
        at: Values of the index x @ coef, of shape (m,). By default 101 between its 5% and
            95% quantiles. Outside the range that was fitted the result is NaN.
        level: The coverage.
        kind, cluster: As for `covariance`.
        key: A JAX random key, for the simultaneous band's critical value.
    """
    check_level(level)
    check_key(key)
    if fit.spec.is_extended:
        raise ValueError(
            "Where a covariate may be in both parts, the link is fixed only up to a line, and has "
            "no bands. Fit the structure that was found with 'plsim'."
        )
    x, y = fitted_sample(fit, x, y, z)
    at = None if at is None else as_vector("at", jnp.atleast_1d(as_float("at", at)))
    return _bands(fit, x, y, at, choose_errors(fit, kind, cluster), key, float(level))


@partial(jax.jit, static_argnums=6)
@full_precision
def _bands(
    fit: Fit,
    x: Array,
    y: Array,
    at: Array | None,
    errors: Errors,
    key: Array | None,
    level: float,
) -> Bands:
    link = fit_link(fit, x, y, errors, fit.spec.chart)
    sample, population, model, direction = link.resumed
    index = jnp.where(population > 0, model.indexer.values(sample, direction), jnp.nan)
    if isinstance(model.indexer, GeneralIndex):
        origin, scale = model.indexer.moments(sample, direction)
    else:
        whitened = link.scaling.whitener @ model.indexer.head(direction)
        origin, scale = (
            link.scaling.centre @ fit.full_coef,
            fit.full_coef @ whitened / (whitened @ whitened),
        )
    if at is None:
        rows, taken = subsample(index.size, 10_000, fit.weights)
        ends = jnp.nanquantile(jnp.where(taken, index[rows], jnp.nan), jnp.array([0.05, 0.95]))
        at = origin + scale * jnp.linspace(ends[0], ends[1], _POINTS)
    points, slack = (at - origin) / scale, jnp.finfo(at.dtype).eps ** 0.4
    inside = (points >= jnp.nanmin(index) - slack) & (points <= jnp.nanmax(index) + slack)
    place = link.locate(jnp.where(inside, points, 0))

    covariance, freedom = _covariance(link, errors.cluster), errors.freedom
    # One biased stretch is enough to break a simultaneous band, so that allows for bias too.
    bias = model.basis.bends @ link.inverse
    values, vectors = jnp.linalg.eigh(covariance + link.dispersion * link.penalty * bias.T @ bias)
    loadings = place.evaluate(vectors * jnp.sqrt(jnp.maximum(values, 0)))
    error, total = jnp.sqrt(place.quadratic(covariance)), jnp.linalg.norm(loadings, axis=1)
    standardised = jnp.where(inside[:, None], loadings / total[:, None], 0)
    if fit.family.is_bounded:
        # Where every response is at a bound, the residuals show no error at all.
        error = jnp.maximum(error, jnp.sqrt(link.dispersion * place.quadratic(link.inverse)))
    pointwise = critical_value(level, freedom) * error
    whole = _largest(standardised, level, freedom, key) * jnp.maximum(total, error)
    f, whole = jnp.where(inside, place.evaluate(link.coef), jnp.nan), jnp.maximum(whole, pointwise)
    value, std_errors = jax.jvp(link.mean, (f,), (error + 0 * f,))
    return Bands(
        index=at,
        value=value,
        std_errors=std_errors,
        lower=link.mean(f - pointwise),
        upper=link.mean(f + pointwise),
        simultaneous_lower=link.mean(f - whole),
        simultaneous_upper=link.mean(f + whole),
    )


def _covariance(link: FittedLink, cluster: Array | None) -> Array:
    """Of the spline's coefficients."""

    def products(cluster: Array | None, pulled: Array, turns: Array, *place: Array) -> Array:
        splines = Place(*place).evaluate(jnp.eye(link.coef.size, dtype=pulled.dtype))
        turns = jnp.where(pulled[:, None] != 0, turns, 0)  # Blocks overlap, by rows of pull 0.
        return outer_sum(jnp.column_stack([splines * pulled[:, None], turns]), cluster)

    rows = (link.pulled, link.turns, *link.place)
    sums = (
        sum_blocks(partial(products, None), *rows) if cluster is None else products(cluster, *rows)
    )
    mapping = jnp.column_stack([link.inverse, link.shift])
    return mapping @ sums @ mapping.T


def _largest(loadings: Array, level: float, freedom: Array | None, key: Array | None) -> Array:
    """The quantile of the largest standardised error along the curve, by simulation."""
    normal, scale = jax.random.split(jax.random.key(0) if key is None else key)
    draws = jax.random.normal(normal, (_DRAWS, loadings.shape[1]), jnp.float32).astype(float)
    maxima = lax.map(lambda draw: jnp.abs(loadings @ draw).max(), draws, batch_size=250)
    if freedom is not None:
        maxima /= jnp.sqrt(jax.random.chisquare(scale, freedom, (_DRAWS,)) / freedom)
    return jnp.quantile(maxima, level)

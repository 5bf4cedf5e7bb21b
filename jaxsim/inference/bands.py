"""Confidence bands for the link."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core.arrays import as_float, as_vector, check_key
from jaxsim.core.clusters import cluster_sums, outer_sum
from jaxsim.core.loops import sum_blocks
from jaxsim.core.programs import program
from jaxsim.core.records import record
from jaxsim.core.subsample import subsample
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.influence import CovarianceType
from jaxsim.inference.covariance import choose_errors
from jaxsim.inference.distributions import check_level, critical_value
from jaxsim.inference.link import Undersmoothed, undersmooth
from jaxsim.inference.sample import fitted_sample
from jaxsim.smoothers.spline import Place

_POINTS = 101
_DRAWS = 4000


@record
class Bands:
    """The result of `link_bands`, at m values of the index.

    Attributes:
        index, value: Those values, and `fit.link` there.
        std_errors: Of the less smoothed curve about which the bands are formed.
        lower, upper: Limits that hold at each point by itself.
        simultaneous_lower, simultaneous_upper: Limits that hold at all of them at once.

    Example:
        >>> bands = jaxsim.link_bands(fit, x, y)
        >>> bool(jnp.all(bands.simultaneous_lower <= bands.lower))
        True
    """

    index: Float[Array, " m"]
    value: Float[Array, " m"]
    std_errors: Float[Array, " m"]
    lower: Float[Array, " m"]
    upper: Float[Array, " m"]
    simultaneous_lower: Float[Array, " m"]
    simultaneous_upper: Float[Array, " m"]


def link_bands(
    fit: IndexFit,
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

    A band is g̃(u) ± c·se(u), for a spline g̃ that is smoothed less than the link so that its bias
    is small. It is widened wherever it would not contain the link.

    Args:
        fit, x, y, z: A fit and its data.
        at: Values of the index x @ coef, of shape (m,). By default 101 between its 5% and
            95% quantiles. Outside the range that was fitted the result is NaN.
        level: The coverage.
        kind, cluster: As for `covariance`.
        key: A JAX random key, for the simultaneous band's critical value.

    Returns:
        A `Bands`.

    Example:
        >>> print(jaxsim.link_bands(fit, x, y, at=[0.0]).value.round(1))
        [1.]

    Source:
        Ruppert, Wand and Carroll (2003), section 6.5, with a sandwich for the covariance.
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


@program(6)
def _bands(
    fit: IndexFit,
    x: Array,
    y: Array,
    at: Array | None,
    errors: CovarianceType,
    key: Array | None,
    level: float,
) -> Bands:
    link = undersmooth(fit, x, y, errors, fit.spec.chart)
    (sample, _, loss, *_), basis, origin, scale = (
        link.problem,
        link.basis,
        fit.link.origin,
        1 / fit.link.scale,
    )
    index = jnp.where(
        link.population > 0, link.problem.index.values(sample, link.direction), jnp.nan
    )
    if at is None:
        rows, taken = subsample(index.size, 10_000, fit.weights)
        ends = jnp.nanquantile(jnp.where(taken, index[rows], jnp.nan), jnp.array([0.05, 0.95]))
        at = origin + scale * jnp.linspace(ends[0], ends[1], _POINTS)
    points, slack = (at - origin) / scale, jnp.finfo(at.dtype).eps ** 0.4
    inside = (points >= jnp.nanmin(index) - slack) & (points <= jnp.nanmax(index) + slack)
    place = basis.place(jnp.where(inside, points, 0))

    covariance, df = _covariance(link, errors)
    # One biased stretch is enough to break a simultaneous band, so that allows for bias too.
    bias = basis.difference_matrix @ link.inverse
    values, vectors = jnp.linalg.eigh(covariance + link.dispersion * link.penalty * bias.T @ bias)
    loadings = link.at(place, vectors * jnp.sqrt(jnp.maximum(values, 0)))
    error, total = jnp.sqrt(basis.quadratic(place, covariance)), jnp.linalg.norm(loadings, axis=1)
    standardised = jnp.where(inside[:, None], loadings / total[:, None], 0)
    largest = _largest(standardised, level, key)
    # Each level is reached under Student's t at the knots, and between them by interpolation.
    levels = jnp.stack([level + 0 * largest, lax.erf(largest / 2**0.5)])
    reaches = critical_value(levels[:, None], jnp.tile(df, (2, 1)))
    pointwise, whole = (jnp.interp(points, basis.knots, reach) * error for reach in reaches)
    if fit.family.is_bounded:
        # Where every response is at a bound, the residuals show no error at all.
        modelled = jnp.sqrt(link.dispersion * basis.quadratic(place, link.inverse))
        pointwise = jnp.maximum(pointwise, special.ndtri((1 + level) / 2) * modelled)
        error = jnp.maximum(error, modelled)
    whole = jnp.maximum(whole, largest * jnp.maximum(total, error))
    f, whole = jnp.where(inside, link.at(place, link.coef), jnp.nan), jnp.maximum(whole, pointwise)
    value, std_errors = fit.link(at) + 0 * f, jax.jvp(loss.mean, (f,), (error + 0 * f,))[1]
    # The fit's own link is smoothed more, so a band may have to stretch to contain it.
    limits = [
        (jnp.minimum(loss.mean(f - reach), value), jnp.maximum(loss.mean(f + reach), value))
        for reach in (pointwise, whole)
    ]
    return Bands(at, value, std_errors, *limits[0], *limits[1])


def _covariance(link: Undersmoothed, kind: CovarianceType) -> tuple[Array, Array]:
    """Of the spline's coefficients; and the degrees of freedom of its value at each knot."""
    basis, mapping = link.basis, jnp.column_stack([link.inverse, link.shift])
    at_knots = link.at(basis.place(basis.knots), mapping)

    def products(errors: Array, rows: Array, *place: Array) -> tuple[Array, Array]:
        rows = jnp.where(errors[:, None] != 0, rows, 0)  # Blocks overlap, by rows of error 0.
        rows = jnp.column_stack([Place(*place).evaluate(basis.cubics) * errors[:, None], rows])
        rows = lax.optimization_barrier(rows)
        values = rows @ at_knots.T
        squares = (values if kind.cluster is None else cluster_sums(values, kind.cluster)) ** 2
        return outer_sum(rows, kind.cluster), jnp.stack([squares.sum(0), jnp.sum(squares**2, 0)])

    rows = (link.errors, link.direction_rows, *link.place)
    sums, (second, fourth) = (
        sum_blocks(products, *rows) if kind.cluster is None else products(*rows)
    )
    df = link.population.sum() + 0 * second if kind.is_model else second**2 / fourth
    return mapping @ sums @ mapping.T, jnp.fmax(df, 1)


def _largest(loadings: Array, level: float, key: Array | None) -> Array:
    """The quantile of the largest standardised error along the curve, by simulation."""
    key = jax.random.key(0) if key is None else key
    draws = jax.random.normal(key, (_DRAWS, loadings.shape[1]), jnp.float32).astype(float)
    maxima = lax.map(lambda draw: jnp.abs(loadings @ draw).max(), draws, batch_size=250)
    return jnp.quantile(maxima, level)

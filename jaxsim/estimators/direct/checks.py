"""Signs that a direct estimator's own assumption fails. They take rows as independent."""

from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, solve
from jaxsim.core.arrays import blank_absent
from jaxsim.core.loops import repeat
from jaxsim.core.moments import moment_directions
from jaxsim.core.subsample import search_rows
from jaxsim.core.whitening import Sample
from jaxsim.model.index import Index
from jaxsim.model.objective import score_sums, worth
from jaxsim.smoothers.slices import membership, slice_edges
from jaxsim.smoothers.spline import Moments, SplineFit
from jaxsim.solvers.evidence import chance, convincing, margin
from jaxsim.solvers.reml import equivalent_penalty
from jaxsim.solvers.starts import coarse_problem


def is_flat(slope: Float[Array, " p"], rows: Float[Array, "n p"]) -> Bool[Array, ""]:
    """Whether a Wald test at about 0.1% cannot tell this average slope from 0."""
    slope, rows = lax.stop_gradient((slope, rows))
    p, size = slope.size, jnp.abs(slope).max()
    covariance = (rows / size).T @ (rows / size)
    ridge = jnp.finfo(size.dtype).eps * (1 + 10 * jnp.trace(covariance))
    return ~is_beyond_chance(slope / size, covariance, ridge, p)


def is_beyond_chance(vector: Array, covariance: Array, ridge: Array, rank: int) -> Bool[Array, ""]:
    """Whether a Wald test at about 0.1% rejects a mean of 0."""
    covariance += ridge * jnp.eye(vector.size, dtype=vector.dtype)
    return vector @ solve(covariance, vector) > chance_limit(rank)


def is_far_from_normal(sample: Sample) -> Bool[Array, ""]:
    """Whether the covariates are clearly lopsided, or their tails clearly not normal.

    E[x | index] must be linear along the true index, which is unknown, and in practice that takes
    normal x. The scores are bounded, so that the test keeps its power in long tails.
    """
    z, _, w = lax.stop_gradient(sample).thinned(
        tuning.PILOT_ROWS, lax.stop_gradient(sample.weights)
    )
    w /= w.sum()
    z = blank_absent(z - w @ z, w)
    z, p = z * lax.rsqrt(w @ z**2 + 1e-12), z.shape[1]
    # Each score is less its response to an error in the mean, or in the variance.
    shrink = lax.rsqrt(1 + jnp.mean(z**2, axis=1, keepdims=True))
    signs = z * (shrink - w @ shrink) + z @ gram(z, w * shrink[:, 0] ** 3) / p

    def is_clear(scores: Array) -> Array:
        mean = w @ scores
        covariance = gram(scores - mean, w**2) + 1e-12
        df = jnp.trace(covariance) ** 2 / jnp.sum(covariance**2)
        return mean @ mean > jnp.trace(covariance) * chance_limit(df) / df

    peaks = jnp.exp(-(z**2) / 2) + (z**2 - 5) / 32**0.5
    return (p > 1) & (is_clear(signs) | is_clear(peaks))


def chance_limit(df: Array | int) -> Array | float:
    """About the 99.9% point of χ²."""
    return df + 3.1 * (2 * df) ** 0.5 + 5


def gap(sizes: Float[Array, " p"], directions: int) -> Array:
    """How far the last one that was asked for stands above the next."""
    return sizes[directions - 1] - jnp.append(sizes, 0)[directions]


def explains_nothing(sample: Sample, direction: Array) -> Bool[Array, ""]:
    """Whether a link along this unit direction fits no better than a search of noise finds."""
    explained, edf = _explained(*lax.stop_gradient((sample, direction)))
    return explained < chance(edf, direction.size)


def is_outdone(sample: Sample, direction: Array) -> Bool[Array, ""]:
    """Whether a principal Hessian direction explains far more, as under a link that turns."""
    sample, direction = lax.stop_gradient((sample, direction))
    few = sample.thinned(search_rows(direction.size), sample.weights)
    directions = moment_directions(few).at[0].set(direction)
    own, *rivals = lax.map(partial(_explained, few), directions)[0]
    return jnp.maximum(*rivals) > own + margin(own, few.weights.sum()) + convincing(direction.size)


def _explained(sample: Sample, direction: Array) -> tuple[Array, Array]:
    """n·log(RSS₀/RSS) for a coarse link, and its degrees of freedom."""
    z, y, w = sample
    basis, count = coarse_problem(sample, Index())[1], w.sum()
    place, y = basis.place(z @ direction), y - w @ y / count
    moments = Moments.of(basis, place, y, w)
    link = SplineFit.of(basis, moments, equivalent_penalty(tuning.FIRST_WIDTH, count))
    sums = score_sums(w, w, y - place.evaluate(basis.cubics @ link.coef))
    return worth(sums, link.edf + direction.size) * link.explained(moments, count), link.edf


def falls(index: Array, scores: Array, weights: Array) -> Bool[Array, ""]:
    """Whether the mean score in some slice of the index is clearly below an earlier slice's."""
    index, scores, weights = lax.stop_gradient((index, scores, weights))
    slices = membership(index, slice_edges(index, weights, 10))
    total = weights @ slices
    means = (weights * scores) @ slices / jnp.where(total > 0, total, 1)
    variances = (weights * (scores - slices @ means)) ** 2 @ slices / total**2
    drop, noise = means[:, None] - means, jnp.sqrt(variances[:, None] + variances)
    return jnp.triu(drop > 4 * noise + 1e-3).any()


def discrete_columns(x: Float[Array, "n p"]) -> Bool[Array, " p"]:
    """Which have too few values for a derivative."""
    x = lax.stop_gradient(x)
    above = repeat(
        tuning.DISCRETE_COVARIATE, lambda _, low: jnp.where(x > low, x, jnp.inf).min(0), x.min(0)
    )
    return above == jnp.inf

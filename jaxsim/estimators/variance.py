"""The noise's variance as a function of the covariates, for efficient weights."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import blank_absent
from jaxsim.core.loops import scan
from jaxsim.core.subsample import subsample
from jaxsim.core.whitening import effective

State = tuple[Array, Array, Array]


def estimate_variance(
    x: Array, index: Array, residuals: Array, weights: Array
) -> Float[Array, " n"]:
    """Each row's variance, up to a constant, estimated from the other rows.

    log E|residual| is a sum of smooth terms, one in the index and one in each covariate, and
    is fitted by Gamma scoring. REML shrinks each term, so that constant variance costs little.
    """
    rows, taken = subsample(index.size, tuning.WARM_ROWS, weights)
    columns, w = jnp.column_stack([index, x]), effective(weights[rows] * taken)
    count, known = w.sum(), blank_absent(columns[rows], w)
    centre = w @ known / count
    spread = w @ jnp.abs(known - centre) / count

    def terms(columns: Array) -> list[Array]:
        # Chebyshev polynomials, the higher ones smaller so that they are shrunk more.
        t = (columns - centre) / (2 * jnp.where(spread > 0, spread, 1))
        t *= lax.rsqrt(1 + t**2)
        return [t, t**2, t**3 - 0.75 * t, 1.5 * (t**4 - t**2)]

    features = jnp.concatenate(terms(known), axis=1)
    features -= w @ features / count
    products, size = gram(features, w), jnp.sqrt(residuals[rows] ** 2 + 1e-20)

    def by_column(values: Array) -> Array:
        return values.reshape(-1, centre.size)

    def step(state: State, unused: Array) -> tuple[State, Array]:
        coef, ridge, _ = state
        ratio = size * jnp.exp(-features @ coef)
        error = 5 * jnp.tanh(ratio / (5 * w @ ratio / count))
        error -= w @ error / count
        root = inverse_root(products + jnp.diag(ridge))
        coef += (root @ ((w * error) @ features - ridge * coef)) @ root
        freedom = by_column(1 - ridge * jnp.sum(root**2, axis=0)).sum(0)
        noise, signal = w @ error**2 / count, by_column(coef**2).sum(0)
        penalties = jnp.clip(
            tuning.VARIANCE_CAUTION * noise * freedom / (signal + 1e-12), 0.1, 1e3 * count
        )
        return (coef, jnp.resize(penalties, ridge.shape), error), root

    zeros = jnp.zeros_like(products[0])
    (coef, _, error), roots = scan(step, (zeros, zeros + 2, size), jnp.arange(tuning.PROFILE_STEPS))
    leverage = jnp.minimum(w * jnp.sum((features @ roots[-1].T) ** 2, axis=1), 0.5)
    parts = zip(terms(blank_absent(columns, weights)), by_column(coef), strict=True)
    log_size = jnp.sum(sum(term * part for term, part in parts), axis=1)
    return jnp.exp(2 * log_size.at[rows].add(-error * leverage / (1 - leverage)))

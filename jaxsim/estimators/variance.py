"""The noise's variance as a function of the covariates, for efficient weights."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.arrays import blank_absent
from jaxsim.linear.algebra import gram, inverse_root

_TERMS = 4
_STEPS = 5
_CAUTION = 2.0


def estimate_variance(
    x: Array, index: Array, residuals: Array, weights: Array
) -> Float[Array, " n"]:
    """Each row's variance, up to a constant, estimated from the other rows.

    log E|residual| is a sum of smooth terms, one in the index and one in each covariate, and
    is fitted by Gamma scoring. REML shrinks each term, so that constant variance costs little.
    """
    count, columns = weights.sum(), jnp.column_stack([index, blank_absent(x, weights)])
    centred = blank_absent(columns - weights @ columns / count, weights)
    spread = weights @ jnp.abs(centred) / count
    t = jnp.tanh(centred / (2 * jnp.where(spread > 0, spread, 1)))
    # Chebyshev polynomials, the higher ones smaller so that they are shrunk more.
    terms = jnp.stack([t, t**2, (4 * t**3 - 3 * t) / 4, (t**4 - t**2) * 1.5], axis=2)
    features = terms.reshape(len(t), -1)
    features -= weights @ features / count
    products, size = gram(features, weights), jnp.sqrt(residuals**2 + 1e-20)

    def step(state: tuple[Array, ...], unused: None) -> tuple[tuple[Array, ...], Array]:
        coef, penalties, _ = state
        ratio = size * jnp.exp(-features @ coef)
        error = 5 * jnp.tanh(ratio / (5 * weights @ ratio / count))
        error -= weights @ error / count
        ridge = jnp.repeat(penalties, _TERMS)
        root = inverse_root(products + jnp.diag(ridge))
        coef += (root @ ((weights * error) @ features - ridge * coef)) @ root
        freedom = (1 - ridge * jnp.sum(root**2, axis=0)).reshape(-1, _TERMS).sum(1)
        noise, signal = weights @ error**2 / count, jnp.sum(coef.reshape(-1, _TERMS) ** 2, axis=1)
        penalties = jnp.clip(_CAUTION * noise * freedom / (signal + 1e-12), 0.1, 1e3 * count)
        return (coef, penalties, error), root

    first: tuple[Array, ...] = (jnp.zeros_like(products[0]), jnp.full_like(spread, 2), size)
    (coef, _, error), roots = lax.scan(step, first, length=_STEPS)
    leverage = jnp.minimum(weights * jnp.sum((features @ roots[-1].T) ** 2, axis=1), 0.5)
    return jnp.exp(2 * (features @ coef - error * leverage / (1 - leverage)))

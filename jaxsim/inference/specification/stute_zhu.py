"""Stute and Zhu's (2005) score test of a single index, and an omnibus form of it."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim.core.algebra import inverse_root_by_halves
from jaxsim.core.arrays import as_float, blank_absent, fill_absent
from jaxsim.core.programs import program
from jaxsim.core.subsample import subsample
from jaxsim.estimators.signatures import takes_options
from jaxsim.inference.specification.arguments import TestOptions, configure, fitted
from jaxsim.inference.specification.calibration import (
    Flips,
    ModelTest,
    Scores,
    feature_scores,
    verdict,
)
from jaxsim.inference.specification.null import Null, null_of_fit, orthonormal
from jaxsim.smoothers.multivariate.pairwise import squared_distances

_MOST_TERMS = 100


@takes_options
def stute_zhu_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    term: ArrayLike | Callable[[Array], Array] | None = None,
    product: Sequence[int] | None = None,
    **options: Unpack[TestOptions],
) -> ModelTest:
    """Test E[y | x] = g(θ'x), against any smooth departure or against terms that you suspect.

    Pure: works under `jit` and `vmap`. Time and memory are linear in n. The omnibus statistic is
    r'Ar/n, for the residuals r of a standardised y and A_ij = exp(-‖z_i - z_j‖²/2p), with z
    whitened. The directed one is the score statistic, about χ² on one degree of freedom a term.

    Args:
        x: Shape (n, p), with p of 2 or more.
        y: Shape (n,).
        term: What the mean may also depend on: shape (n,) or (n, q), or a function of x.
        product: Or the columns whose centred product that is: (0, 1) for x₀·x₁, and (2, 2) for x₂².
        **options: Unpack[TestOptions] of those below.

    Keyword Args:
        fit: A fit to these data, whose weights, clusters and family then hold. By default `sls`.
        z: The covariates of a linear part, to test a partially linear model.
        weights, cluster: As for `sls`.
        draws: Of the wild bootstrap. The least p-value is 1/(1 + draws).
        key: A JAX random key for them.

    Returns:
        A `ModelTest`.

    Example:
        >>> bool(jaxsim.stute_zhu_test(x, y + x[:, 1] ** 2).p_value < 0.05)
        True

    Source:
        Stute and Zhu (2005); Geenens and Delecroix (2005), section 5.3.
    """
    call = configure(x, y, **options)
    if product is not None:
        if term is not None:
            raise ValueError("Give `term` or `product`, not both.")
        term = _product(call.x, call.weights, product)
    if term is not None:
        term = as_float("term", term(call.x) if callable(term) else term)
        term = term[:, None] if term.ndim == 1 else term
        if term.ndim != 2 or len(term) != call.y.size or not 0 < term.shape[1] <= _MOST_TERMS:
            raise ValueError(
                f"`term` must have shape ({call.y.size},) or ({call.y.size}, q), with q up to "
                f"{_MOST_TERMS}, but has shape {term.shape}."
            )
    return _test(fitted(call), term, call.key, call.draws)


@program(3)
def _test(model: tuple[Any, ...], term: Array | None, key: Array, draws: int) -> ModelTest:
    null = null_of_fit(*model)
    flips = Flips.of(null, key, draws)
    if term is None:
        squares = smooth_scores(null, flips).squares(flips)
        return verdict(squares / null.population.sum(), null.status)
    term = _curved_part(null, term)
    scores = feature_scores(null, flips, lambda rows: rows, term)
    # The index and the other terms may leave nothing of one.
    scale = jax.lax.rsqrt(flips.errors**2 @ term**2 + 1e-30)
    values, vectors = jnp.linalg.eigh(scale[:, None] * (scores.parts.T @ scores.parts) * scale)
    is_left = values > max(1e-6, 100 * float(jnp.finfo(scale.dtype).eps))
    root = scale[:, None] * vectors * jnp.where(is_left, values, jnp.inf) ** -0.5
    squares = jnp.where(is_left.any(), scores.times(root).squares(flips), jnp.nan)
    return verdict(squares, null.status, is_left.sum(dtype=jnp.int32))


def smooth_scores(null: Null, flips: Flips) -> Scores:
    """Scores whose squared length is r'Ar, with A in Nyström's form on evenly spread rows."""
    n, p = null.z.shape
    rows, taken = subsample(n, min(max(256, 2 * p**2), 1024), null.population)
    landmarks = null.z[rows]

    def kernel(z: Array) -> Array:
        return jnp.exp(-squared_distances(z, landmarks) / (2 * p)) * taken

    ridge = max(1e-4, 5e3 * float(jnp.finfo(null.z.dtype).eps))
    among = kernel(landmarks) * taken[:, None] + ridge * jnp.eye(taken.size, dtype=null.z.dtype)
    return feature_scores(null, flips, kernel, null.z).times(inverse_root_by_halves(among).T)


def _product(x: Array, weights: Array | None, columns: Any) -> Array:
    if not isinstance(columns, jax.core.Tracer):
        columns = np.asarray(columns)
        if columns.ndim != 1 or columns.size < 2 or not np.isin(columns, range(x.shape[1])).all():
            raise ValueError(
                f"`product` must list two or more column numbers under {x.shape[1]}, such as "
                f"(0, 1), but is {columns.tolist()}."
            )
    factors = fill_absent(x[:, columns.astype(int)], weights)
    return jnp.prod(factors - jnp.average(factors, 0, weights), axis=1)


def _curved_part(null: Null, term: Array) -> Array:
    """Less any part that is linear in x, so that a product does not depend on x's origin."""
    w = null.population
    term = fill_absent(term, w)
    term = blank_absent(term - jnp.average(term, 0, w), w)
    line = orthonormal(jnp.column_stack([jnp.ones_like(w), null.z]), w)
    left = term - line @ ((line.T * w) @ term)
    is_curved = w @ left**2 > jnp.finfo(w.dtype).eps ** 0.9 * (w @ term**2)
    return jnp.where(is_curved.any(), left * is_curved, term)

"""Predictions from a fitted index."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core.arrays import as_float, as_vector, fill_absent
from jaxsim.core.programs import program
from jaxsim.estimators.fits import IndexFit
from jaxsim.inference.sample import fitted_sample
from jaxsim.smoothers.kernel.conditional import density_at
from jaxsim.smoothers.kernel.quantiles import quantiles_at


def predict(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    at: ArrayLike | None = None,
) -> Float[Array, "*m"]:
    """Estimate E[y | x] as ĝ(θ̂'x), plus any linear part: `fit.predict`, by default at x.

    Args:
        fit, x, y, z: A fit and its data.
        at: Shape (m, p), or (p,) for one point; by default x. With a `z`, x's columns followed by
            z's.

    Returns:
        Shape (m,), or a scalar for one point.

    Example:
        >>> print(jaxsim.predict(fit, x, y, at=jnp.zeros(3)).round(1))
        1.0

    Source:
        Geenens and Delecroix (2005), section 3.
    """
    x, y = fitted_sample(fit, x, y, z)
    return fit.predict(_present(x, fit.weights) if at is None else fit.as_rows("at", at))


def conditional_density(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, values: ArrayLike, *, at: ArrayLike | None = None
) -> Float[Array, "*m k"]:
    """An `sml` fit's density of y: f̂(v | u) = Σ K((u_i - u)/h)·φ(y_i - v; h*)/Σ K((u_i - u)/h).

    Args:
        fit, x, y, at: As for `predict`.
        values: k values of y.

    Returns:
        Shape (m, k). For discrete y, probabilities.

    Example:
        >>> print(jaxsim.conditional_density(jaxsim.sml(x, y), x, y, [0.9, 1.0]).shape)
        (400, 2)

    Source:
        Geenens and Delecroix (2005), section 4.1.2.
    """
    return _conditional(fit, x, y, "values", values, at, density_at)


def conditional_quantiles(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, levels: ArrayLike, *, at: ArrayLike | None = None
) -> Float[Array, "*m k"]:
    """The least v with F̂(v | u) ≥ level, where F̂ = Σ K((u_i - u)/h)·1(y_i ≤ v)/Σ K((u_i - u)/h).

    Args:
        fit, x, y, at: As for `predict`.
        levels: k numbers between 0 and 1.

    Returns:
        Shape (m, k).

    Example:
        >>> print(jaxsim.conditional_quantiles(jaxsim.sml(x, y), x, y, 0.5, at=[0, 0, 0]).round(1))
        1.0

    Source:
        Stute (1986), along an `sml` fit's index.
    """
    if not any(isinstance(level, jax.core.Tracer) for level in jax.tree.leaves(levels)):
        known = np.asarray(levels)
        if not np.all((known > 0) & (known < 1)):
            raise ValueError(f"`levels` must be between 0 and 1, as [0.1, 0.9]; not {levels}.")
    return _conditional(fit, x, y, "levels", levels, at, quantiles_at)


def _conditional(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    name: str,
    grid: ArrayLike,
    at: ArrayLike | None,
    function: Callable[..., Array],
) -> Array:
    if fit.response_bandwidth is None:
        raise ValueError(
            f"A fit by {fit.spec.method!r} models only the mean. For densities and quantiles, "
            "fit by 'sml'."
        )
    grid = as_float(name, grid)
    grid = as_vector(name, grid) if grid.ndim else grid
    return _describe(
        fit,
        *fitted_sample(fit, x, y),
        grid,
        None if at is None else fit.as_rows("at", at),
        function,
    )


@program(5)
def _describe(
    fit: IndexFit, x: Array, y: Array, grid: Array, at: Array | None, function: Callable[..., Array]
) -> Array:
    (index, points), bandwidths = _indices(fit, x, at), (fit.bandwidth, fit.response_bandwidth)
    table = function(index, y, fit.weights, *bandwidths, fit.spec.kernel, points, grid.ravel())
    return table.reshape((x if at is None else at).shape[:-1] + grid.shape)


_present = jax.jit(fill_absent)


def _indices(fit: IndexFit, x: Array, at: Array | None) -> tuple[Array, Array]:
    """The index of the rows fitted, and of the points to predict at."""
    return fit.centred_index(fill_absent(x, fit.weights)), fit.centred_index(
        jnp.atleast_2d(x if at is None else at)
    )

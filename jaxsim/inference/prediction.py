"""Predictions from a fitted index."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core.arrays import as_float, as_vector, fill_absent, full_precision
from jaxsim.estimators.fits import IndexFit
from jaxsim.inference.sample import fitted_sample
from jaxsim.smoothers.kernel.conditional import density_at, quantiles_at


def predict(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    at: ArrayLike | None = None,
) -> Float[Array, "*m"]:
    """Estimate E[y | x] with the fit's own kernel, degree, bandwidth and weights.

    `x` and `y` are the data that were fitted. `at` has shape (m, p), or (p,) for one point
    and a scalar result; by default it is `x`, with each row's own response included. If the
    fit was given `z`, pass that too; `at` then holds x's columns followed by z's.
    """
    x, y = fitted_sample(fit, x, y, z)
    return fit.predict(_present(x, fit.weights) if at is None else fit.as_rows("at", at))


def conditional_density(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, values: ArrayLike, *, at: ArrayLike | None = None
) -> Float[Array, "*m k"]:
    """An `sml` fit's density of y at each of k `values`, given each point of `at`.

    For discrete y these are probabilities. The other arguments are those of `predict`.
    """
    return _conditional(fit, x, y, "values", values, at, density_at)


def conditional_quantiles(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, levels: ArrayLike, *, at: ArrayLike | None = None
) -> Float[Array, "*m k"]:
    """The quantiles of `conditional_density`, at each of k `levels` between 0 and 1."""
    if not any(isinstance(level, jax.core.Tracer) for level in jax.tree.leaves(levels)):
        known = np.asarray(levels)
        if not np.all((known > 0) & (known < 1)):
            raise ValueError(f"`levels` must be between 0 and 1, as [0.1, 0.9]; not {levels}.")
    quantiles = _conditional(fit, x, y, "levels", levels, at, quantiles_at)
    seen = fill_absent(as_vector("y", y), fit.weights)
    return jnp.clip(quantiles, seen.min(), seen.max())  # The kernel spills past a bound such as 0.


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


@partial(jax.jit, static_argnums=5)
@full_precision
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

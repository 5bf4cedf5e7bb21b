"""Predictions from a fitted index."""

import jax
from jaxtyping import Array, ArrayLike, Float

from jaxsim.arrays import as_float, blank_absent, full_precision
from jaxsim.inference.sample import fitted_sample
from jaxsim.records import IndexFit
from jaxsim.smoothing.local import smooth


def predict(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, *, at: ArrayLike | None = None
) -> Float[Array, "*m"]:
    """Estimate E[y | x] with the fit's own kernel, degree, bandwidth and weights.

    `x` and `y` are the data that were fitted. `at` has shape (m, p), or (p,) for one point
    and a scalar result; by default it is `x`, with each row's own response included.
    """
    x, y = fitted_sample(fit, x, y)
    if at is not None:
        at, p = as_float("at", at), x.shape[1]
        at = at[:, None] if at.ndim == 1 and p == 1 else at
        if at.ndim not in (1, 2) or at.shape[-1] != p:
            raise ValueError(f"`at` must have shape (m, {p}) or ({p},), but has shape {at.shape}.")
    return _predict(fit, x, y, at)


@jax.jit
@full_precision
def _predict(fit: IndexFit, x: Array, y: Array, at: Array | None) -> Array:
    centre = fit.solution.scaling.centre  # Or a large offset would cost the index its digits.
    return smooth(
        blank_absent(x - centre, fit.weights) @ fit.coef,
        y,
        fit.bandwidth,
        at=((x if at is None else at) - centre) @ fit.coef,
        kernel=fit.spec.kernel,
        degree=fit.spec.degree,
        weights=fit.weights,
    ).value

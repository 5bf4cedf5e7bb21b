"""Ichimura's leave-one-out least-squares criterion."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.arrays import as_data, as_positive, as_vector, blank_absent, full_precision
from jaxsim.smoothing.line import sort_rows
from jaxsim.smoothing.local import check_smoother, is_valid, leave_one_out_fit, sorted_values


def sls_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    degree: int = 0,
    weights: ArrayLike | None = None,
) -> Array:
    """The mean squared leave-one-out error of a kernel smoother along x @ coef.

    Σ w_i·(y_i - ĝ₋ᵢ(θ'x_i))² / Σ w_i, with ĝ as in `smooth`, whose options these are:
    Geenens and Delecroix (2005), eq. (14) and (19). Twice differentiable in every array.
    `bandwidth` is in the units of the index, so scaling both changes nothing.
    """
    check_smoother(kernel, degree)
    x, y, weights = as_data(x, y, weights)
    coef, bandwidth = as_vector("coef", coef, x.shape[1]), as_positive("bandwidth", bandwidth)
    return _criterion(coef, bandwidth, x, y, weights, kernel, int(degree))


@partial(jax.jit, static_argnums=(5, 6))
@full_precision
def _criterion(
    coef: Array, h: Array, x: Array, y: Array, weights: Array | None, kernel: str, degree: int
) -> Array:
    index = blank_absent(x, weights) @ coef
    return losses_along(index, y, weights, None, h, kernel, degree)(h)[1]


def losses_along(
    index: Array,
    y: Array,
    weights: Array | None,
    share: Array | None,
    least_bandwidth: Array,
    kernel: str,
    degree: int,
) -> Callable[[Array], tuple[Array, Array]]:
    """Sort once, and return h ↦ (criterion with each row's error times its share, criterion)."""
    line = sort_rows(index, weights, least_bandwidth)
    values = sorted_values(line, y[:, None], weights)
    target, whole = blank_absent(y, weights)[line.order], values[0]
    shared = whole if share is None else whole * share[line.order]

    def losses(bandwidth: Array) -> tuple[Array, Array]:
        errors = (target - leave_one_out_fit(line, values, bandwidth, kernel, degree)) ** 2
        loss = jnp.where(is_valid(line, values, bandwidth), whole @ errors / whole.sum(), jnp.nan)
        return shared @ errors / shared.sum(), loss

    return losses

"""Ichimura's leave-one-out least-squares criterion."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.arrays import as_data, as_positive, as_vector, blank_absent, full_precision
from jaxsim.linear.scaling import Sample, index_sd
from jaxsim.linear.subsample import subsample
from jaxsim.search.bandwidth import cross_validate
from jaxsim.smoothing.line import sort_rows
from jaxsim.smoothing.local import check_smoother, is_valid, leave_one_out_fit, sorted_values

_BANDWIDTH_ROWS = 4096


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
    return _losses_along(index, y, weights, None, h, kernel, degree)(h)[1]


class KernelProblem(NamedTuple):
    """The criterion on whitened data, as the estimator minimises it.

    The loss minimised counts each row's error by its `share`, so that wild rows do not
    steer it; the criterion reported is that of all rows.
    """

    sample: Sample
    weights: Array | None
    share: Array
    floor: Array
    relative: Array | None  # If given, the bandwidth is this many sd of the index.
    kernel: str
    degree: int

    def loss(self, direction: Array, bandwidth: Array) -> Array:
        """What the joint minimisation minimises."""
        return self._along(direction)(self._bandwidth(direction, bandwidth))[0]

    def evaluate(self, direction: Array, bandwidth: Array) -> tuple[Array, Array]:
        """The bandwidth in force and the criterion there."""
        bandwidth = self._bandwidth(direction, bandwidth)
        return bandwidth, self._along(direction)(bandwidth)[1]

    def choose_bandwidth(self, direction: Array) -> tuple[Array, Array]:
        """Like `evaluate`, at the cross-validated bandwidth for this direction."""
        z, y, _ = self.sample
        if self.relative is not None:
            return self.evaluate(direction, self.floor)
        if y.size <= _BANDWIDTH_ROWS:
            return cross_validate(self._along(direction), self.floor)
        # The best bandwidth shrinks like n^(-1/5), so a subsample's can be scaled down.
        rows, taken = subsample(y.size, _BANDWIDTH_ROWS, self.weights)
        present = y.size if self.weights is None else jnp.sum(self.weights != 0)
        shrink = (taken.sum(dtype=y.dtype) / present) ** 0.2
        weights = None if self.weights is None else self.weights[rows] * taken
        losses_fn = _losses_along(
            z[rows] @ direction,
            y[rows],
            weights,
            self.share[rows],
            self.floor,
            self.kernel,
            self.degree,
        )
        return self.evaluate(direction, shrink * cross_validate(losses_fn, self.floor / shrink)[0])

    def _bandwidth(self, direction: Array, free: Array) -> Array:
        return free if self.relative is None else self.relative * index_sd(self.sample, direction)

    def _along(self, direction: Array) -> Callable[[Array], tuple[Array, Array]]:
        z, y, _ = self.sample
        return _losses_along(
            z @ direction, y, self.weights, self.share, self.floor, self.kernel, self.degree
        )


def _losses_along(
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

"""The leave-one-out likelihood of a kernel estimate of y's density given the index."""

import dataclasses
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool

from jaxsim import kernels
from jaxsim.core.arrays import (
    as_float,
    as_positive,
    blank_absent,
    check_choice,
    full_precision,
    standard_deviation,
)
from jaxsim.estimators.criterion import Rows, criterion_arguments
from jaxsim.smoothers.kernel.conditional import leave_out_density
from jaxsim.solvers.bandwidth import Losses

_LEAST_DENSITY = 1e-4  # For y of sd 1, so that one far response cannot decide the fit.


def sml_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    response_bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
) -> Array:
    """The mean of -log(f̂₋ᵢ(y_i | θ'x_i) + 10⁻⁴/sd(y)), in O(n log n) time.

    f̂ is the local mean, along the index, of a Gaussian kernel in y whose standard deviation is
    `response_bandwidth`. If that is 0, y is discrete: f̂ is a probability, and 10⁻⁴ is added.
    The other arguments are those of `sls_criterion`.
    """
    check_choice("kernel", kernel, kernels.KERNELS)
    coef, x, rows = criterion_arguments(coef, x, y, weights, cluster, trim)
    if isinstance(response_bandwidth, jax.core.Tracer) or np.any(response_bandwidth):
        response_bandwidth = as_positive("response_bandwidth", response_bandwidth)
    bandwidths = (
        as_positive("bandwidth", bandwidth),
        as_float("response_bandwidth", response_bandwidth),
    )
    return _criterion(coef, bandwidths, x, rows, kernel)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class DensitySmoother:
    """The counterpart of `criterion.Smoother`, with two bandwidths."""

    kernel: str = dataclasses.field(metadata={"static": True})
    is_discrete: Bool[Array, ""]

    def along(self, index: Array, rows: Rows, least: Array) -> Losses:
        """Sort once, and return (h, h*) ↦ `Rows.means`."""
        y, weights, cluster = rows[:3]
        density_fn = leave_out_density(index, y, weights, cluster, least, self.kernel)
        sd = jnp.where(self.is_discrete, 1, standard_deviation(blank_absent(y, weights), weights))

        def losses(bandwidths: Array) -> tuple[Array, Array]:
            density = density_fn(bandwidths[0], jnp.where(self.is_discrete, 0, bandwidths[1]))
            return rows.means(-jnp.log(density + _LEAST_DENSITY / sd))

        return losses


@partial(jax.jit, static_argnums=4)
@full_precision
def _criterion(coef: Array, pair: tuple[Array, Array], x: Array, rows: Rows, kernel: str) -> Array:
    index = blank_absent(x, rows.weights) @ coef
    return DensitySmoother(kernel, pair[1] == 0).along(index, rows, pair[0])(jnp.stack(pair))[1]

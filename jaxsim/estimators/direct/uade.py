"""The unweighted average derivative (Härdle and Stoker 1989)."""

import dataclasses
from functools import partial
from typing import Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core import tuning
from jaxsim.core.algebra import solve
from jaxsim.core.status import Status
from jaxsim.estimators.direct.base import Data, Estimate, weight_influence
from jaxsim.estimators.direct.checks import is_flat
from jaxsim.estimators.direct.dwade import PairedEstimator
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.slices import ranks


@takes_options
def uade(
    x: ArrayLike,
    y: ArrayLike,
    *,
    order: int = 2,
    instrumental: bool = True,
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """The average derivative, δ = E[∇E[y | x]] = -E[y·∇f(x)/f(x)], without the sparsest 5% of rows.

    It needs what `dwade` does.

    Args:
        x, y, order, instrumental, **options: As for `dwade`.
        relative_bandwidth: For whitened x; by default n^(-1/(p + 6)).

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.uade(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Härdle and Stoker (1989); Geenens and Delecroix (2005), section 4.2.1.
    """
    return run(
        "uade", Unweighted.of(order, instrumental), x, y, relative_bandwidth, options=options
    )


@dataclasses.dataclass(frozen=True)
class Unweighted(PairedEstimator):
    """The steps of `uade`."""

    def solve(self, data: Data, tuned: None) -> Estimate:
        bandwidth = data.bandwidth(data.n ** (-1 / (data.x.shape[1] + 6)))
        slope, rows = weight_influence(partial(self._slope, bandwidth), data)
        faults = {
            Status.FLAT_SLOPE: is_flat(slope, rows),
        }
        return Estimate(slope[None], faults, {"relative_bandwidth": bandwidth})

    def _slope(self, bandwidth: Array, data: Data) -> Array:
        z, y, w = data.sample
        kernel = self.kernel_on(z, bandwidth)
        density = kernel.sums(kernel.value, w[:, None])[:, 0]
        is_kept = (density > 0) & (ranks(density, w).middle > tuning.TRIMMED)
        scores = -kernel.gradients(w[:, None])[0] / jnp.where(is_kept, density, 1)[:, None]
        kept = w * is_kept / w.sum()
        if not self.instrumental:
            return (kept * (y - w @ y / w.sum())) @ scores / bandwidth**2
        scores = kept[:, None] * (scores - kept @ scores / kept.sum())
        return solve(scores.T @ z, y @ scores)

"""The iterated average derivative (Hristache, Juditsky and Spokoiny 2001)."""

import dataclasses
import math
from typing import ClassVar, NamedTuple, Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import unit
from jaxsim.core.loops import repeat, select, while_loop
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import (
    Data,
    DirectEstimator,
    Estimate,
    weight_influence,
)
from jaxsim.estimators.direct.checks import is_flat
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.multivariate.pairwise import squared_distances
from jaxsim.smoothers.multivariate.planes import QUARTIC, Planes, fit_planes

_SHRINK = math.exp(-1 / 6)


@takes_options
def iade(x: ArrayLike, y: ArrayLike, **options: Unpack[DirectOptions]) -> DirectFit:
    """The mean of local linear slopes, Σ ∇̂E[y | x_i]/n, in windows that narrow along it.

    It needs continuous covariates and a link with a trend.

    Args:
        x, y, **options: As for `sir`.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.iade(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Hristache, Juditsky and Spokoiny (2001); Geenens and Delecroix (2005), section 4.2.1.
    """
    return run("iade", Iterated(), x, y, options=options)


class _Window(NamedTuple):
    """‖(I + θθ'/ρ)·Δz‖ < h."""

    direction: Float[Array, " p"]
    ratio: Float[Array, ""]  # ρ.
    radius: Float[Array, ""]  # h.

    def average(self, data: Data) -> tuple[Array, Planes]:
        """The mean slope, and the planes that it is from."""
        stretch = jnp.outer(self.direction, self.direction) / self.ratio
        metric = jnp.diag(jnp.ones_like(self.direction)) + stretch
        planes = fit_planes(data.sample, metric / self.radius, QUARTIC)
        return planes.usable @ planes.slopes(self.ratio * self.radius) / planes.usable.sum(), planes


@dataclasses.dataclass(frozen=True)
class Iterated(DirectEstimator):
    """The steps of `iade`."""

    max_covariates: ClassVar[int] = tuning.MAX_KERNEL_COVARIATES
    needs_continuous: ClassVar[bool] = True
    needs_trend: ClassVar[bool] = True

    def tune(self, data: Data) -> _Window:
        """The last round's window."""
        z, _, w = data.sample
        p, least = z.shape[1], data.n ** (-1 / 3)
        is_tiny = jnp.sum(w > 0) < 2 * (p + 1)
        State = tuple[Array, _Window, Array]

        def step(state: State) -> State:
            rounds, window, _ = state
            slope, planes = window.average(data)
            share = planes.usable.sum() / planes.weights.sum()
            is_last = (share >= 0.5) & (window.ratio * _SHRINK < least)
            after = _Window(
                unit(slope), window.ratio * _SHRINK, window.radius * math.exp(0.5 / max(4, p))
            )
            after = select(share >= 0.5, after, window._replace(radius=1.1 * window.radius))
            return rounds + 1, select(is_last, window, after), is_last | ~jnp.isfinite(after.radius)

        first = _Window(jnp.zeros_like(z[0]), jnp.ones_like(least), _spacing(data.sample))
        return while_loop(
            lambda state: (state[0] < tuning.MOST_ITERATIONS) & ~state[2],
            step,
            (jnp.int32(0), first, is_tiny),
        )[1]

    def solve(self, data: Data, window: _Window) -> Estimate:
        slope, rows = weight_influence(lambda data: window.average(data)[0], data)
        faults = {
            Status.TOO_SPARSE: jnp.sum(data.sample.weights > 0) < 2 * (slope.size + 1),
            Status.FLAT_SLOPE: is_flat(slope, rows),
        }
        return Estimate(slope[None], faults, {}, window.average(data)[1].overfit())


def _spacing(sample: Sample) -> Array:
    """The median distance to the k-th neighbour that is not a copy; k = max(4(p + 1), √n)."""
    centres, rows = (sample.thinned(most, sample.weights) for most in (256, tuning.PILOT_ROWS))
    n, present = jnp.sum(sample.weights > 0), (rows.weights > 0).astype(rows.y.dtype)
    k = jnp.minimum(jnp.maximum(4 * (sample.z.shape[1] + 1), jnp.ceil(jnp.sqrt(n))), n - 1)
    squares, wanted = squared_distances(centres.z, rows.z), (k - 0.5) * present.sum() / n
    squares = jnp.where(
        squares > 1e-5 * jnp.sum(centres.z**2, 1)[:, None] + 1e-12, squares, jnp.inf
    )

    def halve(step: Array, squared: Array) -> Array:
        is_full = (squares <= squared).astype(present.dtype) @ present >= wanted
        is_wide = jnp.average(is_full, weights=centres.weights) >= 0.5 - 1e-6
        return squared * jnp.exp(jnp.where(is_wide, -8, 8) * 0.5**step).astype(squared.dtype)

    return jnp.sqrt(repeat(24, halve, jnp.ones_like(present[0])))

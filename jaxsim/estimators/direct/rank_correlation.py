"""Rank estimators, for a link that only rises (Han 1987; Cavanagh and Sherman 1998).

Each maximises Σ_ij w_i·w_j·B_ij·F((u_i - u_j)/σ), with F a kernel's distribution function. Its
gradient is Σ_i w_i·z_i·Σ_j w_j·B_ij·K((u_i - u_j)/σ), up to a factor. If B_ij = M_i - M_j that
takes one sweep. Han's B_ij = sign(y_i - y_j) is the difference in the first binary digit where the
two ranks differ, so it takes one sweep for each digit, within groups that share the earlier ones.
"""

import dataclasses
from functools import partial
from typing import ClassVar, NamedTuple, Unpack

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsim.core.algebra import unit
from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import scan
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data, DirectEstimator, Estimate
from jaxsim.estimators.direct.checks import falls, is_flat
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.smoothers.kernel.line import Line, group_rows, sort_rows, unsort
from jaxsim.smoothers.kernel.local import check_smoother, row_sums
from jaxsim.smoothers.slices import Ranks, ranks
from jaxsim.solvers.ascent import ascend


@takes_options
def max_rank_correlation(
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Maximise Kendall's τ, Σ_ij 1(y_i > y_j)·1(θ'x_i > θ'x_j), smoothed in the index.

    Only y's order matters, so heavy tails and unknown transformations do no harm. The link must
    rise.

    Args:
        x, y, **options: As for `sir`.
        kernel: As for `smooth`.
        relative_bandwidth: The kernel's standard deviation over the index's; by default
            0.5·n^(-1/3).

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.max_rank_correlation(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Han (1987); Geenens and Delecroix (2005), section 4.3.
    """
    check_smoother(kernel, 0)
    return run(
        "max_rank_correlation", Ranked(kernel, True), x, y, relative_bandwidth, options=options
    )


@takes_options
def monotone_rank(
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    relative_bandwidth: ArrayLike | None = None,
    **options: Unpack[DirectOptions],
) -> DirectFit:
    """Maximise Spearman's ρ, Σ_i rank(y_i)·rank(θ'x_i), smoothed in the index; faster than τ.

    Args:
        x, y, kernel, relative_bandwidth, **options: As for `max_rank_correlation`.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.monotone_rank(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Cavanagh and Sherman (1998); Geenens and Delecroix (2005), section 4.3.
    """
    check_smoother(kernel, 0)
    return run("monotone_rank", Ranked(kernel, False), x, y, relative_bandwidth, options=options)


class _Peak(NamedTuple):
    direction: Float[Array, " p"]
    converged: Bool[Array, ""]


@dataclasses.dataclass(frozen=True)
class Ranked(DirectEstimator):
    """Both estimators."""

    kernel: str
    is_kendall: bool
    needs_trend: ClassVar[bool] = True

    def tune(self, data: Data) -> _Peak:
        """From least squares on the ranks, through two wider kernels, which are smoother."""
        sample, width = data.sample, _width(data)
        found = ranks(data.y, sample.weights)

        def climb(peak: _Peak, factor: Array) -> tuple[_Peak, None]:
            def gradient(direction: Array) -> Array:
                arguments = (direction, sample, found, factor * width)
                if not self.is_kendall:
                    return self._gradient(False, *arguments)
                branches = [partial(self._gradient, is_kendall) for is_kendall in (True, False)]
                return lax.cond(factor == 1, *branches, *arguments)

            tolerance = jnp.where(factor == 1, 1e-4, 0.03) / jnp.sqrt(data.n)
            return _Peak(*ascend(gradient, peak.direction, factor * width, tolerance)), None

        first = _Peak(unit(_trend(data, found)[0] + 1e-12), jnp.ones((), bool))
        return scan(climb, first, jnp.array([4, 2, 1], width.dtype))[0]

    def solve(self, data: Data, peak: _Peak) -> Estimate:
        sample, width = data.sample, _width(data)
        found = ranks(data.y, sample.weights)
        direction = as_root(self._equations, True, peak.direction, (sample, found, width))
        faults = {
            Status.FLAT_SLOPE: is_flat(*_trend(data, found)),
            Status.NOT_MONOTONE: falls(sample.z @ direction, found.middle, sample.weights),
            Status.NOT_CONVERGED: ~peak.converged,
        }
        return Estimate(direction[None], faults, {"relative_bandwidth": width})

    def _equations(self, direction: Array, data: tuple[Sample, Ranks, Array]) -> Array:
        along = unit(direction)
        gradient = self._gradient(self.is_kendall, along, *data) / data[0].weights.sum() ** 2
        return gradient - along * (along @ gradient) + along - direction

    def _gradient(
        self, is_kendall: bool, direction: Array, sample: Sample, found: Ranks, width: Array
    ) -> Array:
        line = sort_rows(sample.z @ direction, sample.weights, width)
        w, (middle, dense) = jax.tree.map(lambda a: a[line.order], (sample.weights, found))

        def pull(line: Line, w: Array, scores: Array) -> Array:
            ((mass, total),) = row_sums(line, jnp.stack([w, w * scores]), width, self.kernel)
            return w * (scores * mass - total)

        def digit(place: Array) -> Array:
            groups = group_rows(line, dense >> (place + 1))
            digits = ((dense[groups.order] >> place) & 1).astype(w.dtype)
            return unsort(groups, pull(groups, w[groups.order], digits))

        @jax.checkpoint  # A standard error uses one up, and would then store every digit's sweep.
        @jax.checkpoint
        def add(total: Array, place: Array) -> tuple[Array, None]:
            return total + lax.cond(dense.max() >> place > 0, digit, lambda _: 0 * w, place), None

        if is_kendall:
            places = jnp.arange((w.size - 1).bit_length(), dtype=jnp.int32)
            return unsort(line, scan(add, jnp.zeros_like(w), places)[0]) @ sample.z
        return unsort(line, pull(line, w, middle)) @ sample.z


def _width(data: Data) -> Array:
    return data.bandwidth(0.5 * data.n ** (-1 / 3))


def _trend(data: Data, found: Ranks) -> tuple[Array, Array]:
    """The least-squares slopes of the ranks, and each row's influence on them."""
    z, w = data.sample.z, data.robust_weights
    scores = found.middle - w @ found.middle / w.sum()
    slopes = (w * scores) @ z / w.sum()
    return slopes, z * (w * (scores - z @ slopes))[:, None] / w.sum()

"""A kernel criterion on a fit's working data, as the fit minimises it."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim import kernels
from jaxsim.core.arrays import standard_deviation
from jaxsim.core.subsample import subsample
from jaxsim.core.whitening import Sample
from jaxsim.estimators.criterion import Rows
from jaxsim.estimators.fits import Inputs, Spec
from jaxsim.model.index import Index
from jaxsim.solvers.bandwidth import Losses, bandwidth_floor, cross_validate

_BANDWIDTH_ROWS = 4096


def spline_width(inputs: Inputs, spec: Spec) -> Array | None:
    """The standard deviation of the user's kernel, if its bandwidth is fixed."""
    relative = inputs.relative_bandwidth
    return None if relative is None else relative * kernels.KERNELS[spec.kernel].sd


def kernel_floor(count: Array, unexplained: Array, spec: Spec) -> Array:
    """`bandwidth_floor`, as a bandwidth of the fit's kernel."""
    return bandwidth_floor(count, unexplained) / kernels.KERNELS[spec.kernel].sd


class KernelProblem(NamedTuple):
    """The criterion as a function of the direction and the bandwidths, the index's first."""

    sample: Sample
    indexer: Index
    rows: Rows
    smoother: Any  # Has `along`, as `criterion.Smoother` does.
    floor: Float[Array, ""]
    relative: Array | None  # If given, the index's bandwidth is this many of its sd.

    def loss(self, direction: Array, bandwidths: Array) -> Array:
        """What the joint minimisation minimises."""
        return self._losses(direction, bandwidths)[1][0]

    def evaluate(self, direction: Array, bandwidths: Array) -> tuple[Array, Array]:
        """The bandwidths in force and the criterion there."""
        bandwidths, losses = self._losses(direction, bandwidths)
        return bandwidths, losses[1]

    def choose_bandwidth(self, direction: Array) -> tuple[Array, Array]:
        """Like `evaluate`, at the one cross-validated bandwidth for this direction."""
        if self.relative is not None:
            return self.evaluate(direction, self.floor[None])
        # The best bandwidth shrinks like n^(-1/5), so a subsample's can be scaled down.
        few, share = self.thinned(_BANDWIDTH_ROWS)
        data = (self.smoother, self.indexer.values(few.sample, direction), few.rows, self.floor)
        bandwidth, criterion = cross_validate(_along, data, self.floor / share**0.2)
        if self.rows.y.size <= _BANDWIDTH_ROWS:
            return bandwidth[None], criterion
        return self.evaluate(direction, share**0.2 * bandwidth[None])

    def thinned(self, most: int) -> tuple["KernelProblem", Array]:
        """The problem on at most so many rows, and their share of all."""
        n, weights = self.rows.y.size, self.rows.weights
        kept, taken = subsample(n, most, weights)
        sample, rows = jax.tree.map(lambda column: column[kept], (self.sample, self.rows))
        if weights is not None:
            sample, rows = (part._replace(weights=part.weights * taken) for part in (sample, rows))
        share = taken.sum(dtype=self.floor.dtype) / (
            n if weights is None else jnp.sum(weights != 0)
        )
        return self._replace(sample=sample, rows=rows), share

    def _losses(self, direction: Array, bandwidths: Array) -> tuple[Array, tuple[Array, Array]]:
        index = self.indexer.values(self.sample, direction)
        if self.relative is not None:
            sd = standard_deviation(index, self.sample.weights)
            bandwidths = bandwidths.at[0].set(self.relative * sd)
        return bandwidths, self.smoother.along(index, self.rows, self.floor)(bandwidths)


def _along(data: tuple[Any, Array, Rows, Array]) -> Losses:
    return data[0].along(*data[1:])

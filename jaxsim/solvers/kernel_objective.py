"""A kernel criterion on a fit's working data, as a function of the direction and bandwidths."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim import kernels
from jaxsim.core import tuning
from jaxsim.core.arrays import standard_deviation
from jaxsim.core.subsample import subsample
from jaxsim.core.whitening import Sample
from jaxsim.model.index import Index
from jaxsim.model.kernel_criteria import Losses, Rows
from jaxsim.model.setup import Setup
from jaxsim.model.spec import Spec
from jaxsim.solvers.bandwidth import cross_validate


def least_bandwidth(count: Array, unexplained: Array, spec: Spec) -> Array:
    """On an index of sd 1, given the share of the variance that is left `unexplained`."""
    sd = tuning.LEAST_BANDWIDTH * count**-0.2 * jnp.sqrt(jnp.clip(unexplained, 1e-4, 1))
    return sd / kernels.KERNELS[spec.kernel].sd


class KernelObjective(NamedTuple):
    """The bandwidths are the index's, and then any other."""

    sample: Sample
    index: Index  # type: ignore[assignment]
    rows: Rows
    criterion: Any  # One of `kernel_criteria.py`.
    floors: Float[Array, " b"]
    unit: Array | float  # Of the criterion, in the user's.
    relative: Array | None  # If given, the index's bandwidth is this many of its sd.

    @classmethod
    def of(
        cls, setup: Setup, y: Array, criterion: Any, floors: Array, unit: Any = 1.0
    ) -> "KernelObjective":
        """For the rows as any pilot left them."""
        rows = Rows(y, setup.weights, setup.cluster, setup.trim, setup.prepared.share)
        relative = setup.inputs.relative_bandwidth
        return cls(
            setup.prepared.sample, setup.problem.index, rows, criterion, floors, unit, relative
        )

    def loss(self, direction: Array, bandwidths: Array) -> Array:
        """What a joint minimisation minimises."""
        return self._losses(direction, bandwidths)[1][0] * self.unit

    def evaluate(self, direction: Array, bandwidths: Array) -> tuple[Array, Array]:
        """The bandwidths in force and the criterion there."""
        bandwidths, losses = self._losses(direction, bandwidths)
        return bandwidths, losses[1] * self.unit

    def choose_bandwidth(self, direction: Array) -> tuple[Array, Array]:
        """Like `evaluate`, at the one cross-validated bandwidth for this direction."""
        if self.relative is not None:
            return self.evaluate(direction, self.floors)
        # The best bandwidth shrinks like n^(-1/5), so a subsample's can be scaled down.
        (few, share), floor = self.thinned(tuning.BANDWIDTH_ROWS), self.floors[0]
        data = (self.criterion, self.index.values(few.sample, direction), few.rows, floor)
        bandwidth, criterion = cross_validate(_along, data, floor / share**0.2)
        if self.rows.y.size <= tuning.BANDWIDTH_ROWS:
            return bandwidth[None], criterion * self.unit
        return self.evaluate(direction, share**0.2 * bandwidth[None])

    def thinned(self, most: int) -> tuple["KernelObjective", Array]:
        """The same on at most so many rows, and their share of all."""
        n, weights = self.rows.y.size, self.rows.weights
        kept, taken = subsample(n, most, weights)
        sample, rows = jax.tree.map(lambda column: column[kept], (self.sample, self.rows))
        if weights is not None:
            sample, rows = (part._replace(weights=part.weights * taken) for part in (sample, rows))
        present = n if weights is None else jnp.sum(weights != 0)
        return self._replace(sample=sample, rows=rows), taken.sum(dtype=self.floors.dtype) / present

    def _losses(self, direction: Array, bandwidths: Array) -> tuple[Array, tuple[Array, Array]]:
        index = self.index.values(self.sample, direction)
        if self.relative is not None:
            sd = standard_deviation(index, self.sample.weights)
            bandwidths = bandwidths.at[0].set(self.relative * sd)
        return bandwidths, self.criterion.along(index, self.rows, self.floors[0])(bandwidths)


def _along(data: tuple[Any, Array, Rows, Array]) -> Losses:
    return data[0].along(*data[1:])

"""What a direct estimator is given, and what it must provide."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample, Scaling
from jaxsim.estimators.direct.checks import is_far_from_normal
from jaxsim.model.loss import Loss


class Data(NamedTuple):
    """The data, in working units and as given; absent rows hold finite numbers."""

    sample: Sample
    robust_weights: Float[Array, " n"]  # Unusual rows count less; z is white under these.
    x: Float[Array, "n p"]
    y: Float[Array, " n"]
    scaling: Scaling
    loss: Loss
    relative_bandwidth: Float[Array, ""] | None

    @property
    def n(self) -> Array:
        """The effective number of rows, for bandwidth rules."""
        return lax.stop_gradient(self.sample.weights.sum())

    def bandwidth(self, rule: Array) -> Array:
        """The user's bandwidth, or else this one."""
        return rule if self.relative_bandwidth is None else self.relative_bandwidth

    def weighted(self, weights: Array) -> "Data":
        """The same rows under other weights."""
        return self._replace(sample=self.sample._replace(weights=weights))


class Estimate(NamedTuple):
    """Whitened directions of any length, what is wrong with them, and fields of a `DirectFit`."""

    directions: Float[Array, "k p"]
    faults: dict[Status, Any]
    fields: dict[str, Array]
    overfit: Array | float = 1.0  # A factor on the influence rows.


class DirectEstimator(abc.ABC):
    """A direct estimator. Subclasses are frozen dataclasses of their static options."""

    whitens: ClassVar[bool] = True
    is_least_squares: ClassVar[bool] = False  # In the limit; if so it has the errors of `sls`.
    needs_linear_design: ClassVar[bool] = False  # That E[x | index] be linear.
    needs_trend: ClassVar[bool] = False  # In the link, whatever the law of x.
    needs_continuous: ClassVar[bool] = False
    max_rows: ClassVar[float] = float("inf")
    max_covariates: ClassVar[int] = tuning.MAX_COVARIATES

    def tune(self, data: Data) -> Any:
        """Do any search, and return arrays for `solve`. They have no derivative."""
        return None

    @abc.abstractmethod
    def solve(self, data: Data, tuned: Any) -> Estimate:
        """Finish. The first direction's derivative in the weights gives the standard errors."""

    def lacks_design(self, data: Data) -> Array | bool:
        """Whether the covariates' law clearly is not what the method needs."""
        return self.needs_linear_design and is_far_from_normal(data.sample)

    def shrunk_slopes(self, sample: Sample, tuned: Any) -> Float[Array, " p"] | None:
        """For a shrunk estimate, which has no leverages and so is refitted without each fold."""
        return None

    def tune_for_errors(self, data: Data, tuned: Any) -> Any:
        """The tuning at which to take that derivative."""
        return tuned


def weight_influence(
    estimate_fn: Callable[[Data], Float[Array, " p"]], data: Data
) -> tuple[Float[Array, " p"], Float[Array, "n p"]]:
    """An estimate, and w_i·∂estimate/∂w_i for each row: the bootstrap, to first order."""
    weights = data.sample.weights
    value, pull_back = jax.vjp(lambda w: estimate_fn(data.weighted(w)), weights)
    # Several at once share each kernel's values, but memory grows with their number.
    p = value.size
    batches = -(-p // max(1, min(tuning.AT_ONCE, 2**22 // data.sample.z.size)))
    directions = jnp.eye(p + -p % batches, p, dtype=value.dtype).reshape(batches, -1, p)
    (rows,) = lax.map(jax.vmap(pull_back), directions + jnp.zeros_like(value))
    return value, jnp.where(weights > 0, weights * rows.reshape(-1, weights.size)[:p], 0).T

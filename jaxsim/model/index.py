"""How the index depends on what is searched over: a direction, or a user's parameters."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxsim.core.algebra import unit
from jaxsim.core.arrays import standard_deviation
from jaxsim.core.whitening import Sample


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LinearIndex:
    """u = z'd, for whitened covariates z and a unit vector d."""

    def values(self, sample: Sample, direction: Array) -> Float[Array, " n"]:
        """The index, of mean about 0 and standard deviation about 1."""
        return sample.z @ direction

    def jacobian(self, sample: Sample, direction: Array) -> Float[Array, "n d"]:
        """The derivative of `values`."""
        return sample.z

    def move(self, direction: Array, step: Array | float) -> Array:
        """Take a step, and come back to the set that is searched."""
        return unit(direction + step)

    def normal(self, direction: Array) -> Array:
        """The unit normal of that set, or 0 if it is the whole space."""
        return direction

    def across(self, direction: Array) -> Array:
        """The projection on all that is normal to that set."""
        return jnp.outer(self.normal(direction), self.normal(direction))

    def offset(self, sample: Sample, direction: Array) -> Array | float:
        """What is added to the link."""
        return 0.0

    def head(self, direction: Array) -> Array:
        """The part of a direction that makes the index."""
        return direction

    def coef(self, whitener: Array, direction: Array) -> Array:
        """The index's coefficients for x itself."""
        return whitener @ direction

    def size(self, direction: Array) -> Array | int:
        """How many unknowns that holds."""
        return direction.size


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class GeneralIndex(LinearIndex):
    """u = index_fn(origin + pace·d, x), standardised; the sample's `z` is x itself."""

    index_fn: Callable[[Any, Array], Array] = dataclasses.field(metadata={"static": True})
    origin: Any
    pace: Float[Array, " d"]

    @classmethod
    def about(cls, index_fn: Callable[..., Array], params: Any, sample: Sample) -> "GeneralIndex":
        """Start at `params`, with each of them in units that move the index by about its sd."""
        ones = jnp.ones_like(ravel_pytree(params)[0])
        unscaled, sample = lax.stop_gradient((cls(index_fn, params, ones), sample))
        centred = unscaled.gradients(sample, 0 * ones)
        spread = jnp.sqrt(sample.weights @ centred**2 / sample.weights.sum())
        idle = spread < 100 * jnp.finfo(spread.dtype).eps * spread.max()
        return cls(index_fn, params, 1 / jnp.where(idle, spread.max(), spread))

    def params(self, direction: Array) -> Any:
        """The user's pytree."""
        flat, unravel = ravel_pytree(self.origin)
        return unravel(flat + self.pace * direction)

    def raw(self, x: Array, direction: Array) -> Float[Array, " n"]:
        """The user's index."""
        return self.index_fn(self.params(direction), x).reshape(len(x)).astype(x.dtype)

    def moments(self, sample: Sample, direction: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the user's index."""
        raw = self.raw(sample.z, direction)
        return jnp.average(raw, weights=sample.weights), standard_deviation(raw, sample.weights)

    def gradients(self, sample: Sample, direction: Array) -> Float[Array, "n d"]:
        """Each row's derivative of the user's index, centred, and over the index's sd."""
        one = jax.grad(lambda d, row: self.raw(row[None], d)[0])
        rows = jax.vmap(one, (None, 0))(direction, sample.z)
        rows -= sample.weights @ rows / sample.weights.sum()
        return rows / self.moments(sample, direction)[1]

    def values(self, sample: Sample, direction: Array) -> Float[Array, " n"]:  # noqa: D102
        mean, sd = self.moments(sample, direction)
        return (self.raw(sample.z, direction) - mean) / sd

    def jacobian(self, sample: Sample, direction: Array) -> Float[Array, "n d"]:  # noqa: D102
        rows, index = self.gradients(sample, direction), self.values(sample, direction)
        return rows - jnp.outer(index, (sample.weights * index) @ rows / sample.weights.sum())

    def move(self, direction: Array, step: Array | float) -> Array:  # noqa: D102
        return direction + step

    def normal(self, direction: Array) -> Array:  # noqa: D102
        return jnp.zeros_like(direction)


Index = LinearIndex  # Or one of its subclasses.

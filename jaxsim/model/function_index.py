"""An index that is the user's own function of its parameters."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float

from jaxsim.core.arrays import fill_absent, standard_deviation
from jaxsim.core.records import record, static
from jaxsim.core.whitening import Prepared, Sample, Scaling, prepare_response
from jaxsim.model.index import Index
from jaxsim.model.spec import Inputs, Spec


@record
class FunctionIndex(Index):
    """u = index_fn(start + scale·d, x), standardised; the sample's `z` is x itself."""

    index_fn: Callable[[Any, Array], Array] = static(kw_only=True)
    start: Any = None
    scale: Any = None  # Makes a unit of each entry of d move the index by about its sd.
    prior: Any = None  # The `ridge`.
    is_linear: ClassVar[bool] = False

    @classmethod
    def set_up(
        cls, x: Array, y: Array, inputs: Inputs, start: Any, spec: Spec
    ) -> tuple[Index, Prepared, Array, Array]:
        """As for any index. The start is the direction 0."""
        assert spec.index_fn is not None
        zeros = jnp.zeros_like(ravel_pytree(start)[0])
        prepared = prepare_response(x, y, inputs.weights, zeros.size)
        index = cls(None, lax.stop_gradient(start), zeros + 1, zeros.sum(), index_fn=spec.index_fn)
        index = index.restarted(prepared.sample, zeros)
        furthest = jnp.abs(index.values(prepared.sample, zeros)).max()
        # The index will change, and the link is flat beyond its knots.
        prepared = prepared._replace(reach=jnp.maximum(1.5 * furthest, 8))
        return index, prepared, zeros, jnp.isfinite(furthest + index.scale.sum())

    def restarted(self, sample: Sample, direction: Array) -> "FunctionIndex":
        """The same index, with the direction 0 here."""
        rows, w = lax.stop_gradient(
            (self.gradients(sample, direction) / self.scale, sample.weights)
        )
        spread = jnp.sqrt(w @ rows**2 / w.sum())
        is_idle = spread < 100 * jnp.finfo(spread.dtype).eps * spread.max()
        scale = 1 / jnp.where(is_idle, spread.max(), spread)
        return dataclasses.replace(self, start=self.params(direction), scale=scale)

    def params(self, direction: Array) -> Any:
        """The user's pytree."""
        flat, unravel = ravel_pytree(self.start)
        return unravel(flat + self.scale * direction)

    def raw(self, x: Array, direction: Array) -> Float[Array, " n"]:
        """The user's index."""
        return self.index_fn(self.params(direction), x).reshape(len(x)).astype(x.dtype)

    def gradients(self, sample: Sample, direction: Array) -> Float[Array, "n d"]:
        """Each row's derivative of the user's index, centred, and over the index's sd."""
        one = jax.grad(lambda d, row: self.raw(row[None], d)[0])
        # Under shard_map a gradient is summed over the devices, unless its argument varies.
        rows = jax.vmap(one, (None, 0))(direction + 0 * sample.weights[0], sample.z)
        rows -= sample.weights @ rows / sample.weights.sum()
        return rows / standard_deviation(self.raw(sample.z, direction), sample.weights)

    def design(self, scaling: Scaling, x: Array, weights: Array | None) -> Array:
        return fill_absent(x, weights)

    def values(self, sample: Sample, direction: Array) -> Float[Array, " n"]:
        return self.at_rows(None, sample, sample.z, direction)[0]

    def at_rows(self, scaling: Any, sample: Sample, x: Array, direction: Array) -> Any:
        fitted, w = self.raw(sample.z, direction), sample.weights
        index = (self.raw(x, direction) - w @ fitted / w.sum()) / standard_deviation(fitted, w)
        return index, 0 * index

    def jacobian(self, sample: Sample, direction: Array) -> Float[Array, "n d"]:
        rows, index = self.gradients(sample, direction), self.values(sample, direction)
        return rows - jnp.outer(index, (sample.weights * index) @ rows / sample.weights.sum())

    def ridge(self) -> Array:
        return self.prior

    def move(self, direction: Array, step: Array | float = 0.0) -> Array:
        return direction + step

    def normal(self, direction: Array) -> Array:
        return jnp.zeros_like(direction)

    def coefficients(self, scaling: Scaling, direction: Array) -> tuple[Array, Array]:
        return ravel_pytree(self.params(direction))[0], direction[:0]

    def direction(self, scaling: Scaling, coef: Array) -> Array:
        return (coef - ravel_pytree(self.start)[0]) / self.scale

    def settled(self, sample: Sample, direction: Array) -> tuple[Index, Array]:
        return self.restarted(sample, direction), jnp.zeros_like(direction)

    def size(self, scaling: Scaling, sample: Sample, at: Array, chart: str | None) -> Any:
        return lambda d: 1 / standard_deviation(self.raw(sample.z, at), sample.weights)

    def charted(self, scaling: Scaling, direction: Array, size: Array | float) -> Any:
        return self.params(direction + 0 * size)  # No chart applies, but a failed fit's NaN does.

    def sign(
        self, prepared: Prepared, direction: Array, response: Array, chart: str | None
    ) -> Array:
        return jnp.ones((), int)

    def origin(self, scaling: Scaling, sample: Sample, direction: Array, size: Array) -> Array:
        return jnp.average(self.raw(sample.z, direction), weights=sample.weights)

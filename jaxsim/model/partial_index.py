"""An index with a linear part beside it, each on its own columns."""

import dataclasses
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Bool, Float

from jaxsim.core.algebra import inverse_root, unit
from jaxsim.core.records import record, static
from jaxsim.core.whitening import Prepared, Sample, Scaling
from jaxsim.model.index import Index
from jaxsim.model.spec import Inputs, Spec


@record
class PartialIndex(Index):
    """g(z'a) + z'b, where a direction is a followed by b.

    Where the supports overlap, α'β = 0 in the user's units. But if β may hold every column of α,
    that only says how a line is shared with g, and badly if the units differ much. The search then
    keeps a'b = 0, and `coefficients` converts.
    """

    support: Any = None  # Booleans of shape (2, p).
    columns: Any = None  # Column j: the standardised covariate j as a whitened direction.
    readers: Any = None  # From a and b to coefficients of those, with exact zeros.
    sd: Any = None
    reported: tuple[tuple[int, ...], ...] = static(default=())  # The columns of α, and of β.
    is_free: bool = static(default=False)  # If so, derivatives ignore all the constraints.
    has_offset: ClassVar[bool] = True

    @classmethod
    def set_up(
        cls, x: Array, y: Array, inputs: Inputs, start: Any, spec: Spec
    ) -> tuple[Index, Prepared, Array | None, Array]:
        """As for any index. The start is of a alone."""
        plain, prepared, start, is_usable = Index.set_up(x, y, inputs, start, spec)
        scaling, support, reported = prepared.scaling, inputs.support, spec.columns
        if support is None:
            support = jnp.asarray([np.isin(np.arange(x.shape[1]), part) for part in reported])
        support &= plain.identified(x[0])
        columns = scaling.direction(jnp.diag(1 / scaling.sd))
        index = cls(None, support, columns, columns, scaling.sd, reported).on(support)
        return index, prepared, start, is_usable & support[0].any() & (support.all(0).sum() != 1)

    def on(self, support: Array) -> "PartialIndex":
        """The same, with other columns in each part."""

        def reader(used: Array) -> Array:
            columns = self.columns * used
            root = inverse_root(columns.T @ columns + jnp.diag(~used))
            return root.T @ root @ columns.T * used[:, None]

        return dataclasses.replace(self, support=support, readers=lax.map(reader, support))

    def standardised(self, direction: Array) -> Float[Array, "2 p"]:
        """The coefficients of the standardised covariates, as the search holds them."""
        return jnp.einsum("kij,kj->ki", self.readers, direction.reshape(2, -1))

    def by_column(self, slopes: Float[Array, " p"]) -> Float[Array, " p"]:
        """Whitened slopes as those of the standardised covariates, whatever the support."""
        return lax.linalg.triangular_solve(self.columns, slopes, left_side=True)

    def whitened(self, standardised: Float[Array, "2 p"]) -> Array:
        """The direction with about these."""
        return self.move((standardised @ self.columns.T).ravel())

    def head(self, direction: Array) -> Array:
        return direction[..., : self.sd.size]

    def count(self, direction: Array) -> Array:
        return self.support[0].sum(dtype=direction.dtype)

    def offset(self, sample: Sample, direction: Array) -> Float[Array, " n"]:
        return sample.z @ direction[self.sd.size :]

    def at_rows(self, scaling: Scaling, sample: Sample, x: Array, direction: Array) -> Any:
        return tuple((x - scaling.centre) @ part for part in self.standardised(direction) / self.sd)

    def coefficients(self, scaling: Scaling, direction: Array) -> tuple[Array, Array]:
        coefs = orthogonal(self.standardised(direction) / self.sd, self.support)
        index, linear = jnp.where(self.support | jnp.isnan(coefs), coefs, 0)  # Never -0.
        return index, linear

    def flat(self, coef: Array, linear_coef: Array) -> Array:
        return jnp.concatenate(
            [coef[np.array(self.reported[0])], linear_coef[np.array(self.reported[1], int)]]
        )

    def fields(self, scaling: Scaling, direction: Array, gain: Array) -> dict[str, Array]:
        slopes = gain * self.coefficients(scaling, direction)[1][np.array(self.reported[1], int)]
        return {"linear_coef": slopes, "support": self.support & jnp.isfinite(direction.sum())}

    def tilt(self, scaling: Scaling, direction: Array) -> Array:
        reported = scaling.direction(self.coefficients(scaling, direction)[1])
        return self.head(direction) @ (direction[self.sd.size :] - reported)

    def charted(self, scaling: Scaling, direction: Array, size: Array | float) -> Array:
        return self.coefficients(scaling, direction)[0][np.array(self.reported[0])] / size

    def identified(self, direction: Array) -> Bool[Array, " d"]:
        """A column that is alone in the index is fixed by the chart."""
        return self.flat(self.support[0] & (self.support[0].sum() > 1), self.support[1])

    def move(self, direction: Array, step: Array | float = 0.0) -> Array:
        a, b = self.standardised(direction + step) @ self.columns.T
        normal = _unit_or_zero(self._bilinear(jnp.concatenate([unit(a), b]))[1])
        return jnp.concatenate([unit(a), b - normal * (normal @ b)])

    def normal(self, direction: Array) -> Array:
        return jnp.pad(self.head(direction), (0, self.sd.size))

    def across(self, direction: Array) -> Array:
        identity = jnp.eye(direction.size, dtype=direction.dtype)
        if self.is_free:
            return 0 * identity
        inside, first = block_diag(*(self.columns @ self.readers)), self.normal(direction)
        second = inside @ self._bilinear(direction).ravel()
        second = _unit_or_zero(second - first * (first @ second))
        return identity - inside + jnp.outer(first, first) + jnp.outer(second, second)

    def _bilinear(self, direction: Array) -> Float[Array, "2 p"]:
        """The gradient of the constraint that joins the parts; 0 if the supports are apart."""
        partners = overlap_metric(self.sd, self.support.all(0)) * self.standardised(direction)[::-1]
        gradient = jnp.einsum("kij,ki->kj", self.readers, partners)
        shares_a_line = jnp.all(self.support[1] | ~self.support[0])
        return jnp.where(shares_a_line, direction.reshape(2, -1)[::-1], gradient)


def overlap_metric(sd: Array, shared: Array) -> Array:
    """α'β is proportional to Σ metric·s·t, for standardised coefficients s and t."""
    least = jnp.min(jnp.where(shared, sd, sd.max()), axis=-1, keepdims=True)
    return jnp.where(shared, (least / sd) ** 2, 0)


def orthogonal(coefs: Float[Array, "2 p"], support: Array) -> Float[Array, "2 p"]:
    """Make α'β = 0 by changing β on the columns that the two share, which fills no zero."""
    shared = coefs[0] * support.all(0)
    shared = _unit_or_zero(shared / jnp.abs(coefs[0]).max())
    return coefs.at[1].add(-shared * (shared @ coefs[1]))


def _unit_or_zero(vector: Array) -> Array:
    squares = vector @ vector
    return vector * lax.rsqrt(jnp.where(squares > 0, squares, 1))

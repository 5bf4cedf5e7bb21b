"""An index with a linear part beside it, each on its own columns."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import block_diag
from jaxtyping import Array, Bool, Float

from jaxsim.core.algebra import inverse_root, unit
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Scaling
from jaxsim.model.index import LinearIndex


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class PartialIndex(LinearIndex):
    """g(z'a) + z'b, where a direction is a followed by b.

    Where the supports overlap, α'β = 0 in the user's units. But if β may hold every column of α,
    that only says how a line is shared with g, and badly if the units differ much. The search then
    keeps a'b = 0, and `coefficients` converts.
    """

    support: Bool[Array, "2 p"]
    columns: Float[Array, "p p"]  # Column j: the standardised covariate j as a whitened direction.
    readers: Float[Array, "2 p p"]  # From a and b to coefficients of those, with exact zeros.
    sd: Float[Array, " p"]
    # If so, derivatives ignore the support and both constraints.
    is_free: bool = dataclasses.field(default=False, metadata={"static": True})

    @classmethod
    def of(cls, scaling: Scaling, support: Array) -> "PartialIndex":
        """For whitened data."""
        columns = lax.linalg.triangular_solve(
            scaling.whitener, jnp.diag(1 / scaling.sd), left_side=True
        )
        return cls(support, columns, columns, scaling.sd).on(support)

    def on(self, support: Array) -> "PartialIndex":
        """The same, with other columns in each part."""

        def reader(used: Array) -> Array:
            columns = self.columns * used
            root = inverse_root(columns.T @ columns + jnp.diag(~used))
            return root.T @ root @ columns.T * used[:, None]

        return dataclasses.replace(self, support=support, readers=lax.map(reader, support))

    @property
    def shares_a_line(self) -> Bool[Array, ""]:
        """Whether β may hold every column of α."""
        return jnp.all(self.support[1] | ~self.support[0])

    def head(self, direction: Array) -> Array:  # noqa: D102
        return direction[..., : self.sd.size]

    def coef(self, whitener: Array, direction: Array) -> Array:
        """With exact zeros."""
        return self.standardised(direction)[0] / self.sd

    def size(self, direction: Array) -> Array:  # noqa: D102
        return self.support[0].sum(dtype=direction.dtype)

    def values(self, sample: Sample, direction: Array) -> Float[Array, " n"]:  # noqa: D102
        return sample.z @ self.head(direction)

    def offset(self, sample: Sample, direction: Array) -> Float[Array, " n"]:  # noqa: D102
        return sample.z @ direction[self.sd.size :]

    def standardised(self, direction: Array) -> Float[Array, "2 p"]:
        """The coefficients of the standardised covariates, as the search holds them."""
        return jnp.einsum("kij,kj->ki", self.readers, direction.reshape(2, -1))

    def by_column(self, slopes: Float[Array, " p"]) -> Float[Array, " p"]:
        """Whitened slopes as those of the standardised covariates, whatever the support."""
        return jnp.linalg.solve(self.columns, slopes)

    def whitened(self, standardised: Float[Array, "2 p"]) -> Array:
        """The direction with about these."""
        a, b = standardised @ self.columns.T
        return self.move(jnp.concatenate([a, b]), 0)

    def coefficients(self, direction: Array) -> Float[Array, "2 p"]:
        """α and β for x itself, with α'β = 0; β is in the units of the spline."""
        return orthogonal(self.standardised(direction) / self.sd, self.support)

    def move(self, direction: Array, step: Array | float) -> Array:  # noqa: D102
        a, b = self.standardised(direction + step) @ self.columns.T
        normal = _unit_or_zero(self._bilinear(jnp.concatenate([unit(a), b]))[1])
        return jnp.concatenate([unit(a), b - normal * (normal @ b)])

    def normal(self, direction: Array) -> Array:
        """That of the sphere."""
        return jnp.pad(self.head(direction), (0, self.sd.size))

    def across(self, direction: Array) -> Array:  # noqa: D102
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
        return jnp.where(self.shares_a_line, direction.reshape(2, -1)[::-1], gradient)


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

"""The wild bootstrap that the tests share: flip the errors' signs, and refit to first order.

Each statistic is a quadratic form in the weighted residuals. Its matrix is given either as
features of each row, or a tile at a time.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.core.clusters import unit_numbers
from jaxsim.core.loops import scan
from jaxsim.core.records import record
from jaxsim.core.status import Status
from jaxsim.inference.specification.null import Null
from jaxsim.smoothers.multivariate.pairwise import pair_forms, split_rows

# Rows or clusters beyond this many share their draws of a sign, each times a fixed sign of its
# own. Every draw is still one of independent signs, and a test by features takes one pass.
_BUCKETS = 2048
_BLOCK = 2048
_HELD_CELLS = 2**22  # Of drawn residuals, at one time.


@record
class ModelTest:
    """The result of a test of the model itself.

    Attributes:
        statistic, p_value: A small p-value counts against the model.
        df: The degrees of freedom, if the statistic is about χ².
        status: That of the fit that was tested. From 20 up the numbers are NaN.

    Example:
        >>> bool(jaxsim.stute_zhu_test(x, y).p_value < 0.05)
        False
    """

    statistic: Float[Array, ""]
    p_value: Float[Array, ""]
    df: Int[Array, ""] | None
    status: Int[Array, ""]


class Flips(NamedTuple):
    """Draw b has the errors errors·signs[bucket, b]."""

    errors: Float[Array, " n"]
    bucket: Int[Array, " n"]
    signs: Int[Array, "g draws"]

    @classmethod
    def of(cls, null: Null, key: Array, draws: int) -> "Flips":
        """Draw them."""
        n, (first, second) = null.weighted_residual.size, jax.random.split(key)
        units = unit_numbers(null.population, null.cluster)
        own = random_signs(first, n, 1)[units, 0]
        return cls(
            null.errors * own, units % _BUCKETS, random_signs(second, min(n, _BUCKETS), draws)
        )


class Scores(NamedTuple):
    """Sums of features times weighted residuals."""

    observed: Float[Array, " m"]
    parts: Float[Array, "g m"]  # A draw's are these, summed with its signs.

    def times(self, matrix: Float[Array, "m k"]) -> "Scores":
        """Those of other features, which are these times a matrix."""
        return Scores(self.observed @ matrix, self.parts @ matrix)

    def squares(self, flips: Flips) -> Float[Array, " 1+draws"]:
        """The squared length of the observed scores, then of each draw's."""
        drawn = flips.signs.T.astype(self.parts.dtype) @ self.parts
        return jnp.sum(jnp.vstack([self.observed, drawn]) ** 2, axis=1)


def feature_scores(
    null: Null, flips: Flips, features_fn: Callable[[Any], Array], rows: Any
) -> Scores:
    """`features_fn` maps a block of `rows`, a pytree of arrays, to one line of features each."""
    own = (null.weights, null.columns, null.weighted_residual, flips.errors, flips.bucket)
    blocks = split_rows((rows, own), _BLOCK)

    def add(totals: tuple[Array, ...], block: Any) -> tuple[tuple[Array, ...], None]:
        rows, (w, columns, weighted_residual, errors, bucket) = block
        features, (observed, fitted, parts) = features_fn(rows), totals
        parts = parts.at[bucket].add(errors[:, None] * jnp.hstack([features, columns]))
        return (
            observed + weighted_residual @ features,
            fitted + (columns.T * w) @ features,
            parts,
        ), None

    m, k = jax.eval_shape(features_fn, rows).shape[1], null.columns.shape[1]
    shapes = (m,), (k, m), (len(flips.signs), m + k)
    zeros = tuple(jnp.zeros(shape, null.weighted_residual.dtype) for shape in shapes)
    observed, fitted, parts = scan(add, zeros, blocks)[0]
    return Scores(observed, parts[:, :m] - parts[:, m:] @ fitted)


def pairwise_forms(
    null: Null, flips: Flips, tile_fn: Callable[[Any, Any], Array], rows: Any
) -> Float[Array, " 1+draws"]:
    """r'Ar for the observed residuals, then for each draw's; `tile_fn` is as in `pair_forms`."""

    def forms(signs: Int[Array, "b g"]) -> Array:
        drawn = null.refit(flips.errors[:, None] * signs.T[flips.bucket])
        return pair_forms(tile_fn, rows, jnp.column_stack([null.weighted_residual, drawn]))

    chunks = split_rows(flips.signs.T, max(_HELD_CELLS // null.weighted_residual.size, 128))
    found = lax.map(forms, chunks)
    return jnp.append(found[0, 0], found[:, 1:].ravel()[: flips.signs.shape[1]])


def verdict(values: Float[Array, " 1+draws"], status: Array, df: Any = None) -> ModelTest:
    """The record for an observed value followed by its draws."""
    return conclude(values[0], drawn_p_value(values), status, df)


def drawn_p_value(values: Float[Array, " 1+draws"]) -> Float[Array, ""]:
    """The share of values that are as large as the first."""
    # XLA may compute the first twice, with other rounding, so it is never compared with itself.
    return (1 + jnp.sum(values[1:] >= values[0], dtype=values.dtype)) / values.size


def conclude(statistic: Array, p_value: Array, status: Array, df: Any) -> ModelTest:
    """The record, with NaN unless the status allows numbers."""
    is_lost = (status < Status.NONFINITE) & ~jnp.isfinite(statistic + p_value)
    status = jnp.where(is_lost, Status.UNTESTABLE, status).astype(jnp.int32)
    void = jnp.where(status >= Status.NONFINITE, jnp.nan, 1).astype(statistic.dtype)
    return ModelTest(statistic=void * statistic, p_value=void * p_value, df=df, status=status)


def random_signs(key: Array, rows: int, draws: int) -> Int[Array, "rows draws"]:
    """±1; further rows change none of the first."""
    words = jax.random.bits(key, (rows, -(-draws // 32), 1), jnp.uint32)
    bits = (words >> jnp.arange(32, dtype=jnp.uint32)) & 1
    return 2 * bits.reshape(rows, -1)[:, :draws].astype(jnp.int8) - 1

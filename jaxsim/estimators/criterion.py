"""The leave-one-out criteria of the mean: Ichimura's, and its like for every family."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core.arrays import (
    as_data,
    as_positive,
    as_trim,
    as_vector,
    blank_absent,
    fill_absent,
    full_precision,
)
from jaxsim.core.clusters import as_cluster
from jaxsim.families import Family
from jaxsim.smoothers.kernel.local import check_smoother, leave_out
from jaxsim.solvers.bandwidth import Losses


def sls_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    degree: int = 0,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
) -> Array:
    """The mean squared leave-one-out error of a kernel smoother along x @ coef.

    Σ w_i·(y_i - ĝ₋ᵢ(θ'x_i))² / Σ w_i, with ĝ as in `smooth`, whose options these are:
    Geenens and Delecroix (2005), eq. (14) and (19). Twice differentiable in every array.
    `bandwidth` is in the units of the index, so scaling both changes nothing. Rows where the
    booleans `trim` are True stay in the smoother, but their errors do not count.
    """
    options = {"kernel": kernel, "degree": degree, "weights": weights, "cluster": cluster}
    return m_criterion(coef, bandwidth, x, y, families.gaussian, trim=trim, **options)  # type: ignore[arg-type]


def m_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    family: Family | str = "gaussian",
    *,
    kernel: str = "matern",
    degree: int = 0,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
) -> Array:
    """`sls_criterion` with a family's loss in place of the squared error.

    It is NaN if a response is outside the family's range.
    """
    family = known_family(family)
    check_smoother(kernel, degree)
    coef, x, rows = criterion_arguments(coef, x, y, weights, cluster, trim)
    smoother = Smoother(kernel, int(degree), family)
    return _criterion(coef, as_positive("bandwidth", bandwidth), x, rows, smoother)


def known_family(family: Family | str) -> Family:
    """Refuse a family whose parameter is still to be estimated."""
    family = families.as_family(family)
    if family.params_fn is not None:
        raise ValueError(
            f"The {family.name} criterion needs its parameter: pass a fit's `.family`, "
            "or one such as jaxsim.families.negative_binomial(4)."
        )
    return family


class Rows(NamedTuple):
    """What a criterion knows of each row, besides its index."""

    y: Array
    weights: Array | None
    cluster: Array | None
    trim: Array | None
    share: Array | None = None  # In the loss that is minimised, so that wild rows do not steer.
    offset: Array | None = None  # A linear part.

    def means(self, losses: Array, order: Any = slice(None)) -> tuple[Array, Array]:
        """The mean loss that is minimised, and the criterion; `losses` are of the rows `order`."""
        whole = jnp.ones_like(self.y) if self.weights is None else self.weights
        whole = whole if self.trim is None else jnp.where(self.trim, 0, whole)
        shared = whole if self.share is None else whole * self.share
        return shared[order] @ losses / shared.sum(), whole[order] @ losses / whole.sum()


def criterion_arguments(
    coef: ArrayLike, x: ArrayLike, y: ArrayLike, weights: Any, cluster: Any, trim: Any
) -> tuple[Array, Array, Rows]:
    """Check and convert what every criterion takes."""
    x, y, weights = as_data(x, y, weights)
    trim = as_trim(trim, y.size)
    if trim is not None and trim.ndim == 0:
        raise ValueError(
            "A criterion's `trim` must be one boolean a row, such as a fit's `.trim`: "
            "a share would let an optimiser trim away the large errors."
        )
    return (
        as_vector("coef", coef, x.shape[1]),
        x,
        Rows(y, weights, as_cluster(cluster, y.size), trim),
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Smoother:
    """A kernel estimate of the mean, judged by a family's loss."""

    kernel: str = dataclasses.field(metadata={"static": True})
    degree: int = dataclasses.field(metadata={"static": True})
    family: Family

    def along(self, index: Array, rows: Rows, least: Array) -> Losses:
        """Sort once, for bandwidths of about `least` or more; return h ↦ `Rows.means`."""
        y, family = fill_absent(rows.y, rows.weights), self.family
        order, estimate_fn = leave_out(
            index, y, rows.weights, rows.cluster, least, self.kernel, self.degree
        )
        target, typical = y[order], jnp.average(y, weights=rows.weights)
        if family.is_bounded:
            target = jnp.where(family.accepts(target), target, jnp.nan)

        def losses(bandwidth: Array) -> tuple[Array, Array]:
            mean, value = estimate_fn(bandwidth.reshape(()))
            value = family.confine(value, mean) if self.degree else value
            return rows.means(family.loss(target, family.inside(value, typical)), order)

        return losses


@jax.jit
@full_precision
def _criterion(coef: Array, bandwidth: Array, x: Array, rows: Rows, smoother: Smoother) -> Array:
    return smoother.along(blank_absent(x, rows.weights) @ coef, rows, bandwidth)(bandwidth)[1]

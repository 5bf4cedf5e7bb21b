"""The leave-one-out criterion of a partially linear model."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import (
    as_positive,
    as_vector,
    blank_absent,
    fill_absent,
    full_precision,
    side_by_side,
    standard_deviation,
)
from jaxsim.estimators.criterion import Rows, criterion_arguments, known_family
from jaxsim.families import Family
from jaxsim.model.loss import Likelihood
from jaxsim.smoothers.kernel.local import check_smoother, leave_out
from jaxsim.solvers.bandwidth import Losses

_SCORING_STEPS = 4


def plsim_criterion(
    coef: ArrayLike,
    linear_coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    family: Family | str = "gaussian",
    kernel: str = "matern",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
) -> Array:
    """The mean leave-one-out loss of g(x @ coef) + z @ linear_coef; `z` is x by default.

    g is the local linear smooth of y - z @ linear_coef, so it absorbs any line in the index. Under
    a family the sum is on the scale of its link, and g comes from four steps of local scoring.
    The other arguments are those of `m_criterion`. Differentiable in every array.
    """
    check_smoother(kernel, 1)
    both, count = side_by_side(x, z)
    coef, x, rows = criterion_arguments(coef, x, y, weights, cluster, None)
    z = jnp.asarray(both)[:, -count:] if count else x
    linear_coef = as_vector("linear_coef", linear_coef, z.shape[1])
    smoother = OffsetSmoother(kernel, known_family(family))
    return _criterion(coef, linear_coef, as_positive("bandwidth", bandwidth), x, z, rows, smoother)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OffsetSmoother:
    """Like `criterion.Smoother`, for rows with an `offset` on the scale of the family's link."""

    kernel: str = dataclasses.field(metadata={"static": True})
    family: Family

    def along(self, index: Array, rows: Rows, least: Array) -> Losses:
        """h ↦ `Rows.means`."""
        assert rows.offset is not None
        y, family = fill_absent(rows.y, rows.weights), self.family
        offset = rows.offset - jnp.average(rows.offset, weights=rows.weights)
        if family.is_gaussian:
            order, estimate_fn = leave_out(
                index, y - offset, rows.weights, rows.cluster, least, self.kernel, 1
            )
            return lambda h: rows.means(
                ((y - offset)[order] - estimate_fn(h.reshape(()))[1]) ** 2, order
            )

        w = jnp.ones_like(y) if rows.weights is None else rows.weights
        moments = jnp.average(y, weights=w), standard_deviation(y, w)
        likelihood = Likelihood.about(family, *moments, jnp.sum(w > 0, dtype=y.dtype))
        offset, target = offset / likelihood.gain, jnp.where(family.accepts(y), y, jnp.nan)

        def losses(bandwidth: Array) -> tuple[Array, Array]:
            def step(f: Array, unused: None) -> tuple[Array, None]:
                response, information, *_ = likelihood.scoring(y, f)
                order, estimate_fn = leave_out(
                    index, response - offset, w * information, rows.cluster, least, self.kernel, 1
                )
                new = offset.at[order].add(estimate_fn(bandwidth.reshape(()))[1])
                # At a lone row a local line has a long lever, and scoring would overshoot.
                most = 3 / jnp.abs(likelihood.gain)
                return f + jnp.clip(new - f, -most, most), None

            f = lax.scan(step, likelihood.guess(y), length=_SCORING_STEPS)[0]
            return rows.means(family.loss(target, likelihood.mean(f)))

        return losses


@jax.jit
@full_precision
def _criterion(
    coef: Array,
    linear_coef: Array,
    bandwidth: Array,
    x: Array,
    z: Array,
    rows: Rows,
    smoother: OffsetSmoother,
) -> Array:
    index, offset = (
        blank_absent(x, rows.weights) @ coef,
        blank_absent(z, rows.weights) @ linear_coef,
    )
    return smoother.along(index, rows._replace(offset=offset), bandwidth)(bandwidth)[1]

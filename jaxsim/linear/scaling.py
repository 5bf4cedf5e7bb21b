"""Whitening that one wild value cannot wreck, and the checks on the data that go with it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.arrays import blank_absent, sortable
from jaxsim.linear.algebra import gram, inverse_root
from jaxsim.linear.subsample import subsample
from jaxsim.loops import sum_blocks
from jaxsim.records import Scaling
from jaxsim.status import Status

_USUAL = 6.0  # Median deviations: 4 sd of a normal column.
_LIMIT = 6.0  # Times the 97.5% point of the deviations: 13 sd of a normal column.
_REACH = 12.0  # No row with usual covariates has an index further out, in sd.


class Sample(NamedTuple):
    """Whitened covariates, standardised response, and weights that sum to the effective n."""

    z: Float[Array, "n p"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"]


class Shares(NamedTuple):
    """How much each row counts, from 0 to 1, judged by its most extreme covariate."""

    search: Float[Array, " n"]  # In whitening and starts: less beyond `Scaling.usual`.
    fit: Float[Array, " n"]  # In the estimate: less beyond `Scaling.limit`, 0 at twice that.


def measure(x: Array, y: Array, weights: Array | None) -> tuple[Scaling, Shares, Int[Array, ""]]:
    """Choose the units to work in, and give the status of the data."""
    n, p = x.shape
    rows, taken = subsample(x.shape, weights)
    x, y = blank_absent(x, weights), blank_absent(y, weights)
    origin, usual, limit = _quantiles(jnp.column_stack([x[rows], y[rows]]), taken)
    shares = row_shares(x, origin[:p], usual[:p], limit[:p])
    given = jnp.ones_like(y) if weights is None else weights / weights.max()
    w = given * shares.search

    def moments(w: Array, x: Array, y: Array) -> Array:
        # Measured from the median, a constant column is exactly 0 and little cancels.
        columns = blank_absent(jnp.column_stack([x, y]) - origin, w)
        return gram(jnp.pad(columns, ((0, 0), (0, 1)), constant_values=1), w)

    sums = sum_blocks(moments, w, x, y)
    mean = sums[-1, :-1] / sums[-1, -1]
    covariance = sums[:-1, :-1] / sums[-1, -1] - jnp.outer(mean, mean)
    sd = jnp.sqrt(jnp.diag(covariance))
    root = inverse_root((covariance / sd / sd[:, None])[:p, :p])
    centre, whitener = origin + mean, (root / sd[:p]).T

    norms = jnp.linalg.norm(blank_absent(x - centre[:p], w) @ whitener, axis=1)
    reach = jnp.max(jnp.minimum(norms, _REACH * lax.rsqrt(shares.search)))
    scaling = Scaling(origin[:p], usual[:p], limit[:p], centre[:p], sd[:p], whitener, centre[p], sd[p], reach)
    tame = jnp.arcsinh((y - origin[p]) / jnp.minimum(usual[p] / 2, 3 * sd[p]))
    tame -= w @ tame / w.sum()
    tame *= lax.rsqrt(w @ tame**2 / w.sum())

    eps = jnp.finfo(x.dtype).eps
    faults = {
        Status.BAD_WEIGHTS: weights is not None and ~jnp.all((weights >= 0) & (weights < jnp.inf)),
        Status.TOO_FEW_ROWS: (n if weights is None else jnp.sum(weights > 0)) <= p + 2,
        Status.NONFINITE: ~jnp.isfinite(jnp.sum(0 * x) + jnp.sum(0 * y) + jnp.sum(0 * sums)),
        Status.LOW_PRECISION: jnp.any(eps * jnp.abs(origin) > 0.01 * jnp.where(sd > 0, sd, 1)),
        Status.CONSTANT_RESPONSE: ~(sd[p] > 0),
        # A diagonal entry of the root is 1/√(1 - R²) of that column on the ones before it.
        Status.COLLINEAR: ~jnp.all(jnp.diag(root) ** 2 < eps**-0.75),
    }
    return scaling, shares, tame, first_fault(faults)


def first_fault(faults: dict[Status, Array | bool]) -> Int[Array, ""]:
    """The first status whose condition holds, or 0."""
    status = jnp.int32(Status.OK)
    for code, holds in reversed(faults.items()):
        status = jnp.where(holds, jnp.int32(code), status)
    return status


def row_shares(x: Array, median: Array, usual: Array, limit: Array) -> Shares:
    """See `Shares`."""
    deviation = jnp.abs(x - median)
    fit = jnp.clip(2 - jnp.max(deviation / limit, axis=1), 0, 1) ** 2
    return Shares(fit / jnp.maximum(jnp.max(deviation / usual, axis=1), 1) ** 2, fit)


def rescale(scaling: Scaling, x: Array, y: Array, weights: Array | None, share: Array) -> Sample:
    """The data in the units of `scaling`, each row's weight times its share."""
    w = share if weights is None else blank_absent(share * weights / weights.max(), weights)
    return Sample(
        blank_absent(x - scaling.centre, w) @ scaling.whitener,
        blank_absent(y - scaling.y_centre, w) / scaling.y_scale,
        effective(w),
    )


def effective(weights: Array) -> Array:
    """Scale weights to sum to Kish's effective sample size."""
    return weights * (weights.sum() / (weights @ weights))


def _quantiles(x: Array, taken: Array) -> tuple[Array, Array, Array]:
    """Each column's median, and the two distances from it that `Scaling` describes."""
    count = jnp.sum(taken, dtype=jnp.int32)
    integer = jnp.int64 if x.dtype == jnp.float64 else jnp.int32

    def ordered(columns: Array) -> Array:
        bits = lax.bitcast_convert_type(jnp.where(taken, columns, jnp.inf), integer)
        return lax.bitcast_convert_type(sortable(lax.sort(sortable(bits), is_stable=False)), x.dtype)

    values = ordered(x.T)
    median = values[:, (count - 1) // 2] / 2 + values[:, count // 2] / 2
    deviations = ordered(jnp.abs(x - median).T)
    # Only rows off the median are counted, so that dummies and spikes at 0 have a spread.
    moved = count - jnp.sum(deviations == 0, axis=1, dtype=jnp.int32)
    from_top = jnp.stack([moved // 2, jnp.maximum(moved // 40, 2)], axis=1)
    points = jnp.take_along_axis(deviations, count - 1 - from_top, axis=1, mode="clip")
    points = jnp.where(moved[:, None] >= 10, points, jnp.inf)  # Too few to call any wild.
    return median, _USUAL * points[:, 0], _LIMIT * points[:, 1]

"""Whitening that one wild value cannot wreck, and the checks on the data that go with it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import blank_absent, fill_absent, sortable
from jaxsim.core.derivatives import as_if
from jaxsim.core.loops import sum_blocks
from jaxsim.core.overlap import Lattice
from jaxsim.core.status import Status, first_fault
from jaxsim.core.subsample import search_rows, subsample
from jaxsim.estimators.fits import Scaling

_USUAL = 6.0  # Median deviations: 4 sd of a normal column.
_LIMIT = 10.0  # Times the 97.5% point of the deviations: 22 sd of a normal column.
_CLUSTER_LIMIT = 50.0  # Times their 75% point, for a code such as -999 in many rows: 58 sd.
_REACH = 12.0  # No row with usual covariates has an index further out, in sd.


class Sample(NamedTuple):
    """Whitened covariates, standardised response, and weights that sum to the effective n."""

    z: Float[Array, "n p"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"]

    def thinned(self, most: int, present: Array | None) -> "Sample":
        """At most so many rows, evenly spread over those where `present` is not 0."""
        rows, taken = subsample(self.y.size, most, present)
        return Sample(self.z[rows], self.y[rows], effective(self.weights[rows] * taken))


class Prepared(NamedTuple):
    """A sample made ready for fitting."""

    scaling: Scaling
    reach: Float[Array, ""]  # A bound on the size of the whitened index.
    lattice: Lattice | None
    sample: Sample  # Rows with wild covariates fade out.
    tame: Sample  # For finding starts: unusual rows count less, and y's tails are drawn in.
    share: Float[Array, " n"]  # What is left of each row's weight in `sample`.
    status: Int[Array, ""]


def prepare(x: Array, y: Array, weights: Array | None, whiten: bool = True) -> Prepared:
    """Choose the units to work in, convert the data, and say whether they can be fitted.

    Columns that are only standardised, without `whiten`, may be collinear and outnumber the rows.
    """
    n, p = x.shape
    rows, taken = subsample(n, search_rows(p), weights)
    median, usual, limit, gaps = _quantiles(jnp.column_stack([x[rows], y[rows]]), taken)
    share, unusual = _extremes(x, weights, median[:p], usual[:p], limit[:p])
    w = _weights(weights, share / unusual**2)

    def moments(w: Array, x: Array, y: Array) -> Array:
        # Measured from the median, a constant column is exactly 0 and little cancels.
        columns = blank_absent(jnp.column_stack([x, y]) - median, w)
        return gram(jnp.pad(columns, ((0, 0), (0, 1)), constant_values=1), w)

    sums = sum_blocks(moments, w, x, y)
    total = sums[-1, -1]
    mean = sums[-1, :-1] / total
    covariance = sums[:-1, :-1] / total - jnp.outer(mean, mean)
    sd = jnp.sqrt(jnp.diag(covariance))
    correlation = (covariance / sd / sd[:, None])[:p, :p]
    root = inverse_root(correlation if whiten else jnp.diag(jnp.diag(correlation)))
    centre = median + mean
    scaling = Scaling(
        median[:p], limit[:p], centre[:p], sd[:p], (root / sd[:p]).T, centre[p], sd[p]
    )
    sample = _rescale(scaling, x, y, weights, share)

    tame = _draw_in(y - median[p], w, usual[p], sd[p])[0]
    squares = jnp.minimum(jnp.sum(sample.z**2, axis=1), (_REACH * unusual) ** 2)

    eps = jnp.finfo(x.dtype).eps
    faults = {
        **_row_faults(n, p if whiten else 1, weights),
        Status.NONFINITE: ~jnp.all(jnp.isfinite(sums)),
        Status.LOW_PRECISION: jnp.any(eps * jnp.abs(median) > 0.01 * jnp.where(sd > 0, sd, 1)),
        Status.CONSTANT_RESPONSE: ~(sd[p] > 0),
        # A diagonal entry of the root is 1/√(1 - R²) of that column on the ones before it.
        Status.COLLINEAR: ~jnp.all(jnp.diag(root) ** 2 < eps**-0.75),
    }
    reach = jnp.sqrt(jnp.max(blank_absent(squares, w)))
    if p == 1:  # Or the furthest row would sit where the link turns flat.
        reach *= 1.25
    lattice = Lattice(correlation @ root.T, gaps[:p] / sd[:p])
    return Prepared(
        scaling, reach, lattice, sample, Sample(sample.z, tame, w), share, first_fault(faults)
    )


def prepare_response(x: Array, y: Array, weights: Array | None, unknowns: int) -> Prepared:
    """`prepare` for a user's own index, which sees x as it is."""
    (n, p), w = x.shape, _weights(weights, jnp.ones_like(y))
    y = fill_absent(y, weights)
    mean = y[0] + w @ (y - y[0]) / w.sum()
    sd = jnp.sqrt(w @ (y - mean) ** 2 / w.sum())
    zeros = jnp.zeros(p, x.dtype)
    scaling = Scaling(zeros, zeros + jnp.inf, zeros, zeros + 1, jnp.diag(zeros + 1), mean, sd)
    sample = Sample(fill_absent(x, weights), (y - mean) / sd, w)
    faults = {
        **_row_faults(n, unknowns, weights),
        Status.NONFINITE: ~(jnp.isfinite(sd) & jnp.isfinite(sample.z).all()),
        Status.CONSTANT_RESPONSE: ~(sd > 0),
    }
    return Prepared(scaling, 0 * sd, None, sample, sample, jnp.ones_like(y), first_fault(faults))


def tame_response(
    y: Array, weights: Array | None, w: Array, scaling: Scaling
) -> tuple[Float[Array, " n"], Array]:
    """y standardised under the weights `w` with its tails drawn in, and about its robust sd."""
    rows, taken = subsample(y.size, search_rows(1), weights)
    median, usual, _, _ = _quantiles(y[rows, None], taken)
    return _draw_in(y - median[0], w, usual[0], scaling.y_scale)


def _draw_in(deviation: Array, w: Array, usual: Array, sd: Array) -> tuple[Array, Array]:
    bend = jnp.minimum(usual / 2, 3 * sd)
    tame = jnp.arcsinh(blank_absent(deviation, w) / bend)
    tame -= w @ tame / w.sum()
    spread = jnp.sqrt(w @ tame**2 / w.sum())
    return tame / spread, bend * spread


def _row_faults(n: int, p: int, weights: Array | None) -> dict[Status, Array | bool]:
    return {
        Status.BAD_WEIGHTS: weights is not None and ~jnp.all((weights >= 0) & (weights < jnp.inf)),
        Status.TOO_FEW_ROWS: (n if weights is None else jnp.sum(weights > 0)) <= p + 2,
    }


def rescale(scaling: Scaling, x: Array, y: Array, weights: Array | None) -> Sample:
    """The data in the units of `scaling`."""
    share, _ = _extremes(x, weights, scaling.median, scaling.limit, scaling.limit)
    return _rescale(scaling, x, y, weights, share)


def _rescale(scaling: Scaling, x: Array, y: Array, weights: Array | None, share: Array) -> Sample:
    return Sample(
        blank_absent(x - scaling.centre, weights) @ scaling.whitener,
        blank_absent(y - scaling.y_centre, weights) / scaling.y_scale,
        _weights(weights, share),
    )


def _extremes(
    x: Array, weights: Array | None, median: Array, usual: Array, limit: Array
) -> tuple[Array, Array]:
    """Each row's share of its weight, and how many times further out than usual it is.

    The share is 1 within the limit, 0 beyond twice that, and NaN if a value is not finite.
    """
    deviation, zero = blank_absent(jnp.abs(x - median), weights), jnp.zeros((), x.dtype)
    ratios = (deviation * (1 / limit), deviation * (1 / usual))
    maxima = lax.reduce(  # Two maxima in one pass, with no n×p temporary.
        lax.stop_gradient(ratios),
        (zero, zero),
        lambda a, b: (lax.max(a[0], b[0]), lax.max(a[1], b[1])),
        (1,),
    )
    wild, unusual = as_if(lambda _, r: (r[0].max(1), r[1].max(1)), tuple(maxima), ratios)
    share = jnp.where(wild < jnp.inf, jnp.clip(2 - wild, 0, 1) ** 2, jnp.nan)
    return share, jnp.maximum(unusual, 1)


def _weights(weights: Array | None, share: Array) -> Array:
    return effective(share if weights is None else share * weights / weights.max())


def effective(weights: Array) -> Array:
    """Scale weights to sum to Kish's effective sample size."""
    return weights * (weights.sum() / (weights @ weights))


def _quantiles(x: Array, taken: Array) -> tuple[Array, Array, Array, Array]:
    """Each column's median, the distances from it that are unusual and wild, and its least gap."""
    count = jnp.sum(taken, dtype=jnp.int32)
    integer = jnp.int64 if x.dtype == jnp.float64 else jnp.int32

    def ordered(columns: Array) -> Array:
        columns = jnp.where(taken, columns, jnp.inf)
        bits = lax.sort(sortable(lax.bitcast_convert_type(columns, integer)), is_stable=False)
        values = lax.bitcast_convert_type(sortable(bits), x.dtype)
        return as_if(lambda _, columns: jnp.sort(columns), values, columns)

    values = ordered(x.T)
    median = values[:, (count - 1) // 2] / 2 + values[:, count // 2] / 2
    deviations = ordered(jnp.abs(x - median).T)
    # Only rows off the median are counted, so that dummies and spikes at 0 have a spread.
    moved = count - jnp.sum(deviations == 0, axis=1, dtype=jnp.int32)
    from_top = jnp.stack([moved // 2, moved // 4, jnp.maximum(moved // 40, 2)], axis=1)
    points = jnp.take_along_axis(deviations, count - 1 - from_top, axis=1, mode="clip")
    points = jnp.where(moved[:, None] >= 10, points, jnp.inf)  # Too few to call any wild.
    steps = jnp.diff(values)
    gaps = jnp.where(steps > 0, steps, jnp.inf).min(axis=1)
    limit = jnp.minimum(_CLUSTER_LIMIT * points[:, 1], _LIMIT * points[:, 2])
    return median, _USUAL * points[:, 0], limit, jnp.where(gaps < jnp.inf, gaps, 0)

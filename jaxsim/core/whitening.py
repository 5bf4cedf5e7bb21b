"""Whitening that one outlier cannot wreck, and the checks on the data that go with it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import blank_absent, fill_absent, sortable
from jaxsim.core.derivatives import as_if
from jaxsim.core.loops import repeat, scan, sum_blocks
from jaxsim.core.overlap import Lattice
from jaxsim.core.records import exportable
from jaxsim.core.status import Status, first_fault
from jaxsim.core.subsample import search_rows, subsample


class Sample(NamedTuple):
    """Whitened covariates, standardised response, and weights that sum to the effective n."""

    z: Float[Array, "n p"]
    y: Float[Array, " n"]
    weights: Float[Array, " n"]

    def thinned(self, most: int, present: Array | None) -> "Sample":
        """At most so many rows, evenly spread over those where `present` is not 0."""
        rows, taken = subsample(self.y.size, most, present)
        return Sample(self.z[rows], self.y[rows], effective(self.weights[rows] * taken))


@exportable
class Scaling(NamedTuple):
    """The change of units a fit works in: z = (x - centre) @ whitener, and y standardised."""

    median: Float[Array, " p"]
    limit: Float[Array, "2 p"]  # Rows further below or above the median fade out of the fit.
    centre: Float[Array, " p"]
    sd: Float[Array, " p"]
    whitener: Float[Array, "p p"]
    y_centre: Float[Array, ""]
    y_scale: Float[Array, ""]
    used: Bool[Array, " p"] | None = None  # If given, the other columns of z are 0.

    def whiten(self, x: Array, weights: Array | None) -> Float[Array, "n p"]:
        """z, with 0 in absent rows."""
        whitener = self.whitener if self.used is None else self.whitener * self.used
        return blank_absent(x - self.centre, weights) @ whitener

    def direction(self, coef: Array) -> Array:
        """The direction d with z @ d = (x - centre) @ coef."""
        return lax.linalg.triangular_solve(self.whitener, coef, left_side=True)

    def sample(
        self, x: Array, y: Array, weights: Array | None, share: Array | None = None
    ) -> Sample:
        """The data in these units. `share` is what `_extremes` leaves of each row's weight."""
        if share is None:
            share = _extremes(x, weights, self.median, self.limit[0], self.limit)[0]
        response = blank_absent(y - self.y_centre, weights) / self.y_scale
        return Sample(self.whiten(x, weights), response, _weights(weights, share))


class Prepared(NamedTuple):
    """A sample made ready for fitting."""

    scaling: Scaling
    reach: Float[Array, ""]  # A bound on the size of the whitened index.
    lattice: Lattice | None
    sample: Sample  # Rows with an outlier among their covariates fade out.
    winsorized: Sample  # For finding starts: unusual rows count less, and y's tails are drawn in.
    share: Float[Array, " n"]  # What is left of each row's weight in `sample`.
    status: Int[Array, ""]


def prepare(
    x: Array,
    y: Array,
    weights: Array | None,
    whiten: bool = True,
    drop_collinear: bool = False,
    keep_outliers: bool = False,
) -> Prepared:
    """Choose the units to work in, convert the data, and say whether they can be fitted.

    Columns that are only standardised, without `whiten`, may be collinear and outnumber the rows.
    """
    (n, p), eps = x.shape, jnp.finfo(x.dtype).eps
    rows, taken = subsample(n, search_rows(p), weights)
    median, usual, limit, gaps = _quantiles(jnp.column_stack([x[rows], y[rows]]), taken)
    limit = limit[:, :p] + (jnp.inf if keep_outliers else 0)
    share, unusual = _extremes(x, weights, median[:p], usual[:p], limit)
    w = _weights(weights, share / unusual**2)

    def moments(w: Array, x: Array, y: Array) -> Array:
        # Measured from the median, a constant column is exactly 0 and little cancels.
        columns = blank_absent(jnp.column_stack([x, y]) - median, w)
        return gram(jnp.pad(columns, ((0, 0), (0, 1)), constant_values=1), w)

    sums = sum_blocks(moments, w, x, y)
    mean = sums[-1, :-1] / sums[-1, -1]
    covariance, used = sums[:-1, :-1] / sums[-1, -1] - jnp.outer(mean, mean), None
    if drop_collinear:  # Such a column stands in as uncorrelated, and is then left out of z.
        used = _independent(lax.stop_gradient(covariance[:p, :p]))
        kept = jnp.append(used, True)
        covariance = jnp.where(kept & kept[:, None], covariance, jnp.diag(~kept))
    sd, centre = jnp.sqrt(jnp.diag(covariance)), median + mean
    correlation = (covariance / sd / sd[:, None])[:p, :p]
    root = inverse_root(correlation if whiten else jnp.diag(jnp.diag(correlation)))
    columns = median[:p], limit, centre[:p], sd[:p], (root / sd[:p]).T
    scaling = Scaling(*columns, centre[p], sd[p], used)
    sample = scaling.sample(x, y, weights, share)

    faults = {
        **_row_faults(n, p if whiten else 1, weights),
        Status.NONFINITE: ~jnp.all(jnp.isfinite(sums)),
        Status.LOW_PRECISION: jnp.any(eps * jnp.abs(median) > 0.01 * jnp.where(sd > 0, sd, 1)),
        Status.CONSTANT_RESPONSE: ~(sd[p] > 0),
        # A diagonal entry of the root is 1/√(1 - R²) of that column on the ones before it.
        Status.COLLINEAR: ~jnp.all(jnp.diag(root) ** 2 < eps**-0.75)
        | ~jnp.any(used is None or used),
    }
    squares = jnp.minimum(jnp.sum(sample.z**2, axis=1), (tuning.USUAL_REACH * unusual) ** 2)
    # With one column, the furthest row would sit just where the link turns flat.
    reach = jnp.sqrt(jnp.max(blank_absent(squares, w))) * (1.25 if p == 1 else 1)
    winsorized = Sample(sample.z, _winsorize(y - median[p], w, usual[p], sd[p])[0], w)
    lattice = Lattice(correlation @ root.T, gaps[:p] / sd[:p])
    return Prepared(scaling, reach, lattice, sample, winsorized, share, first_fault(faults))


def prepare_response(x: Array, y: Array, weights: Array | None, unknowns: int) -> Prepared:
    """`prepare` for a user's own index, which sees x as it is."""
    (n, p), w = x.shape, _weights(weights, jnp.ones_like(y))
    y, zeros = fill_absent(y, weights), jnp.zeros(p, x.dtype)
    mean = y[0] + w @ (y - y[0]) / w.sum()
    sd = jnp.sqrt(w @ (y - mean) ** 2 / w.sum())
    never = jnp.full((2, p), jnp.inf, x.dtype)
    scaling = Scaling(zeros, never, zeros, zeros + 1, jnp.diag(zeros + 1), mean, sd)
    sample = Sample(fill_absent(x, weights), (y - mean) / sd, w)
    faults = {
        **_row_faults(n, unknowns, weights),
        Status.NONFINITE: ~(jnp.isfinite(sd) & jnp.isfinite(sample.z).all()),
        Status.CONSTANT_RESPONSE: ~(sd > 0),
    }
    return Prepared(scaling, 0 * sd, None, sample, sample, jnp.ones_like(y), first_fault(faults))


def winsorize(y: Array, weights: Array, sd: Array | float = 1.0) -> tuple[Array, Array]:
    """y, of this `sd`, standardised with its tails drawn in; and about its robust sd."""
    rows, taken = subsample(y.size, search_rows(1), weights)
    median, usual, _, _ = _quantiles(y[rows, None], taken)
    return _winsorize(y - median[0], weights, usual[0], sd)


def _winsorize(deviation: Array, w: Array, usual: Array, sd: Array | float) -> tuple[Array, Array]:
    bend = jnp.minimum(usual / 2, 3 * sd)
    drawn_in = jnp.arcsinh(blank_absent(deviation, w) / bend)
    drawn_in -= w @ drawn_in / w.sum()
    spread = jnp.sqrt(w @ drawn_in**2 / w.sum())
    return drawn_in / spread, bend * spread


def _independent(covariance: Float[Array, "p p"]) -> Bool[Array, " p"]:
    """The columns that are not constant, nor a combination of those before them."""
    least = jnp.finfo(covariance.dtype).eps ** 0.7 * jnp.diag(covariance)

    def eliminate(k: Array, left: Array) -> Array:
        row = left[k] * (jnp.arange(len(left)) > k)
        return left - jnp.outer(row, row) / jnp.where(left[k, k] > least[k], left[k, k], jnp.inf)

    return jnp.diag(repeat(len(covariance), eliminate, covariance)) > least


def _row_faults(n: int, p: int, weights: Array | None) -> dict[Status, Array | bool]:
    return {
        Status.BAD_WEIGHTS: weights is not None and ~jnp.all((weights >= 0) & (weights < jnp.inf)),
        Status.TOO_FEW_ROWS: (n if weights is None else jnp.sum(weights > 0)) <= p + 2,
    }


def _extremes(
    x: Array, weights: Array | None, median: Array, usual: Array, limit: Array
) -> tuple[Array, Array]:
    """Each row's share of its weight, and how many times further out than usual it is.

    The share is 1 within the limit, 0 beyond twice that, and NaN if a value is not finite.
    """
    deviation, zero = blank_absent(x - median, weights), jnp.zeros((), x.dtype)
    rate = jnp.where(deviation < 0, -1 / limit[0], 1 / limit[1])
    ratios = deviation * rate, jnp.abs(deviation) * (1 / usual)
    maxima = lax.reduce(  # Two maxima in one pass, with no n×p temporary.
        lax.stop_gradient(ratios), (zero, zero), lambda a, b: tuple(map(lax.max, a, b)), (1,)
    )
    far, unusual = as_if(lambda _, r: (r[0].max(1), r[1].max(1)), tuple(maxima), ratios)
    share = jnp.where(far < jnp.inf, jnp.clip(2 - far, 0, 1) ** 2, jnp.nan)
    return share, jnp.maximum(unusual, 1)


def _weights(weights: Array | None, share: Array) -> Array:
    return effective(share if weights is None else share * weights / weights.max())


def effective(weights: Array) -> Array:
    """Scale weights to sum to Kish's effective sample size."""
    return weights * (weights.sum() / (weights @ weights))


def _quantiles(x: Array, taken: Array) -> tuple[Array, Array, Array, Array]:
    """Each column's median, the distances that are unusual and outlying, and its least gap."""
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
    points = jnp.where(moved[:, None] >= 10, points, jnp.inf)  # Too few to call any an outlier.
    steps = jnp.diff(values)
    gaps = jnp.where(steps > 0, steps, jnp.inf).min(axis=1)
    limit = jnp.minimum(tuning.CODE_LIMIT * points[:, 1], tuning.OUTLIER_LIMIT * points[:, 2])
    # Typing slips and codes are a few values. A long tail, or a group of large units, has many.
    sides = jnp.where(jnp.arange(len(x)) < count, values - median[:, None], 0)
    sides = jnp.stack([-sides, sides])

    def inwards(above: Array, _: Array) -> tuple[Array, Array]:
        return (jnp.where(sides < above[..., None], sides, 0).max(-1),) * 2

    never = jnp.stack([median, median]) + jnp.inf
    tail, furthest = scan(inwards, never, jnp.arange(tuning.WILD_VALUES + 1))
    gap = tuning.EMPTY_GAP * jnp.maximum(furthest[1:], points[:, 0])
    limit = jnp.minimum(limit, jnp.where(furthest[:-1] > gap, gap, jnp.inf).min(0))
    limit = jnp.maximum(limit, tail * jnp.minimum(2 * tail / points[:, 1], tuning.TAIL_GROWTH))
    return median, tuning.UNUSUAL * points[:, 0], limit, jnp.where(gaps < jnp.inf, gaps, 0)

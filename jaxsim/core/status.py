"""How a fit ended. Compiled code cannot raise, so trouble comes back as a code."""

import enum

import jax.numpy as jnp
from jaxtyping import Array, Int


class Status(enum.IntEnum):
    """The values of `fit.status`; 0 is fine. `Status(int(fit.status)).message` explains.

    Example:
        >>> jaxsim.Status(int(jaxsim.sls(x, 0 * y).status)).name
        'CONSTANT_RESPONSE'
    """

    OK = 0
    NOT_CONVERGED = 1
    STARTS_DISAGREE = 2
    NO_SIGNAL = 3
    NO_OVERLAP = 4
    SEPARATION = 5
    FLAT_SLOPE = 6
    NO_GAP = 7
    NOT_MONOTONE = 8
    LINEAR_LINK = 9
    FLAT_LINK = 10
    NOT_NORMAL = 11
    FALSE_TREND = 12
    NONFINITE = 20
    BAD_WEIGHTS = 21
    TOO_FEW_ROWS = 22
    CONSTANT_RESPONSE = 23
    COLLINEAR = 24
    LOW_PRECISION = 25
    BAD_OPTION = 26
    BAD_RESPONSE = 27
    BAD_CLUSTER = 28
    DISCRETE = 29
    BAD_CELLS = 30
    TOO_SPARSE = 31
    BAD_CHART = 32
    UNTESTABLE = 33

    @property
    def has_estimate(self) -> bool:
        """Whether the fit holds numbers, however doubtful, rather than NaN."""
        return self < Status.NONFINITE

    @property
    def message(self) -> str:
        """The cause and the remedy."""
        return _MESSAGES[self]


def first_fault(faults: dict[Status, Array | bool]) -> Int[Array, ""]:
    """The first status whose condition holds, or 0."""
    status = jnp.int32(Status.OK)
    for code, holds in reversed(faults.items()):
        status = jnp.where(holds, jnp.int32(code), status)
    return status


_MESSAGES = {
    Status.OK: "The fit converged.",
    Status.NOT_CONVERGED: (
        "The search stopped before it converged, so these numbers are not the estimate. "
        "Raise `max_steps`, or leave `start` and `optimizer` at their defaults; for a direct "
        "estimator, use 'sls'."
    ),
    Status.STARTS_DISAGREE: (
        "Starts disagree: two clearly different directions fit about equally well, and the "
        "standard errors describe only the one shown. Use fewer covariates or more rows, or "
        "consider that one index may not be enough."
    ),
    Status.NO_SIGNAL: (
        "No direction was found that explains the response better than chance, so the "
        "coefficients and their standard errors mean little. Look for outliers in the response, "
        "or use fewer covariates or more rows; if you gave `start`, leave it out."
    ),
    Status.NO_OVERLAP: (
        "The index splits the rows by a discrete covariate into groups that do not overlap, so "
        "each group has its own link, and that coefficient's size is not identified. Make it "
        "linear (after '|' in a formula), or fit the groups separately."
    ),
    Status.SEPARATION: (
        "The index separates the two responses perfectly, so a range of directions fits as well "
        "and the standard errors and effects mean little. Look for a covariate that gives the "
        "response away, or use fewer covariates or more rows."
    ),
    Status.FLAT_SLOPE: (
        "The average slope is not clearly different from 0, and this method reads the direction "
        "from it, so the coefficients and their standard errors mean little. The link may rise "
        "and fall: 'sls', 'mave' and 'opg' need no trend."
    ),
    Status.NO_GAP: (
        "The last direction's eigenvalue does not stand clear of the next, so this method cannot "
        "tell them apart. Inverse regression misses a link that is symmetric, and principal "
        "Hessians one that does not bend one way; 'sls' and 'mave' see both. Or there is a "
        "further index."
    ),
    Status.NOT_MONOTONE: (
        "The response clearly falls along part of the index, but a rank estimator needs a link "
        "that only rises. Use 'sls' or 'mave'."
    ),
    Status.LINEAR_LINK: (
        "The link looks linear, so the index has no meaning, nor has the split between it and the "
        "linear part. Only their sum does: predictions and effects hold. Fit a linear model."
    ),
    Status.FLAT_LINK: (
        "The link looks flat: the index adds nothing to the linear part, so the index's "
        "coefficients mean little. Those of the linear part hold."
    ),
    Status.NOT_NORMAL: (
        "This method needs covariates that are about normal, and these clearly are not. It may "
        "then follow a false trend, and its intervals leave that out. 'sls' and 'mave' need no "
        "such thing."
    ),
    Status.FALSE_TREND: (
        "Another direction explains the response far better, so this method has followed a false "
        "trend. The link may rise and fall: 'sls', 'mave' and 'opg' need no trend."
    ),
    Status.NONFINITE: (
        "The data hold NaN or infinity, or values so large that they overflow. "
        "Drop those rows or give them weight 0."
    ),
    Status.BAD_WEIGHTS: "A weight is negative or not finite. Weights must be 0 or more.",
    Status.TOO_FEW_ROWS: (
        "There must be more than p + 2 rows for p covariates. Use fewer covariates or more rows."
    ),
    Status.CONSTANT_RESPONSE: "The response is constant, so there is nothing to explain.",
    Status.COLLINEAR: (
        "A covariate is constant or a linear combination of others, to working precision. "
        "Drop it (the model needs no intercept); if they are only close, use float64."
    ),
    Status.LOW_PRECISION: (
        "A column's spread is lost in rounding beside its mean. "
        "Subtract the mean first, or use float64."
    ),
    Status.BAD_OPTION: (
        "`start` must give a finite index that is not constant (if it names an estimator, see that "
        "one's status), and for an `optimizer` lie in the chart; `loss` must be convex, "
        "`relative_bandwidth` must be positive and finite, `trim` must be under 0.5 "
        "or leave enough rows, `variance_fn` must be finite and not negative, and `support` must "
        "put a column in the index, and none or several in both parts."
    ),
    Status.BAD_RESPONSE: "A response is outside its family's range. Choose another family.",
    Status.BAD_CLUSTER: "There must be two clusters or more, and no label may be missing.",
    Status.DISCRETE: (
        "This method takes a derivative in every covariate, but one has too few values for that. "
        "Use 'sls', or 'horowitz_hardle', which take discrete covariates."
    ),
    Status.TOO_SPARSE: (
        "Too few rows are near each other for this method's kernel. Use more rows, fewer "
        "covariates, a wider `relative_bandwidth`, or 'sls'."
    ),
    Status.BAD_CHART: (
        "The chart divides by the first coefficient, but that covariate is not in the index. "
        "Use another chart."
    ),
    Status.UNTESTABLE: (
        "There is nothing left to test. A test needs noise, and three rows for each degree of "
        "freedom that the fit uses; a term must be finite and add to the index and the other "
        "terms; and SIR needs two more slices, or values of the response, than the dimension."
    ),
    Status.BAD_CELLS: (
        "Horowitz-Härdle needs a continuous covariate, and cells of 30 rows or more that differ in "
        "every discrete one and overlap in both the index and the response. Use 'sls', which "
        "takes discrete covariates as they are."
    ),
}

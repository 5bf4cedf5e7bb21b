"""Turn what is wrong with a design or a fit into messages that name columns."""

import numpy as np
from jax.tree_util import keystr, tree_leaves_with_path

from jaxsim.core import tuning
from jaxsim.core.arrays import is_two_valued
from jaxsim.core.errors import DataError
from jaxsim.core.status import Status
from jaxsim.core.text import listing
from jaxsim.estimators.fits import IndexFit, PartialFit
from jaxsim.families import Family
from jaxsim.formula.design import Design
from jaxsim.formula.frames import where
from jaxsim.frontend.analysis import Analysis
from jaxsim.frontend.strays import is_unusual, stray_rows

_DISCRETE = 10  # Distinct values, at most.
_CLEARLY_NONZERO = 3.0  # A z statistic.


def check_design(design: Design, *, may_be_constant: bool, may_be_wide: bool) -> None:
    """Refuse what plainly cannot be fitted, before anything is compiled."""
    n, p = design.x.shape
    if n <= (1 if may_be_wide else p) + 2:
        raise DataError(
            f"{n} complete rows are too few for {listing(design.names)}. "
            + Status.TOO_FEW_ROWS.message
        )
    if np.ptp(design.y) == 0:
        raise DataError(
            f"The response {design.response!r} is constant: there is nothing to explain."
        )
    if "cluster" in design.per_row and np.ptp(design.per_row["cluster"]) == 0:
        raise DataError("Every row is in one cluster. Leave `cluster` out, or name a finer one.")
    constant = [_is_discrete(column, 1) for column in design.x.T]
    if any(constant) and not may_be_constant:
        raise DataError(
            f"{listing(np.array(design.names)[constant])}: a constant column has no coefficient, "
            "as the link absorbs any shift of the index. Drop it; no intercept is needed."
        )


def check_response(design: Design, family: Family) -> None:
    """Refuse a response outside the family's range."""
    if (bad := ~family.accepts(design.y)).any():
        row, ends = bad.argmax(), "[]" if family.attains_bounds else "()"
        raise DataError(
            f"The {family.name} family needs a response in {ends[0]}{family.lower:g}, "
            f"{family.upper:g}{ends[1] if family.upper < np.inf else ')'}, but {design.response!r} "
            f"is {design.y[row]:g} in {where(design.index, row)}. Correct such rows, or "
            "choose another family or method."
        )


def check_status(design: Design, status: Status) -> None:
    """Raise if the fit holds no estimate."""
    if status == Status.COLLINEAR:
        raise DataError(
            f"{listing(_collinear(design))} are collinear, so their coefficients cannot be "
            "told apart. Drop one of them."
        )
    if status == Status.DISCRETE:
        few = [_is_discrete(column, tuning.DISCRETE_COVARIATE) for column in design.x.T]
        raise DataError(f"{listing(np.array(design.names)[few])}: {status.message}")
    if not status.has_estimate:
        raise DataError(status.message)


def coefficient_names(design: Design, fit: IndexFit) -> list[str]:
    """The covariates' names, or those of `index_fn`'s parameters, such as "w[0, 1]"."""
    if fit.spec.columns:
        index, linear = ([design.names[k] for k in part] for part in fit.spec.columns)
        return index + [f"linear({name})" if name in index else name for name in linear]
    if fit.spec.index_fn is None:
        return design.names
    return [
        (keystr(path, simple=True, separator=".") or "params") + (f"{list(k)}" if k else "")
        for path, leaf in tree_leaves_with_path(fit.coef)
        for k in np.ndindex(leaf.shape)
    ]


def concerns(design: Design, analysis: Analysis) -> list[str]:
    """What to warn about."""
    fit, names, z = analysis.fit, design.names, np.abs(analysis.uncertainty.z_values)
    found = [Status(int(fit.status)).message] if fit.status else []
    if fit.status == Status.NO_OVERLAP:
        gaps = [np.diff(np.unique(column)).min() for column in design.x.T]
        found[0] += f" The covariate is {names[np.abs(fit.full_coef * gaps).argmax()]!r}."
    found += [cells.message() for cells in design.encoding.cells]
    is_settled = fit.status in (Status.OK, Status.NOT_NORMAL)
    if is_settled and analysis.bias is not None and analysis.bias.is_clear:
        found.append(
            f"A step of least squares turns this index by {analysis.bias.degrees:.1f}°, more than "
            "chance explains. So this method looks biased on these data, or one index is not "
            "enough, and its intervals may miss. Use 'sls'."
        )
    used = np.flatnonzero(fit.support[0] if isinstance(fit, PartialFit) else np.ones(len(names)))
    if len(used) > 1 and all(_is_discrete(design.x[:, k]) for k in used):
        found.append(
            f"No covariate is continuous: each of {listing(names[k] for k in used)} has at most "
            f"{_DISCRETE} values. A range of directions may then fit equally well."
        )
    if fit.spec.chart == "first" and z[0] < _CLEARLY_NONZERO:
        names, z = coefficient_names(design, fit), np.nan_to_num(z[: fit.coef.size])
        remedy = f"Put {names[z.argmax()]!r} first, or use" if z.argmax() else "Use"
        found.append(
            f"The chart divides by the coefficient of {names[0]!r}, which is not clearly "
            f"different from 0, so the others are unstable. {remedy} the standard chart."
        )
    if fit.spec.index_fn is not None and np.isnan(z).any():
        found.append(
            f"{listing(np.array(coefficient_names(design, fit))[np.isnan(z)])} can change without "
            "changing the fit, and so have no standard errors. Predictions and effects are sound."
        )
    if (components := getattr(fit, "components", None)) is not None and components < len(names):
        found.append(
            f"With {components} components for {len(names)} covariates the estimate is shrunk, and "
            "its intervals leave that bias out. Collinear columns share their effect arbitrarily."
        )
    if fit.family.is_bounded and (decisive := _decisive(design, fit.family)):
        found.append(
            f"At one value of {listing(decisive)} the response is always at its bound, so the data "
            "put no limit on that coefficient, and its standard error and effect's are too small. "
            "Merge the level, or drop its rows."
        )
    if fit.response_bandwidth and _is_lopsided(design.y):
        found.append(
            "The response is very skewed, or has many rows at one value. The coefficients and "
            "quantiles hold, but one bandwidth cannot suit all of its density, so the criterion "
            "and densities are rough. Fit its logarithm, or the tied rows separately."
        )
    return found + _wild_covariates(design, fit) + _wild_responses(design, analysis)


def _wild_covariates(design: Design, fit: IndexFit) -> list[str]:
    """Those that faded out, and those that stand apart but may be real, and so count."""
    found, names, scaling = [], np.array(design.names), fit.solution.scaling
    stray = np.column_stack([stray_rows(column) for column in design.x.T])
    if fit.outliers:
        low, high = scaling.median + np.array([[-1], [1]]) * scaling.limit
        far = (design.x < low) | (design.x > high)
        stray &= ~far
        found.append(
            f"Rows with an outlier in {listing(names[far.any(0)])} counted less, or not at all, "
            f"in the fit ({fit.outliers} of {len(design.y)}): "
            f"{where(design.index, np.flatnonzero(far.any(1)))}. Check those values; "
            "`keep_outliers` counts them in full."
        )
    if stray.any() and not fit.spec.keep_outliers:
        found.append(
            f"Values of {listing(names[stray.any(0)])} stand far apart from the rest, in "
            f"{where(design.index, np.flatnonzero(stray.any(1)))}, and count in full. If they are "
            "codes or slips, set them to missing; if they are real, say so with `keep_outliers`."
        )
    return found


def _wild_responses(design: Design, analysis: Analysis) -> list[str]:
    """A flexible link can pass through a wild response, so the residuals do not show them all."""
    stray = np.flatnonzero(stray_rows(design.y))
    stray = stray[~is_unusual(design.x, stray)] if stray.size else stray
    rows = np.union1d(stray, analysis.decisive_rows[analysis.decisive_rows >= 0])
    if not rows.size:
        return []
    values = ", ".join(f"{value:g}" for value in np.unique(design.y[rows]))
    return [
        f"The fit is decided by {where(design.index, rows)}, where {design.response!r} is "
        f"{values}, far from all other rows. Check for a slip or a code. If the response is only "
        "skewed, fit its logarithm, or use the Gamma family."
    ]


def _decisive(design: Design, family: Family) -> list[str]:
    """The two-valued columns with a value at which every response is on the same bound."""
    names = []
    for name, column in zip(design.names, design.x.T, strict=True):
        if is_two_valued(column):
            is_first = column == column[0]
            parts = [design.y[rows] for rows in (is_first, ~is_first) if rows.any()]
            names += [name] * any(
                np.all(y == b) for y in parts for b in (family.lower, family.upper)
            )
    return names


def _is_lopsided(y: np.ndarray) -> bool:
    low, middle, high = np.quantile(y, [0.05, 0.5, 0.95])
    is_skewed = max(high - middle, middle - low) > 4 * min(high - middle, middle - low)
    return bool(is_skewed or np.unique(y, return_counts=True)[1].max() > 0.25 * len(y))


def _is_discrete(column: np.ndarray, most: int = _DISCRETE) -> bool:
    return all(np.unique(part).size <= most for part in (column[:500], column))


def _collinear(design: Design) -> list[str]:
    """The columns in the most nearly exact linear relation."""
    vector = np.abs(np.linalg.eigh(np.corrcoef(design.x.T).reshape(len(design.names), -1))[1][:, 0])
    return [name for name, v in zip(design.names, vector, strict=True) if v > 1e-4 * vector.max()]

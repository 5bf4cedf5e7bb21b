"""From one row a replication to one row a coefficient, with Monte Carlo errors."""

from typing import Any

import numpy as np
import pandas as pd

from jaxsim.core.status import Status
from jaxsim.core.text import listing, printable

CELL = ["design", "n", "estimator"]
_SHOWN = {"true": ".4g", "mean": ".4g", "sd": ".3g", "bias": ".2g", "rmse": ".3g"}
_SHOWN |= {"coverage": ".3f", "rejection": ".3f"}
_COUNTS = {"failures": "d", "flagged": "d", "seconds": ".2g"}


class Study:
    """The results of a Monte Carlo study.

    Attributes:
        replications: A frame with one row for each design, size, estimator and replication.
        summary: A frame with one row for each design, size, estimator and coefficient. A column
            that ends in "_mc" is the Monte Carlo standard error of its namesake.
        tests: Likewise, one row for each design, size and test, with its rate of `rejection`.

    Example:
        >>> study = jaxsim.simulate(jaxsim.Design(link="sin", p=3), 400, replications=4)
        >>> len(study.summary)
        3
    """

    def __init__(self, replications: pd.DataFrame, chart: str | None) -> None:
        self.replications = replications
        first, lines = 1 + (chart == "first"), []  # That chart fixes the first coefficient.
        tests = []
        for cell, rows in replications.groupby(CELL, sort=False):
            keys = dict(zip(CELL, cell, strict=True))
            if "rejected" in rows and rows.rejected.notna().any():
                tests.append(keys | _mean("rejection", rows.rejected) | _counts(rows))
                continue
            p, whole = rows.filter(regex="^true_").notna().any().sum(), _of_cell(rows)
            lines += [
                keys | {"coefficient": k} | _of_coefficient(rows, k) | whole
                for k in range(first, p + 1)
            ]
        self.summary, self.tests = pd.DataFrame(lines), pd.DataFrame(tests)

    def __repr__(self) -> str:
        tables, keys = [], [*CELL, "replications"]
        if len(self.summary):
            cells = self.summary.drop_duplicates(CELL)
            rates = {name: ".3f" for name in cells if name.endswith(("_coverage", "recovered"))}
            styles = {"median_angle": ".2f", "rms_angle": ".2f", **rates, **_COUNTS}
            tables += [_text(self.summary, [*CELL, "coefficient"], _SHOWN)]
            tables += [_text(cells, keys, styles)]
        if len(self.tests):
            tables += [_text(self.tests, keys, {"rejection": ".3f", **_COUNTS})]
        legend = (
            "Monte Carlo errors are in brackets. Angles are in degrees, and seconds are wall "
            "time a replication.\nFailures count as 90° and as neither covering nor "
            "rejecting, and are not in the means; flagged fits count in full."
        )
        return "\n\n".join([*tables, legend, *self._notes()])

    def _notes(self) -> list[str]:
        rows, names = self.replications, {int(status): status.name for status in Status}
        counts = rows.status[rows.status != 0].value_counts()
        causes = ", ".join(f"{names.get(code, code)} {count}" for code, count in counts.items())
        notes = [f"Statuses other than OK: {causes}."] * bool(causes)
        if "version" in rows and rows.version.nunique() > 1:
            notes.append(
                f"Warning: these rows come from the releases {listing(rows.version.unique())}."
            )
        return notes


def _of_coefficient(rows: pd.DataFrame, k: int) -> dict[str, float]:
    true, coef = rows[f"true_{k}"], rows[f"coef_{k}"]
    error = (coef - true).dropna()
    # Of the error, so that it has meaning when each sample has its own truth.
    variance, squares = _mean("sd", (error - error.mean()) ** 2), _mean("rmse", error**2)
    found = {"true": true.mean(), **_mean("mean", coef), "sd": error.std()}
    found |= {"sd_mc": _ratio(variance["sd_mc"], 2 * error.std()), **_mean("bias", error)}
    if true.min() < 0 < true.max():  # Each sample has its own, and signs would cancel.
        found |= _mean("bias", error * np.sign(true)) | dict.fromkeys(
            ("true", "mean", "mean_mc"), np.nan
        )
    found |= {"rmse": squares["rmse"] ** 0.5}
    found["rmse_mc"] = _ratio(squares["rmse_mc"], 2 * found["rmse"])
    if f"covered_{k}" in rows:
        found["std_error"] = (
            rows[f"std_error_{k}"].median() if rows[f"std_error_{k}"].notna().any() else np.nan
        )
        found |= _mean("coverage", rows[f"covered_{k}"]) | _mean("rejection", rows[f"rejected_{k}"])
    return found


def _of_cell(rows: pd.DataFrame) -> dict[str, Any]:
    # The order statistics one binomial standard deviation each side of the median.
    low, median, high = rows.angle.quantile(0.5 + np.array([-0.5, 0, 0.5]) / len(rows) ** 0.5)
    found = {"median_angle": median, "median_angle_mc": (high - low) / 2}
    squares = _mean("rms_angle", rows.angle**2)
    found["rms_angle"] = squares["rms_angle"] ** 0.5
    found["rms_angle_mc"] = _ratio(squares["rms_angle_mc"], 2 * found["rms_angle"])
    if "covered_1" in rows:
        covered = rows.filter(regex="^covered_")
        found |= _mean("mean_coverage", covered.mean(axis=1))
    for name in rows.filter(regex="_coverage$|^recovered$"):
        found |= _mean(str(name), rows[name])
    return found | _counts(rows)


def _counts(rows: pd.DataFrame) -> dict[str, Any]:
    failed = rows.status >= Status.NONFINITE
    errors, covered = (
        rows.filter(regex=f"^{name}_").to_numpy() for name in ("std_error", "covered")
    )
    doubtful = (rows.status != 0) | np.any(np.isnan(errors) & ~np.isnan(covered), axis=1)
    counts = {"failures": int(failed.sum()), "flagged": int((doubtful & ~failed).sum())}
    return {"replications": len(rows), **counts, "seconds": rows.seconds.mean()}


def _mean(name: str, values: pd.Series) -> dict[str, float]:
    return {name: values.mean(), f"{name}_mc": values.sem()}


def _ratio(top: float, bottom: float) -> float:
    return top / bottom if bottom else 0.0


def _text(frame: pd.DataFrame, keys: list[str], styles: dict[str, str]) -> str:
    shown = frame[keys].map(lambda key: printable(str(key)))
    for name, style in styles.items():
        if name in frame and frame[name].notna().any():
            errors = frame.get(f"{name}_mc", np.nan * frame[name])
            shown[name] = [
                ""
                if pd.isna(value)
                else format(value, style) + (f" ({error:.1g})" if error > 0 else "")
                for value, error in zip(frame[name], errors, strict=True)
            ]
    return shown.to_string(index=False)

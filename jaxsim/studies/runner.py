"""Run a plan, and turn what comes back into rows of a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.devices import Work, chunks, map_members
from jaxsim.progress import progress_bar
from jaxsim.studies.plan import Cell, Plan, make_plan
from jaxsim.studies.scoring import MEASURES, against_link
from jaxsim.studies.summary import Study

_HELD_CELLS = 2**24  # Of simulated data, at one time.
_SCORED = 16
BY_COEFFICIENT = ("true", "coef", "std_error", "covered", "rejected")


def simulate(
    design: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    sizes: int | Sequence[int],
    estimators: Any = "sls",
    *,
    width: int | None = None,
    progress: bool | None = None,
    **options: Any,
) -> Study:
    """Run a Monte Carlo study, on every core, device and process there is.

    Every estimator sees the same samples. A replication's data depend only on the design, the
    size, the seed and its number. It computes in JAX's current precision.

    Args:
        design: A `Design`; or any JAX function of `(key, n)` that returns x, y and the true
            coefficients, and optionally cluster labels; or a dict of these by name.
        sizes: Sample sizes.
        estimators: A method's name or a function `f(x, y)`; or a list of these; or a dict by
            name, whose values may also be dicts of `method` and its options.
        width, progress: As for `batch`.
        **options: Any of those below.

    Keyword Args:
        replications: 500 by default.
        seed: 0 by default.
        chart: How coefficients are scaled; "sphere" by default. Signs follow the truth.
        level: The intervals' coverage, 0.95 by default; tests are at one minus this.
        measures: Any of "errors" (the default), "effects" and "bands": whose coverage to record.
    """
    if not isinstance(estimators, Mapping):
        listed = estimators if isinstance(estimators, list | tuple) else [estimators]
        estimators = {_name(entry): entry for entry in listed}
        if len(estimators) < len(listed):
            raise ValueError(
                "Two estimators have the same name. Pass a dict, with a name for each."
            )
    designs = (
        design if isinstance(design, Mapping) else {_name(getattr(design, "link", design)): design}
    )
    plan = make_plan(designs, np.atleast_1d(sizes).tolist(), estimators, **options)
    todo = np.ones((len(plan.cells), plan.replications), bool)
    return Study(
        pd.concat(run(plan, todo, width, progress), ignore_index=True), options.get("chart")
    )


def run(
    plan: Plan, todo: np.ndarray, width: int | None, progress: bool | None
) -> Iterator[pd.DataFrame]:
    """Rows for the replications that `todo` marks in each cell, a few at a time."""
    key, header = jax.random.key(plan.seed), columns(plan)
    with progress_bar("Simulating", int(todo.sum()), progress) as advance:
        for cell, wanted in zip(plan.cells, todo, strict=True):
            shape, left = (cell.n, cell.p), np.flatnonzero(wanted).astype(np.int32)
            held = max(_HELD_CELLS // (cell.n * cell.p), jax.device_count())
            for numbers in np.array_split(left, -(-len(left) // held)) if len(left) else []:
                # Drawn apart from the fit and one by one, so that no width can change a bit.
                draws = map_members(Work(cell.drawer, numbers, key, shape), 1, "", False)
                for chunk in chunks(Work(cell.scorer, draws, cell.arrays, shape), width):
                    rows = _rows(cell, numbers[chunk.members], chunk.results, chunk.seconds)
                    yield rows.reindex(columns=header)
                    advance(len(rows))


def columns(plan: Plan) -> list[str]:
    """The header of the table of replications."""
    p, measures = max(cell.p for cell in plan.cells), plan.cells[0].scorer.measures
    names = ["design", "n", "estimator", "replication", "status", "seconds", "angle"]
    names += [column for measure in measures for column in MEASURES[measure]]
    kinds = BY_COEFFICIENT if measures else BY_COEFFICIENT[:2]
    return names + [f"{kind}_{k + 1}" for kind in kinds for k in range(p)]


def _rows(cell: Cell, numbers: np.ndarray, results: dict[str, Any], seconds: float) -> pd.DataFrame:
    parts = {name: results.pop(name) for name in list(results) if name.startswith("_")}
    if parts:
        rows = np.resize(np.arange(len(numbers)), len(numbers) + -len(numbers) % _SCORED)
        scores = against_link(cell.drawer.design, jax.tree.map(lambda a: a[rows], parts))
        results |= {name: np.asarray(value)[: len(numbers)] for name, value in scores.items()}
    table = {"design": cell.design, "n": cell.n, "estimator": cell.estimator}
    table |= {"replication": numbers.astype(int), "seconds": seconds / len(numbers)}
    table["status"] = results.pop("status").astype(int)
    for name, values in results.items():
        values = values.astype(float)
        table |= (
            {name: values}
            if values.ndim == 1
            else {f"{name}_{k + 1}": v for k, v in enumerate(values.T)}
        )
    return pd.DataFrame(table)


def _name(entry: Any) -> str:
    if isinstance(entry, Mapping):
        return ", ".join(f"{v}" if k == "method" else f"{k}={v}" for k, v in entry.items())
    function = getattr(entry, "func", entry)  # That of a partial.
    return (
        entry
        if isinstance(entry, str)
        else getattr(function, "__name__", "own").strip("<>_") or "own"
    )

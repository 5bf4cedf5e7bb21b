"""Run a plan, and turn what comes back into rows of a table."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxsim.core.devices import Work, chunks, map_members
from jaxsim.core.progress import progress_bar
from jaxsim.studies.plan import Cell, Plan, make_plan
from jaxsim.studies.scoring import MEASURES, VERDICT, against_link
from jaxsim.studies.summary import Study
from jaxsim.studies.tracing import Tracer

_HELD_CELLS = 2**24  # Of simulated data, at one time.
_SCORED = 16
BY_COEFFICIENT = ("true", "coef", "std_error", "covered", "rejected")


def simulate(
    design: Callable[..., Any] | Mapping[str, Callable[..., Any]],
    sizes: int | Sequence[int],
    estimators: Any = "sls",
    *,
    replications: int = 500,
    seed: int = 0,
    chart: str = "sphere",
    level: float = 0.95,
    measures: Sequence[str] = ("errors",),
    width: int | None = None,
    progress: bool | None = None,
) -> Study:
    """Run a Monte Carlo study, on every core, device and process there is.

    Every estimator sees the same samples. A replication's data depend only on the design, the size,
    the seed and its number. It computes in JAX's current precision.

    Args:
        design: A `Design`; or any JAX function of `(key, n)` that returns x, y and the true
            coefficients, and optionally cluster labels and linear coefficients; or a dict of
            these by name.
        sizes: Sample sizes.
        estimators: A method's or a test's name, or a function `f(x, y)`; or a list of these; or a
            dict by name, whose values may also be dicts of `method` and its options. Whatever
            returns a `p_value` is scored as a test.
        replications: How many samples for each design and size.
        seed: From which they all follow.
        chart: How coefficients are scaled. Signs follow the truth.
        level: The intervals' coverage; tests are at one minus this.
        measures: Any of "errors", "effects" and "bands": whose coverage to record.
        width, progress: As for `batch`.

    Returns:
        A `Study`.

    Example:
        >>> study = jaxsim.simulate(jaxsim.Design(link="sin", p=3), 400, replications=4)
        >>> len(study.replications)
        4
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
    plan = make_plan(
        designs,
        np.atleast_1d(sizes).tolist(),
        estimators,
        replications=replications,
        seed=seed,
        chart=chart,
        level=level,
        measures=measures,
    )
    todo = np.ones((len(plan.cells), plan.replications), bool)
    return Study(pd.concat(run(plan, todo, width, progress), ignore_index=True), chart)


def run(
    plan: Plan, todo: np.ndarray, width: int | None, progress: bool | None
) -> Iterator[pd.DataFrame]:
    """Rows for the replications that `todo` marks in each cell, a few at a time."""
    key, header, trace = jax.random.key(plan.seed), columns(plan), Tracer()
    with progress_bar("Simulating", int(todo.sum()), progress) as advance:
        for cell, wanted in zip(plan.cells, todo, strict=True):
            shape, left = (cell.n, cell.p), np.flatnonzero(wanted).astype(np.int32)
            score_fn = jax.jit(partial(against_link, cell.drawer.design))
            held = max(_HELD_CELLS // (cell.n * cell.p), jax.device_count())
            for numbers in np.array_split(left, -(-len(left) // held)) if len(left) else []:
                # Drawn apart from the fit and one by one, so that no width can change a bit.
                draws = map_members(trace(Work(cell.drawer, numbers, key, shape)), 1, "", False)
                for chunk in chunks(trace(Work(cell.scorer, draws, cell.arrays, shape)), width):
                    results = _with_link_scores(chunk.results, score_fn)
                    rows = _rows(cell, numbers[chunk.members], results, chunk.seconds)
                    yield rows.reindex(columns=header)
                    advance(len(rows))


def columns(plan: Plan) -> list[str]:
    """The header of the table of replications."""
    p = max(cell.scores["coef"].size if "coef" in cell.scores else 0 for cell in plan.cells)
    measures = plan.cells[0].scorer.measures
    names = ["design", "n", "estimator", "replication", "status", "seconds", *["angle"] * (p > 0)]
    names += VERDICT * any("p_value" in cell.scores for cell in plan.cells)
    names += [column for measure in measures for column in MEASURES[measure]]
    names += ["recovered"] * any("recovered" in cell.scores for cell in plan.cells)
    kinds = BY_COEFFICIENT if measures else BY_COEFFICIENT[:2]
    return names + [f"{kind}_{k + 1}" for kind in kinds for k in range(p)]


def _with_link_scores(results: dict[str, Any], score_fn: Callable[[Any], Any]) -> dict[str, Any]:
    parts, count = {k: results.pop(k) for k in list(results) if k[0] == "_"}, len(results["status"])
    if not parts:
        return results
    rows = np.arange(count + -count % _SCORED) % count  # Few sizes, so few compilations.
    scores = score_fn(jax.tree.map(lambda a: a[rows], parts))
    return results | {name: np.asarray(value)[:count] for name, value in scores.items()}


def _rows(cell: Cell, numbers: np.ndarray, results: dict[str, Any], seconds: float) -> pd.DataFrame:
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

"""A study's cells, checked before any work starts."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxsim import charts
from jaxsim.core.arrays import check_choice, check_count
from jaxsim.inference.distributions import check_level
from jaxsim.studies.batches import Estimator, is_hashable, with_static_columns
from jaxsim.studies.designs import Design
from jaxsim.studies.scoring import MEASURES, Drawer, Scorer

MAX_REPLICATIONS = 10**7
MAX_ROWS = 10**8


class Cell(NamedTuple):
    """One estimator on one design at one size."""

    design: str
    n: int
    estimator: str
    p: int
    drawer: Drawer
    scorer: Scorer
    arrays: dict[str, Any]  # The estimator's options that are arrays.
    scores: dict[str, Any]  # The shapes of what it records.


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a study will run."""

    cells: list[Cell]
    replications: int
    seed: int


def make_plan(
    designs: Mapping[str, Callable[..., Any]],
    sizes: Sequence[int],
    estimators: Mapping[str, Any],
    *,
    replications: int = 500,
    seed: int = 0,
    chart: str = "sphere",
    level: float = 0.95,
    measures: Sequence[str] = ("errors",),
    only: Mapping[str, Sequence[str]] | None = None,
) -> Plan:
    """Check a study, and trace each cell once so that a mistake in any shows at the start.

    `only` maps a design's name to the estimators that it is for, if not all.
    """
    check_count("replications", replications, 2, MAX_REPLICATIONS)
    check_count("seed", seed, 0, 2**32 - 1)
    check_choice("chart", chart, charts.CHARTS)
    check_level(level)
    only = only or {}
    lists: list[tuple[str, Any]] = [
        ("sizes", sizes),
        ("measures", measures),
        *(("estimators", v) for v in only.values()),
    ]
    for name, values in lists:
        if np.ndim(values) != 1 or len(set(map(str, values))) != len(values):
            raise ValueError(f"`{name}` must be a list without repeats, but is {values!r}.")
    for measure in measures:
        check_choice("measures", measure, MEASURES)
    for n in sizes:
        check_count("sizes", n, 5, MAX_ROWS)
    if not (len(designs) and len(sizes) and len(estimators)):
        raise ValueError("A study needs at least one design, one size and one estimator.")
    for name in (*designs, *estimators):
        # A spreadsheet would run a name such as "=A1" as a formula.
        if not (isinstance(name, str) and name[:1].isalnum() and name.isprintable()):
            raise ValueError(
                f"A name must be plain text that starts with a letter or digit, not {name!r}."
            )
    measures = tuple(sorted({*measures, *["errors"] * bool(measures)}))

    cells, traced = [], {}
    for label, design in designs.items():
        if not callable(design):
            raise TypeError(f"Design {label!r} must be a Design or a function of (key, n).")
        if len(measures) > 1 and not isinstance(design, Design):
            raise ValueError(
                "Effects and bands are scored by the true link, so they need a Design."
            )
        for n in sizes:
            drawer = Drawer(design, int(n))
            draw = jax.eval_shape(drawer, 0, jax.random.key(0))
            if chart == "first" and (getattr(design, "coef", None) or [1])[0] == 0:
                raise ValueError(f"Design {label!r} has a first coefficient of 0: change `chart`.")
            for name in only.get(label, estimators):
                check_choice("estimators", name, estimators)
                try:
                    estimator, arrays = _as_estimator(name, estimators[name])
                    scorer = Scorer(estimator, chart, float(level), measures)
                    if (
                        signature := (name, draw.x.shape[1], jax.tree.structure(draw))
                    ) not in traced:
                        traced[signature] = jax.eval_shape(scorer, draw, arrays)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"Estimator {name!r}: {error}") from error
                cells.append(
                    Cell(
                        label,
                        int(n),
                        name,
                        draw.x.shape[1],
                        drawer,
                        scorer,
                        arrays,
                        traced[signature],
                    )
                )
    for name in estimators.keys() - {cell.estimator for cell in cells}:
        raise ValueError(f"No design lists the estimator {name!r}. List it, or remove it.")
    return Plan(cells, int(replications), int(seed))


def _as_estimator(name: str, entry: Any) -> tuple[Estimator, dict[str, Any]]:
    """From a name, a function, or a dict of `method` and its options; by default, its `name`."""
    options = dict(entry) if isinstance(entry, Mapping) else {"method": entry}
    method = options.pop("method", "m_estimate" if "family" in options else name)
    if "chart" in options:
        raise ValueError("`chart` is set for the whole study, so that estimators can be compared.")
    options = with_static_columns(options)
    arrays = {k: np.asarray(options.pop(k)) for k in list(options) if not is_hashable(options[k])}
    if isinstance(options.get("key"), int):
        arrays["key"] = jax.random.key(options.pop("key"))  # type: ignore[assignment]
    return Estimator.of(method, options), arrays

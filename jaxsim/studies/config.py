"""A study as a TOML file."""

import dataclasses
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jaxsim.core.arrays import check_choice
from jaxsim.core.text import suggestion
from jaxsim.studies.designs import Design
from jaxsim.studies.plan import Plan, make_plan

_OPTIONS = ("replications", "seed", "chart", "level", "measures")
_REQUIRED = ("sizes", "designs", "estimators")
_NAMED = ["response", "link", "covariates", "p", "correlation", "noise", "spread", "clusters"]
_NAMED += ["departure", "strength"]
_FIELDS = [field.name for field in dataclasses.fields(Design)]


def read_config(path: Path) -> dict[str, Any]:
    """Parse the file, and check its top level."""
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path} is not a TOML file in UTF-8: {error}") from error
    _check_table("the top level", config, [*_OPTIONS, *_REQUIRED, "defaults", "precision"])
    for key in _REQUIRED:
        if key not in config:
            raise ValueError(f"{path} has no `{key}`. Put top-level keys above the first [table].")
    check_choice("precision", config.get("precision", "float64"), ("float32", "float64"))
    return config


def is_float64(config: dict[str, Any]) -> bool:
    """Whether the study is to run with 64-bit floats."""
    return bool(config.get("precision", "float64") == "float64")


def plan_of(config: dict[str, Any]) -> Plan:
    """Check the rest, under the study's precision."""
    defaults, estimators, tables = (
        config.get("defaults", {}),
        config["estimators"],
        config["designs"],
    )
    _check_table("[defaults]", defaults, _FIELDS)
    if isinstance(estimators, list) and all(isinstance(name, str) for name in estimators):
        estimators = dict(zip(estimators, estimators, strict=True))
    if not isinstance(estimators, dict) or not isinstance(tables, list):
        raise ValueError(
            "Write each design under [[designs]], each estimator under [estimators.NAME]."
        )
    designs, only = {}, {}
    for number, table in enumerate(tables, 1):
        _check_table(f"design {number}", table, [*_FIELDS, "name", "estimators"])
        own = {key: value for key, value in table.items() if key in _FIELDS}
        name = str(table.get("name", _describe(own) or "design"))
        if name in designs:
            raise ValueError(f"Two designs are called {name!r}. Give each its own `name`.")
        if "link" not in defaults | own:
            raise ValueError(f"Design {number} has no `link`.")
        try:
            designs[name] = Design(**defaults | own)
        except ValueError as error:
            raise ValueError(f"Design {number}: {error}") from error
        if "estimators" in table:
            if not isinstance(table["estimators"], list) or not table["estimators"]:
                raise ValueError(f"Design {number}: `estimators` must be a list of names.")
            only[name] = table["estimators"]
    options = {key: config[key] for key in _OPTIONS if key in config}
    return make_plan(designs, config["sizes"], estimators, only=only, **options)


def _check_table(where: str, table: Any, known: Iterable[str]) -> None:
    if not isinstance(table, dict):
        raise ValueError(f"Expected a table of keys for {where}, but found {table!r}.")
    for key in sorted(table.keys() - set(known)):
        raise ValueError(f"Unknown key {key!r} in {where}. {suggestion(key, known)}")


def _describe(table: dict[str, Any]) -> str:
    return ", ".join(
        v if isinstance(v, str) else f"{k} {v}" for k in _NAMED if (v := table.get(k)) is not None
    )

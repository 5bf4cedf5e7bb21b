"""Every public feature through each interface: first call, warm call and memory. Linux only.

A first call follows `jax.clear_caches()`. Memory is how far the process's peak rose above where it
stood, during a warm call; for the command line, the whole process's peak.
"""

import argparse
import ctypes
import io
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from designs import draw
from methods import once
from processes import run

import jaxsim
from jaxsim.estimators.registry import METHODS
from jaxsim.sklearn import SingleIndexClassifier, SingleIndexRegressor

SMALL, LARGE, FEWER = 500, 30_000, 1500
SLOW = ["uade", "dwade", "horowitz_hardle", "cylinder_estimate", "max_rank_correlation"]
SLOW += ["fan_li", "cylinder"]
LEARNERS = ("sls", "klein_spady", "plsim", "mave")
TESTS = ("stute_zhu", "fan_li", "cylinder", "link", "dimension")
Calls = dict[str, Callable[[], Any]]


class Data(NamedTuple):
    """One sample in each interface's form."""

    x: np.ndarray
    y: np.ndarray
    frame: pd.DataFrame


def data_for(name: str, n: int) -> Data:
    """A rising, bent link, which every method can find; p = 5."""
    link, response = {
        "klein_spady": ("cloglog", "bernoulli"),
        "m_estimate": ("saturating", "poisson"),
    }.get(name, ("convex", "gaussian"))
    x, y, *_ = draw(7, n, 5, link, response=response, noise=0.3)
    return Data(x, y, pd.DataFrame(x).add_prefix("x").assign(y=y))


def estimator_calls(name: str, data: Data) -> Calls:
    """A fit through each interface in Python."""
    (x, y, frame), options = data, {"family": "poisson"} if name == "m_estimate" else {}
    linear = {"linear": (4,)} if name == "plsim" else {}
    formula = "y ~ ." + " | x4" * bool(linear)

    def with_errors() -> Any:
        return jaxsim.covariance(core(), x, y)

    core = partial(METHODS[name].fit_fn, x, y, **options, **linear)
    learner = SingleIndexClassifier if name == "klein_spady" else SingleIndexRegressor
    calls: Calls = {
        "core": core,
        "core, with errors": with_errors,
        "data frame": partial(jaxsim.fit, formula, frame, method=name, **options),
    }
    if name not in LEARNERS and len(y) not in (LARGE, FEWER):
        del calls["data frame"]  # Its compilations would take half of the whole run.
    if name in LEARNERS:
        calls["scikit-learn"] = lambda: learner(name, options=options | linear).fit(x, y).coef_
    return calls


@cache
def fitted(method: str, n: int) -> tuple[Any, Any]:
    """In the core and from a data frame."""
    x, y, frame = data_for(method, n)
    return METHODS[method].fit_fn(x, y), jaxsim.fit("y ~ .", frame, method=method)


def later_calls(name: str, data: Data) -> Calls:
    """What follows an `sls` fit, or an `sml` one."""
    (x, y, frame), method = data, "sml" if name.startswith("conditional") else "sls"
    fit, results = fitted(method, len(y))
    if name in TESTS:
        core = partial(getattr(jaxsim, f"{name}_test"), x, y, fit=fit)
        return {"core": core, "data frame": partial(results.test, name)}
    if name == "plot":
        return {"data frame": lambda: results.plot().savefig(io.BytesIO())}
    levels, few = [0.1, 0.5, 0.9], {"draws": 20, "progress": False}
    arguments: dict[str, tuple[Any, Any]] = {
        "wald_test": ([np.eye(5)[0]], ["x0"]),
        "conditional_density": ([levels], [levels]),
        "conditional_quantiles": ([levels], [levels]),
    }
    (own, named), options = arguments.get(name, ([], [])), few if name == "bootstrap" else {}
    calls: Calls = {"core": partial(getattr(jaxsim, name), fit, x, y, *own, **options)}
    if callable(getattr(results, name, None)):
        calls["data frame"] = partial(getattr(results, name), *named, **options)
    if name == "predict":
        calls["core"] = partial(jaxsim.predict, fit, x, y, at=x)
        calls["data frame"] = partial(results.predict, frame)
        calls["scikit-learn"] = partial(SingleIndexRegressor().fit(x, y).predict, x)
    return calls


def part_calls(name: str, data: Data) -> Calls:
    """The smoother, the criteria's gradients, and many fits."""
    (x, y, frame), coef, h = data, np.ones(5), 0.1
    stack = x.reshape(-1, 250, 5), y.reshape(-1, 250)
    design, groups = jaxsim.Design(link="convex", p=5), frame.assign(g=frame.index // 2500)
    arguments = {
        "sls_criterion": (coef, h, x, y),
        "m_criterion": (coef, h, x, np.abs(y), "poisson"),
        "sml_criterion": (coef, h, h, x, y),
        "plsim_criterion": (coef, coef, h, x, y),
    }
    if name in arguments:
        return {"core, gradient": partial(jax.grad(getattr(jaxsim, name)), *arguments[name])}
    return {
        "smooth": {"core": partial(jaxsim.smooth, x @ coef, y, h)},
        "batch": {
            "core": partial(jaxsim.batch, "sls", *stack),
            "data frame": partial(jaxsim.fit, "y ~ .", groups, by="g"),
        },
        "simulate": {"core": partial(jaxsim.simulate, design, 250, replications=len(stack[1]))},
    }[name]


LATER = ["predict", "covariance", "influence", "wald_test", "link_bands", "marginal_effects"]
LATER += ["bootstrap", "conditional_density", "conditional_quantiles", *TESTS, "plot"]
PARTS = ["smooth", *(f"{k}_criterion" for k in ("sls", "m", "sml", "plsim")), "batch", "simulate"]
FEATURES = dict.fromkeys(METHODS, estimator_calls) | dict.fromkeys(LATER, later_calls)
FEATURES |= dict.fromkeys(PARTS, part_calls)
COMMANDS = {
    "sls": [],
    "sls, Parquet": [],
    "predict": ["--predict", "{data}", "--output", "{folder}/out.csv", "--overwrite"],
    "marginal_effects": ["--effects"],
    "stute_zhu": ["--test", "stute_zhu"],
    "plot": ["--plot", "{folder}/out.png", "--overwrite"],
}


def warm(call: Callable[[], Any]) -> tuple[float, float]:
    """The least seconds of a few calls, and the megabytes that one added."""

    def megabytes(field: str) -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e3

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, first = megabytes("VmRSS"), once(call, ())
    added = megabytes("VmHWM") - before
    return min([first] + [once(call, ()) for _ in range(int(min(0.7 / first, 8)))]), added


def python_rows(name: str) -> Iterator[tuple[Any, ...]]:
    """One for each interface: the size, first seconds, three warm ones, and two of memory."""
    large, firsts, runs = FEWER if name in SLOW else LARGE, {}, []
    for n in (SMALL, large, 10 * large):
        runs.append({})
        for interface, call in FEATURES[name](name, data_for(name, n)).items():
            follows = interface == "core, with errors"
            if interface not in firsts and not follows:
                jax.clear_caches()
            firsts.setdefault(interface, once(call, ()) + follows * firsts.get("core", 0))
            runs[-1][interface] = warm(call)
    for interface, first in firsts.items():
        times, memory = zip(*(found.get(interface, (None, None)) for found in runs), strict=True)
        yield name, interface, large, first, times, memory[1:]


def command_row(name: str, folder: Path) -> tuple[Any, ...]:
    """Likewise for whole processes: with an empty cache, and then with a full one."""
    runs, firsts = [], []
    for n in (SMALL, LARGE, 10 * LARGE):
        frame, is_parquet = data_for(name, n).frame, "Parquet" in name
        path = folder / ("data.parquet" if is_parquet else "data.csv")
        frame.to_parquet(path) if is_parquet else frame.to_csv(
            path, index=False, float_format="%.6f"
        )
        more = [word.format(data=path, folder=folder) for word in COMMANDS[name]]
        job = partial(run, "-m", "jaxsim", "fit", str(path), "y ~ .", *more, cache=folder / name)
        firsts.append(job()[0])
        runs.append(job())
    times, memory = zip(*runs, strict=True)
    return name, "command line", LARGE, firsts[0], times, [1e3 * size for size in memory[1:]]


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", nargs="*", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--commands", nargs="*", choices=COMMANDS, default=list(COMMANDS))
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore", jaxsim.FitWarning)

    def show(name: str, interface: str, n: int, first: float, times: Any, memory: Any) -> None:
        cells = ["" if t is None else f"{1e3 * t:,.{int(t < 0.01)}f}" for t in times]
        cells += ["" if m is None else f"{m:,.0f}" for m in memory]
        print(
            f"| `{name}` | {interface} | {n:,} | {first:.1f} |", " | ".join(cells), "|", flush=True
        )

    print(f"| Feature | Interface | N | First, s | {SMALL} rows, ms | N, ms | 10N, ms |", end="")
    print(" N, MB | 10N, MB |\n" + "|---" * 9 + "|")
    for name in arguments.features:
        for row in python_rows(name):
            show(*row)
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.commands:
            show(*command_row(name, Path(folder)))


if __name__ == "__main__":
    main()

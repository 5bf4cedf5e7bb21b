"""Warm times of every estimator, and of the calls after a fit, beside `sls` on the same data."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from designs import Draw, draw
from formulaic import model_matrix
from peers import run_peer

import jaxsim

POSITIVE = ("poisson", "negative_binomial", "gamma", "inverse_gaussian")
# Each estimator, with the link and the response that it is timed on.
ESTIMATORS: dict[str, tuple[Callable[..., Any], str, str]] = {
    "klein_spady": (jaxsim.klein_spady, "cloglog", "bernoulli"),
    **{f: (partial(jaxsim.m_estimate, family=f), "saturating", f) for f in POSITIVE},
    "efficient_sls": (jaxsim.efficient_sls, "wave", "gaussian"),
    "sml": (jaxsim.sml, "wave", "gaussian"),
}
AFTER = ("covariance", "marginal_effects", "link_bands")
SML_ROWS = 10**5


def once(function: Callable[..., Any], arguments: tuple[Any, ...]) -> float:
    """The seconds that one call takes."""
    began = time.perf_counter()
    jax.block_until_ready(function(*arguments))
    return time.perf_counter() - began


def seconds(function: Callable[..., Any], arguments: tuple[Any, ...], repeats: int = 5) -> float:
    """The median time of warm calls."""
    return float(np.median([once(function, arguments) for _ in range(1 + repeats)][1:]))


def beside_sls(name: str, n: int) -> tuple[float, float, float]:
    """A call's warm time, that of `sls`, and the call's first time."""
    function, link, response = ESTIMATORS.get(
        name, (getattr(jaxsim, name, None), "wave", "gaussian")
    )
    count = 21 if n <= 10**4 else 3
    samples = [draw(r, n, 5, link, response=response)[:2] for r in range(count)]
    jaxsim.sls(*samples[0])
    arguments = [(jaxsim.sls(*s), *s) for s in samples] if name in AFTER else samples
    first = once(function, arguments[0])
    # In turns, so that a slow spell of the machine falls on both.
    pairs = [
        (once(function, a), once(jaxsim.sls, s)) for a, s in zip(arguments, samples, strict=True)
    ]
    return *np.median(pairs, axis=0), first


def against_np(label: str, peer: str, sample: Draw, call: Callable[[], Any]) -> None:
    """Print one line: a warm call beside one fit by np."""
    ours, theirs = seconds(call, ()), run_peer(peer, [sample])
    ratio = f"np takes {theirs[0][0]:.1f} s, {theirs[0][0] / ours:,.0f}×" if theirs else "no np"
    print(f"{label}: {1e3 * ours:,.1f} ms; {ratio}", flush=True)


def main() -> None:
    """Print a Markdown table of milliseconds and ratios, then the comparisons with np."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="*", type=int, default=[500, 10**4, 10**6])
    parser.add_argument("--calls", nargs="*", default=[*ESTIMATORS, *AFTER])
    parser.add_argument("--np", nargs=2, metavar=("CSV", "FORMULA"), help="Binary data for np.")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)

    print("| Call |", *(f"n = {n:,} |" for n in arguments.sizes), "First call, s |")
    print("|---" * (2 + len(arguments.sizes)) + "|")
    for name in arguments.calls:
        sizes = [min(n, SML_ROWS) if name == "sml" else n for n in arguments.sizes]
        runs = [beside_sls(name, n) for n in sizes]
        cells = [f"{1e3 * t:,.{int(t < 0.1)}f} (**{t / base:.1f}×**) |" for t, base, _ in runs]
        print(f"| `{name}` |", *cells, f"{runs[0][2]:.1f} |", flush=True)

    if arguments.np:
        y, x = model_matrix(arguments.np[1], pd.read_csv(arguments.np[0]), output="numpy")
        real = Draw(np.array(x[:, 1:], float), np.array(y[:, -1], float), np.ones(1))
        against_np("klein_spady", "np_binary", real, partial(jaxsim.klein_spady, *real[:2]))
        sample = draw(0, 500, 5, "wave")
        refits = partial(jaxsim.bootstrap, jaxsim.sls(*sample[:2]), *sample[:2], draws=999)
        against_np("999 bootstrap refits at n = 500", "np", sample, refits)


if __name__ == "__main__":
    main()

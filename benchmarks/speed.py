"""Seconds for a warm default fit, beside whichever R peers are installed.

Each figure is a median over fresh samples of y = sin(2u) + noise, the same for every method.
jaxsim's times start from NumPy arrays or a frame; R's leave out reading the data.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd
from designs import Draw, angle, draw
from peers import run_peer

import jaxsim

# The largest n·p that each peer is asked to fit, and up to which it fits more than once.
PEERS = {"ppr": (5e6, 5e6), "fk_ppr": (5e6, 5e4), "np": (2500, 2500)}


def core(sample: Draw, x64: bool) -> Callable[[], Any]:
    """The estimator alone."""

    def call() -> Any:
        with jax.enable_x64(x64):
            return np.asarray(jaxsim.sls(sample.x, sample.y).coef)

    return call


def from_frame(sample: Draw) -> Callable[[], Any]:
    """Formula, validation, fit, standard errors and the linear model's error."""
    frame = pd.DataFrame(sample.x).add_prefix("x").assign(y=sample.y)
    return lambda: jaxsim.fit("y ~ .", frame).coef.to_numpy()


def timed(calls: list[Callable[[], Any]]) -> tuple[np.ndarray, np.ndarray]:
    """Seconds and result of each call, after one to compile."""
    calls[0]()
    seconds, results = [], []
    for call in calls:
        began = time.perf_counter()
        results.append(call())
        seconds.append(time.perf_counter() - began)
    return np.array(seconds), np.array(results)


def main() -> None:
    """Print a Markdown table: milliseconds, the ratio to float64 `sls`, and the median angle."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[500, 10**4, 10**5, 10**6])
    parser.add_argument("--p", type=int, default=5)
    parser.add_argument("--noise", type=float, default=0.3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    arguments = parser.parse_args()

    print("| n | `sls` | `sls`, float32 | `jaxsim.fit` |", *(f"{p} |" for p in arguments.peers))
    print("|---" * (4 + len(arguments.peers)) + "|")
    for n in arguments.sizes:
        count, cells = 21 if n <= 10**4 else 5 if n <= 10**5 else 3, []
        samples = [draw(r, n, arguments.p, "wave", noise=arguments.noise) for r in range(count)]
        runs = [timed([core(s, x64) for s in samples]) for x64 in (True, False)]
        runs.append(timed([from_frame(s) for s in samples]))
        base = np.median(runs[0][0])
        for peer in arguments.peers:
            most, repeated = PEERS[peer]
            some = samples[: 3 if peer == "np" else count if n * arguments.p <= repeated else 1]
            runs.append(run_peer(peer, some) if n * arguments.p <= most else None)
        for number, run in enumerate(runs):
            if run is None:
                cells.append("")
                continue
            seconds = np.median(run[0])
            error = np.median(angle(run[1], np.array([s.coef for s in samples[: len(run[1])]])))
            ratio = f", **{seconds / base:,.1f}×**" if number > 2 else ""
            shown = f" ({error:.2f}°)" if number not in (1, 2) else ""
            cells.append(f"{1e3 * seconds:,.{int(seconds < 0.1)}f}{ratio}{shown}")
        print(f"| {n:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

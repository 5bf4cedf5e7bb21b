"""Whole processes, on Linux: the command line's first use, and peak memory on a million rows."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from designs import draw

ROUNDS = 5
MILLION = (
    "import jax, jaxsim, designs; jax.config.update('jax_enable_x64', True);"
    "x, y, *_ = designs.draw(0, 10**6, 5, 'wave');"
    "jax.block_until_ready(jaxsim.covariance(jaxsim.sls(x, y), x, y))"
)


def run(*arguments: str, cache: Path) -> tuple[float, float]:
    """Seconds and peak gigabytes of one Python process."""
    began = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *arguments],
        env={**os.environ, "XDG_CACHE_HOME": str(cache)},
        cwd=Path(__file__).parent,
        stdout=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed.")
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


def command(folder: Path, n: int) -> list[str]:
    """Write a file of n rows, and give the arguments that fit it."""
    x, y, *_ = draw(n, n, 5, "wave")
    path = folder / f"{n}.csv"
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(path, index=False, float_format="%.6f")
    return ["-m", "jaxsim", "fit", str(path), "y ~ ."]


def main() -> None:
    """Print medians over interleaved rounds, then the peaks."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = {
            "`import jax, optax, pandas`": ["-c", "import jax, optax, pandas"],
            "500 rows, cold cache": command(folder, 500),
            "500 rows, warm cache": command(folder, 500),
            "493 rows, same cache": command(folder, 493),
            "517 rows, same cache": command(folder, 517),
        }
        seconds = np.median(
            [[run(*job, cache=folder / str(r))[0] for job in jobs.values()] for r in range(ROUNDS)],
            axis=0,
        )
        print("| Process | Seconds | Over the import |\n|---|---|---|")
        for label, taken in zip(jobs, seconds, strict=True):
            print(f"| {label} | {taken:.2f} | {taken / seconds[0]:.2f} |")

        big = command(folder, 10**6)
        print("\n| A million rows | Seconds | Peak GB |\n|---|---|---|")
        for label, job in [
            ("`sls` and `covariance`, float64, with compilation", ["-c", MILLION]),
            ("`jaxsim fit`, cold cache", big),
            ("`jaxsim fit`, warm cache", big),
        ]:
            print("| {} | {:.1f} | {:.2f} |".format(label, *run(*job, cache=folder)))


if __name__ == "__main__":
    main()

"""The direct estimators, beside R's MAVE, statsmodels and NumPy."""

import argparse
import subprocess
import sys
from functools import partial

import jax
import numpy as np
from designs import angle, draw
from methods import seconds
from peers import run_peer
from scipy.special import eval_genlaguerre

import jaxsim

# Link, covariates and p.
MAVE_DESIGNS = [
    ("monotone", "normal", 5),
    ("monotone", "skewed", 10),
    ("square", "normal", 10),
    ("square", "skewed", 5),
    ("bump", "normal", 5),
    ("step", "uniform", 5),
    ("wave", "normal", 10),
    ("exponential", "heavy", 5),
]


def numpy_dwade(x: np.ndarray, y: np.ndarray, bandwidth: float, block: int = 256) -> np.ndarray:
    """The same estimate at order 4 by blocked matrix products, given the bandwidth."""
    (n, p), whitener = x.shape, np.linalg.inv(np.linalg.cholesky(np.cov(x.T, bias=True))).T
    z = (x - x.mean(0)) @ whitener
    t, columns, pulls = z / (2**0.5 * bandwidth), np.column_stack([np.ones(n), z]), np.empty((n, p))
    squares, top = (t**2).sum(1), eval_genlaguerre(1, p / 2 + 1, 0)
    for first in range(0, n, block):
        rows = np.arange(first, min(first + block, n))
        s = squares[rows, None] + squares - 2 * t[rows] @ t.T
        kernel = np.exp(-s) * (top - s)
        kernel[rows - first, rows] = 0
        sums = kernel @ columns
        pulls[rows] = sums[:, 1:] - sums[:, :1] * z[rows]
    return whitener @ np.linalg.solve(pulls.T @ z, y @ pulls)


def report(label: str, ours: float, peer: str, theirs: float) -> None:
    """Print one row."""
    print(
        f"| {label} | {1e3 * ours:,.0f} | {peer} | {1e3 * theirs:,.0f} | **{theirs / ours:.1f}×** |"
    )


def speed() -> None:
    """Warm milliseconds beside each peer's, on the same samples."""
    from statsmodels.regression.dimred import PHD, SlicedInverseReg

    print("| Call | ms | Peer | ms | Ratio |\n" + "|---" * 5 + "|")
    for n in (2000, 10_000):
        samples = [draw(number, n, 5, "wave") for number in range(3 if n < 10_000 else 1)]
        ours = np.median([seconds(jaxsim.mave, sample[:2]) for sample in samples])
        if run := run_peer("mave", samples):
            report(f"`mave`, n = {n:,}", ours, "R MAVE", np.median(run[0]))
    x, y = draw(0, 10**6, 5, "exponential")[:2]
    for label, ours, peer in (
        ("`sir`", jaxsim.sir, lambda: SlicedInverseReg(y, x).fit(slice_n=10**5)),
        ("`phd`", jaxsim.phd, lambda: PHD(y, x).fit(resid=True)),
        ("`phd`, response", partial(jaxsim.phd, residual=False), lambda: PHD(y, x).fit()),
    ):
        report(f"{label}, n = 1,000,000", seconds(ours, (x, y)), "statsmodels", seconds(peer, ()))
    x, y = draw(0, 20_000, 5, "monotone")[:2]
    fit = jaxsim.dwade(x, y)
    twin = partial(numpy_dwade, bandwidth=float(fit.relative_bandwidth))
    report(
        "`dwade`, n = 20,000", seconds(jaxsim.dwade, (x, y), 3), "NumPy", seconds(twin, (x, y), 3)
    )
    print(
        f"\nThe two directions differ by {angle(np.asarray(fit.coef), twin(x, y)):.1g}°.",
        flush=True,
    )
    subprocess.run([sys.executable, __file__, "memory"], check=True)


def memory() -> None:
    """The whole process's peak, for `dwade` and its covariance."""
    x, y = draw(0, 20_000, 5, "monotone")[:2]
    jax.block_until_ready(jaxsim.covariance(jaxsim.dwade(x, y), x, y))
    with open("/proc/self/status") as status:  # `ru_maxrss` would include a parent's.
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(f"`dwade` and its covariance at n = 20,000 peak at {peak / 1e6:.2f} GB.")


def accuracy(count: int = 100) -> None:
    """Median degrees off at n = 400, beside R MAVE's on the same samples."""
    print("| Design | `mave` | R MAVE | Ratio |\n" + "|---" * 4 + "|")
    for link, covariates, p in MAVE_DESIGNS:
        samples = [draw(number, 400, p, link, covariates=covariates) for number in range(count)]
        truth, run = np.array([s.coef for s in samples]), run_peer("mave", samples)
        ours = np.median(angle(np.array([jaxsim.mave(*s[:2]).coef for s in samples]), truth))
        theirs = np.median(angle(run[1], truth)) if run else np.nan
        print(
            f"| {link}, {covariates}, p = {p} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (speed, memory, accuracy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    jax.config.update("jax_enable_x64", True)
    tables[parser.parse_args().table]()

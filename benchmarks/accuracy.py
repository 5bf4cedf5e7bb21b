"""A finished study's median angles, over those of least squares with the link known.

The R peers run on its first samples. Each cell also gives the share more than 15° off.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from designs import Design, Draw, angle, redraw
from peers import run_peer
from scipy.optimize import least_squares

from jaxsim.studies.config import plan_of


@partial(jax.jit, static_argnums=0)
def residuals(design: Design, coef: jax.Array, sample: Draw) -> jax.Array:
    """Under the true link."""
    return design.link_fn(sample.x @ coef) - sample.y


def known_link(design: Design, sample: Draw) -> np.ndarray:
    """Nonlinear least squares over all p coefficients, started at the truth."""
    fit = least_squares(
        lambda b: np.asarray(residuals(design, b, sample)), sample.coef, method="lm"
    )
    return np.asarray(fit.x)


def main() -> None:
    """Print the table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="Written by `jaxsim simulate`.")
    parser.add_argument("--peers", nargs="*", default=["ppr", "mave"])
    parser.add_argument("--peer-samples", type=int, default=60)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    plan = plan_of(json.loads((arguments.folder / "study.json").read_text())["study"])
    rows = pd.read_csv(arguments.folder / "replications.csv")

    methods = [*rows.estimator.unique(), *arguments.peers]
    print("| design | known link |", " | ".join(methods), "|\n" + "|---" * (2 + len(methods)) + "|")
    ratios = []
    for name, drawer in {cell.design: cell.drawer for cell in plan.cells}.items():
        samples = [redraw(drawer, plan.seed, number) for number in range(plan.replications)]
        truth = np.array([sample.coef for sample in samples])
        oracle = angle(np.array([known_link(drawer.design, s) for s in samples]), truth)
        angles = {k: own.angle for k, own in rows[rows.design == name].groupby("estimator")}
        for peer in arguments.peers:
            run = run_peer(peer, samples[: arguments.peer_samples])
            angles[peer] = angle(run[1], truth[: len(run[1])]) if run else np.full(1, np.nan)
        found = [angles[method] for method in methods]
        ratios.append([np.median(a) / np.median(oracle[: len(a)]) for a in found])
        cells = [f"{r:.2f} ({np.mean(a > 15):.1%})" for r, a in zip(ratios[-1], found, strict=True)]
        print(f"| {name} | {np.median(oracle):.2f}° |", " | ".join(cells), "|", flush=True)
    means = np.exp(np.mean(np.log(ratios), axis=0))
    print("| geometric mean | |", " | ".join(f"{mean:.2f}" for mean in means), "|")


if __name__ == "__main__":
    main()

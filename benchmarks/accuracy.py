"""Median angle to the truth, over that of least squares with the link known.

Every method sees the same samples. Each cell also gives the share more than 15° off.
"""

import argparse
import tomllib
from pathlib import Path

import jax
import numpy as np
from designs import LINKS, Draw, angle, draw
from peers import run_peer
from scipy.optimize import least_squares

import jaxsim

OWN = {"sls": {}, "sls_unrefined": {"refine": False}}


def known_link(sample: Draw, link: str) -> np.ndarray:
    """Nonlinear least squares over all p coefficients, started at the truth."""
    fit = least_squares(lambda b: LINKS[link](sample.x @ b) - sample.y, sample.theta, method="lm")
    return np.asarray(fit.x)


def directions(method: str, samples: list[Draw]) -> np.ndarray | None:
    """One direction a sample, or None for a peer that is not installed."""
    if method in OWN:
        return np.array([jaxsim.sls(s.x, s.y, **OWN[method]).coef for s in samples])
    result = run_peer(method, samples)
    return None if result is None else result[1]


def main() -> None:
    """Print the study's table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--methods", nargs="+", help="run only these")
    arguments = parser.parse_args()
    config = tomllib.loads(arguments.config.read_text())
    methods = arguments.methods or config["methods"]
    jax.config.update("jax_enable_x64", True)

    print("| link | covariates | p | known link |", " | ".join(methods), "|")
    print("|---" * (4 + len(methods)) + "|")
    ratios: dict[str, list[float]] = {method: [] for method in methods}
    for number, design in enumerate(config["designs"]):
        samples = [
            draw([config["seed"], number, r], config["n"], noise=config["noise"], **design)
            for r in range(config["replications"])
        ]
        truth = np.array([s.theta for s in samples])
        oracle = np.median(angle(np.array([known_link(s, design["link"]) for s in samples]), truth))
        cells = [design["link"], design["covariates"], str(design["p"]), f"{oracle:.2f}°"]
        for method in methods:
            found = directions(method, samples)
            if found is None:
                cells.append("not installed")
                continue
            angles = angle(found, truth)
            ratios[method].append(np.median(angles) / oracle)
            cells.append(f"{ratios[method][-1]:.2f} ({np.mean(angles > 15):.1%})")
        print("|", " | ".join(cells), "|", flush=True)
    means = [f"{np.exp(np.mean(np.log(r))):.2f}" if r else "" for r in ratios.values()]
    print("| geometric mean | | | |", " | ".join(means), "|")


if __name__ == "__main__":
    main()

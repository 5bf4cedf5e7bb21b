"""Coverage of nominal 95% intervals, averaged over coefficients, with and without refinement."""

import argparse
import tomllib
from pathlib import Path

import jax
import numpy as np
from designs import Draw, draw

import jaxsim


def covered(sample: Draw, refine: bool) -> np.ndarray:
    """For each coefficient, whether its interval holds the truth."""
    fit = jaxsim.sls(sample.x, sample.y, chart="standard", refine=refine)
    coef, errors = (
        np.asarray(fit.coef),
        np.sqrt(np.diag(jaxsim.covariance(fit, sample.x, sample.y))),
    )
    # The index has sd 1 unless a wild row was left out of that sd.
    truth = sample.theta * np.std(sample.x @ coef) / np.std(sample.x @ sample.theta)
    return np.asarray(np.abs(coef - np.sign(coef @ truth) * truth) <= 1.96 * errors)


def main() -> None:
    """Print the study's table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    config = tomllib.loads(parser.parse_args().config.read_text())
    jax.config.update("jax_enable_x64", True)

    print("| link | covariates | n | p | noise | default | `refine=False` |")
    print("|---" * 7 + "|")
    for number, design in enumerate(config["designs"]):
        samples = [
            draw([config["seed"], number, r], **design) for r in range(config["replications"])
        ]
        rates = [np.mean([covered(s, refine) for s in samples]) for refine in (True, False)]
        noise = f"{design['noise']}" + ("·(0.2 + abs x₂)" if "heteroskedastic" in design else "")
        cells = [design[k] for k in ("link", "covariates", "n", "p")] + [noise]
        print("|", " | ".join([*map(str, cells), *(f"{r:.1%}" for r in rates)]), "|", flush=True)


if __name__ == "__main__":
    main()

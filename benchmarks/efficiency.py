"""The spread of other estimators' errors in θ, over that of `sls` on the same samples."""

import argparse
import tomllib
from pathlib import Path

import jax
import numpy as np
from designs import angle, draw

import jaxsim


def main() -> None:
    """Print the study's table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    config = tomllib.loads(parser.parse_args().config.read_text("utf-8"))
    jax.config.update("jax_enable_x64", True)

    names = ["sls", *config["methods"]]
    fits = [jax.jit(lambda x, y, name=name: getattr(jaxsim, name)(x, y).coef) for name in names]
    shown = ["link", "response", "spread"]
    headings = [*shown, *(f"`{name}`" for name in names)]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for number, changes in enumerate(config["designs"]):
        design, seeds = config["defaults"] | changes, range(config["replications"])
        samples = [draw([config["seed"], number, seed], **design) for seed in seeds]
        angles = [[angle(np.asarray(fit(s.x, s.y)), s.theta) for s in samples] for fit in fits]
        base, *others = np.sqrt(np.mean(np.square(angles), axis=1))
        cells = [*(design[k] for k in shown), f"{base:.2f}°", *(f"{s / base:.2f}" for s in others)]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

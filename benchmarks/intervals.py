"""Coverage of nominal 95% intervals for coefficients, marginal effects and the link."""

import argparse
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from designs import COVARIATES, LINKS, Draw, angle, draw

import jaxsim

COLUMNS = ["coefficients", "worst one", "effects", "pointwise", "simultaneous"]


def analysis(method: str, **options: Any) -> Callable[..., Any]:
    """One compiled function for the fit and all that follows it."""

    @jax.jit
    def analyse(x: jax.Array, y: jax.Array, cluster: jax.Array | None) -> Any:
        fit = getattr(jaxsim, method)(x, y, chart="standard", cluster=cluster, **options)
        after = (jaxsim.covariance, jaxsim.marginal_effects, jaxsim.link_bands)
        return fit.coef, fit.status, *(function(fit, x, y) for function in after)

    return analyse


def true_effects(link: Callable[..., Any], theta: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Averages over the large sample x, whose last column may be ±1."""
    index = x @ theta
    effects = theta * np.mean(link(index + 1e-5) - link(index - 1e-5)) / 2e-5
    if abs(x[0, -1]) == 1:
        rest = index - theta[-1] * x[:, -1]
        effects[-1] = np.mean(link(rest + theta[-1]) - link(rest - theta[-1])) / 2
    return effects


def judge(sample: Draw, result: Any, link: Callable[..., Any], population: np.ndarray) -> tuple:
    """What held the truth. A fit that failed holds nothing."""
    coef, status, covariance, effects, bands = jax.device_get(result)
    index = sample.x @ sample.theta
    # The fitted index has sd 1 unless a wild row was left out of that sd.
    scale = np.sign(coef @ sample.theta) * np.std(sample.x @ coef) / np.std(index)
    curve = link(index.mean() + (bands.index - np.mean(sample.x @ coef)) / scale)
    misses = effects.value - true_effects(link, sample.theta, population)
    return (
        np.abs(coef - scale * sample.theta) <= 1.96 * np.sqrt(np.diag(covariance)),
        np.mean(np.abs(misses) <= 1.96 * effects.std_errors),
        np.mean((bands.lower <= curve) & (curve <= bands.upper)),
        np.all((bands.simultaneous_lower <= curve) & (curve <= bands.simultaneous_upper)),
        angle(coef, sample.theta),
        status != 0,
    )


def main() -> None:
    """Print the study's table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("--only", nargs="+", type=int, help="Positions of the designs to run.")
    parser.add_argument("--no-refine", action="store_true")
    arguments = parser.parse_args()
    config = tomllib.loads(arguments.config.read_text("utf-8"))
    jax.config.update("jax_enable_x64", True)

    headings = ["method", "response", "link", "covariates", "p", *COLUMNS, "angle", "flagged"]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    table = []
    for number in arguments.only or range(len(config["designs"])):
        design = config["defaults"] | config["designs"][number]
        method = design.pop("method")
        options = {"family": design["response"]} if method == "m_estimate" else {}
        analyse = analysis(method, refine=not arguments.no_refine, **options)
        population = COVARIATES[design["covariates"]](
            np.random.default_rng(0), (10**5, design["p"])
        )
        rows = []
        for replication in range(config["replications"]):
            sample = draw([config["seed"], number, replication], **design)
            result = analyse(sample.x, sample.y, sample.cluster)
            rows.append(judge(sample, result, LINKS[design["link"]], population))
        coefficients, *others, angles, flagged = map(np.array, zip(*rows, strict=True))
        table.append([coefficients.mean(), coefficients.mean(0).min(), *map(np.mean, others)])
        notes = [design["response"], design.get("spread")]
        notes += [f"{design['clusters']} clusters" if "clusters" in design else None]
        notes += [f"n = {design['n']}" if design["n"] != config["defaults"]["n"] else None]
        cells = [f"`{method}`", ", ".join(filter(None, notes))]
        cells += [str(design[k]) for k in ("link", "covariates", "p")]
        cells += [f"{100 * rate:.1f}" for rate in table[-1]]
        cells += [f"{np.median(angles):.2f}°", f"{100 * flagged.mean():.1f}"]
        print("|", " | ".join(cells), "|", flush=True)
    for name, rates in {"mean": np.mean(table, 0), "least": np.min(table, 0)}.items():
        print(f"| {name} | | | | |", " | ".join(f"{100 * rate:.1f}" for rate in rates), "| | |")


if __name__ == "__main__":
    main()

"""How good the fitted link is: its predictions, its printed loss, sharp links and float32."""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.stats import gmean

import jaxsim

COEF = np.array([1, -2, 0.5]) / np.sqrt(5.25)
LINKS: dict[str, Callable[[Any], Any]] = {
    "straight": lambda u: u,
    "convex": lambda u: np.exp(u / 1.5),
    "even": np.square,
    "wavy": lambda u: np.sin(2 * u),
}


def predictions(rng: np.random.Generator, count: int) -> None:
    """Squared error against the true mean on new rows, over mgcv's on the same index."""
    print("| covariates |", " | ".join(LINKS), "| geometric mean |\n" + "|---" * 6 + "|")
    laws = {"normal": rng.normal, "uniform": lambda size: rng.uniform(-1.7, 1.7, size)}
    laws["t₅"] = lambda size: 0.77 * rng.standard_t(5, size)
    for name, law in laws.items():
        ratios = []
        for link in LINKS.values():
            frames, own, truth = [], [], []
            for sample in range(count):
                x = law(size=(1400, 3))
                mean = link(x @ COEF)
                y = np.where(np.arange(1400) < 400, mean + 0.3 * rng.normal(size=1400), np.nan)
                fit = jaxsim.sls(x[:400], y[:400])
                frames.append(pd.DataFrame({"sample": sample, "u": x @ fit.coef, "y": y}))
                own.append(fit.predict(x[400:]))
                truth.append(mean[400:])
            errors = [
                np.mean((p - np.array(truth)) ** 2, 1) for p in (np.array(own), _mgcv(frames))
            ]
            ratios.append(gmean(errors[0] / errors[1]))
        print(f"| {name} |", " | ".join(f"{r:.2f}" for r in [*ratios, gmean(ratios)]), "|")


def _mgcv(frames: list[pd.DataFrame]) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "rows.csv"), Path(folder, "predictions")
        pd.concat(frames).to_csv(source, index=False)
        subprocess.run(["Rscript", Path(__file__).with_name("mgcv.R"), source, target], check=True)
        return np.fromfile(target).reshape(len(frames), -1)


def loss(rng: np.random.Generator, count: int) -> None:
    """The mean criterion over the mean loss on new rows, or on new clusters."""

    def plain(n: int, p: int, link: str) -> Any:
        x = rng.normal(size=(2 * n, p))
        return x, LINKS[link](x.sum(1) / p**0.5) + 0.5 * rng.normal(size=2 * n), None

    def binary(n: int, p: int) -> Any:
        x = rng.normal(size=(2 * n, p))
        return x, 1.0 * (rng.logistic(size=2 * n) < 1.5 * x.sum(1) / p**0.5), None

    def clustered(groups: int, size: int, p: int) -> Any:
        label = np.repeat(np.arange(2 * groups), size)
        x, shared = rng.normal(size=(label.size, p + 1)), rng.normal(size=(2 * groups, p + 1))
        x = 0.5 * x + 0.87 * shared[label]
        return x[:, :p], np.tanh(x[:, :p].sum(1) / p**0.5) + 0.5 * x[:, p], label[: label.size // 2]

    def dummies(n: int, levels: int) -> Any:
        x = np.hstack(
            [rng.normal(size=(2 * n, 2)), np.eye(levels + 1)[np.arange(2 * n) % (levels + 1), 1:]]
        )
        u = x @ np.append([0.7, 0.7], 0.3 * rng.normal(size=levels))
        return x, u + 0.5 * np.sin(u) + 0.5 * rng.normal(size=2 * n), None

    designs: dict[str, Any] = {
        "wavy, n = 400, p = 5": lambda: plain(400, 5, "wavy"),
        "even, n = 200, p = 20": lambda: plain(200, 20, "even"),
        "straight, n = 200, p = 100": lambda: plain(200, 100, "straight"),
        "convex, n = 200, p = 100": lambda: plain(200, 100, "convex"),
        "straight, n = 172, p = 100": lambda: plain(172, 100, "straight"),
        "binary, n = 400, p = 40": lambda: binary(400, 40),
        "30 clusters of 20, p = 5": lambda: clustered(30, 20, 5),
        "40 clusters of 10, p = 20": lambda: clustered(40, 10, 20),
        "500 dummies, n = 2,000": lambda: dummies(2004, 500),
    }
    print("| design | printed | held out | ratio |\n|---|---|---|---|")
    for name, design in designs.items():
        rows = []
        for _ in range(count // 20 if "dummies" in name else count):
            x, y, cluster = design()
            n, family = len(y) // 2, "bernoulli" if "binary" in name else "gaussian"
            fit = jaxsim.m_estimate(x[:n], y[:n], family=family, cluster=cluster)
            rows.append((fit.criterion, fit.family.loss(y[n:], fit.predict(x[n:])).mean()))
        printed, held = np.mean(rows, 0)
        print(f"| {name} | {printed:.3f} | {held:.3f} | {printed / held:.2f} |", flush=True)


def sharp(rng: np.random.Generator, count: int) -> None:
    """Coverage and size with exponential covariates and noise of sd 0.3."""
    print("| link | n | θ covered | band holds | test rejects |\n|---|---|---|---|---|")
    for name, link in {"tanh 20u": lambda u: np.tanh(20 * u), "step": np.sign}.items():
        for n in (5000, 100_000):
            rows = []
            for _ in range(count):
                x = rng.exponential(size=(n, 3))
                y = link(x @ COEF) + 0.3 * rng.normal(size=n)
                fit = jaxsim.sls(x, y)
                errors = np.sqrt(np.diag(jaxsim.covariance(fit, x, y)))
                covered = np.mean(np.abs(fit.coef - COEF) < 1.96 * errors)
                # The band is of the link about the index's mean, at points close enough to see it.
                at = np.union1d(np.linspace(-2, 1, 61), np.linspace(-0.2, 0.2, 40))
                bands = jaxsim.link_bands(fit, x, y, at=at)
                curve = link(np.asarray(bands.index) + x.mean(0) @ (COEF - fit.coef))
                holds = np.all(
                    (bands.simultaneous_lower <= curve) & (curve <= bands.simultaneous_upper)
                )
                rows.append((covered, holds, jaxsim.stute_zhu_test(x, y, fit=fit).p_value <= 0.05))
            print(
                f"| {name} | {n:,} |",
                " | ".join(f"{v:.0%}" for v in np.mean(rows, 0)),
                "|",
                flush=True,
            )


def float32(rng: np.random.Generator, count: int) -> None:
    """The largest differences from float64, on y = 0.2u + ε at n = 1,000."""
    gradient_fn, rows = jax.jit(jax.grad(lambda y, x: jaxsim.sls(x, y).coef[0])), []
    for _ in range(count):
        x = rng.normal(size=(1000, 3)).astype(np.float32)
        y = (0.2 * x @ COEF + rng.normal(size=1000)).astype(np.float32)
        with jax.enable_x64(False):
            coef, gradient = np.array(jaxsim.sls(x, y).coef), np.array(gradient_fn(y, x))
        fit, exact = jaxsim.sls(x, y), gradient_fn(y.astype(float), x.astype(float))
        gap = np.abs(coef - fit.coef) / np.sqrt(np.diag(jaxsim.covariance(fit, x, y)))
        rows.append((gap.max(), np.linalg.norm(gradient - exact) / np.linalg.norm(exact)))
    for name, values in zip(
        ("standard errors", "relative gradient"), np.transpose(rows), strict=True
    ):
        print(f"{name}: median {np.median(values):.1g}, largest {values.max():.1g}")


def main() -> None:
    """Print one table in Markdown."""
    parts = {part.__name__: part for part in (predictions, loss, sharp, float32)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    parts[arguments.part](np.random.default_rng(arguments.seed), arguments.samples)


if __name__ == "__main__":
    main()

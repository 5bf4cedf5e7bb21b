"""Default fits of data that are ordinary but awkward: one line a figure.

The defaults were chosen on these designs. `--fresh` gives others, which played no part.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import ndtri

import jaxsim

N, FORMULA = 400, "y ~ a + b + c + d"
THETA = np.array([1, -2, 0.5, 0]) / np.sqrt(5.25)
Rng = np.random.Generator
Trial = Callable[[Rng], dict[str, Any]]
Trials = Iterator[tuple[str, Trial]]


def frame(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    """With the names that `FORMULA` has."""
    return pd.DataFrame(x, columns=list("abcd")).assign(y=y)


def covers(results: jaxsim.Results, x: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Whether each interval holds the truth, in the standard chart."""
    truth = theta / np.std(x @ theta) * np.sign(np.corrcoef(x @ theta, x @ results.coef)[0, 1])
    lower, upper = results.conf_int().to_numpy().T
    return (lower <= truth) & (truth <= upper)


def angle(results: jaxsim.Results, theta: np.ndarray, units: Any = 1) -> float:
    """In degrees, with the coefficients times `units`."""
    a, b = results.coef.to_numpy() * units, theta * units
    return np.degrees(np.arccos(min(abs(a @ b) / np.linalg.norm(a) / np.linalg.norm(b), 1)))


def far_rows(fresh: bool) -> Trials:
    """A group of large units, a long tail, and codes."""

    def firms(share: float, size: float, link: Callable[..., Any]) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x, theta = rng.normal(size=(N, 4)), np.array([2 / size, 0.5, -0.5, 0])
            x[: int(share * N), 0] *= size
            results = jaxsim.fit(FORMULA, frame(x, link(x @ theta) + 0.5 * rng.normal(size=N)))
            is_right = results.coef.a * results.coef.b > 0
            return {
                "size significant": is_right and results.p_values.a < 0.05,
                "wrong sign": not is_right,
                "covered": covers(results, x, theta).mean(),
            }

        return trial

    def tail(draw: Callable[..., Any], link: Callable[..., Any]) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x = np.column_stack([draw(rng), rng.normal(size=(N, 3))])
            results = jaxsim.fit(FORMULA, frame(x, link(x @ THETA) + 0.3 * rng.normal(size=N)))
            covered = covers(results, x, THETA).mean()
            return {"index sd": np.std(x @ results.coef), "covered": covered}

        return trial

    def code(value: float, rows: int) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x = rng.normal(size=(N, 4))
            y = x @ THETA + np.sin(x @ THETA) + 0.3 * rng.normal(size=N)
            x[:rows, 1] = value
            results = jaxsim.fit(FORMULA, frame(x, y))
            is_warned = any("outlier" in message for message in results.warnings)
            return {"angle": angle(results, THETA), "warned": is_warned}

        return trial

    if fresh:
        yield "a tenth 300 times as large, convex", firms(0.1, 300, lambda u: np.hypot(1, u + 1))
        yield "Pareto tail", tail(lambda rng: rng.pareto(1.5, N), lambda u: u + np.tanh(u))
        yield "9999 in 8 rows", code(9999, 8)
        return
    yield "a fifth 1,000 times as large", firms(0.2, 1000, np.asarray)
    yield "the same, tanh", firms(0.2, 1000, lambda u: 2 * np.tanh(u))
    yield "the same, square", firms(0.2, 1000, np.square)
    yield "lognormal, σ = 2", tail(lambda rng: rng.lognormal(0, 2, N), np.asarray)
    yield "the same, tanh", tail(lambda rng: rng.lognormal(0, 2, N), np.tanh)
    yield "one value of 10⁶", code(1e6, 1)
    yield "-999 in 40 rows", code(-999, 40)


def false_positives(fresh: bool) -> Trials:
    """Rejections of a true zero, and the coverage of a rare level."""

    def rejections(results: jaxsim.Results) -> dict[str, Any]:
        return {
            "coefficient": results.p_values.d < 0.05,
            "effect": results.marginal_effects().p.d < 0.05,
            "Wald": results.wald_test("d, b = -2*a").p_value < 0.05,
        }

    def skewed(response: Callable[..., Any]) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x = rng.normal(size=(N, 4))
            return rejections(jaxsim.fit(FORMULA, frame(x, response(x @ THETA, rng))))

        return trial

    def clustered(count: int) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            shares = rng.lognormal(size=count)
            group = np.append(range(count), rng.choice(count, N - count, p=shares / shares.sum()))
            x = rng.normal(size=(N, 4))
            x[:, 2:] = rng.normal(size=(count, 2))[group]
            noise = 0.35 * (rng.normal(size=N) + rng.normal(size=count)[group])
            y = x @ THETA + np.sin(x @ THETA) + noise
            return rejections(jaxsim.fit(FORMULA, frame(x, y), cluster=group))

        return trial

    def rare(rows: int) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x, theta = rng.normal(size=(N, 4)), THETA + np.eye(4)[3] / 2
            x[:, 3] = np.arange(N) < rows
            y = x @ theta + np.sin(x @ theta) + 0.3 * rng.normal(size=N)
            return {"covered": covers(jaxsim.fit(FORMULA, frame(x, y)), x, theta)[3]}

        return trial

    if fresh:
        yield "Gamma of shape 0.3", skewed(lambda u, rng: np.exp(u) * rng.gamma(0.3, size=N))
        yield "10 unequal clusters", clustered(10)
        yield "a level of 4 rows", rare(4)
        return
    yield "normal noise", skewed(lambda u, rng: u + np.sin(u) + 0.3 * rng.normal(size=N))
    for sd in (1, 1.5, 2):
        yield f"exp(u + {sd}ε)", skewed(lambda u, rng, sd=sd: np.exp(u + rng.normal(0, sd, N)))
    yield "15 unequal clusters", clustered(15)
    for rows in (2, 3, 5):
        yield f"a level of {rows} rows", rare(rows)


def weights(fresh: bool) -> Trials:
    """How often the status is NO_SIGNAL, under weights that vary widely."""

    def weighted(spread: float, mean: Callable[..., Any], is_precision: bool) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x, w = rng.normal(size=(N, 4)), rng.lognormal(0, spread, N)
            w /= w.mean() / 3
            exposure = w if is_precision else 3
            data = frame(x, rng.poisson(exposure * mean(x @ THETA)) / exposure)
            results = jaxsim.fit(FORMULA, data, weights=w, family="poisson")
            is_missed = results.status == jaxsim.Status.NO_SIGNAL
            return {"no signal": is_missed, "zero rejected": results.p_values.d < 0.05}

        return trial

    if fresh:
        yield "exposure, a valley", weighted(1.7, lambda u: 0.7 + 0.3 * u**2, True)
        return
    yield "exposure, a trend", weighted(2, lambda u: np.exp(0.4 * u), True)
    yield "exposure, noise", weighted(2, np.ones_like, True)
    yield "sampling weights, noise", weighted(2, np.ones_like, False)


def dummy(fresh: bool) -> Trials:
    """A dummy that moves its groups apart: its coverage among the fits with status OK."""

    def apart(size: float, link: Callable[..., Any]) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x, theta = rng.normal(size=(N, 4)), np.array([0.6, -0.4, 0, size])
            x[:, 3] = x[:, 3] > 0
            results = jaxsim.fit(FORMULA, frame(x, link(x @ theta - 2) + 0.3 * rng.normal(size=N)))
            covered = np.nan if results.status else covers(results, x, theta)[3]
            return {"OK": not results.status, "covered": covered}

        return trial

    for size in (2.5, 3.5) if fresh else (2, 3, 4):
        link = (lambda u: u + np.exp(u / 2)) if fresh else np.square
        yield f"{size}·d", apart(size, link)


def direct(fresh: bool) -> Trials:
    """Inverse regression and its like, on covariates that are not normal."""

    def estimate(method: str, draw: Callable[..., Any], link: Callable[..., Any]) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x = draw(rng)
            y = link(x @ THETA) + 0.5 * rng.normal(size=N)
            found = {"OK": getattr(jaxsim, method)(x, y).status == 0}
            if method == "phd":
                found["dimension rejected"] = jaxsim.dimension_test(x, y, kind="phd").p_value < 0.05
            return found

        return trial

    designs = {
        "exponential, u²": (lambda rng: rng.exponential(size=(N, 4)) - 1, np.square),
        "normal, convex": (lambda rng: rng.normal(size=(N, 4)), lambda u: (u + 1) ** 2),
    }
    if fresh:
        designs = {"χ²₅, |u|": (lambda rng: rng.chisquare(5, (N, 4)) - 5, np.abs)}
    for name, design in designs.items():
        for method in ("sir", "pls", "phd", "iade", "monotone_rank"):
            yield f"{method}, {name}", estimate(method, *design)


def response(fresh: bool) -> Trials:
    """Whether wild responses are named, and ordinary ones are not."""

    def wild(value: float, rows: int) -> Trial:
        def trial(rng: Rng) -> dict[str, Any]:
            x = rng.normal(size=(N, 4))
            y = x @ THETA + np.sin(x @ THETA) + 0.3 * rng.normal(size=N)
            y[17 : 17 + rows] = value
            messages = jaxsim.fit(FORMULA, frame(x, y)).warnings
            return {"named": any("decided by row" in text and "17" in text for text in messages)}

        return trial

    for value, rows in [(-99, 3)] if fresh else [(100, 1), (100, 0)]:
        yield f"{value} in {rows} rows", wild(value, rows)


def smoothing(fresh: bool) -> Trials:
    """A local line's worst error on new rows, and quantiles of a skewed response."""

    def line(rng: Rng) -> dict[str, Any]:
        x = rng.lognormal(size=(2 * N, 4)) if fresh else rng.standard_t(3, (2 * N, 4))
        data = frame(x, 2 * np.tanh(x @ THETA) + 0.5 * rng.normal(size=2 * N))
        errors = jaxsim.fit(FORMULA, data[:N], degree=1).predict(data[N:]) - data.y[N:]
        return {"worst error": errors.abs().max(), "over 4": errors.abs().max() > 4}

    def quantiles(rng: Rng) -> dict[str, Any]:
        x, levels = rng.normal(size=(N, 4)), np.array([0.1, 0.9])
        shape = (lambda v: np.logaddexp(0, 2 * v) ** 2) if fresh else np.exp
        fit = jaxsim.sml(x, y := shape(x @ THETA + 0.5 * rng.normal(size=N)))
        found = jaxsim.conditional_quantiles(fit, x, y, levels, at=np.outer([-1.5, 1], THETA))
        truth = shape(np.array([[-1.5], [1]]) + 0.5 * ndtri(levels))
        short, long = (np.diff(found) / np.diff(truth)).ravel()
        return {"width over the truth's, short end": short, "long end": long}

    yield "degree=1", line
    yield "10% to 90%", quantiles


TOPICS = {
    topic.__name__: topic
    for topic in (far_rows, false_positives, weights, dummy, direct, response, smoothing)
}


def means(trial: Trial, samples: int) -> pd.Series:
    """Each figure's mean, over seeds from 0."""
    rows = [trial(np.random.default_rng(seed)) for seed in range(samples)]
    return pd.DataFrame(rows).astype(float).mean()


def main() -> None:
    """Print each figure's mean over the samples."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("topics", nargs="*", choices=TOPICS)
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--fresh", action="store_true")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    warnings.simplefilter("ignore", jaxsim.FitWarning)
    for topic in arguments.topics or TOPICS:
        for name, trial in TOPICS[topic](arguments.fresh):
            found = means(trial, arguments.samples)
            figures = ", ".join(f"{label} {value:.3f}" for label, value in found.items())
            print(f"{topic}, {name}: {figures}", flush=True)


if __name__ == "__main__":
    main()

"""Simulated single-index samples, shared by the benchmarks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "monotone": lambda u: u + np.sin(u),
    "square": lambda u: u**2,
    "bump": lambda u: 2 * np.exp(-(u**2)),
    "step": lambda u: np.tanh(5 * u),
    "sine": lambda u: np.sin(2 * u),
    "oscillating": lambda u: np.cos(4 * u),
    # Probabilities.
    "logit": lambda u: 1 / (1 + np.exp(-2 * u)),
    "cloglog": lambda u: -np.expm1(-np.exp(1.3 * u - 0.5)),
    "plateaus": lambda u: 0.5 + 0.45 * np.tanh(1.5 * u),
    "hump": lambda u: 0.15 + 0.7 * np.exp(-(u**2)),
    "rare": lambda u: 1 / (1 + np.exp(2.7 - 1.2 * u)),
    # Positive means.
    "exponential": lambda u: np.exp(0.5 + 0.6 * u),
    "saturating": lambda u: 4 + 3 * np.tanh(1.1 * u),
    "valley": lambda u: 0.7 + u**2,
}

# A response with this mean; `noise` is its sd, or for a positive one its sd over its mean.
RESPONSES: dict[str, Callable[[np.random.Generator, np.ndarray, Any], np.ndarray]] = {
    "gaussian": lambda rng, mean, noise: mean + noise * rng.normal(size=mean.size),
    "t3": lambda rng, mean, noise: mean + noise * rng.standard_t(3, mean.size) / 3**0.5,
    "lopsided": lambda rng, mean, noise: mean + noise * (rng.exponential(size=mean.size) - 1),
    "bernoulli": lambda rng, mean, _: 1.0 * (rng.uniform(size=mean.size) < mean),
    "poisson": lambda rng, mean, _: 1.0 * rng.poisson(mean),
    "negative_binomial": lambda rng, mean, _: 1.0 * rng.poisson(rng.gamma(4, mean / 4)),
    "gamma": lambda rng, mean, noise: rng.gamma(noise**-2, mean * noise**2),
    "inverse_gaussian": lambda rng, mean, noise: rng.wald(mean, mean.mean() / noise**2),
}

# What multiplies the noise.
SPREADS: dict[str, Callable[[np.ndarray, np.ndarray], Any]] = {
    "constant": lambda x, u: 1,
    "0.2 + abs x₂": lambda x, u: 0.2 + np.abs(x[:, 1]),
    "exp(x₂/2)": lambda x, u: np.exp(x[:, 1] / 2),
    "exp(u/2)": lambda x, u: np.exp(u / 2),
}

# Independent columns of mean 0 and variance 1.
COVARIATES: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.exponential(size=shape) - 1,
    "heavy": lambda rng, shape: rng.standard_t(3, size=shape) / 3**0.5,
    "mixed": lambda rng, shape: np.column_stack(
        [rng.normal(size=(shape[0], shape[1] - 1)), rng.choice([-1.0, 1.0], shape[0])]
    ),
}


class Draw(NamedTuple):
    """One sample and its true direction."""

    x: np.ndarray
    y: np.ndarray
    theta: np.ndarray
    cluster: np.ndarray | None = None


def draw(
    seed: Any,
    n: int,
    p: int,
    link: str,
    covariates: str = "normal",
    noise: float = 0.3,
    spread: str = "constant",
    response: str = "gaussian",
    clusters: int | None = None,
) -> Draw:
    """A response with mean link(θ'x), for θ uniform on the sphere.

    With clusters, of equal size, half the variance of the noise is shared within each, and so
    are the first half of the covariates.
    """
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=p)
    theta /= np.linalg.norm(theta)
    x = COVARIATES[covariates](rng, (n, p))
    if clusters is None:
        scale = noise * SPREADS[spread](x, x @ theta)
        return Draw(x, RESPONSES[response](rng, LINKS[link](x @ theta), scale), theta)
    cluster = np.arange(n) % clusters
    x[:, : p // 2] = x[cluster, : p // 2]
    mean, shocks = LINKS[link](x @ theta), rng.normal(size=(2, n)) / 2**0.5
    shock = shocks[0] + shocks[1, cluster]
    if response == "bernoulli":
        return Draw(x, 1.0 * (ndtr(shock) < mean), theta, cluster)
    return Draw(x, mean + noise * shock, theta, cluster)


def angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Degrees between directions along the last axis; a failed fit counts as 90."""
    cosine = np.abs(np.sum(a * b, -1)) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(np.minimum(np.nan_to_num(cosine), 1)))

"""Simulated single-index samples, shared by the benchmarks."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "monotone": lambda u: u + np.sin(u),
    "square": lambda u: u**2,
    "bump": lambda u: 2 * np.exp(-(u**2)),
    "step": lambda u: np.tanh(5 * u),
    "sine": lambda u: np.sin(2 * u),
    "oscillating": lambda u: np.cos(4 * u),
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


def draw(
    seed: Any,
    n: int,
    p: int,
    link: str,
    covariates: str = "normal",
    noise: float = 0.3,
    heteroskedastic: bool = False,
) -> Draw:
    """y = link(θ'x) + noise·ε, with θ uniform on the sphere.

    Heteroskedastic noise is multiplied by 0.2 + |x₂|.
    """
    rng = np.random.default_rng(seed)
    theta = rng.normal(size=p)
    theta /= np.linalg.norm(theta)
    x = COVARIATES[covariates](rng, (n, p))
    scale = noise * (0.2 + np.abs(x[:, 1]) if heteroskedastic else 1)
    return Draw(x, LINKS[link](x @ theta) + scale * rng.normal(size=n), theta)


def angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Degrees between directions along the last axis; a failed fit counts as 90."""
    cosine = np.abs(np.sum(a * b, -1)) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(np.minimum(np.nan_to_num(cosine), 1)))

"""Simulated samples as NumPy arrays, shared by the benchmarks."""

from typing import Any

import jax
import numpy as np

from jaxsim.studies.designs import Design, Draw
from jaxsim.studies.scoring import Drawer


def draw(number: int, n: int, p: int, link: str, **options: Any) -> Draw:
    """The sample with this number, as a study with seed 0 would draw it."""
    return redraw(Drawer(Design(link=link, p=p, **options), n), 0, number)


def redraw(drawer: Drawer, seed: int, number: int) -> Draw:
    """A study's sample."""
    with jax.enable_x64(True):
        return jax.device_get(_call(drawer, number, jax.random.key(seed)))


_call = jax.jit(Drawer.__call__, static_argnums=0)


def angle(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Degrees between directions along the last axis; a failed fit counts as 90."""
    cosine = np.abs(np.sum(a * b, -1)) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)
    return np.degrees(np.arccos(np.minimum(np.nan_to_num(cosine), 1)))

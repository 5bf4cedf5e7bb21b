"""Nearly all of the suite's time is tracing and compiling, so tests share programs.

A fit compiles again for each shape, dtype, method, family and static option (the chart too), and
for each choice of which optional arrays are given. Prefer the 400 × 3 data below, with default
options and with weights; weight 0 makes a smaller sample. Tests that share programs must share a
worker, which is what `xdist_group` is for. A test with programs of its own needs no group.
"""

import gc
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

jax.config.update("jax_enable_x64", True)
# The tests compile hundreds of small programs and run each once or twice.
jax.config.update("jax_disable_most_optimizations", True)
gc.set_threshold(200_000)  # Tracing makes many objects, and few of them are garbage.


def pytest_configure(config):
    """Workers, and later runs, take compiled programs from pytest's cache folder."""
    if hasattr(config, "cache"):
        jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("programs")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture(autouse=True)
def _room_for_programs():
    """Linux allows a process 65,530 mappings, each program takes hundreds, and XLA then crashes."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 52_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture
def frame():
    """The base data: u = x1 - 2·x2 + 0.5·x3 and y = u + sin(u) + 0.3·noise."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x1", "x2", "x3"])
    u = data.x1 - 2 * data.x2 + 0.5 * data.x3
    return data.assign(y=u + np.sin(u) + 0.3 * rng.normal(size=400))


@pytest.fixture
def xy(frame):
    return frame[["x1", "x2", "x3"]].to_numpy(copy=True), frame.y.to_numpy(copy=True)

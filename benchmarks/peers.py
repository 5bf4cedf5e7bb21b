"""Run whichever R peers are installed, each with its default settings."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from designs import Draw

_NOT_INSTALLED = 3


def run_peer(peer: str, samples: Sequence[Draw]) -> tuple[np.ndarray, np.ndarray] | None:
    """Seconds and directions, one row a sample; None if the peer is not installed."""
    if shutil.which("Rscript") is None:
        return None
    n, p = samples[0].x.shape
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "samples"), Path(folder, "fits")
        np.concatenate([np.append(s.x, s.y) for s in samples]).tofile(source)
        arguments = [Path(__file__).with_suffix(".R"), peer, n, p, len(samples), source, target]
        done = subprocess.run(["Rscript", *map(str, arguments)], stdout=subprocess.DEVNULL)
        if done.returncode == _NOT_INSTALLED:
            return None
        done.check_returncode()
        rows = np.fromfile(target).reshape(len(samples), p + 1)
    return rows[:, 0], rows[:, 1:]

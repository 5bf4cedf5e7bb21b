"""Run a study from a file into a folder, in one process or in several."""

import hashlib
import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from jaxsim import __version__
from jaxsim.studies.config import is_float64, plan_of
from jaxsim.studies.folder import open_folder
from jaxsim.studies.runner import run
from jaxsim.studies.summary import Study


def join_processes(
    coordinator: str | None, processes: int | None, process_id: int | None, *, slurm: bool
) -> None:
    """Start JAX's runtime for several processes, if asked; before JAX does anything else."""
    given = [value is not None for value in (coordinator, processes, process_id)]
    if slurm:
        if any(given) or "SLURM_PROCID" not in os.environ:
            raise ValueError("--slurm is for a command run by srun, and replaces --coordinator.")
        jax.distributed.initialize(cluster_detection_method="slurm")
    elif any(given):
        if not all(given) or not process_id < processes or not re.search(r".:\d+$", coordinator):  # type: ignore[operator, arg-type]
            raise ValueError(
                "Several processes need all of --coordinator HOST:PORT, --processes N and "
                "--process-id K, with K from 0 to N - 1."
            )
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,  # Or it would listen on every interface.
        )


def run_stored(
    config: dict[str, Any], out: Path, width: int | None, progress: bool | None
) -> Study | None:
    """Run what `out` lacks. Only the first process touches it, and only it gets the study."""
    with jax.enable_x64(is_float64(config)), ExitStack() as stack:
        plan, folder = plan_of(config), None
        if jax.process_count() > 1:
            _check_alike(config)
        todo = np.zeros((len(plan.cells), plan.replications), bool)
        try:
            if jax.process_index() == 0:
                folder = stack.enter_context(open_folder(out, config, plan))
                todo = folder.resume()
        finally:
            if jax.process_count() > 1:  # Even after a refusal, or the others would wait.
                todo = multihost_utils.broadcast_one_to_all(todo.astype(np.int32)) > 0
        for rows in run(plan, todo, width, progress):
            if folder is not None:
                folder.append(rows)
        return None if folder is None else folder.finish()


def _check_alike(config: dict[str, Any]) -> None:
    digest = np.frombuffer(hashlib.sha256(repr((config, __version__)).encode()).digest(), np.int32)
    if np.any(multihost_utils.process_allgather(digest) != digest):
        raise ValueError("The processes differ in their study file or their release of jaxsim.")

"""Compile the command line's fit quickly, and keep the result for the next run.

JAX's own persistent cache is looked up only after tracing and lowering, which take longer
than a small fit's whole run. This one is looked up by what the trace depends on.
"""

import contextlib
import hashlib
import os
import pickle
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jax.experimental.compilation_cache import compilation_cache

import jaxsim
from jaxsim.frontend.analysis import Analysis, Settings, analyse

_ENTRIES = 32
_LATER_BYTES = 200_000_000
_SMALL = 20_000  # Cells of x up to which optimising the code costs more than it saves.


def analyse_once(
    folder: Path | None, x: np.ndarray, y: np.ndarray, arrays: dict[str, Any], settings: Settings
) -> Analysis:
    """`analyse` for a process that calls it once, cached in `folder` if that is private."""
    inputs = (x, y, arrays)
    entry = None
    if folder is not None and _is_private(folder):
        entry = folder / f"{_fingerprint(inputs, settings)}.executable"
    compiled = _load(entry) if entry else None
    if compiled is None:
        compiled = _compile(analyse.lower(*inputs, settings), quickly=x.size <= _SMALL)
        if entry:
            _store(entry, compiled)
    return compiled(*inputs)


@contextlib.contextmanager
def later_programs(folder: Path | None) -> Iterator[None]:
    """Keep what else is compiled within the block in JAX's own cache, if `folder` is private."""
    if folder is None or not _is_private(folder):
        yield
        return
    settings = {
        "jax_compilation_cache_dir": str(folder / _digest(_machine())[:16]),
        "jax_compilation_cache_max_size": _LATER_BYTES,
        "jax_persistent_cache_min_compile_time_secs": 0.05,
    }

    with _configured(settings):
        yield


@contextlib.contextmanager
def _configured(settings: dict[str, Any]) -> Iterator[None]:
    """JAX's cache under these settings, and then as it was."""

    def apply(values: dict[str, Any]) -> None:
        for name, value in values.items():
            jax.config.update(name, value)
        compilation_cache.reset_cache()

    before = {name: getattr(jax.config, name) for name in settings}
    apply(settings)
    try:
        yield
    finally:
        apply(before)


def _compile(lowered: jax.stages.Lowered, *, quickly: bool) -> jax.stages.Compiled:
    if jax.default_backend() != "cpu":
        return lowered.compile()
    # A program that came from JAX's own cache loses its kernels when it is stored again.
    with _configured({"jax_enable_compilation_cache": False}):
        return lowered.compile({"xla_backend_optimization_level": 0 if quickly else 1})


def _is_private(folder: Path) -> bool:
    """Create the folder, and say whether only this user can write there: it holds code."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        info = folder.stat()
    except OSError:
        return False
    return not hasattr(os, "getuid") or (info.st_uid == os.getuid() and not info.st_mode & 0o022)


def _fingerprint(inputs: Any, settings: Settings) -> str:
    """A hash of the source, the libraries, the machine and the call."""
    facts = (
        [path.read_bytes() for path in sorted(Path(jaxsim.__file__).parent.rglob("*.py"))],
        (jax.__version__, jaxlib.__version__, np.__version__, _optax_version(settings)),
        _machine(),
        sorted(item for item in os.environ.items() if item[0].startswith(("JAX_", "XLA_"))),
        (jax.tree.map(np.shape, inputs), settings),
    )
    return _digest(facts)


def _machine() -> tuple[Any, ...]:
    """A home may serve many machines."""
    device, features = jax.devices()[0], np.show_config(mode="dicts").get("SIMD Extensions")
    return device.client.platform_version, device.device_kind, jax.device_count(), features


def _digest(facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _optax_version(settings: Settings) -> str | None:
    """Few fits run optax, and looking up a version takes a while."""
    if dict(settings.options).get("refine", True) and settings.method != "sml":
        return None
    import optax

    return str(optax.__version__)


def _load(entry: Path) -> Any:
    try:
        content = entry.read_bytes()
        digest, payload = content[:32], content[32:]
        if hashlib.sha256(payload).digest() != digest:
            return None
        # JAX connects LAPACK when it first lowers a call to it; a stored program needs that done.
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(2))
        entry.touch()
        program, inputs, outputs = pickle.loads(payload)
        return serialize_executable.deserialize_and_load(
            program, inputs, outputs, execution_devices=jax.devices()[:1]
        )
    except (OSError, jax.errors.JaxRuntimeError):
        return None


def _store(entry: Path, compiled: jax.stages.Compiled) -> None:
    payload = pickle.dumps(serialize_executable.serialize(compiled))
    with contextlib.suppress(OSError):  # A full disk must not cost the user the fit.
        with tempfile.NamedTemporaryFile(
            dir=entry.parent, suffix=entry.suffix, delete=False
        ) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
        os.replace(file.name, entry)
        entries = sorted(entry.parent.glob(f"*{entry.suffix}"), key=os.path.getmtime)
        for stale in entries[:-_ENTRIES]:
            stale.unlink()

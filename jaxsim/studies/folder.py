"""A study's output folder, which is also the record that it resumes from."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

import jaxsim
from jaxsim.studies.figure import draw_angles, draw_rejections
from jaxsim.studies.plan import Plan
from jaxsim.studies.runner import columns
from jaxsim.studies.summary import CELL, Study

FORMAT = 1
_MANIFEST, _ROWS, _LOCK, _PARTIAL = "study.json", "replications.csv", ".lock", ".partial"


class Folder:
    """The results so far. Rows are only ever appended, until the study is whole."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self._path, self._plan, self._header = path, plan, [*columns(plan), "version"]

    def resume(self) -> np.ndarray:
        """Drop any line cut short by a kill, and say which replications of each cell are left."""
        file = self._path / _ROWS
        content = file.read_bytes() if file.exists() else b""
        if not content.endswith(b"\n"):
            if b"\n" in content:
                os.truncate(file, content.rfind(b"\n") + 1)
            else:
                _replace(file, (",".join(self._header) + "\n").encode())
        todo = np.ones((len(self._plan.cells), self._plan.replications), bool)
        todo[self._places(self._read())] = False
        return todo

    def append(self, rows: pd.DataFrame) -> None:
        """Add finished replications."""
        text = rows.assign(version=jaxsim.__version__).to_csv(index=False, header=False)
        with (self._path / _ROWS).open("ab") as file:
            file.write(text.encode())

    def finish(self) -> Study:
        """Put the rows in order, and write the summary and the figure."""
        rows = self._read()
        order = np.lexsort(self._places(rows)[::-1])
        if np.any(np.diff(order) < 0):
            rows = rows.iloc[order].reset_index(drop=True)
            header, *lines = (self._path / _ROWS).read_bytes().splitlines(keepends=True)
            _replace(self._path / _ROWS, header + b"".join(lines[k] for k in order))
        study = Study(rows, self._plan.cells[0].scorer.chart)
        parts = (
            (study.summary, "summary.csv", draw_angles, "figure.png"),
            (study.tests, "tests.csv", draw_rejections, "tests.png"),
        )
        for table, table_name, draw_fn, picture_name in parts:
            if len(table):
                _replace(self._path / table_name, table.to_csv(index=False).encode())
                draw_fn(study).savefig(picture := io.BytesIO(), format="png", dpi=130)
                _replace(self._path / picture_name, picture.getvalue())
        return study

    def _read(self) -> pd.DataFrame:
        types = dict.fromkeys(self._header, float) | dict.fromkeys(
            ("n", "replication", "status"), int
        )
        types |= dict.fromkeys(("design", "estimator", "version"), str)  # type: ignore[arg-type]
        options = {"keep_default_na": False, "na_values": [""], "skip_blank_lines": False}
        try:
            rows = pd.read_csv(self._path / _ROWS, dtype=types, **options)
        except ValueError as error:
            raise self._altered() from error
        if list(rows) != self._header or rows.version.isna().any():
            raise self._altered()
        return rows

    def _places(self, rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cell and replication."""
        known = pd.MultiIndex.from_tuples([cell[:3] for cell in self._plan.cells])
        cells = known.get_indexer(pd.MultiIndex.from_frame(rows[CELL]))
        is_foreign = (cells < 0) | ~rows.replication.between(0, self._plan.replications - 1)
        if is_foreign.any() or rows.duplicated([*CELL, "replication"]).any():
            raise self._altered()
        return cells, rows.replication.to_numpy()

    def _altered(self) -> ValueError:
        return ValueError(
            f"{self._path / _ROWS} is not as this study wrote it. Restore it, or choose another "
            "--out to start afresh."
        )


@contextmanager
def open_folder(path: Path, config: dict[str, Any], plan: Plan) -> Iterator[Folder]:
    """Create the folder, or check that it is this study's; and keep other runs out meanwhile."""
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file. --out must name a folder.")
    path.mkdir(parents=True, exist_ok=True)
    _check_owner(path, config)  # Before the lock too, so that a foreign folder gains no file.
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise ValueError(f"Another run is writing to {path}. Wait for it, or stop it.") from error
    try:
        if not _check_owner(path, config):
            manifest = json.dumps({"format": FORMAT, "study": config}, indent=2)
            _replace(path / _MANIFEST, manifest.encode())
        yield Folder(path, plan)
    finally:
        lock.release()


def _check_owner(path: Path, config: dict[str, Any]) -> bool:
    """Whether the folder's record is this study's; False if it is empty or can be extended."""
    remedy = "Nothing was changed. Choose another --out."
    if not (path / _MANIFEST).exists():
        if any(not entry.name.startswith(".") for entry in path.iterdir()):
            raise ValueError(f"{path} holds files that are not a study's. {remedy}")
        return False
    try:
        manifest = json.loads((path / _MANIFEST).read_bytes())
        version, stored = manifest["format"], dict(manifest["study"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path / _MANIFEST} is not a study's record. {remedy}") from error
    if version != FORMAT:
        raise ValueError(
            f"{path} has format {version!r}, and this release reads {FORMAT}. Upgrade jaxsim."
        )
    changed = sorted(key for key in stored | config if stored.get(key) != config.get(key))
    if changed == ["replications"] and config.get(changed[0], 0) > stored.get(changed[0], np.inf):
        return False
    if changed:
        raise ValueError(
            f"{path} holds another study, which differs in {', '.join(changed)}. {remedy}"
        )
    return True


def _replace(file: Path, content: bytes) -> None:
    """Write so that a kill leaves either the old file or the new."""
    with (partial := file.with_name(_PARTIAL)).open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    os.replace(partial, file)

"""`jaxsim simulate`: its folder, resuming, and several devices and processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from typer.testing import CliRunner

import jaxsim
from jaxsim.cli.app import app
from jaxsim.studies import config, runner

pytestmark = pytest.mark.xdist_group("study_files")

ROOT = Path(__file__).parents[1]
STORED = Path(__file__).with_name("stored") / "study-format-1"
CONFIG = """
seed = 1
replications = 40
sizes = [60]
measures = []
estimators = ["sls"]

[[designs]]
name = "NA"
link = "sin"
coef = [1, 2]
"""
COMMAND = [sys.executable, "-m", "jaxsim", "simulate"]


def on_devices(count):
    quick = {**os.environ, "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    return quick | {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}


def simulate(folder, text=CONFIG):
    (folder.parent / "study.toml").write_text(text)
    arguments = ["simulate", str(folder.parent / "study.toml"), "--out", str(folder)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def rows(folder):
    return pd.read_csv(folder / "replications.csv").drop(columns="seconds")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "out"
    result = simulate(folder)
    assert f"{pd.read_csv(folder / 'summary.csv').sd[1]:.3g}" in result.stdout
    assert (folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert rows(folder).replication.tolist() == list(range(40))
    return folder


@pytest.mark.exhaustive
def test_a_torn_file_resumes_without_redoing_what_is_there(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "out")
    lines = (folder / "replications.csv").read_bytes().splitlines(keepends=True)
    (folder / "replications.csv").write_bytes(b"".join(lines[:5] + lines[9:20]) + lines[20][:-9])
    assert simulate(folder, CONFIG + "# A comment changes nothing.").exit_code == 0
    pd.testing.assert_frame_equal(rows(folder), rows(finished), check_exact=True)
    assert (folder / "replications.csv").read_bytes().splitlines(True)[9:20] == lines[9:20]


def test_more_replications_extend_a_study_but_fewer_do_not(finished, tmp_path):
    folder = shutil.copytree(finished, tmp_path / "out")
    assert simulate(folder, CONFIG.replace("= 40", "= 45")).exit_code == 0
    assert contents(folder)["replications.csv"].startswith(contents(finished)["replications.csv"])
    assert simulate(folder).exit_code == 1
    assert len(rows(folder)) == 45


@pytest.mark.exhaustive
def test_a_killed_run_on_three_devices_keeps_its_work_and_frees_its_folder(finished, tmp_path):
    text, file = CONFIG.replace("= 40", "= 600"), tmp_path / "out" / "replications.csv"
    (tmp_path / "study.toml").write_text(text)
    with subprocess.Popen(
        [*COMMAND, tmp_path / "study.toml", "--out", file.parent], env=on_devices(3)
    ) as run:
        while run.poll() is None and not (file.exists() and file.stat().st_size > 2000):
            time.sleep(0.01)
        run.kill()
    kept = file.read_bytes().rpartition(b"\n")[0]
    assert 10 < kept.count(b"\n") < 600
    assert simulate(file.parent, text).exit_code == 0
    assert file.read_bytes().startswith(kept)
    assert rows(file.parent).replication.tolist() == list(range(600))
    pd.testing.assert_frame_equal(rows(file.parent)[:40], rows(finished), atol=1e-4)


@pytest.mark.parametrize("case", ["seed", "not a study's", "format 2", "not as", "Another run"])
def test_a_folder_that_is_not_this_runs_is_left_alone(finished, tmp_path, case):
    folder, text = shutil.copytree(finished, tmp_path / "out"), CONFIG
    if case == "seed":
        text = CONFIG.replace("seed = 1", "seed = 2")
    if case == "not a study's":
        (folder / "study.json").unlink()
    if case == "format 2":
        (folder / "study.json").write_text(json.dumps({"format": 2, "study": {}}))
    if case == "not as":
        pd.concat([rows(folder)] * 2).to_csv(folder / "replications.csv")
    with FileLock(folder / (".lock" if case == "Another run" else ".other")):
        before, result = contents(folder), simulate(folder, text)
        after = contents(folder)
    assert result.exit_code == 1
    assert case in result.stderr
    assert after | {".lock": b""} == before | {".lock": b""}


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("replications", "replicatons", "'replicatons' in the top level. Did you mean"),
        ("coef", "coeff", "'coeff' in design 1"),
        ('["sls"]', '{ sls = { kernal = "gaussian" } }', "'kernal'"),
        ('["sls"]', '{ sls = { kernel = "gausian" } }', "'gausian'"),
        ('"sin"', '"sinus"', "`link`"),
        ("[60]", '"60"', "`sizes`"),
        ("seed = 1", "seed = ", "not a TOML file"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, old, new, named):
    result = simulate(tmp_path / "out", CONFIG.replace(old, new))
    assert result.exit_code == 1
    assert named in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_folder_of_format_1_resumes_with_the_same_samples(finished, tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "out")
    assert simulate(folder).exit_code == 0
    assert (
        (folder / "replications.csv")
        .read_bytes()
        .startswith((STORED / "replications.csv").read_bytes())
    )
    np.testing.assert_allclose(rows(folder).coef_1, rows(finished).coef_1, atol=1e-3)


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_the_shipped_studies_are_valid(path, monkeypatch):
    def score(self, draw, arrays):  # The real one is slow to trace.
        return {"coef": draw.coef}

    monkeypatch.setattr("jaxsim.studies.scoring.Scorer.__call__", score)
    plan = config.plan_of(config.read_config(path))
    assert "coef_2" in runner.columns(plan)


SCRIPT = """
import sys, jax, numpy as np
import jaxsim
from jaxsim.cli.app import app
app(["simulate", *sys.argv[2:]], standalone_mode=False)
with jax.enable_x64(True):
    x = np.random.default_rng(0).normal(size=(5, 60, 2))
    y = np.sin(x @ [1, 2]) + 0.2 * np.random.default_rng(1).normal(size=(5, 60))
    coefs = jaxsim.batch(lambda x, y: x.T @ y, x, y)
    draws = jaxsim.bootstrap(jaxsim.sls(x[0], y[0], start=[1, 2]), x[0], y[0], draws=7).coef
    np.savez(sys.argv[1], coefs=coefs, draws=draws, devices=jax.device_count())
"""


@pytest.mark.exhaustive
def test_two_processes_of_two_devices_give_the_results_of_one(finished, tmp_path):
    (tmp_path / "study.toml").write_text(CONFIG)
    with socket.create_server(("127.0.0.1", 0)) as free:
        joining = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --processes 2 --process-id"

    def start(name, number):
        arguments = [tmp_path / name, tmp_path / "study.toml", "--out", tmp_path / name]
        command = [sys.executable, "-c", SCRIPT, *arguments, *joining.split(), str(number)]
        return subprocess.Popen(command, env=on_devices(2))

    runs = [start("first", 0), start("second", 1)]
    try:
        assert [run.wait(300) for run in runs] == [0, 0]
    finally:
        for run in runs:
            run.kill()
    assert not (tmp_path / "second").exists()
    x = np.random.default_rng(0).normal(size=(5, 60, 2))
    y = np.sin(x @ [1, 2]) + 0.2 * np.random.default_rng(1).normal(size=(5, 60))
    draws = jaxsim.bootstrap(jaxsim.sls(x[0], y[0], start=[1, 2]), x[0], y[0], draws=7).coef
    for name in ("first", "second"):
        with np.load(tmp_path / f"{name}.npz") as saved:
            assert saved["devices"] == 4
            np.testing.assert_allclose(saved["coefs"], np.einsum("mnp,mn->mp", x, y))
            np.testing.assert_allclose(saved["draws"], draws, atol=1e-6)
    pd.testing.assert_frame_equal(rows(tmp_path / "first"), rows(finished), atol=1e-4)

"""The code in the docs and the examples runs."""

import re
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
from oracle import angle

import jaxsim
from jaxsim import Status

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("page", "result"),
    [
        ("README.md", "results"),
        ("docs/front-door.md", "results"),
        ("docs/core.md", "fit"),
        ("docs/direct.md", "fit"),
        ("docs/partially-linear.md", "fit"),
        ("docs/inference.md", "fit"),
        ("docs/specification.md", "results"),
        ("docs/studies.md", "fits"),
    ],
)
def test_python_blocks_run(page, result, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    with jax.enable_x64(False):
        for block in re.findall(r"```python\n(.*?)```", Path(page).read_text("utf-8"), re.DOTALL):
            exec(block, names)
    assert np.all(names[result].status == Status.OK)


@pytest.mark.exhaustive
def test_the_batch_example_covers():
    names = run_example("batch_of_fits.py")
    assert not names["status"].any()
    assert 0.91 < names["covered"].mean() < 0.99


def run_example(name):
    with jax.enable_x64(False):
        return runpy.run_path(str(ROOT / "examples" / name))


def test_the_optax_loop_ends_at_one_direction_in_every_chart():
    names = run_example("optax_loop.py")
    sphere, first, standard = (names["results"][chart][0] for chart in jaxsim.charts.CHARTS)
    assert max(angle(sphere, first), angle(sphere, standard)) < 0.1
    assert angle(sphere, names["truth"]) < 2


@pytest.mark.exhaustive
def test_the_custom_indices_beat_the_linear_one():
    names = run_example("custom_index.py")
    assert np.all(np.abs(np.subtract(names["fit"].flat_coef, [-1.5, 0.8])) < 3 * names["errors"])
    assert names["fits"]["network"].status == Status.OK
    assert names["rmse"]["formula"] < names["rmse"]["network"] < names["rmse"]["linear"] / 3


@pytest.mark.exhaustive
def test_the_gradient_finds_the_influential_row():
    names = run_example("row_influence.py")
    assert names["row"] == 7
    assert names["influence"][7] == pytest.approx(float(names["change"]), rel=0.3)


def test_the_structure_example_finds_a_bend_in_ideology():
    with pytest.warns(jaxsim.FitWarning, match="No covariate is continuous"):
        names = run_example("party_structure.py")
    results = names["results"]
    assert results.groups[["selfLR", "DoleLR", "TVnews"]].tolist() == ["both", "both", "irrelevant"]
    assert results.criterion < 0.9 * results.linear_criterion
    assert results.to_dict()["groups"] == results.groups.to_dict()
    assert names["figure"].read_bytes().startswith(b"\x89PNG")

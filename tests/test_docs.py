"""The code in the docs and the examples runs."""

import doctest
import inspect
import re
import runpy
import shlex
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from oracle import angle
from typer.testing import CliRunner

import jaxsim
from jaxsim import Status
from jaxsim.cli import fit_command
from jaxsim.cli.app import app
from jaxsim.estimators.fits import IndexFit as Fit
from jaxsim.frontend.analysis import analyse

ROOT = Path(__file__).parents[1]
WRITER = runpy.run_path(str(ROOT / "scripts" / "write_api.py"))
PUBLIC = WRITER["public"]()
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
ON_VOTES = {"README.md", "tutorial.md", "specification.md", "command-line.md"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def pages(language, word=""):
    """Those with such code; pages that fit the same model share a worker."""
    votes, slow = pytest.mark.xdist_group("votes"), pytest.mark.exhaustive
    return [
        pytest.param(page, marks=[votes] * (page in ON_VOTES) + [slow] * (page != "README.md"))
        for page in PAGES
        if any(word in block for block in blocks(page, language))
    ]


@pytest.mark.parametrize("page", pages("python"))
def test_python_blocks_run(page, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    names = {"__name__": __name__}
    with jax.enable_x64(False):
        for block in blocks(page, "python"):
            exec(block, names)
    if page == "architecture.md":
        x = np.random.default_rng(0).normal(size=(50, 2))
        assert angle(names["least_squares"](x, x @ [1, 2]).coef, [1, 2]) < 1e-4
    elif page == "own-criterion.md":
        assert angle(names["coef"], [1, -2, 0.5]) < 5
    elif page == "scikit-learn.md":
        assert -0.45 < names["search"].best_score_ < 0
    else:
        assert "p = 0\n" not in capsys.readouterr().out  # The least is 1/(1 + draws).
        fits = [v for v in names.values() if isinstance(v, Fit | jaxsim.Results)]
        assert fits
        assert all(np.all(fit.status == Status.OK) for fit in fits)


@pytest.mark.parametrize("page", pages("sh", "jaxsim fit"))
def test_commands_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(fit_command, "analyse_once", lambda _, *call: analyse(*call))
    for line in re.findall(r"jaxsim (fit .*|methods)", "".join(blocks(page, "sh"))):
        outcome = CliRunner().invoke(app, shlex.split(line) + ["--no-cache"] * (line != "methods"))
        assert (outcome.exit_code, outcome.stderr) == (0, "")
        assert ("sliced inverse" if line == "methods" else "selfLR") in outcome.stdout


def test_the_reference_is_what_the_docstrings_say():
    assert PAGES["api.md"].read_text("utf-8") == WRITER["reference"]()


@pytest.mark.parametrize("name", PUBLIC)
def test_docstrings_have_their_parts(name):
    parts = ["Example:"] + ["Args:", "Returns:"] * (not inspect.isclass(PUBLIC[name]))
    is_method = inspect.isfunction(PUBLIC[name]) and name not in ("batch", "compare", "simulate")
    assert [p for p in parts + ["Source:"] * is_method if p not in PUBLIC[name].__doc__] == []


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", PUBLIC)
def test_docstring_examples_print_what_they_say(name):
    names = {}
    with jax.enable_x64(False):
        exec(WRITER["SETUP"], names)
        test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
        assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def test_links_lead_somewhere():
    for path in PAGES.values():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
            target = path.parent / (file or path.name)
            assert target.exists()
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.exhaustive
def test_the_batch_example_covers():
    names = run_example("batch_of_fits.py")
    assert not names["status"].any()
    assert 0.91 < names["covered"].mean() < 0.99


def run_example(name):
    with jax.enable_x64(False):
        return runpy.run_path(str(ROOT / "examples" / name))


@pytest.mark.exhaustive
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
def test_the_robust_estimator_beats_least_squares_under_heavy_tails():
    names = run_example("robust_estimator.py")
    errors = names["errors"]
    assert np.all(np.abs(names["fits"]["robust"].coef - names["truth"]) < 3 * errors["robust"])
    assert np.all(errors["robust"] < 0.7 * errors["least squares"])


@pytest.mark.exhaustive
def test_the_gradient_finds_the_influential_row():
    names = run_example("row_influence.py")
    assert names["row"] == 7
    assert names["influence"][7] == pytest.approx(float(names["change"]), rel=0.3)


@pytest.mark.exhaustive
def test_the_structure_example_finds_a_bend_in_ideology():
    with pytest.warns(jaxsim.FitWarning, match="No covariate is continuous"):
        names = run_example("party_structure.py")
    results = names["results"]
    assert results.groups[["selfLR", "DoleLR", "TVnews"]].tolist() == ["both", "both", "irrelevant"]
    assert results.criterion < 0.9 * results.linear_criterion
    assert results.to_dict()["groups"] == results.groups.to_dict()
    assert names["figure"].read_bytes().startswith(b"\x89PNG")

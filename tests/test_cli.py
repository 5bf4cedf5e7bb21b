import json
import os
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pandas as pd
import platformdirs
import pytest
from typer.testing import CliRunner

import jaxsim
from jaxsim.cli.app import app
from jaxsim.frontend import cache
from jaxsim.frontend.analysis import analyse

pytestmark = pytest.mark.xdist_group("frames")

FORMULA = "y ~ x1 + x2 + x3"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's cache directory")


@pytest.fixture
def file(frame, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    frame.assign(w=np.linspace(1, 3, 400)).to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def run(*arguments):
    command = [sys.executable, "-m", "jaxsim", "fit", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return done.stdout


@linux_only
@pytest.mark.exhaustive
def test_cold_warm_and_damaged_caches_all_give_the_answer_of_jaxsim_fit(file, frame):
    expected = jaxsim.fit(FORMULA, frame)
    cold = json.loads(run(file, FORMULA, "--json"))
    assert (cold["n"], cold["status"]) == (400, 0)
    assert cold["coef"] == pytest.approx(expected.coef.to_dict())
    assert cold["std_errors"] == pytest.approx(expected.std_errors.to_dict())
    assert cold["bandwidth"] == pytest.approx(expected.bandwidth)

    (entry,) = (file.parent / "cache" / "jaxsim").iterdir()
    stored = entry.stat()
    assert entry.parent.stat().st_mode & 0o077 == 0
    frame.iloc[:395].to_csv(file, index=False)
    shorter = jaxsim.fit(FORMULA, frame.iloc[:395]).summary()
    assert run(file, FORMULA).rstrip() == shorter
    assert [path.stat().st_ino for path in entry.parent.iterdir()] == [stored.st_ino]

    os.truncate(entry, 1000)
    assert run(file, FORMULA).rstrip() == shorter
    assert entry.stat().st_size > 1000


@linux_only
def test_a_cache_that_others_can_write_to_is_not_used(tmp_path):
    assert cache._is_private(tmp_path / "jaxsim")
    (tmp_path / "jaxsim").chmod(0o775)
    assert not cache._is_private(tmp_path / "jaxsim")


@pytest.mark.exhaustive
def test_every_option_reaches_the_fit(file, frame):
    flags = "--kernel gaussian --degree 1 --chart sphere --relative-bandwidth 0.3 --weights w"
    flags += " --max-steps 1 --key 4 --no-cache --json"
    outcome = CliRunner().invoke(app, ["fit", str(file), FORMULA, *flags.split()])
    found = json.loads(outcome.stdout)
    coef, x, weights = (
        np.array([*found["coef"].values()]),
        frame.iloc[:, :3],
        np.linspace(1, 3, 400),
    )
    assert np.linalg.norm(coef) == pytest.approx(1)
    assert found["bandwidth"] == pytest.approx(
        0.3 * np.cov(x @ coef, aweights=weights, ddof=0) ** 0.5
    )
    assert found["criterion"] == pytest.approx(
        jaxsim.sls_criterion(
            coef, found["bandwidth"], x, frame.y, kernel="gaussian", degree=1, weights=weights
        )
    )
    assert found["status"] == jaxsim.Status.NOT_CONVERGED
    assert "before it converged" in outcome.stderr
    assert not (file.parent / "cache").exists()


def test_options_that_leave_no_mark_on_the_output_reach_the_analysis(file, monkeypatch):
    def analyse_once(folder, x, y, arrays, settings):
        seen.update(settings.options, key=jax.random.key_data(arrays["key"]).tolist())
        raise ValueError("Seen.")

    seen = {}
    monkeypatch.setattr("jaxsim.cli.fit_command.analyse_once", analyse_once)
    CliRunner().invoke(app, ["fit", str(file), FORMULA, "--no-refine", "--key", "4"])
    assert (seen["refine"], seen["key"]) == (False, [0, 4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv", FORMULA], "missing.csv"),
        (["data.csv", "y ~ x1 + x22"], "Did you mean 'x2'?"),
        (["data.csv", FORMULA, "--kernel", "box"], "'matern'"),
        (["data.csv", FORMULA, "--plot", "a.gif"], "'.png'"),
        (["data.csv", FORMULA, "--predict", "data.csv"], "go together"),
        (["data.csv", FORMULA, "--option", "slices=3"], "no option 'slices'"),
        (["data.csv", FORMULA, "--predict", "data.csv", "--output", "data.csv"], "is an input"),
        (["data.csv", FORMULA, "--encoding", "nope"], "encoding"),
    ],
)
def test_errors_are_one_line(file, monkeypatch, arguments, message):
    monkeypatch.chdir(file.parent)
    outcome = CliRunner().invoke(app, ["fit", *arguments])
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert message in outcome.stderr
    assert outcome.stderr.count("\n") == 1


def test_the_core_loads_no_pandas_and_leaves_jax_alone():
    code = (
        "import sys, jax, jaxsim; jaxsim.sls, jaxsim.covariance, jaxsim.predict;"
        "print('pandas' in sys.modules, jax.config.jax_enable_x64);"
        "[getattr(jaxsim, name) for name in jaxsim.__all__]; print(jax.config.jax_enable_x64)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["False"] * 3


@pytest.mark.exhaustive
def test_a_family_with_clusters_and_every_further_section(frame, file, monkeypatch):
    counts = np.random.default_rng(1).poisson(np.exp(frame.y / 4))
    data = frame.assign(y=counts, firm=np.arange(400) % 50)
    data.to_csv(file, index=False)
    options = "--family poisson --cluster firm --trim 0.01 --effects --bands --bootstrap 20 --key 3"
    arguments = ["fit", str(file), "y ~ .", *options.split(), "--wald", "x1 = 2*x3"]
    output = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)
    # The same call finds the command's program, and need not compile its own.
    stored = partial(cache.analyse_once, platformdirs.user_cache_path("jaxsim"))
    monkeypatch.setattr("jaxsim.frontend.fitting.analyse", stored)
    expected = jaxsim.fit(FORMULA, data, family="poisson", cluster="firm", trim=0.01, key=3)
    assert (output["family"], output["clusters"], output["trimmed"]) == ("poisson", 50, 4)
    assert output["std_errors"] == pytest.approx(expected.std_errors.to_dict())
    effects, refits = expected.marginal_effects(), expected.bootstrap(20, key=3)
    assert output["marginal_effects"]["x2"]["effect"] == pytest.approx(effects.effect["x2"])
    assert output["bootstrap"]["std_errors"] == pytest.approx(refits.std_errors.to_dict())
    assert output["link_bands"]["upper"] == pytest.approx(list(expected.link_bands(key=3).upper))
    p_value = expected.wald_test("x1 = 2*x3").p_value
    assert output["wald_tests"]["x1 = 2*x3"]["p_value"] == pytest.approx(p_value)
    text = CliRunner().invoke(app, arguments).stdout  # From the cache.
    for part in (f"{effects.effect['x2']:#.4g}", f"p = {p_value:.3g}", "20 draws", "joint lower"):
        assert part in text


@pytest.mark.exhaustive
def test_predictions_keep_their_rows_and_nothing_is_overwritten(file, frame, monkeypatch):
    monkeypatch.chdir(file.parent)
    monkeypatch.setattr("jaxsim.cli.fit_command.analyse_once", lambda _, *call: analyse(*call))
    lines = ["New rows", "X3;;=note;x2;x1", "0,5;007;NA;-1;0", ";8;=1+1;0;0", "", "0;9;@a;0,25;1"]
    (file.parent / "new.csv").write_text("\n".join(lines))
    arguments = ["fit", "data.csv", FORMULA, "--predict", "new.csv", "--output", "out.csv"]
    arguments += ["--plot", "fit.svg", "--test", "linear", "--json"]
    output, expected = (
        json.loads(CliRunner().invoke(app, arguments).stdout),
        jaxsim.fit(FORMULA, frame),
    )
    assert output["tests"]["linear"]["p_value"] == expected.test("linear").p_value
    assert "1 of 3 new rows" in output["warnings"][0]
    assert "<svg" in (file.parent / "fit.svg").read_text("utf-8")
    written = pd.read_csv("out.csv", dtype=str, keep_default_na=False)
    assert written[["Unnamed: 1", "'=note", "x2"]].T.to_numpy().tolist() == [
        ["007", "8", "9"],
        ["NA", "'=1+1", "'@a"],
        ["-1", "0", "0,25"],
    ]
    new = {"x1": [0, 0, 1], "x2": [-1, 0, 0.25], "x3": [0.5, np.nan, 0]}
    np.testing.assert_allclose(pd.to_numeric(written.prediction), expected.predict(new))
    assert "--overwrite" in CliRunner().invoke(app, arguments).stderr
    latex = CliRunner().invoke(app, [*arguments[:7], "--overwrite", "--latex"]).stdout
    assert latex.strip() == expected.to_latex().strip()

import pickle

import chex
import jax
import numpy as np
import pandas as pd
import pytest
from oracle import THETA, angle
from scipy import stats

import jaxsim
from jaxsim import DataError, FitWarning
from jaxsim.frontend import analysis

pytestmark = pytest.mark.xdist_group("frames")

FORMULA = "y ~ x1 + x2 + x3"


def assert_same(a, b, rtol=1e-6):
    np.testing.assert_allclose(a.coef, b.coef, rtol=rtol)
    np.testing.assert_allclose(a.std_errors, b.std_errors, rtol=rtol)
    assert a.criterion == pytest.approx(b.criterion, rel=rtol)
    assert a.n == b.n


@pytest.fixture
def grouped(frame):
    g = np.resize(["a", "b", "c"], 400)
    return frame.assign(g=g, y=frame.y + (g == "b"))


def test_equals_the_core_in_float64_whatever_jax_is_set_to(frame, xy):
    core = jaxsim.sls(*xy, chart="standard")
    with jax.enable_x64(False):
        results = jaxsim.fit(FORMULA, frame.assign(x3=frame.x3 + 1e9))
        assert not jax.config.jax_enable_x64
    assert list(results.coef.index) == ["x1", "x2", "x3"]
    np.testing.assert_allclose(results.coef, core.coef, rtol=1e-5)
    np.testing.assert_allclose(results.covariance, jaxsim.covariance(core, *xy), rtol=1e-4)


def test_intervals_tests_and_the_linear_yardstick(frame, xy):
    results = jaxsim.fit(FORMULA, frame.assign(y=frame.y - 0.5 * frame.x3))
    expected = stats.t.interval(0.9, results.df, results.coef, results.std_errors)
    np.testing.assert_allclose(results.conf_int(0.9).T, expected)
    np.testing.assert_allclose(
        results.p_values, 2 * stats.t.sf(abs(results.coef / results.std_errors), results.df)
    )
    x, y = np.column_stack([xy[0], np.ones(400)]), xy[1] - 0.5 * xy[0][:, 2]
    errors = [
        y[i] - x[i] @ np.linalg.lstsq(np.delete(x, i, 0), np.delete(y, i))[0] for i in range(400)
    ]
    assert results.linear_criterion == pytest.approx(np.mean(np.square(errors)))
    assert f"{results.coef['x2']:#.4g}" in results.summary()
    assert pickle.loads(pickle.dumps(results)).summary() == results.summary()


@pytest.mark.parametrize("factor", [1e6, 1e-6, -1])
def test_units_change_no_test(frame, factor):
    base = jaxsim.fit(FORMULA, frame)
    other = jaxsim.fit(FORMULA, frame.assign(x2=frame.x2 * factor, y=frame.y * 1e6 + 5))
    np.testing.assert_allclose(other.coef * [1, factor, 1], base.coef, rtol=1e-6)
    np.testing.assert_allclose(other.z_values * [1, np.sign(factor), 1], base.z_values, rtol=1e-5)


@pytest.mark.exhaustive
def test_an_irrelevant_column_in_small_units_is_rejected_one_time_in_twenty():
    p_values = []
    for seed in range(200):
        data = pd.DataFrame(
            np.random.default_rng(seed).normal(size=(400, 4)), columns=["x1", "x2", "x3", "e"]
        )
        u = data.x1 - 2 * data.x2
        data = data.assign(y=u + np.sin(u) + 0.3 * data.e, x3=data.x3 * 1e-3)
        p_values.append(jaxsim.fit(FORMULA, data, chart="sphere").p_values["x3"])
    assert 0.015 < np.mean(np.array(p_values) < 0.05) < 0.095  # Three Monte Carlo errors.


def test_order_of_rows_and_columns_does_not_matter(frame):
    base = jaxsim.fit(FORMULA, frame)
    assert_same(jaxsim.fit(FORMULA, frame.sort_values("y")), base)
    swapped = jaxsim.fit("y ~ x3 + x1 + x2", frame.sample(frac=1, random_state=0))
    np.testing.assert_allclose(swapped.coef[base.coef.index], base.coef, rtol=1e-5)


def test_similar_sizes_share_one_compilation(frame, monkeypatch):
    jaxsim.fit(FORMULA, frame)
    monkeypatch.setattr(analysis, "uncertainty", chex.assert_max_traces(analysis.uncertainty, 0))
    assert jaxsim.fit("y ~ . - 1", frame.iloc[:391], weights=np.ones(391)).n == 391


def test_missing_rows_are_dropped_and_counted(frame):
    data = frame.assign(w=np.linspace(1, 2, 400), unused=np.nan).set_axis(np.arange(400)[::-1] // 2)
    for row, column in enumerate(["y", "x2", "w"]):
        data.iloc[row, data.columns.get_loc(column)] = np.nan
    results = jaxsim.fit(FORMULA, data, weights="w")
    assert_same(results, jaxsim.fit(FORMULA, data.iloc[3:], weights=100 * data.w.to_numpy()[3:]))
    assert "397, weighted; 3 dropped for missing values (y: 1, x2: 1, w: 1)" in results.summary()
    assert list(results.predict(data).isna()) == [i == 1 for i in range(400)]


def test_weight_zero_deletes_the_row_and_a_series_is_aligned(frame):
    weights = pd.Series(np.arange(400) % 50, dtype=float)
    frame.loc[0, "x1"] = np.inf
    results = jaxsim.fit(FORMULA, frame, weights=weights[::-1])
    assert_same(results, jaxsim.fit(FORMULA, frame[weights > 0], weights=weights[weights > 0]))
    assert angle(results.coef, jaxsim.fit(FORMULA, frame[weights > 0]).coef) > 1e-3


@pytest.mark.parametrize("mark", [".", "n/a", " NA ", "", "-"])
def test_a_missing_mark_among_numbers_is_missing(frame, mark):
    data = frame.assign(x2=[mark, *map(str, frame.x2[1:])])
    assert_same(jaxsim.fit(FORMULA, data), jaxsim.fit(FORMULA, frame.iloc[1:]))


@pytest.mark.parametrize("cell", ["1,5", "12%", "abc"])
def test_other_text_among_numbers_is_named(frame, cell):
    with pytest.raises(DataError, match=f"'x2'.*row 399.*'{cell}'"):
        jaxsim.fit(FORMULA, frame.assign(x2=[*frame.x2[:-1], cell]))


@pytest.mark.exhaustive
def test_factors_and_stateful_terms_are_encoded_as_in_training(grouped):
    results = jaxsim.fit("y ~ x1 + center(x2) + x3 + g", grouped)
    assert list(results.coef.index[3:]) == ["g[T.b]", "g[T.c]"]
    assert results.z_values["g[T.b]"] > 5 > abs(results.z_values["g[T.c]"])
    together = results.predict(grouped)
    pd.testing.assert_series_equal(together, results.predict())
    singly = [results.predict(grouped.iloc[[i], ::-1].drop(columns="y")).item() for i in range(4)]
    np.testing.assert_allclose(singly, together[:4])
    with pytest.raises(DataError, match=r"'g'.*'d'"):
        results.predict(grouped.assign(g="d"))


def test_one_row_may_be_a_series_or_a_dict(frame):
    results = jaxsim.fit(FORMULA, frame)
    for row in (frame.iloc[3], dict(frame.iloc[3])):
        assert results.predict(row).item() == pytest.approx(results.predict()[3])


def test_numeric_codes_with_gaps_and_unused_levels(grouped):
    codes = grouped.g.map({"a": 1, "b": 2, "c": 10}).mask(grouped.index == 0)
    results = jaxsim.fit("y ~ x1 + x2 + x3 + C(g)", grouped.assign(g=codes))
    assert list(results.coef.index[3:]) == ["C(g)[T.2]", "C(g)[T.10]"]
    spare = grouped.assign(g=pd.Categorical(grouped.g, ["z", "a", "b", "c"])).iloc[1:]
    assert_same(results, jaxsim.fit("y ~ x1 + x2 + x3 + g", spare))
    with pytest.raises(DataError, match=r"'g'.*'3'"):
        results.predict(grouped.assign(g=3))
    assert results.predict(grouped[:3].assign(g="2")).equals(
        results.predict(grouped[:3].assign(g=2))
    )


def test_unusual_names_and_small_integers(frame):
    data = frame.assign(x3=(frame.x3 * 30).astype("int8"))
    renamed = data.rename(columns={"x1": "wind.speed", "x2": "größe cm", "y": "Y"})
    results = jaxsim.fit("y ~ wind.speed + I(`größe cm`) + I(x3*100)", renamed)
    np.testing.assert_allclose(results.z_values, jaxsim.fit(FORMULA, data).z_values, rtol=1e-5)


def test_two_labels_are_a_response_and_predictions_stay_probabilities(frame, xy):
    labels = np.where(
        10 * xy[0] @ THETA + np.random.default_rng(1).logistic(size=400) > 0, "yes", "no"
    )
    results = jaxsim.fit(FORMULA, frame.assign(y=labels))
    assert "'yes' is 1" in results.summary()
    assert angle(results.coef, THETA) < 5
    with pytest.warns(FitWarning, match="Extrapolation.* 2 of 3 rows"):
        far = results.predict({"x1": [-50, 0, 50], "x2": 0, "x3": 0})
    np.testing.assert_allclose(far[[0, 2]], [0, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        (FORMULA, {"x2": 3}, "'x2': a constant column"),
        (FORMULA, {"x3": lambda d: 2 * d.x1 + 1}, "^'x1', 'x3' are collinear"),
        (FORMULA, {"y": 1}, "'y' is constant"),
        (FORMULA, {"y": lambda d: d.y.where(d.index < 5)}, "5 complete rows.*'x1'"),
        (FORMULA, {"y": np.nan}, "None of the 400 rows"),
        (FORMULA, {"x1": lambda d: d.x1.mask(d.index == 7, np.inf)}, "'x1' is inf in row 7"),
        (FORMULA, {"y": np.resize(["a", "b", "c"], 400)}, "two labels.*'c'"),
        (FORMULA, {"x1": [f"id{i}" for i in range(400)]}, "400 different texts"),
        (FORMULA, {"x1": [f"{i}%" for i in range(400)]}, "'x1'.*'0%'"),
        (FORMULA, {"x1": np.resize(["yes", "no", "Yes"], 400)}, "'Yes' and 'yes'"),
        (FORMULA, {"x1": pd.Timestamp("2020-01-01")}, "dates"),
        (FORMULA, {"x1": "a"}, "'x1' is constant"),
        ("log(y) ~ x1 + x2", {}, r"'log\(y\)' is nan in row"),
        ("y ~ x1 + xx2", {}, "no column 'xx2'. Did you mean 'x2'"),
        ("y ~ x1 + I(x2^2)", {}, r"write '\*\*'"),
        ("y ~ x1 + x2 + x2**2", {}, r"I\(x\*\*2\)"),
        ("y ~ x1 + nope(x2)", {}, "nope"),
        ("y ~ x1 + (", {}, "cannot be read"),
        ("x1 + x2", {}, "one response"),
        ("y ~ . - x22", {}, "no column 'x22'"),
        ("y - x1 ~ x2 + x3", {}, r"I\(y - x\)"),
        ("y ~ x1 + y", {}, "response among"),
        ("y ~ 1", {}, "no covariates"),
    ],
)
def test_what_cannot_be_fitted_is_named(frame, formula, change, message):
    with pytest.raises(DataError, match=message):
        jaxsim.fit(formula, frame.assign(**change))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.ones(400)}, "0 or more.*row 0"),
        ({"weights": np.ones(3)}, "400 rows"),
        ({"kernal": "gaussian"}, "Did you mean 'kernel'"),
        ({"method": "ols"}, "'sls'"),
        ({"chart": "unit"}, "chart"),
        ({"relative_bandwidth": -1}, "relative_bandwidth"),
        ({"start": {"x1": 1}}, "'x2'"),
    ],
)
def test_bad_options_are_named(frame, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxsim.fit(FORMULA, frame, **options)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"y": np.random.default_rng(1).normal(size=400)}, {}, "better than chance"),
        ({x: lambda d, x=x: d[x].round() for x in ("x1", "x2", "x3")}, {}, "No covariate is cont"),
        ({"x2": lambda d: d.x2.mask(d.index == 3, 1e6)}, {}, r"outlier in 'x2'.*\(1 of 400\)"),
        ({"y": lambda d: d.x2 + 0.1 * np.cos(99 * d.x3)}, {"chart": "first"}, "Put 'x2' first"),
        ({}, {"max_steps": 1, "start": {"x2": 1, "x1": 2, "x3": 0}}, "before it converged"),
    ],
)
def test_what_needs_care_is_warned_of_and_shown(frame, change, options, message):
    with pytest.warns(FitWarning, match=message):
        results = jaxsim.fit(FORMULA, frame.assign(**change), **options)
    assert "Warning: " in results.summary()


def test_users_text_cannot_command_the_terminal(grouped):
    results = jaxsim.fit("y ~ x1 + x2 + x3 + g", grouped.replace({"g": {"b": "b\x1b[2J\n[red]"}}))
    assert r"g[T.b\x1b[2J\n[red]]" in results.summary()


@pytest.mark.exhaustive
def test_tests_of_the_model_say_what_they_mean(frame):
    results = jaxsim.fit(FORMULA, frame)
    assert "no evidence that the mean needs more than one index" in repr(results.test())
    assert results.test("Link").meaning.endswith("a linear model does not fit.")
    bent = jaxsim.fit(FORMULA, frame.assign(y=frame.y + 0.2 * frame.x1 * frame.x3))
    assert bent.test("stute-zhu").p_value < 0.01
    verdict = bent.test(term="x1:x3", key=2)
    assert verdict.meaning.endswith("'x1:x3' adds to one index.")
    assert verdict.statistic == bent.test(term=(frame.x1 * frame.x3)[::-1], key=2).statistic
    redundant = bent.test(term="x1*x3 + I(2*x1*x3 - x2)", key=2)
    assert (redundant.df, redundant.statistic) == (1, pytest.approx(verdict.statistic))
    for name, options, message in [
        ("fanli", {}, "Did you mean 'fan_li'"),
        ("stute_zhu", {"term": "x1:y"}, "only the fit's covariates"),
    ]:
        with pytest.raises(DataError, match=message):
            results.test(name, **options)

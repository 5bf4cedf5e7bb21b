"""Methods, clusters and the calls after a fit, through `jaxsim.fit`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import root
from scipy.special import expit

import jaxsim
from jaxsim import DataError, FitWarning

pytestmark = pytest.mark.xdist_group("frames")

FORMULA = "y ~ x1 + x2 + x3"


@pytest.fixture
def binary(frame):
    u = frame.x1 - 2 * frame.x2 + 0.5 * frame.x3
    return frame.assign(y=(u + np.random.default_rng(1).logistic(size=400) > 0).astype(int))


@pytest.mark.parametrize(
    ("labels", "coding"), [(["no", "yes"], "'yes' is 1"), ([1, 2], "2 is 1"), ([False, True], "")]
)
def test_two_values_get_klein_spady_and_the_summary_says_so(binary, labels, coding):
    expected = jaxsim.fit(FORMULA, binary, method="klein_spady")
    results = jaxsim.fit(FORMULA, binary.assign(y=np.array(labels)[binary.y]))
    pd.testing.assert_series_equal(results.coef, expected.coef)
    assert "because the response has two values" in results.summary()
    assert "because" not in expected.summary()
    assert coding in results.summary()
    assert 0 <= results.predict().min() < results.predict().max() <= 1
    assert jaxsim.fit(FORMULA, binary, method="sls").to_dict()["family"] == "gaussian"


def test_the_logit_beside_it_is_left_out_row_by_row(binary):
    x, y = np.column_stack([np.ones(400), binary[["x1", "x2", "x3"]]]), binary.y.to_numpy()

    def logit(x, y):
        return root(lambda b: (y - expit(x @ b)) @ x, np.zeros(4)).x

    left_out = [x[i] @ logit(np.delete(x, i, 0), np.delete(y, i)) for i in range(400)]
    expected = -stats.bernoulli.logpmf(y, expit(left_out)).mean()
    assert jaxsim.fit(FORMULA, binary).linear_criterion == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("value", "options", "message"),
    [
        (2, {"method": "klein_spady"}, r"\[0, 1\], but 'y' is 2 in row 5"),
        (-1, {"family": "poisson"}, "'y' is -1 in row 5"),
        (0, {"family": "gamma"}, r"\(0, inf\), but 'y' is 0"),
        (1, {"cluster": np.zeros(400)}, "one cluster"),
        (1, {"trim": "x1"}, "true or false"),
    ],
)
def test_unusable_data_are_named(binary, value, options, message):
    binary.loc[5, "y"] = value
    with pytest.raises(DataError, match=message):
        jaxsim.fit(FORMULA, binary, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "sls", "family": "poisson"}, "for 'm_estimate'"),
        ({"variance_fn": np.square}, "for 'efficient_sls'"),
        ({"clustre": "g"}, "Did you mean 'cluster'"),
        ({"covariance": "clustered"}, "needs `cluster`"),
        ({"trim": 2}, "`trim`"),
    ],
)
def test_options_that_do_not_apply_raise(frame, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxsim.fit(FORMULA, frame, **options)


@pytest.mark.exhaustive
def test_clusters_and_trimming_reach_everything_and_missing_labels_drop_rows(frame):
    frame["firm"] = [f"f{k % 20}" if k >= 10 else None for k in range(400)]
    results = jaxsim.fit("y ~ .", frame.sample(frac=1, random_state=0), cluster="firm", trim=0.02)
    assert "390, in 20 clusters; 7 trimmed; 10 dropped for missing values (firm: 10)" in str(
        results
    )
    x, y = frame[["x1", "x2", "x3"]].to_numpy()[10:], frame.y.to_numpy()[10:]
    fit = jaxsim.sls(x, y, cluster=frame.firm[10:], trim=0.02, chart="standard")
    np.testing.assert_allclose(results.covariance, jaxsim.covariance(fit, x, y), rtol=1e-4)
    half = results.conf_int().upper - results.coef
    np.testing.assert_allclose(half / results.std_errors, stats.t.ppf(0.975, results.df))
    assert results.df.between(2, 20).all()
    effects = jaxsim.marginal_effects(fit, x, y)
    np.testing.assert_allclose(results.marginal_effects().std_error, effects.std_errors, rtol=1e-3)
    assert results.wald_test("x3").p_value == pytest.approx(results.p_values["x3"], rel=1e-6, abs=0)


@pytest.mark.exhaustive
def test_an_effect_takes_in_every_term_built_from_its_variable(frame):
    data = frame.assign(a=np.exp(frame.x1 / 2), g=np.resize(["p", "q", "r"], 400), d=frame.x3 > 0)

    def mean(a=data.a, b=data.x2, g=data.g, d=data.d):
        u = np.log(a) + b + 0.3 * b**2 + (g == "q") * b / 2 + (g == "r") / 3 + d / 2
        return u + u**2 / 10

    formula = "y ~ log(a) + x2 + I(x2**2) + g + x2:g + d"
    results = jaxsim.fit(formula, data.assign(y=mean() + 0.003 * frame.x3.values[::-1]))
    expected = {
        "a": (mean(a=data.a + 1e-6) - mean()) / 1e-6,
        "x2": (mean(b=data.x2 + 1e-6) - mean()) / 1e-6,
        "g[q]": mean(g="q") - mean(g="p"),
        "g[r]": mean(g="r") - mean(g="p"),
        "d": mean(d=1) - mean(d=0),
    }
    effects = results.marginal_effects().effect
    pd.testing.assert_series_equal(
        effects, pd.DataFrame(expected).mean(), atol=3e-3, check_names=False
    )
    assert [results.wald_test(h).df for h in ("x2", "g", ["d", "log(a)"])] == [4, 4, 2]
    assert results.wald_test("`log(a)` = x2").p_value > 0.01 > results.wald_test("x2 = d").p_value
    assert results.wald_test("I(x2**2), d").df == 2
    signed, moved = (results.wald_test(h).statistic for h in ("x2 = -2*d", "x2 + 2*d = 0"))
    assert signed == pytest.approx(moved)
    for hypothesis, message in [("x22", "Did you mean"), ("x2 = z", "cannot be read")]:
        with pytest.raises(DataError, match=message):
            results.wald_test(hypothesis)


@pytest.mark.parametrize("term", ["I(x3 > 0)", "I(x3 == 0)", "I(x3 * (x3 > 1))", "sqrt(x3 + 2)"])
def test_a_step_has_no_slope(frame, term):
    results = jaxsim.fit(f"y ~ x1 + x2 + {term}", frame.assign(x3=frame.x3.round().clip(-2, 2)))
    with pytest.warns(FitWarning, match="no slope for 'x3'"):
        assert results.marginal_effects().effect.isna().tolist() == [False, False, True]


@pytest.mark.exhaustive
def test_the_bootstrap_shows_progress_and_is_the_cores(frame, xy, capsys):
    refits = jaxsim.fit(FORMULA, frame).bootstrap(30, progress=True)
    assert "100%" in capsys.readouterr().err
    core = jaxsim.bootstrap(jaxsim.sls(*xy, chart="standard"), *xy, draws=30)
    np.testing.assert_allclose(refits.draws, core.coef, atol=1e-6)
    np.testing.assert_allclose(refits.conf_int(), core.conf_int(), atol=1e-6)


@pytest.mark.exhaustive
def test_an_index_of_ones_own_has_named_parameters(frame):
    def index_fn(params, x):
        return x[:, 0] + x[:, 1:] @ params["b"] + params["shift"]

    with pytest.warns(FitWarning, match="'shift' can change"):
        results = jaxsim.fit(
            FORMULA, frame, index_fn=index_fn, start={"b": -np.ones(2), "shift": 0}
        )
    linear = jaxsim.fit(FORMULA, frame, chart="first")
    np.testing.assert_allclose(results.coef[["b[0]", "b[1]"]], linear.coef[1:], rtol=1e-3)
    np.testing.assert_allclose(results.std_errors[:2], linear.std_errors[1:], rtol=0.03)
    np.testing.assert_allclose(results.predict(frame), linear.predict(frame), atol=0.01)
    assert json.loads(json.dumps(results.to_dict()))["std_errors"]["shift"] is None


@pytest.mark.exhaustive
def test_the_choice_of_covariance_reaches_effects_and_bands(frame):
    noisy = frame.assign(y=frame.y + 2 * frame.x3**2 * np.random.default_rng(2).normal(size=400))
    robust, model = (jaxsim.fit(FORMULA, noisy, covariance=kind) for kind in ("robust", "model"))
    ratio = robust.marginal_effects().std_error / model.marginal_effects().std_error
    assert ratio["x3"] > 1.5 * ratio["x1"]
    bands = model.link_bands(at=model.predict_index().iloc[:50])
    assert np.abs(bands.value.to_numpy() - model.predict()[:50]).median() < 0.3
    assert not np.allclose(bands.std_error, robust.link_bands(at=bands.index).std_error, rtol=0.1)


def test_a_dummy_that_decides_the_response_is_named(binary):
    with pytest.warns(FitWarning) as caught:
        jaxsim.fit(FORMULA, binary.assign(x3=binary.y * (np.arange(400) < 40)))
    assert any("one value of 'x3'" in str(warning.message) for warning in caught)


@pytest.mark.exhaustive
def test_groups_equal_separate_fits_and_a_failure_is_its_groups_own(frame):
    data = pd.concat([-frame, frame], ignore_index=True)
    data = data.assign(g=["a"] * 400 + ["b"] * 390 + ["tiny"] * 4 + [None] * 6)
    data = data.sample(frac=1, random_state=0)
    weights = pd.Series(np.linspace(1, 2, 800))
    with pytest.warns(FitWarning, match="'tiny': Not fitted. 4 complete rows"):
        groups = jaxsim.fit("y ~ .", data, by="g", weights=weights)
    alone = jaxsim.fit("y ~ x1 + x2 + x3", data[data.g == "b"], weights=weights[400:790])
    np.testing.assert_allclose(groups.coef.loc["b"], alone.coef)
    np.testing.assert_allclose(groups["b"].std_errors, alone.std_errors)
    assert groups.table.status.tolist() == ["OK", "OK", "FAILED"]
    assert (list(groups), groups.dropped) == (["a", "b"], 6)
    assert f"{alone.coef['x2']:#.4g}" in groups.summary()
    predictions = groups.predict(data)
    np.testing.assert_allclose(predictions[data.g == "b"], alone.predict())
    assert predictions.isna().sum() == 10
    with pytest.raises(DataError, match="never saw the group 'c'"):
        groups.predict(data.assign(g="c"))
    with pytest.raises(DataError, match="None of the 800 groups"):
        jaxsim.fit("y ~ x2 + x3", data, by="x1")

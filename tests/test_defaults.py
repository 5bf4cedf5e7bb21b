"""Ordinary but awkward data under default settings, on the recipes of benchmarks/defaults.py."""

from pathlib import Path

import defaults
import numpy as np
import pandas as pd
import pytest
from oracle import THETA, angle
from scipy import stats

import jaxsim
from jaxsim import Status
from jaxsim.inference.distributions import critical_value

DATA = Path(__file__).parents[2] / "shared" / "data"
pytestmark = pytest.mark.filterwarnings("ignore::jaxsim.FitWarning")
frames, core = pytest.mark.xdist_group("frames"), pytest.mark.xdist_group("core")


def real(name):
    if not (DATA / name).exists():
        pytest.skip("The real data are absent.")
    return pd.read_csv(DATA / name)


@pytest.mark.exhaustive
@pytest.mark.xdist_group("defaults")
@pytest.mark.parametrize(
    ("topic", "name", "samples", "bounds"),
    [
        ("far_rows", "a fifth 1,000 times as large", 40, {"size significant": (1, 1)}),
        ("far_rows", "the same, square", 20, {"wrong sign": (0, 0), "covered": (0.85, 1)}),
        ("far_rows", "lognormal, σ = 2", 20, {"index sd": (0.999, 1.001)}),
        ("far_rows", "-999 in 40 rows", 10, {"angle": (0, 1.5), "warned": (1, 1)}),
        ("false_positives", "exp(u + 1.5ε)", 200, {"coefficient": (0, 0.08), "Wald": (0, 0.09)}),
        ("false_positives", "a level of 3 rows", 100, {"covered": (0.93, 1)}),
        ("weights", "exposure, a trend", 40, {"no signal": (0, 0)}),
        ("weights", "sampling weights, noise", 40, {"no signal": (0.85, 1)}),
        ("dummy", "2·d", 60, {"OK": (0.9, 1), "covered": (0.9, 1)}),
        ("dummy", "4·d", 20, {"OK": (0, 0)}),
        ("response", "100 in 1 rows", 10, {"named": (1, 1)}),
        ("response", "100 in 0 rows", 10, {"named": (0, 0)}),
        ("direct", "sir, exponential, u²", 20, {"OK": (0, 0)}),
        ("direct", "monotone_rank, exponential, u²", 20, {"OK": (0, 0.05)}),
        ("direct", "sir, normal, convex", 20, {"OK": (1, 1)}),
        ("direct", "phd, exponential, u²", 20, {"OK": (0, 0), "dimension rejected": (0, 0)}),
        ("smoothing", "degree=1", 20, {"over 4": (0, 0)}),
        ("smoothing", "10% to 90%", 10, {"width over the truth's, short end": (0.8, 1.6)}),
    ],
)
def test_recipe(topic, name, samples, bounds):
    means = defaults.means(dict(defaults.TOPICS[topic](False))[name], samples)
    for figure, (low, high) in bounds.items():
        assert low <= means[figure] <= high


def test_critical_values_are_students():
    df = np.array([1, 1.3, 2, 5.5, 40, 1e3, np.inf])
    for level in (0.5, 0.95, 0.999):
        expected = stats.t.ppf((1 + level) / 2, df)
        np.testing.assert_allclose(critical_value(level, df), expected, rtol=1e-5)


@core
def test_degrees_of_freedom_count_the_rows_that_matter(xy):
    x, y = xy
    fit = jaxsim.sls(x, y, weights=np.ones(400))
    squares = np.asarray(jaxsim.influence(fit, x, y, chart="standard")) ** 2
    expected = squares.sum(0) ** 2 / np.sum(squares**2, axis=0)
    np.testing.assert_allclose(jaxsim.degrees_of_freedom(fit, x, y), expected)


@core
def test_a_group_of_large_units_counts_in_full(xy):
    x, y = xy
    theta = THETA / [1000, 1, 1]
    x[:80, 0] *= 1000
    y = x @ theta + np.random.default_rng(1).normal(0, 0.5, 400)
    fit = jaxsim.sls(x, y, weights=np.ones(400))
    assert (fit.status, fit.outliers) == (Status.OK, 0)
    assert angle(fit.coef * x.std(0), theta * x.std(0)) < 3


@pytest.mark.exhaustive
def test_every_row_can_be_kept(frame):
    frame.loc[3, "x2"] = 1e4
    results = jaxsim.fit("y ~ .", frame, keep_outliers=True)
    assert results.outliers == 0
    assert np.std(frame[results.coef.index] @ results.coef) == pytest.approx(1)
    assert angle(results.coef, THETA) < 2


@frames
def test_a_wild_response_is_named(frame):
    frame.loc[17, "y"] = 100
    assert any(
        "decided by row 17, where 'y' is 100" in m for m in jaxsim.fit("y ~ .", frame).warnings
    )


@frames
def test_the_plot_scales_coefficients_by_the_true_spread(frame):
    frame["x1"] = np.exp(1.5 * frame.x1)
    results = jaxsim.fit("y ~ .", frame)
    drawn = results.plot("coefficients").axes[0].lines[0].get_xdata().astype(float)
    np.testing.assert_allclose(drawn, results.coef * frame[results.coef.index].std(ddof=0))


@pytest.mark.exhaustive
def test_a_flat_link_leaves_the_linear_part_standing(frame):
    frame["y"] = frame.x3 + np.random.default_rng(1).normal(size=400)
    results = jaxsim.fit("y ~ x1 + x2 | x3", frame)
    assert results.status == Status.FLAT_LINK
    assert results.linear_coef.x3 == pytest.approx(1, abs=0.15)


@pytest.mark.exhaustive
def test_exposure_is_not_taken_for_a_tiny_sample():
    formula = "I(Claims/Holders) ~ C(District) + C(Group) + C(Age)"
    results = jaxsim.fit(formula, real("insurance.csv"), family="poisson", weights="Holders")
    assert results.status == Status.OK


@pytest.mark.exhaustive
def test_a_covariate_that_is_not_selected_has_no_interval(frame):
    frame["y"] = np.exp(frame.x1 / 2 - frame.x2 / 2) + np.random.default_rng(1).normal(0, 0.3, 400)
    results = jaxsim.fit("y ~ .", frame, method="select_variables")
    effect = results.marginal_effects().loc["x3"]
    assert "Not selected  x3" in results.summary()
    assert (effect.effect, effect.change) == (0, "not selected")
    assert effect[["std_error", "p", "lower", "upper"]].isna().all()
    assert results.conf_int().loc["x3"].isna().all()


@pytest.mark.exhaustive
def test_several_directions_do_not_predict_from_one(xy):
    fit = jaxsim.sir(*xy, directions=2)
    for call in (jaxsim.predict, jaxsim.marginal_effects, jaxsim.link_bands):
        with pytest.raises(ValueError, match="2 directions"):
            call(fit, *xy)


@frames
@pytest.mark.parametrize(
    ("values", "codes", "faded"),
    [
        (np.arange(18, 80), [999] * 20, 20),
        (np.arange(1, 6), [99] * 20, 20),
        (np.arange(10) == 0, [9999] * 20, 20),
        (np.linspace(-2, 2, 50), [-999] * 110, 110),
        (np.arange(2), [-9] * 20, 0),
        (np.linspace(-2, 2, 50), [1000, 2000, 3000, 4000, 5000], 0),
    ],
)
def test_codes_fade_out_and_doubtful_values_are_named(frame, values, codes, faded):
    frame["x3"] = np.random.default_rng(1).choice(1.0 * values, 400)
    assert not jaxsim.fit("y ~ .", frame).warnings
    frame.loc[: len(codes) - 1, "x3"] = codes
    results = jaxsim.fit("y ~ .", frame)
    assert results.outliers == faded
    assert any("'x3'" in text and "rows 0, 1, 2" in text for text in results.warnings)


@frames
def test_a_wild_response_that_the_link_passes_through_is_named(frame):
    frame.loc[row := frame.x2.idxmin(), "y"] = 1000
    assert any(f"decided by row {row}," in text for text in jaxsim.fit("y ~ .", frame).warnings)

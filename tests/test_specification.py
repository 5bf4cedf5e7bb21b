"""Tests of the model, against dense matrices, plain refits and known truths."""

import dataclasses

import jax
import numpy as np
import pytest
from oracle import THETA, angle
from scipy import stats

import jaxsim
from jaxsim import Status
from jaxsim.inference.specification.calibration import Flips
from jaxsim.inference.specification.null import null_of_fit

pytestmark = pytest.mark.xdist_group("core")

ONES = np.ones(400)
OMNIBUS = [jaxsim.stute_zhu_test, jaxsim.fan_li_test, jaxsim.cylinder_test]


@jax.jit
def _parts(fit, x, y):
    null = null_of_fit(fit, x, y, None)
    return null, Flips.of(null, jax.random.key(0), 999)


def squared(rows):
    return np.sum((rows[:, None] - rows) ** 2, axis=-1)


def dense_matrix(name, x, coef):
    """Each statistic's matrix, straight from its definition."""
    (n, p), t = x.shape, stats.zscore(x @ coef)
    z = (x - x.mean(0)) @ np.linalg.inv(np.linalg.cholesky(np.cov(x.T, ddof=0))).T
    if name == "stute_zhu_test":
        return np.exp(-squared(z) / (2 * p)) / n
    if name == "fan_li_test":
        d = np.abs(t[:, None] - t) / (0.43 * n**-0.2)
        f = np.sum((1 + d + d**2 / 3) * np.exp(-d), axis=1)
        return np.outer(f, f) * (np.exp(-squared(z) * n ** (2 / (p + 4)) / 2) - np.eye(n))
    distances = np.sqrt(np.maximum(squared(z) - squared(t[:, None]), 0) + 1e-4)
    total, share = 0, (stats.rankdata(t) - 0.5) / n
    for level in np.arange(0.05, 1, 0.1):
        centre = np.average(t, weights=np.maximum(0.1 - np.abs(share - level), 0))
        k = np.exp(-2 * (t - centre) ** 2)
        centring = k[:, None] * (np.eye(n) - k / k.sum())
        total -= centring.T @ distances @ centring / n
    return total


@pytest.mark.parametrize("test", OMNIBUS)
def test_statistic_and_p_value_equal_dense_ones(test, xy):
    x, y = xy[0], xy[1] + 0.04 * xy[0][:, 0] * xy[0][:, 2]
    fit = jaxsim.sls(x, y, weights=ONES)
    null, flips = jax.device_get(_parts(fit, x, y))
    errors = flips.errors[:, None] * flips.signs[flips.bucket]
    r = np.column_stack([null.weighted_residual, errors - null.columns @ null.columns.T @ errors])
    matrix = dense_matrix(test.__name__, x, np.array(fit.coef))
    forms = np.sum(r * (matrix @ r), axis=0)
    if test is jaxsim.fan_li_test:
        forms /= np.sqrt(2 * r[:, 0] ** 2 @ matrix**2 @ r[:, 0] ** 2)
    found = test(x, y, fit=fit)
    is_low_rank = test is jaxsim.stute_zhu_test
    assert float(found.statistic) == pytest.approx(forms[0], rel=3e-3 if is_low_rank else 1e-6)
    p_value = np.mean(forms >= forms[0])
    assert 0.005 < p_value < 0.995
    assert float(found.p_value) == pytest.approx(p_value, abs=0.005 if is_low_rank else 1e-9)


def test_the_linear_refit_agrees_with_a_real_one(xy):
    """Move y along both the link and θ. A real refit absorbs that, and so must the linear one."""
    (x, y), u = xy, xy[0] @ THETA
    fit = jaxsim.sls(x, y, weights=ONES)
    change = 0.05 * (np.cos(u) + (1 + np.cos(u)) * x[:, 2] + x[:, 0] * x[:, 2])
    before, after = (_parts(jaxsim.sls(x, v, weights=ONES), x, v)[0] for v in (y, y + change))
    real = after.weighted_residual * (y + change).std() - before.weighted_residual * y.std()
    linear = before.refit(change[:, None])[:, 0]
    assert fit.status == 0
    assert np.std(real - linear) < 0.25 * np.std(real)  # What is left is of second order.
    assert np.std(real) < 0.7 * np.std(change)


@pytest.mark.parametrize("test", [*OMNIBUS, jaxsim.link_test])
def test_units_and_absent_rows_change_no_p_value(test, xy):
    x, y = xy
    y = y if test in OMNIBUS else y - np.sin(x @ THETA)
    weights = np.r_[np.linspace(1, 2, 380), np.zeros(20)]
    base, order = test(x, y, weights=weights), np.roll(np.arange(400), 20)
    x = np.where(weights[:, None] > 0, x * [1e6, -1, 1e-6] + [0, 1e4, 0], np.nan)
    other = test(x[order], 5 - 1e3 * y[order], weights=7 * weights[order])
    assert 0.02 < base.p_value == other.p_value
    assert float(other.statistic) == pytest.approx(float(base.statistic), rel=1e-4)


@pytest.mark.parametrize("test", OMNIBUS)
def test_size_under_uneven_noise_and_power(test, xy):
    x, u, rng = xy[0], xy[0] @ THETA, np.random.default_rng(5)
    samples = [np.sin(u) + 0.3 * np.exp(x[:, 2] / 2) * rng.normal(size=400) for _ in range(40)]
    p_values = [float(test(x, y, weights=ONES).p_value) for y in samples]
    assert stats.kstest(p_values, "uniform").pvalue > 0.01
    assert test(x, samples[0] + 0.3 * x[:, 0] * x[:, 2], weights=ONES).p_value < 0.01


def test_a_directed_test_sees_its_own_term_whatever_the_origin(xy):
    x, y = xy[0], xy[1] + 0.06 * xy[0][:, 0] * xy[0][:, 2]

    def run(**options):
        return jaxsim.stute_zhu_test(x, y, weights=ONES, **options)

    right, shifted = run(product=(0, 2)), run(term=(x[:, 0] + 50) * (x[:, 2] - 9))
    assert (right.df, right.p_value) == (1, shifted.p_value)
    assert float(right.p_value) == pytest.approx(stats.chi2.sf(right.statistic, 1), abs=0.01)
    assert right.p_value < 0.01 < run(term=lambda x: np.sin(5 * x[:, 2])).p_value
    assert run(term=ONES).status == Status.UNTESTABLE


def test_links_are_told_apart(xy):
    x, u, rng = xy[0], xy[0] @ THETA, np.random.default_rng(2)

    def p_value(y, link):
        return jaxsim.link_test(x, y, link=link, weights=ONES).p_value

    noise = rng.normal(size=400)
    assert p_value(u + noise, "linear") > 0.05
    assert p_value(xy[1], "linear") == p_value(u**2 + noise, "linear") == 0.001
    assert p_value(u + noise > 0, "probit") > 0.05
    assert p_value(rng.random(400) < 0.25 + 0.75 * stats.logistic.cdf(3 * u - 4), "probit") < 0.01
    assert jaxsim.link_test(x, u, link="probit", weights=ONES).status == Status.BAD_RESPONSE


@pytest.mark.exhaustive
def test_dimensions(xy):
    x, y = xy

    def run(y, x=x, **options):
        return jaxsim.dimension_test(x, y, weights=ONES, **options)

    plain, permuted = run(y), run(y, permute=True)
    assert (plain.df, plain.statistic) == (16, pytest.approx(permuted.statistic))
    assert float(plain.p_value) == pytest.approx(stats.chi2.sf(plain.statistic, 16))
    assert float(permuted.p_value) == pytest.approx(float(plain.p_value), abs=0.07)
    assert run(-9 * y, x * [1e6, -1, 1], permute=True).p_value == permuted.p_value
    assert run(x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2), permute=True).p_value < 0.01
    assert run(y > 0).status == Status.UNTESTABLE


@pytest.mark.exhaustive
def test_dimensions_under_weights_that_follow_another_direction():
    rng, p_values = np.random.default_rng(3), []
    for _ in range(150):
        x = rng.normal(size=(400, 3)) + np.array([0, 0, -0.8])
        y, weights = x[:, 0] + 0.5 * rng.normal(size=400), np.exp(0.8 * x[:, 2])
        p_values.append(jaxsim.dimension_test(x, y, weights=weights).p_value)
    assert np.mean(np.array(p_values) <= 0.05) < 0.09 < np.mean(np.array(p_values) <= 0.25)


@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        (jaxsim.fan_li_test, {"draw": 9}, "Did you mean 'draws'"),
        (jaxsim.fan_li_test, {"draws": 9}, "from 19"),
        (jaxsim.stute_zhu_test, {"product": (0, 3)}, "under 3"),
        (jaxsim.stute_zhu_test, {"term": np.ones(3)}, r"shape \(400,\)"),
        (jaxsim.link_test, {"link": "tobit"}, "'probit'"),
        (jaxsim.dimension_test, {"dimension": 3}, "from 0 to 2"),
        (jaxsim.dimension_test, {"draws": 99}, "permute=True"),
    ],
)
def test_bad_calls_are_named(test, options, message, xy):
    with pytest.raises((TypeError, ValueError), match=message):
        test(*xy, **options)


def test_too_many_rows_for_pairs_are_refused_and_memory_is_linear():
    with pytest.raises(ValueError, match="at most 65,536"):
        jaxsim.cylinder_test(np.zeros((70_000, 2)), np.zeros(70_000))
    shapes = [jax.ShapeDtypeStruct(shape, float) for shape in ((60_000, 3), (60_000,))]
    program = jax.make_jaxpr(jaxsim.cylinder_test)(*shapes)
    assert "60000,60000" not in str(program)
    assert "256,256" in str(program) or "255,255" in str(program)


@pytest.mark.exhaustive
def test_a_study_scores_tests_with_clusters():
    null = jaxsim.Design(link="linear", p=2, clusters=40)
    designs = {"null": null, "bent": dataclasses.replace(null, departure="square")}
    tests = {"link": {"method": "link_test", "draws": 99}}
    study = jaxsim.simulate(designs, 400, tests, replications=150)
    assert study.tests.rejection[0] < 0.11 < 0.95 < study.tests.rejection[1]
    assert study.replications.p_value[:150].mean() == pytest.approx(0.5, abs=0.08)
    assert f"{study.tests.rejection[0]:.3f}" in repr(study)


@pytest.mark.exhaustive
def test_the_cylinder_estimate_is_near_least_squares_with_like_errors(xy):
    fit, rival = jaxsim.cylinder_estimate(*xy), jaxsim.sls(*xy)
    assert fit.status == Status.OK
    assert 1e-3 < angle(fit.coef, rival.coef) < angle(fit.coef, THETA) + 0.5 < 2
    errors = [np.diag(jaxsim.covariance(f, *xy)) ** 0.5 for f in (fit, rival)]
    np.testing.assert_allclose(*errors, rtol=0.3)

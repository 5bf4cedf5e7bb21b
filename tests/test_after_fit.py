"""Other covariances, Wald tests, the bootstrap, bands and effects."""

import jax
import numpy as np
import pytest
from oracle import THETA
from scipy import stats
from scipy.special import expit, logit

import jaxsim
from jaxsim.core import devices

pytestmark = pytest.mark.xdist_group("core")

ONES = np.ones(400)


def errors(fit, x, y, **options):
    return np.sqrt(np.diag(jaxsim.covariance(fit, x, y, **options)))


@pytest.mark.exhaustive
def test_singleton_clusters_and_the_model_agree_with_the_robust_covariance(xy):
    fit = jaxsim.sls(*xy, weights=ONES)
    singletons = jaxsim.covariance(fit, *xy, cluster=np.arange(400), chart="first")
    np.testing.assert_allclose(singletons, jaxsim.covariance(fit, *xy, chart="first") * 400 / 399)
    np.testing.assert_allclose(errors(fit, *xy, kind="model"), errors(fit, *xy), rtol=0.15)


def test_the_model_covariance_is_a_linear_regressions_when_the_link_is_straight(xy):
    x, rng = xy[0], np.random.default_rng(1)
    weights = rng.uniform(0.2, 3, 400)
    y = x @ THETA + rng.normal(size=400) / weights**0.5
    fit = jaxsim.sls(x, y, weights=weights)
    design = np.column_stack([x, ONES]) * weights[:, None] ** 0.5
    coef, rss, *_ = np.linalg.lstsq(design, y * weights**0.5)
    jacobian = jax.jacobian(jaxsim.charts.normalize)(coef[:3], "sphere")
    expected = jacobian @ np.linalg.inv(design.T @ design)[:3, :3] @ jacobian.T * rss / 396
    np.testing.assert_allclose(errors(fit, x, y, kind="model"), np.diag(expected) ** 0.5, rtol=0.02)


def test_wald_tests_are_quadratic_forms_that_ignore_charts_and_units(xy):
    x = xy[0]
    y = x[:, 0] + np.sin(x[:, 0]) + 0.3 * np.random.default_rng(2).normal(size=400)
    fit = jaxsim.sls(x, y, weights=ONES, chart="first")
    coef = jaxsim.charts.normalize(fit.coef, "standard", x)[1:]
    expected = coef @ np.linalg.solve(jaxsim.covariance(fit, x, y, chart="standard")[1:, 1:], coef)
    test = jaxsim.wald_test(fit, x, y, np.eye(3)[1:])
    assert (test.statistic, test.df) == (pytest.approx(expected), 2)
    assert stats.chi2.sf(expected, 2) < test.p_value < stats.f.sf(expected / 2.02, 2, 15)
    single, df = jaxsim.wald_test(fit, x, y, [0, 0, 1]), jaxsim.degrees_of_freedom(fit, x, y)[2]
    assert float(single.p_value) == pytest.approx(2 * stats.t.sf(single.statistic**0.5, df))
    scaled = x * [1e3, 1e6, 1e-3]
    refit = jaxsim.sls(scaled, y, weights=ONES, chart="first")
    again = jaxsim.wald_test(refit, scaled, y, np.eye(3)[1:])
    assert again.statistic == pytest.approx(float(expected), rel=1e-5)

    ratio = jaxsim.wald_test(fit, x, y, np.eye(3)[1], -2).statistic
    assert ratio == pytest.approx(jaxsim.wald_test(fit, x, y, [2, 1, 0]).statistic)
    assert np.isnan(jaxsim.wald_test(fit, x, y, np.eye(3)[0], 1).p_value)
    assert np.isnan(jaxsim.wald_test(fit, x, y, np.eye(3)[[2, 2]]).p_value)
    few = jaxsim.wald_test(fit, x, y, np.eye(3)[1:], cluster=np.arange(400) % 10)
    hotelling = [stats.f.sf(few.statistic * 8 / 18, 2, df) for df in (8, 1.5)]
    assert hotelling[0] <= few.p_value < hotelling[1]


@pytest.mark.parametrize("kind", ["pairs", "wild"])
@pytest.mark.exhaustive
def test_the_bootstrap_agrees_with_the_sandwich_where_the_sign_is_arbitrary(xy, kind):
    x = np.vstack([xy[0][:200], -xy[0][:200]])
    y = (x @ [1, -1, 0.3]) ** 2 + (0.5 + np.abs(x[:, 0])) * np.random.default_rng(3).normal(
        size=400
    )
    fit = jaxsim.sls(x, y, weights=ONES)
    refits = jaxsim.bootstrap(fit, x, y, kind=kind)
    assert refits.failures == 0
    np.testing.assert_allclose(refits.std_errors, errors(fit, x, y), rtol=0.25)
    np.testing.assert_allclose(refits.covariance, np.cov(refits.coef.T))
    np.testing.assert_allclose(refits.conf_int(0.9).T, np.quantile(refits.coef, [0.05, 0.95], 0))


@pytest.mark.exhaustive
def test_the_cluster_bootstrap_sees_copies_and_a_lost_level_is_counted(xy):
    x, y = (np.repeat(a[:100], 4, axis=0) for a in xy)
    fit, cluster = jaxsim.sls(x, y, weights=ONES), np.arange(400) // 4
    whole = jaxsim.bootstrap(fit, x, y, cluster=cluster)
    np.testing.assert_allclose(whole.std_errors, 2 * errors(fit, x, y), rtol=0.3)
    x[:, 2] = cluster == 0
    lost = jaxsim.bootstrap(jaxsim.sls(x, y, weights=ONES), x, y, cluster=cluster)
    assert lost.failures == pytest.approx(199 / np.e, abs=21)
    assert np.isfinite(lost.std_errors).all()


def test_draws_depend_on_the_key_but_not_on_where_absent_rows_are(xy):
    (x, y), weights = xy, np.arange(400) % 4 > 0
    order = np.argsort(~weights, kind="stable")
    spread, packed, other = (
        jaxsim.bootstrap(jaxsim.sls(x[r], y[r], weights=weights[r]), x[r], y[r], key=key).coef
        for r, key in [(slice(None), None), (order, None), (order, jax.random.key(1))]
    )
    np.testing.assert_allclose(spread, packed, atol=1e-6)
    assert np.abs(other - packed).max() > 1e-3


@pytest.mark.exhaustive
def test_a_compiled_bootstrap_gives_the_same_draws_in_an_accelerators_batches(xy, monkeypatch):
    fit = jaxsim.sls(*xy, weights=ONES)
    expected = jaxsim.bootstrap(fit, *xy, draws=20).coef[:5]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(devices, "widest", lambda shape: 4)
    actual = jax.jit(lambda fit: jaxsim.bootstrap(fit, *xy, draws=5))(fit).coef
    # Refits stop within 0.003 standard errors, which is 2e-5 here.
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.exhaustive
def test_bands_and_effects_cover_for_a_binary_response():
    big = np.random.default_rng(0).normal(size=100_000) * 5**0.5 / 2
    slope = np.mean([expit(big + z) * expit(-big - z) for z in (0, 0.8)])
    truth = np.array([slope / 2, -slope, np.mean(expit(big + 0.8) - expit(big))])
    hits = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = np.column_stack([rng.normal(size=(400, 2)), rng.integers(2, size=400)])
        u = x @ [0.5, -1, 0.8]
        y = rng.uniform(size=400) < expit(u)
        fit = jaxsim.klein_spady(x, y, weights=ONES)
        effects, bands = jax.device_get(
            (jaxsim.marginal_effects(fit, x, y), jaxsim.link_bands(fit, x, y))
        )
        index = x @ np.asarray(fit.coef)
        curve = expit(u.mean() + u.std() * (bands.index - index.mean()) / index.std())
        centre = expit((logit(bands.lower) + logit(bands.upper)) / 2)
        assert 0 < bands.simultaneous_lower.min() < bands.simultaneous_upper.max() < 1
        hits.append(
            [
                np.mean(np.abs(effects.value - truth) < 1.96 * effects.std_errors),
                np.mean((bands.lower < curve) & (curve < bands.upper)),
                np.all((bands.simultaneous_lower < curve) & (curve < bands.simultaneous_upper)),
                np.mean(np.abs(centre - curve) < 0.67 * bands.std_errors),
            ]
        )
    *coverage, within_half = np.mean(hits, axis=0)
    assert min(coverage) > 0.91
    assert 0.45 < within_half < 0.7  # So the bands are not needlessly wide.


def test_effects_of_a_straight_link_are_its_coefficients_in_any_units(xy):
    x, y = xy
    fit = jaxsim.sls(x, x @ THETA, weights=ONES)
    np.testing.assert_allclose(jaxsim.marginal_effects(fit, x, x @ THETA).value, THETA, rtol=1e-3)
    scale = np.array([1, -1e6, 1])
    pairs = [(x, y), (x * scale + [0, 0, 1e9], 1e6 * y)]
    plain, scaled = (jaxsim.marginal_effects(jaxsim.sls(*p, weights=ONES), *p) for p in pairs)
    np.testing.assert_allclose(scaled.value * scale / 1e6, plain.value, rtol=1e-4)
    np.testing.assert_allclose(scaled.std_errors * np.abs(scale) / 1e6, plain.std_errors, rtol=1e-3)


def test_a_factors_levels_are_compared_with_its_baseline(xy):
    level = np.arange(400) % 3
    x = np.column_stack([xy[0][:, 0], level == 1, level == 2])
    y = (x @ [1, 0.5, 1]) ** 2
    fit = jaxsim.sls(x, y, weights=ONES)
    expected = [np.mean((x[:, 0] + shift) ** 2 - x[:, 0] ** 2) for shift in (0.5, 1)]
    effects = jaxsim.marginal_effects(fit, x, y, factors=[[1, 2]])
    np.testing.assert_allclose(effects.value[1:], expected, atol=0.005)
    slopes = jaxsim.marginal_effects(fit, x, y, contrasts=False).value
    np.testing.assert_allclose(slopes, 2 * np.mean(x @ [1, 0.5, 1]) * np.array([1, 0.5, 1]), 0.01)
    assert np.isnan(jaxsim.link_bands(fit, x, y, at=[0, 50]).value).tolist() == [False, True]


@pytest.mark.parametrize(
    ("function", "options", "named"),
    [
        ("covariance", {"kind": "HC3"}, "`kind`"),
        ("covariance", {"kind": "clustered"}, "`cluster`"),
        ("covariance", {"kind": "model", "cluster": ONES}, "`cluster`"),
        ("covariance", {"cluster": ONES[:5]}, "`cluster`"),
        ("wald_test", {"restriction": np.eye(3)}, "`restriction`"),
        ("wald_test", {"restriction": [0, 1]}, "`restriction`"),
        ("bootstrap", {"draws": 10**9}, "`draws`"),
        ("bootstrap", {"kind": "cluster"}, "`cluster`"),
        ("link_bands", {"level": 95}, "`level`"),
        ("marginal_effects", {"factors": [1, 2]}, "`factors`"),
    ],
)
def test_bad_arguments_are_named(xy, function, options, named):
    with pytest.raises(ValueError, match=named):
        getattr(jaxsim, function)(jaxsim.sls(*xy, weights=ONES), *xy, **options)

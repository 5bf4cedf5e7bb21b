"""Options that a first fit decides: efficient weights, trimming and clusters."""

import numpy as np
import pytest
from oracle import THETA, angle

import jaxsim
from jaxsim import Status

pytestmark = pytest.mark.xdist_group("core")


def sample(seed, spread):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 3))
    return x, x @ THETA + np.sin(x @ THETA) + spread(x) * rng.normal(size=400)


@pytest.mark.parametrize(
    ("spread", "most"),
    [(lambda x: np.exp(0.7 * x[:, 0]), 0.7), (lambda x: 1, 1.08)],
    ids=["heteroskedastic", "homoskedastic"],
)
@pytest.mark.exhaustive
def test_estimated_weights_gain_where_they_can_and_cost_little_elsewhere(spread, most):
    samples = [sample(seed, spread) for seed in range(60)]
    efficient, plain = (
        np.linalg.norm([angle(method(*s).coef, THETA) for s in samples])
        for method in (jaxsim.efficient_sls, jaxsim.sls)
    )
    assert efficient < most * plain
    fit = jaxsim.efficient_sls(*samples[0])
    expected = jaxsim.sls(*samples[0], weights=fit.weights).criterion
    assert fit.criterion == pytest.approx(float(expected), rel=0.01)


@pytest.mark.exhaustive
def test_a_known_variance_function_sets_the_weights(xy):
    x, y = xy
    constant = jaxsim.efficient_sls(x, y, variance_fn=lambda mean: 3.0)
    np.testing.assert_allclose(constant.coef, jaxsim.sls(x, y).coef, atol=1e-7)
    fit = jaxsim.efficient_sls(x, y + 10, variance_fn=lambda mean: mean**2)
    u = x @ THETA
    assert np.std(np.log(fit.weights * (10 + u + np.sin(u)) ** 2)) < 0.03


@pytest.mark.exhaustive
def test_trimming_takes_the_sparsest_rows_out_of_the_fit(xy):
    x, y = xy
    fit = jaxsim.sls(x, y, trim=0.05)
    index = np.abs(x @ fit.coef)
    assert fit.trim.sum() == 20
    assert index[fit.trim].min() > np.quantile(index, 0.9)
    deleted = jaxsim.sls(x, y, weights=~fit.trim)
    assert fit.criterion == pytest.approx(float(deleted.criterion), rel=0.01)
    assert angle(fit.coef, deleted.coef) < 0.1 * angle(fit.coef, jaxsim.sls(x, y).coef)
    np.testing.assert_allclose(jaxsim.sls(x, y, trim=fit.trim).coef, fit.coef, atol=1e-7)
    assert not jaxsim.influence(fit, x, y)[fit.trim].any()


def test_trimming_spares_ties_at_the_cut_and_a_rare_dummy(xy):
    x, y = xy
    tied = jaxsim.sls(np.tile(x[:50], (8, 1)), np.tile(y[:50], 8), trim=0.05)
    assert tied.trim.sum() == 16  # Two whole groups of 8; the third straddles the cut.
    x[:, 2] = np.arange(400) < 2
    x[:2, :2] = [[1, -1.5], [1.5, -1.5]]
    u = x @ [1, -2, 1.5]
    fit = jaxsim.sls(x, u + 0.1 * np.random.default_rng(1).normal(size=400), trim=0.05)
    assert fit.trim.sum() == 18
    assert angle(fit.coef, [1, -2, 1.5]) < 3


@pytest.mark.parametrize("trim", [0.5, -0.1, np.ones(400), np.zeros(399, bool)])
def test_a_bad_trim_is_named(xy, trim):
    with pytest.raises(ValueError, match="`trim`"):
        jaxsim.sls(*xy, trim=trim)


@pytest.mark.exhaustive
def test_copied_rows_in_clusters_count_once(xy):
    x, y = (np.repeat(a[:100], 4, axis=0) for a in xy)
    labels = np.repeat([f"id{k}" for k in range(100)], 4)
    fit, once = jaxsim.sls(x, y, cluster=labels), jaxsim.sls(x, y, weights=np.arange(400) % 4 == 0)
    assert angle(fit.coef, once.coef) < 0.01
    assert fit.criterion == pytest.approx(float(once.criterion), rel=1e-3)
    errors, expected = (np.sqrt(np.diag(jaxsim.covariance(f, x, y))) for f in (fit, once))
    np.testing.assert_allclose(errors, expected, rtol=0.1)
    robust = np.sqrt(np.diag(jaxsim.covariance(fit, x, y, kind="robust")))
    np.testing.assert_allclose(robust, expected / 2, rtol=0.15)


@pytest.mark.parametrize("labels", [np.zeros(400), np.r_[np.nan, np.arange(399)]])
def test_one_cluster_or_a_missing_label_is_a_status(xy, labels):
    assert jaxsim.sls(*xy, cluster=labels).status == Status.BAD_CLUSTER
    assert np.isnan(jaxsim.covariance(jaxsim.sls(*xy), *xy, cluster=labels)).all()

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import THETA, angle, dense_density
from scipy import stats

import jaxsim
from jaxsim import Status

pytestmark = pytest.mark.xdist_group("core")

ONES = np.ones(400)


def fit_of(x, y, weights=ONES):
    """Always weighted, so that the tests share one compilation."""
    return jaxsim.sml(x, y, weights=weights)


def test_the_criterion_equals_a_dense_one(xy):
    x, y = xy

    def dense(coef, h, response_h):
        density = dense_density(x @ coef, y, h, response_h, "matern", ONES)
        return -jnp.mean(jnp.log(density + 1e-4 / y.std()))

    def fast(*point):
        return jaxsim.sml_criterion(*point, x, y)

    point = (THETA + 0.2, 0.1, 0.3)
    results = [jax.jit(jax.value_and_grad(f, (0, 1, 2)))(*point) for f in (fast, dense)]
    for actual, expected in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-3)


@pytest.mark.exhaustive
def test_on_a_binary_response_it_is_klein_spady(xy):
    x, y = xy[0], xy[0] @ THETA > np.random.default_rng(1).logistic(size=400)
    fit = fit_of(x, y)
    assert fit.response_bandwidth == 0
    expected = jaxsim.m_criterion(fit.coef, fit.bandwidth, x, y, "bernoulli")
    assert fit.criterion == pytest.approx(
        float(expected), abs=1e-3
    )  # The floor on the density differs.
    assert angle(fit.coef, jaxsim.klein_spady(x, y, weights=ONES).coef) < 3
    ones = jaxsim.conditional_density(fit, x, y, [0, 1])[:, 1]
    expected = jaxsim.smooth(x @ fit.coef, y, fit.bandwidth).value
    np.testing.assert_allclose(ones, expected, atol=1e-9)
    assert np.mean(np.abs(fit.predict(x) - ones)) < 0.06
    assert 0 <= fit.predict(10 * x).min() < fit.predict(10 * x).max() <= 1


def test_the_bandwidths_minimise_the_criterion_and_follow_the_units(xy):
    x, y = xy
    fit = fit_of(x, y)
    scales = [(1, 1), (1.4, 1), (1, 0.7), (1, 1.4)]
    losses = [
        jaxsim.sml_criterion(fit.coef, a * fit.bandwidth, b * fit.response_bandwidth, x, y)
        for a, b in scales
    ]
    assert fit.criterion == pytest.approx(losses[0])
    assert losses[0] < min(losses[1:])
    other = fit_of(x, 5 - 1000 * y)
    np.testing.assert_allclose(other.coef, -fit.coef, atol=1e-6)
    assert other.response_bandwidth == pytest.approx(1000 * float(fit.response_bandwidth), rel=0.02)


@pytest.mark.parametrize("kind", ["cauchy noise", "only the spread moves"])
@pytest.mark.exhaustive
def test_it_sees_what_least_squares_cannot_and_covers(kind):
    angles, hits = [], []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 3))
        u = x @ THETA
        y = (
            u + rng.standard_cauchy(400)
            if "cauchy" in kind
            else np.exp(u / 3) * rng.normal(size=400)
        )
        fit = fit_of(x, y)
        assert fit.status == Status.OK
        error = fit.coef * np.sign(fit.coef @ THETA) - THETA / np.linalg.norm(THETA)
        hits.append(np.abs(error) < 1.96 * np.sqrt(np.diag(jaxsim.covariance(fit, x, y))))
        angles.append([angle(f.coef, THETA) for f in (fit, jaxsim.sls(x, y))])
    assert np.median(angles, axis=0)[0] < np.median(angles, axis=0)[1] / 4
    assert np.mean(hits) > 0.87


def test_absent_rows_and_noise(xy):
    x, y = xy
    weights = np.arange(400) < 300
    clean = fit_of(x, y, weights)
    x[300:], y[300:] = np.nan, np.inf
    for name in ("coef", "bandwidth", "response_bandwidth", "criterion"):
        np.testing.assert_allclose(getattr(fit_of(x, y, weights), name), getattr(clean, name))
    assert fit_of(x, np.random.default_rng(2).normal(size=400), weights).status in (1, 3)


def test_quantiles_and_densities_match_each_other_and_the_truth(xy):
    x = xy[0]
    y = 0.3 * x @ THETA + np.random.default_rng(3).normal(size=400)
    fit, levels, at = fit_of(x, y), np.array([0.1, 0.5, 0.9]), np.array([0.5, 0, 0])
    quantiles = jaxsim.conditional_quantiles(fit, x, y, levels, at=at)
    np.testing.assert_allclose(quantiles, 0.15 + stats.norm.ppf(levels), atol=0.3)
    grid = np.linspace(-8, 8, 1601)
    cumulative = 0.01 * np.cumsum(jaxsim.conditional_density(fit, x, y, grid, at=at))
    np.testing.assert_allclose(
        np.interp([*quantiles, 8], grid, cumulative), [*levels, 1], atol=0.05
    )
    with pytest.raises(ValueError, match="`levels`"):
        jaxsim.conditional_quantiles(fit, x, y, [50])
    with pytest.raises(ValueError, match="sml"):
        jaxsim.conditional_density(jaxsim.sls(x, y), x, y, grid)
    with pytest.raises(ValueError, match="`degree`"):
        jaxsim.sml(x, y, degree=1)


@pytest.mark.exhaustive
def test_unrefined_fit_is_a_joint_minimum(xy):
    fit = jaxsim.sml(*xy, refine=False)
    assert fit.status == Status.OK
    assert fit.criterion < fit_of(*xy).criterion
    for move in 2e-3 * np.vstack([np.eye(5), -np.eye(5)[[0, 1, 2, 4]]]):
        bandwidths = np.array([fit.bandwidth, fit.response_bandwidth]) * (1 + 50 * move[3:])
        assert jaxsim.sml_criterion(fit.coef + move[:3], *bandwidths, *xy) > fit.criterion

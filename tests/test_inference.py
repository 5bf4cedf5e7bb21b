from functools import partial

import jax
import numpy as np
import pytest
from oracle import THETA, dense_smooth, dense_spline
from scipy.linalg import null_space

import jaxsim

pytestmark = pytest.mark.xdist_group("core")


def heteroskedastic(seed, p):
    rng = np.random.default_rng(seed)
    x, theta = rng.normal(size=(400, p)), np.resize(THETA, p)
    u = x @ theta
    return x, u + np.sin(u) + (0.2 + np.abs(x[:, 1])) * rng.normal(size=400), theta


@partial(jax.jit, compiler_options={"xla_backend_optimization_level": 1})
def wide_fit(x, y, weights):
    """One program for the hundreds of fits to six columns, which repay optimising it."""
    fit = jaxsim.sls(x, y, weights=weights)
    standard = jaxsim.covariance(fit, x, y, chart="standard")
    z_values = (
        jaxsim.charts.normalize(fit.coef, "standard", x, weights) / standard.diagonal() ** 0.5
    )
    return fit, jaxsim.covariance(fit, x, y), z_values


def fit_and_covariance(x, y):
    if x.shape[1] == 6:
        return jax.device_get(wide_fit(x, y, np.ones(400))[:2])
    fit = jaxsim.sls(x, y)
    return jax.device_get((fit, jaxsim.covariance(fit, x, y)))


def plain_sandwich(fit, x, y):
    """The documented recipe on the sphere, with SciPy's B-splines and an n×n smoother."""
    scaling, optimum = jax.device_get((fit.solution.scaling, fit.solution.optimum))
    direction, theta = optimum.direction, scaling.whitener @ optimum.direction
    u = (x - scaling.centre) @ theta
    basis, slopes, roughness = dense_spline(u, fit.knots)
    solver = np.linalg.solve(basis.T @ basis + 2.5 * optimum.penalty * roughness, basis.T)
    smoother, free = basis @ solver, scaling.whitener @ null_space(direction[None])
    sphere = (np.eye(len(theta)) - np.outer(theta, theta) / (theta @ theta)) / np.linalg.norm(theta)
    d = (slopes @ solver @ y)[:, None] * (x - scaling.centre) @ free
    q = d - smoother.T @ d
    bread = np.linalg.inv(sum(np.outer(q[i], d[i]) for i in range(len(y))))
    total = 0
    for i in range(len(y)):
        left_out = (y[i] - smoother[i] @ y) / (1 - smoother[i, i] - q[i] @ bread @ q[i])
        left_out = max(abs(left_out), q[i] @ bread @ q[i] * np.std(y - smoother @ y))
        psi = sphere @ free @ bread @ q[i] * left_out
        total += np.outer(psi, psi)
    return total


@pytest.mark.parametrize("p", [3, *(pytest.param(p, marks=pytest.mark.exhaustive) for p in (2, 6))])
def test_covariance_equals_a_plain_loop_sandwich_and_covers(p):
    x, y, _ = heteroskedastic(0, p)
    fit, covariance = fit_and_covariance(x, y)
    np.testing.assert_allclose(covariance, plain_sandwich(fit, x, y), atol=1e-6 * covariance.max())
    np.testing.assert_array_equal(covariance, covariance.T)
    np.testing.assert_allclose(covariance @ fit.coef, 0, atol=1e-15)
    assert np.linalg.eigvalsh(covariance)[1] > 0

    hits = []
    for seed in range(300):
        x, y, theta = heteroskedastic(seed, p)
        fit, covariance = fit_and_covariance(x, y)
        errors = np.sqrt(np.diag(covariance))
        hits.append(np.abs(fit.coef - theta / np.linalg.norm(theta)) < 1.96 * errors)
    assert 0.915 < np.mean(hits) < 0.98  # The Monte Carlo error is up to 0.013.


@pytest.mark.parametrize("kind", ["few binary rows", "skewed response"])
def test_the_link_does_not_chase_noise_into_false_significance(kind):
    z_values = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(400, 6))
        u, rows = x[:, 0] - 0.7 * x[:, 1], 60 if kind == "few binary rows" else 400
        y = np.exp(0.4 * u + rng.normal(size=400)) if rows == 400 else u > rng.logistic(size=400)
        *_, z = wide_fit(x, 1.0 * y, 1.0 * (np.arange(400) < rows))
        z_values.append(np.asarray(z)[2:])
    assert np.mean(np.abs(z_values) > 1.96) < 0.12


def test_a_level_with_one_row_is_not_made_significant(xy):
    x, y = xy
    x, z_values = np.column_stack([x, np.random.default_rng(2).normal(size=(400, 2))]), []
    for row in range(60):
        *_, z = wide_fit(np.column_stack([x, np.arange(400) == row]), y, np.ones(400))
        z_values.append(np.asarray(z)[-1])
    assert np.mean(np.abs(z_values) > 1.96) < 0.15


def test_influence_is_the_effect_of_deleting_a_row(xy):
    x, y = xy
    fit = jaxsim.sls(x, y, weights=np.ones(400))
    rows = np.asarray(jaxsim.influence(fit, x, y))
    effects = [fit.coef - jaxsim.sls(x, y, weights=np.arange(400) != i).coef for i in range(40)]
    assert np.linalg.norm(rows[:40] - effects) < 0.2 * np.linalg.norm(effects)
    np.testing.assert_allclose(rows.T @ rows, jaxsim.covariance(fit, x, y))


@pytest.mark.parametrize("chart", ["first", "standard"])
def test_other_charts_follow_by_the_delta_method(xy, chart):
    x, y = xy
    fit = jaxsim.sls(x, y, weights=np.ones(400))
    jacobian = jax.jacobian(jaxsim.charts.normalize)(fit.coef, chart, x)
    expected = jacobian @ jaxsim.covariance(fit, x, y) @ jacobian.T
    np.testing.assert_allclose(jaxsim.covariance(fit, x, y, chart=chart), expected, atol=1e-14)


@pytest.mark.exhaustive
def test_a_kernels_predictions_are_its_smooth_at_new_points(xy):
    x, y = xy
    weights = np.random.default_rng(1).uniform(0.2, 3, 400)
    fit = jaxsim.sls(x, y, weights=weights, kernel="matern")
    at = np.vstack([x[:4] + 0.1, 50 * THETA])
    dense = jax.jit(partial(dense_smooth, kernel="matern", degree=0))
    expected, _ = dense(x @ fit.coef, y, fit.bandwidth, weights=weights, at=at @ fit.coef)
    np.testing.assert_allclose(jaxsim.predict(fit, x, y, at=at), expected, rtol=1e-9)
    assert jaxsim.predict(fit, x, y, at=at[0]).shape == ()
    with pytest.raises(ValueError, match="`at`"):
        jaxsim.predict(fit, x, y, at=at[:, :2])
    with pytest.raises(ValueError, match="data that were fitted"):
        jaxsim.predict(jaxsim.sls(x, y), x[:10], y[:10])

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import THETA, angle, dense_smooth
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit

import jaxsim
from jaxsim import Status, families

pytestmark = pytest.mark.xdist_group("core")

ONES = np.ones(400)
# Each family, its variance, and SciPy's log-likelihood at a dispersion of 1.
KNOWN = {
    "bernoulli": (families.bernoulli, lambda m: m * (1 - m), stats.bernoulli.logpmf),
    "poisson": (families.poisson, lambda m: m, stats.poisson.logpmf),
    "gamma": (families.gamma, lambda m: m**2, lambda y, m: stats.expon.logpdf(y, scale=m)),
    "inverse_gaussian": (families.inverse_gaussian, lambda m: m**3, stats.invgauss.logpdf),
    "negative_binomial": (
        families.negative_binomial(4),
        lambda m: m + m**2 / 4,
        lambda y, m: stats.nbinom.logpmf(y, 4, 4 / (4 + m)),
    ),
}


def response(name, x, seed=1):
    rng, u = np.random.default_rng(seed), x @ THETA
    mean = expit(u) if name == "bernoulli" else np.exp(1 + u / 3)
    draws = {
        "bernoulli": lambda: rng.uniform(size=len(u)) < mean,
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(4, mean / 4),
        "inverse_gaussian": lambda: rng.wald(mean, 20),
        "negative_binomial": lambda: rng.poisson(rng.gamma(4, mean / 4)),
    }
    return draws[name]().astype(float)


@pytest.mark.parametrize("name", KNOWN)
def test_a_loss_is_the_negative_log_likelihood_with_the_right_variance(name):
    family, variance, log_likelihood = KNOWN[name]
    means = jnp.array([0.1, 0.5, 0.8])
    np.testing.assert_allclose(1 / family.precision(means), variance(means))
    np.testing.assert_allclose(np.diff(family.loss(1, means)), -np.diff(log_likelihood(1, means)))


@pytest.mark.parametrize("name", ["bernoulli", "gamma"])
def test_the_criterion_equals_a_dense_one_with_weights_clusters_and_trimming(xy, name):
    x, y, rng = xy[0], response(name, xy[0]), np.random.default_rng(2)
    weights, cluster, trim = rng.uniform(0.2, 3, 400), rng.integers(40, size=400), x[:, 0] > 1.5

    def dense(coef, h):
        mean, _ = dense_smooth(x @ coef, y, h, "matern", 0, weights, None, True, cluster)
        losses = y / mean + jnp.log(mean) if name == "gamma" else -jnp.log(jnp.abs(1 - y - mean))
        return jnp.average(losses, weights=weights * ~trim)

    def fast(coef, h):
        options = {"weights": weights, "cluster": cluster, "trim": trim}
        return jaxsim.m_criterion(coef, h, x, y, family=name, **options)

    results = [jax.jit(jax.value_and_grad(f, (0, 1)))(THETA, 0.3) for f in (fast, dense)]
    for actual, expected in zip(*map(jax.tree.leaves, results), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-9)
    assert np.isnan(jaxsim.m_criterion(THETA, 0.3, x, y - 0.5, family=name))


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.exhaustive
def test_a_fit_is_close_to_the_generalised_linear_model_that_is_true(xy, name):
    x, y = xy[0], response(name, xy[0])
    inverse_link = expit if name == "bernoulli" else np.exp
    known = minimize(
        lambda b: -KNOWN[name][2](y, inverse_link(b[0] + x @ b[1:])).sum(), np.r_[1, THETA / 3]
    ).x[1:]
    # Bernoulli's own estimator is the one that other tests compile.
    method = jaxsim.klein_spady if name == "bernoulli" else partial(jaxsim.m_estimate, family=name)
    fit = method(x, y, weights=ONES)
    assert fit.status == Status.OK
    assert angle(fit.coef, known) < 0.3 * angle(known, THETA) + 0.1
    assert fit.coef @ THETA > 0
    own = fit.family.loss(y, fit.predict(x)).mean()
    assert own < fit.criterion < own + 0.05
    assert jaxsim.m_criterion(fit.coef, fit.bandwidth, x, y, fit.family) < own + 0.06
    if name == "negative_binomial":
        assert fit.family.params[0] == pytest.approx(4, rel=0.4)
    y[3] = 2 if name == "bernoulli" else -1 if KNOWN[name][0].attains_bounds else 0
    assert method(x, y, weights=ONES).status == Status.BAD_RESPONSE
    absent = method(x, y, weights=np.arange(400) != 3)
    assert angle(absent.coef, fit.coef) < 1


@pytest.mark.exhaustive
def test_a_users_family_gives_the_built_in_ones_fit(xy):
    x, y = xy[0], response("poisson", xy[0])
    own = families.Family(lambda y, mean: 7 * (mean - y * jnp.log(mean)) + y**2, lower=0)
    fits = [jaxsim.m_estimate(x, y, family=family, weights=ONES) for family in (own, "poisson")]
    np.testing.assert_allclose(fits[0].coef, fits[1].coef, atol=1e-7)
    np.testing.assert_allclose(fits[0].bandwidth, fits[1].bandwidth, rtol=1e-5)


@pytest.mark.parametrize(
    "family",
    [
        "Poison",
        families.Family(lambda y, mean: y * jnp.log(mean) - mean, lower=0),
        families.Family(lambda y, mean: (y - mean) ** 4),
        families.Family(lambda y, mean: mean - y * jnp.log(mean)),
    ],
    ids=["misspelt", "wrong sign", "not for the mean", "no bound"],
)
def test_an_unusable_family_is_refused(xy, family):
    with pytest.raises(ValueError, match="family"):
        jaxsim.m_estimate(*xy, family=family)


@pytest.mark.exhaustive
def test_klein_spady_finds_a_link_that_is_not_monotone(xy):
    x = xy[0]
    y = np.random.default_rng(3).uniform(size=400) < 0.1 + 0.8 * np.exp(-((x @ THETA) ** 2) / 4)
    fit = jaxsim.klein_spady(x, y, weights=ONES, degree=1)
    assert fit.status == Status.OK
    assert angle(fit.coef, THETA) < 6


@pytest.mark.parametrize("scale", [10, 1e6])
def test_nearly_or_wholly_separated_data_stay_finite(xy, scale):
    x = xy[0]
    y = scale * x @ THETA + np.random.default_rng(4).logistic(size=400) > 0
    fit = jaxsim.klein_spady(x, y, weights=ONES, degree=1)
    assert fit.status == (Status.OK if scale == 10 else Status.SEPARATION)
    assert angle(fit.coef, THETA) < 3
    assert 0 < fit.criterion < 0.15
    predictions = jaxsim.predict(fit, x, y, at=np.vstack([x, 50 * THETA, -50 * THETA]))
    assert 0 <= predictions.min() < 0.01 < 0.99 < predictions.max() <= 1


@pytest.mark.exhaustive
def test_many_rows_in_float32():
    x = np.random.default_rng(5).normal(size=(140_000, 3))
    with jax.enable_x64(False):
        fit = jaxsim.m_estimate(x, 1000 * response("poisson", x), family="poisson")
    assert fit.status == Status.OK
    assert angle(fit.coef, THETA) < 0.3

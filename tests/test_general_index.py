import jax.numpy as jnp
import numpy as np
import pytest
from oracle import THETA
from scipy.optimize import curve_fit

import jaxsim
from jaxsim import Status

pytestmark = pytest.mark.xdist_group("core")


def linear(params, x):
    return x @ params["slopes"] + params["intercept"]


@pytest.mark.exhaustive
def test_a_linear_function_reproduces_the_linear_fit_and_what_follows_it(xy):
    x, y = xy
    own = jaxsim.sls(x, y, index_fn=linear, start={"slopes": THETA + 0.4, "intercept": 1})
    fit, size = (
        jaxsim.sls(x, y, weights=np.ones(400), chart="standard"),
        np.std(x @ own.coef["slopes"]),
    )
    assert own.status == Status.OK
    np.testing.assert_allclose(own.coef["slopes"] / size, fit.coef, atol=5e-4)
    assert own.bandwidth / size == pytest.approx(float(fit.bandwidth), rel=0.01)
    np.testing.assert_allclose(*(jaxsim.predict(f, x, y) for f in (own, fit)), atol=0.02)
    covariance = jaxsim.covariance(own, x, y) / size**2
    assert np.isnan(covariance[0]).all()  # The link absorbs the intercept.
    np.testing.assert_allclose(covariance[1:, 1:], jaxsim.covariance(fit, x, y), rtol=0.03)
    effects = [jaxsim.marginal_effects(f, x, y) for f in (own, fit)]
    np.testing.assert_allclose(effects[0].value, effects[1].value, rtol=5e-3)
    np.testing.assert_allclose(effects[0].std_errors, effects[1].std_errors, rtol=0.05)


def power(params, x):
    return jnp.log(x[:, 0]) + params[0] * x[:, 1] ** params[1]


@pytest.mark.exhaustive
def test_a_nonlinear_index_under_a_family_is_close_to_the_fit_that_knows_the_link():
    rng = np.random.default_rng(1)
    x = rng.uniform(0.2, 3, (400, 2))
    y = rng.gamma(20, (3 + np.tanh(power([-0.7, 1.5], x) + 1) * 2) / 20)

    def mean(x, *params):
        return 3 + 2 * np.tanh(params[2] * power(params, x) + params[3])

    known, covariance = curve_fit(mean, x, y, [-0.7, 1.5, 1, 1], sigma=mean(x, -0.7, 1.5, 1, 1))
    x, y, weights = np.vstack([x, -x]), np.r_[y, -y], np.arange(800) < 400
    options = {"family": "gamma", "index_fn": power, "weights": weights}
    fit = jaxsim.m_estimate(x, y, start=np.array([-1, 1]), **options)
    expected = np.sqrt(np.diag(covariance))[:2]
    assert fit.status == Status.OK
    assert np.all(np.abs(fit.coef - known[:2]) < 0.5 * expected)
    np.testing.assert_allclose(np.diag(jaxsim.covariance(fit, x, y)) ** 0.5, expected, rtol=0.25)
    assert jaxsim.m_estimate(x, y, start=np.array([1, 1e4]), **options).status == Status.BAD_OPTION


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"index_fn": power}, "`start`"),
        ({"index_fn": power, "start": [1, 1], "chart": "sphere"}, "`chart`"),
        ({"index_fn": lambda b, x: x * b, "start": THETA}, "returned"),
        ({"index_fn": lambda b, row: b @ row, "start": THETA}, "rows x of shape"),
    ],
)
def test_bad_arguments_are_named(xy, options, named):
    with pytest.raises(ValueError, match=named):
        jaxsim.sls(*xy, **options)

"""Direct estimators after the fit: as starts, by name, and with their links."""

import numpy as np
import pytest
from oracle import THETA, angle

import jaxsim
from jaxsim import Status

FORMULA = "y ~ x1 + x2 + x3"


@pytest.mark.xdist_group("direct")
@pytest.mark.exhaustive
def test_a_direct_fit_has_a_link_and_can_be_a_start(xy):
    (x, y), weights = xy, np.ones(400)
    fit = jaxsim.mave(x, y, weights=weights)
    link = jaxsim.spline_smooth(x @ fit.coef, y)
    np.testing.assert_allclose(fit.predict(x), link(x @ fit.coef), atol=0.03)
    by_name, by_fit = (jaxsim.sls(x, y, weights=weights, start=start) for start in ("mave", fit))
    assert by_name.status == Status.OK
    np.testing.assert_array_equal(by_name.coef, by_fit.coef)
    assert angle(by_name.coef, fit.coef) < 0.3


@pytest.mark.xdist_group("sir")
def test_jaxsim_fit_reports_sir_with_its_link(frame, xy):
    results = jaxsim.fit(FORMULA, frame, method="sir")
    assert angle(results.coef, THETA) < 2
    assert "Eigenvalues" in results.summary()
    assert results.to_dict()["directions"] == [results.coef.to_dict()]
    u = xy[0] @ THETA
    assert np.sqrt(np.mean((results.predict() - u - np.sin(u)) ** 2)) < 0.2
    effects = results.marginal_effects()
    assert np.all(np.abs(effects.effect - THETA * np.mean(1 + np.cos(u))) < 3 * effects.std_error)
    assert effects.std_error.between(0.01, 0.1).all()
    refits = results.bootstrap(60)
    np.testing.assert_allclose(refits.std_errors, results.std_errors, rtol=0.5)
    with pytest.raises(ValueError, match="holds x still"):
        results.bootstrap(kind="wild")


@pytest.mark.xdist_group("sir")
def test_jaxsim_fit_names_a_method_that_suits(frame, xy):
    with pytest.warns(jaxsim.FitWarning, match="'sls' and 'mave' see both"):
        jaxsim.fit(FORMULA, frame.assign(y=(xy[0] @ THETA) ** 2), method="sir")
    curved = frame.assign(x2=frame.x1**2 + 0.3 * frame.x2)
    noise = np.random.default_rng(0).normal(size=400)
    with pytest.warns(jaxsim.FitWarning, match="about normal"):
        jaxsim.fit(FORMULA, curved.assign(y=frame.x1 + 0.3 * noise), method="sir")
    with pytest.raises(ValueError, match="no model of the variance"):
        jaxsim.fit(FORMULA, frame, method="sir", covariance="model")


@pytest.mark.xdist_group("sir")
@pytest.mark.filterwarnings("ignore::jaxsim.FitWarning")
@pytest.mark.parametrize(("power", "counts"), [(1, range(1)), (3, range(5, 21))])
def test_a_step_of_least_squares_shows_that_one_index_is_not_enough(frame, power, counts):
    count = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        frame[["x1", "x2", "x3"]] = rng.normal(size=(400, 3))
        frame["y"] = frame.x1 + frame.x2**power + 0.3 * rng.normal(size=400)
        count += any("looks biased" in m for m in jaxsim.fit(FORMULA, frame, method="sir").warnings)
    assert count in counts

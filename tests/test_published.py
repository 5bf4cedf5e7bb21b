"""Carroll et al.'s sine bump, against Table 1 of the gplsim paper (R Journal, 2023)."""

import numpy as np
import pytest
from scipy.special import expit

import jaxsim

# The standard deviations of θ₁, θ₂, θ₃ and the linear coefficient in 200 samples, good to 5%.
PUBLISHED = {
    "gaussian": [0.0048, 0.0048, 0.0047, 0.0065],
    "poisson": [0.0305, 0.0349, 0.0340, 0.0430],
    "bernoulli": [0.1040, 0.1111, 0.1126, 0.1312],
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("family", PUBLISHED)
def test_the_sine_bump_is_fitted_as_precisely_as_published(family):
    rng, z, estimates = np.random.default_rng(0), np.arange(1000) % 2, []
    for _ in range(200):
        x = rng.uniform(size=(1000, 3))
        eta = np.sin(np.pi * (x.sum(axis=1) / 3**0.5 - 0.3912) / 0.9497) + 0.3 * z
        y = {
            "gaussian": eta + 0.1 * rng.normal(size=1000),
            "poisson": rng.poisson(np.exp(eta)),
            "bernoulli": rng.binomial(1, expit(eta)),
        }[family]
        fit = jaxsim.plsim(x, y, z=z, family=family)
        estimates.append(np.append(fit.coef * np.sign(fit.coef.sum()), fit.linear_coef))
    spread = np.std(estimates, axis=0, ddof=1)
    print(family, spread.round(4))
    assert np.all(spread < 1.2 * np.array(PUBLISHED[family]))
    assert np.all(np.abs(np.mean(estimates, axis=0) - ([3**-0.5] * 3 + [0.3])) < spread / 2)

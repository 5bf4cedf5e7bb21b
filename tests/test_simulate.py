from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxsim
from jaxsim import Design

pytestmark = pytest.mark.xdist_group("simulate")

LINE = Design(link="linear", coef=[1, 2, 0], noise=1.0)


def least_squares(x, y):
    inverse = jnp.linalg.inv(x.T @ x)
    return SimpleNamespace(coef=inverse @ x.T @ y, covariance=inverse)


def unreliable(x, y):
    return jnp.where(y[0] > 0, jnp.nan, -least_squares(x, y).coef)


def test_the_summary_finds_what_theory_says_of_least_squares():
    study = jaxsim.simulate(LINE, 400, least_squares, replications=4000, chart="first", level=0.9)
    second, third = study.summary.itertuples()
    assert (second.coefficient, second.true, second.rejection) == (2, 2, 1)
    for row, sd in ((second, (5 / 400) ** 0.5), (third, (1 / 400) ** 0.5)):
        assert abs(row.sd - sd) < 4 * row.sd_mc
        assert row.sd_mc == pytest.approx(sd / 8000**0.5, rel=0.15)
        assert abs(row.coverage - 0.9) < 4 * row.coverage_mc
        assert row.rmse**2 == pytest.approx(row.bias**2 + row.sd**2, rel=1e-3)
        assert row.std_error == pytest.approx(sd, rel=0.03)
    assert abs(third.rejection - 0.1) < 4 * third.rejection_mc
    median = np.degrees(stats.chi.median(2) / (5 * 400) ** 0.5)
    assert abs(third.median_angle - median) < 4 * third.median_angle_mc
    assert f"{third.sd:.3g}" in str(study)


def test_failures_are_counted_and_signs_follow_the_truth():
    study = jaxsim.simulate(LINE, [50], [least_squares, unreliable], replications=200)
    sound, own = (rows for _, rows in study.replications.groupby("estimator"))
    failed = own.status.to_numpy() != 0
    assert 70 < failed.sum() < 130
    assert study.summary.failures.tolist() == [0] * 3 + [failed.sum()] * 3
    assert (own.angle[failed] == 90).all()
    np.testing.assert_allclose(own.coef_2[~failed], sound.coef_2[~failed])
    assert own.covered_1.isna().all()


def test_data_depend_only_on_the_seed_and_the_number():
    def design(key, n):
        draws = jax.random.normal(key, (n, 3))
        return draws[:, :2], draws[:, 0] + draws[:, 2], jnp.array([1, 0])

    def angles(**options):
        return jaxsim.simulate(design, 30, least_squares, **options).replications.angle

    few = angles(replications=7, seed=3)
    pd.testing.assert_series_equal(angles(replications=40, seed=3, width=6)[:7], few, rtol=1e-12)
    assert not np.isin(angles(replications=7, seed=4), few).any()
    x, y, _ = design(jax.random.fold_in(jax.random.key(3), 5), 30)
    coef = np.linalg.lstsq(x, y)[0]
    assert few[5] == pytest.approx(np.degrees(np.arctan(abs(coef[1] / coef[0]))))


@pytest.mark.exhaustive
def test_effects_and_bands_are_scored_against_the_truth():
    design = Design(link="bump", coef=[1, -1, 0.3], covariates="mixed", clusters=100, noise=0.3)
    study = jaxsim.simulate(design, 400, replications=60, measures=["effects", "bands"])
    rates = study.summary.filter(regex="_coverage$").iloc[0]
    assert len(rates) == 4
    assert rates.min() > 0.88
    assert rates.drop("simultaneous_coverage").max() < 0.995


@pytest.mark.parametrize(
    ("response", "variance"),
    [
        ("lopsided", 0.25),
        ("poisson", 4),
        ("negative_binomial", 8),
        ("gamma", 4),
        ("inverse_gaussian", 4),
    ],
)
def test_responses_have_the_stated_mean_and_variance(response, variance):
    design = Design(link=lambda u: 4 + 0 * u, p=3, response=response, correlation=0.5)
    x, y, *_ = jax.jit(design, static_argnums=1)(jax.random.key(0), 40_000)
    np.testing.assert_allclose([y.mean(), y.var()], [4, variance], rtol=0.05)
    np.testing.assert_allclose(np.cov(x.T)[0], [1, 0.5, 0.25], atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"sizes": [50, 50]}, "`sizes`"),
        ({"estimators": {"a": {}}}, "`method`"),
        ({"replications": 0}, "`replications`"),
        ({"replicates": 5}, "replicates"),
        ({"estimators": {"sls": {"kernal": "gaussian"}}}, "Estimator 'sls'.*'kernal'"),
        ({"estimators": {"=A1": "sls"}}, "starts with a letter"),
        ({"estimators": lambda x, y: y}, "3 coefficients"),
        ({"design": lambda key, n: (jnp.ones((n, 2)), jnp.ones(n))}, "true coefficients"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises((TypeError, ValueError), match=named):
        jaxsim.simulate(**{"design": LINE, "sizes": 50, **arguments})


def test_functions_that_read_a_changing_variable_are_traced_again():
    def link(u):
        return slope * u

    def scaled(x, y):
        return least_squares(x, y).coef * factors

    design, summaries = Design(link=link, p=2), []
    for slope, factors in ((1, np.ones(2)), (10, np.ones(2)), (10, np.array([1, 0.2]))):  # noqa: B007
        summaries.append(jaxsim.simulate(design, 50, scaled, replications=200).summary)
    assert summaries[0].median_angle[0] > 5 * summaries[1].median_angle[0]
    assert summaries[2].bias[1] < -0.2  # Shrinkage shows, though each sample has its own signs.


def test_a_missing_standard_error_is_flagged_and_an_impossible_design_refused():
    def doubtful(x, y):
        fit = least_squares(x, y)
        return SimpleNamespace(coef=fit.coef, covariance=jnp.sign(y[0]) * fit.covariance)

    assert 70 < jaxsim.simulate(LINE, 50, doubtful, replications=200).summary.flagged[0] < 130
    with pytest.raises(ValueError, match="range of a bernoulli mean"):
        Design(link="sin", p=2, response="bernoulli")

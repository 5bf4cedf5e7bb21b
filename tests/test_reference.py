"""Against R, on data that cannot ship with the project; skipped where they are absent."""

import json

import jax
import numpy as np
import pandas as pd
import pytest
from oracle import SHARED

import jaxsim

CASES = sorted((SHARED / "reference").glob("ichimura_*.json"))
BINARY = sorted((SHARED / "reference").glob("kleinspady_*.json"))
ALWAYS = {"ichimura_airquality"}
pytestmark = pytest.mark.skipif(not CASES, reason="the reference data are absent")


def load(path):
    case = json.loads(path.read_text())
    data = pd.read_csv(path.parent / case["data_file"])
    data = data.query(case["row_filter"]) if case["row_filter"] else data
    terms = [case["response"], *case["covariates"]]
    table = pd.concat([data.eval(t["definition"]) for t in terms], axis=1).dropna().to_numpy(float)
    assert table.shape == (case["n"], case["p"] + 1)
    return case, table[:, 1:], table[:, 0]


def minimised(paths):
    """Each minimisation compiles for over ten seconds, so the default run takes only some."""
    return [
        pytest.param(
            path, id=path.stem, marks=() if path.stem in ALWAYS else pytest.mark.exhaustive
        )
        for path in paths
    ]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_np_criterion_is_reproduced(path):
    case, x, y = load(path)
    at_np = jaxsim.sls_criterion(case["coefficients"], case["bandwidth"], x, y, kernel="gaussian")
    error = float(at_np) / case["loo_criterion"] - 1
    print(f"{path.stem}: criterion off by {error:.1e}")
    assert abs(error) < 1e-4


@pytest.mark.parametrize("path", BINARY, ids=lambda path: path.stem)
def test_np_klein_spady_criterion_is_reproduced(path):
    case, x, y = load(path)
    errors = [
        jaxsim.m_criterion(
            at["coefficients"], at["bandwidth"], x, y, "bernoulli", kernel="gaussian"
        )
        / at["loo_criterion"]
        - 1
        for at in (case, case["np_from_scaled_start"])
    ]
    error = np.abs(errors).max()
    print(f"{path.stem}: criterion off by {error:.1e}")
    assert error < 1e-5


@pytest.mark.parametrize("path", minimised(CASES + BINARY))
@pytest.mark.exhaustive
def test_np_minimum_is_reached(path):
    case, x, y = load(path)
    method = jaxsim.klein_spady if path in BINARY else jaxsim.sls
    fit = method(x, y, kernel="gaussian", refine=False)
    ratio = fit.criterion / case["best_np_loo_criterion"]
    print(f"{path.stem}: our minimum over np's best {ratio:.5f}")
    assert fit.status == 0
    assert ratio < 1.005


@pytest.mark.parametrize("data", ["ais", "boston"])
@pytest.mark.parametrize("method", ["sir", "phdy", "phdres"])
@pytest.mark.exhaustive
def test_dr_is_reproduced(method, data):
    case, x, y = load(SHARED / "reference" / f"{method}_{data}.json")
    count = len(case["directions"])
    if method == "sir":
        slices = np.array(case["slice_of_row"])
        fit = jaxsim.sir(x, slices, slices=slices.max(), directions=count)
    else:
        fit = jaxsim.phd(x, y, residual=method == "phdres", directions=count)
    ours, theirs = np.array(fit.directions), np.array(case["directions"])
    ours *= np.sign(np.sum(ours * theirs, axis=1, keepdims=True))
    errors = (
        np.abs(ours - theirs).max(),
        np.abs(fit.eigenvalues - np.array(case["eigenvalues"])).max(),
    )
    print(f"{method}_{data}: directions off by {errors[0]:.0e}, eigenvalues by {errors[1]:.0e}")
    assert max(errors) < 1e-6


@pytest.mark.exhaustive
@pytest.mark.parametrize("data", ["ais", "boston"])
@pytest.mark.parametrize("method", ["mave", "opg"])
def test_r_mave_is_within_sampling_error(method, data):
    case, x, y = load(SHARED / "reference" / f"mean{method}_{data}.json")
    fit = getattr(jaxsim, method)(x, y)

    def degrees(coef):
        return np.degrees(np.arccos(abs(np.corrcoef(x @ fit.coef, x @ coef)[0, 1])))

    gap = degrees(np.array(case["coefficients"]))
    noise = np.quantile(
        [degrees(coef) for coef in jaxsim.bootstrap(fit, x, y, draws=60).coef], 0.95
    )
    print(f"{method}_{data}: {gap:.2f}° from R; 95% of bootstrap refits are within {noise:.2f}°")
    assert gap < noise


@pytest.mark.exhaustive
def test_doctor_visits_are_sensible_and_the_same_for_any_key_or_order():
    data = pd.read_csv(SHARED / "data" / "doctorvisits.csv")
    first, *others = (
        jaxsim.fit("visits ~ .", data.sample(frac=1, random_state=k), family="poisson", key=k)
        for k in range(4)
    )
    print(first)
    assert max((np.abs(fit.coef - first.coef) / first.std_errors).max() for fit in others) < 0.05
    assert first.criterion < first.linear_criterion
    assert (first.z_values[["illness", "reduced", "health"]] > 2).all()


def test_wages_are_sensible_and_the_same_for_any_key():
    data = pd.read_csv(SHARED / "data" / "cps1988.csv")
    formula = "log(wage) ~ education + experience + I(experience**2) + ethnicity"
    fits = [jaxsim.fit(formula, data, key=jax.random.key(seed)) for seed in range(5)]
    assert len({fit.summary() for fit in fits}) == 1

    x = [data.education, data.experience, data.experience**2, data.ethnicity == "cauc"]
    linear = np.linalg.lstsq(np.column_stack([*x, np.ones(len(data))]), np.log(data.wage))[0]
    coef = fits[0].coef.to_numpy()
    np.testing.assert_allclose(coef / coef[0], linear[:4] / linear[0], rtol=0.25)
    assert fits[0].criterion < fits[0].linear_criterion


@pytest.mark.parametrize("data", ["ais", pytest.param("boston", marks=pytest.mark.exhaustive)])
@pytest.mark.parametrize("method", ["sir", "phdy", "phdres"])
def test_dr_dimension_tests_are_reproduced(method, data):
    case, x, y = load(SHARED / "reference" / f"{method}_{data}.json")
    options = {"kind": "phd", "residual": method == "phdres"}
    if method == "sir":
        y = np.array(case["slice_of_row"])
        options = {"slices": y.max()}
    for theirs in case["dimension_tests"]:
        ours = jaxsim.dimension_test(x, y, dimension=theirs["null_dimension"], **options)
        print(f"{method}_{data}: off by {ours.statistic / theirs['statistic'] - 1:.0e}")
        assert float(ours.statistic) == pytest.approx(theirs["statistic"], rel=1e-9)
        assert ours.df == theirs["df"]
        if np.isnan(ours.p_value):  # pHd's χ² needs normal covariates.
            assert ours.status == jaxsim.Status.NOT_NORMAL
        else:
            assert float(ours.p_value) == pytest.approx(theirs["p_value"], abs=1e-9)


def test_the_published_air_quality_index_is_within_a_standard_error():
    data = pd.read_csv(SHARED / "data" / "airquality.csv")
    results = jaxsim.fit("I(Ozone ** (1 / 3)) ~ Temp + Wind + Solar.R", data, chart="sphere")
    print(results.coef.round(4).tolist())
    published = [0.5442, -0.8386, 0.0223]  # By gplsim (R Journal, 2023), after Yu and Ruppert.
    assert np.all(np.abs(results.coef - published) < results.std_errors)


@pytest.mark.exhaustive
def test_the_printed_loss_on_a_hundred_wavelengths_is_near_that_of_new_rows():
    data = pd.read_csv(SHARED / "data" / "tecator.csv")
    x, y = data.filter(like="x_").to_numpy(), data.fat.to_numpy()
    fit = jaxsim.sls(x[:172], y[:172])
    squares = (y[172:] - np.asarray(fit.predict(x[172:]))) ** 2
    error = squares.std() / squares.size**0.5
    print(f"printed {fit.criterion:.2f}, new rows {squares.mean():.2f} ± {error:.2f}")
    assert abs(fit.criterion - squares.mean()) < 2 * error

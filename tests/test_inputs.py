"""Awkward inputs, for every method. Each method compiles once, so most are `exhaustive`."""

import re
import warnings
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from oracle import THETA, angle

import jaxsim
from jaxsim import DataError, FitWarning, Status
from jaxsim.estimators.registry import METHODS

X, FORMULA = ["x1", "x2", "x3"], "y ~ x1 + x2 + x3"
GROUPS = {"sls": "frames", "klein_spady": "frames", "sir": "sir"}
CURVED = {"phd", "extended_plsim", "select_structure"}  # They need a link that bends one way.
# For what the one pipeline does for all methods, where a test needs a program of its own.
SEARCHES = ["sls", "klein_spady", "sml", "plsim"]
ONE_OF_EACH_KIND = [*SEARCHES, "sir", "mave"]


def methods(names):
    def marks(name):
        group = pytest.mark.xdist_group(GROUPS.get(name, name))
        return [group] + [pytest.mark.exhaustive] * (name not in GROUPS)

    return pytest.mark.parametrize("method", [pytest.param(n, marks=marks(n)) for n in names])


every = methods(METHODS)


def sample(method, seed=0, x=None, link=None, noise=lambda x: 1):
    """The base data, with a response that suits the method."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 3)) if x is None else x
    u = x @ THETA
    if method == "klein_spady":
        y = (link or np.asarray)(u) + rng.logistic(size=len(u)) > 0
    elif method == "m_estimate":
        y = rng.poisson(np.exp(1 + 2 * np.tanh((link or np.asarray)(u) / 3)))
    else:
        link = link or ((lambda u: np.hypot(1, u)) if method in CURVED else lambda u: u + np.sin(u))
        y = link(u) + 0.3 * noise(x) * rng.normal(size=len(u))
    return pd.DataFrame(x, columns=X).assign(y=1.0 * y)


def fit(method, data, formula=FORMULA, **options):
    options |= {"family": "poisson"} if method == "m_estimate" else {}
    formula = formula.replace("+ x3", "| x3") if method == "plsim" else formula
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # They stay in `warnings`.
        return jaxsim.fit(formula, data, method=method, **options)


def index_coef(results, names=X):
    return results.tidy().query("part == 'index'").set_index("term").coef.reindex(names).fillna(0)


def assert_same(a, b, within=0.01):
    """To within this many standard errors."""
    errors = b.std_errors.fillna(0)
    assert ((a.coef[b.coef.index] - b.coef).abs() <= within * errors + 1e-9).all()
    np.testing.assert_allclose(a.std_errors[b.coef.index], b.std_errors, rtol=max(within, 0.01))


@every
@pytest.mark.parametrize("seed", range(3))
def test_units_and_origins_change_nothing(method, seed):
    rng, data = np.random.default_rng(seed), sample(method, seed)
    scales = 10.0 ** rng.choice([-6, 0, 6], 3) * rng.choice([-1, 1], 3)
    gain = 1 if method in ("klein_spady", "m_estimate") else 1e6
    moved = ((data[X] + [0, 2000, 1e9]) * scales).assign(y=gain * data.y)
    with jax.enable_x64(False):
        a, b = fit(method, moved), fit(method, data)
        assert not jax.config.jax_enable_x64
    np.testing.assert_allclose(a.predict() / gain, b.predict(), atol=2e-3)
    np.testing.assert_allclose(np.abs(index_coef(a) * scales), np.abs(index_coef(b)), atol=1e-4)
    count = 3 if a.spec.is_extended else None  # Its β is defined by α'β = 0 in the user's units.
    np.testing.assert_allclose(a.z_values.abs()[:count], b.z_values.abs()[:count], 2e-3, 2e-3)
    if not seed and method != "klein_spady":
        np.testing.assert_allclose(a.marginal_effects().z.abs(), b.marginal_effects().z.abs(), 2e-3)


@every
@pytest.mark.parametrize("seed", range(2))
def test_order_changes_nothing(method, seed):
    data = sample(method, seed)
    rows = data.sample(frac=1, random_state=seed) if seed else data.sort_values("y")
    assert_same(fit(method, rows, "y ~ x2 + x1 + x3"), fit(method, data), within=0.1)


@every
@pytest.mark.parametrize("seed", range(2))
def test_weights_have_no_scale_and_zero_deletes_a_row(method, seed):
    rng, data = np.random.default_rng(seed), sample(method, seed)
    w = rng.uniform(1, 3, 400) * (rng.random(400) > 0.02)
    kept = fit(method, data[w > 0], weights=w[w > 0])
    assert_same(
        fit(method, data.mask(np.outer(w == 0, [1] * 4) > 0, np.inf), weights=100 * w), kept
    )
    assert not np.allclose(kept.coef, fit(method, data[w > 0]).coef, rtol=1e-6)
    with pytest.raises(DataError, match="0 or more"):
        fit(method, data, weights=w - 1.5)


@every
def test_missing_rows_are_dropped_and_text_is_not_a_factor(method):
    data = sample(method).assign(w=1.0).set_axis(np.random.default_rng(0).permutation(400))
    holed = data.astype({"x3": object})
    for row, (column, mark) in enumerate(
        [("y", np.nan), ("w", np.nan), ("x3", "."), ("x3", "n/a")]
    ):
        holed.iloc[row, holed.columns.get_loc(column)] = mark
    results = fit(method, holed, weights="w")
    assert_same(results, fit(method, data.iloc[4:]))
    assert "4 dropped" in results.summary()
    for bad, message in (("12%", "'x3'.*'12%'"), ("1,5", "'x3'.*'1,5'"), (np.inf, "'x3' is inf")):
        with pytest.raises(DataError, match=message):
            fit(method, data.assign(x3=[bad, *data.x3.iloc[1:]]))


@every
def test_one_outlier_barely_moves_the_direction(method):
    data = sample(method)
    spoilt = fit(method, data.assign(x2=[1e6, *data.x2[1:]]))
    assert angle(index_coef(spoilt), index_coef(fit(method, data))) < 1.5
    assert np.isfinite(spoilt.std_errors[spoilt.coef != 0]).all()
    assert any("outlier in 'x2'" in message for message in spoilt.warnings)


@methods(["sls", "efficient_sls", "sml", "klein_spady", "max_rank_correlation", "monotone_rank"])
def test_cauchy_covariates(method):
    x = np.random.default_rng(0).standard_cauchy((400, 3))
    results = fit(method, sample(method, x=x, link=lambda u: 3 * np.tanh(u / 2)))
    assert angle(results.coef, THETA) < (10 if method == "klein_spady" else 3)


@every
@pytest.mark.exhaustive
def test_copies_and_ties(method):
    rows = sample(method)[:385]  # Both sizes are padded to 768.
    once, twice = (fit(method, data) for data in (rows, pd.concat([rows, rows[2:]])))
    # Copies look like more evidence, so a link that was straight may bend.
    assert angle(index_coef(twice), index_coef(once)) < (4 if once.edf < 2.1 else 2)
    x = np.random.default_rng(1).normal(size=(400, 3)) * (np.arange(400) % 5 == 0)[:, None]
    spiked = fit(method, sample(method, x=x))
    assert min(twice.bandwidth, spiked.bandwidth) > 1e-3
    truth = THETA * [1, 1, method != "plsim"]
    if not spiked.warnings and angle(index_coef(spiked), truth) > 15:
        lower, upper = spiked.conf_int(0.99).to_numpy().T * np.std(x @ truth)
        assert np.all((lower < truth) & (truth < upper))


@every
def test_what_is_not_identified_is_named(method):
    data = sample(method)
    for change, message in [
        (data.assign(x2=3), "'x2': a constant"),
        (data.assign(y=1), "'y' is constant"),
        (data.groupby(data.y > data.y.median()).head(2)[:3], "too few for 'x1'"),
    ] + [(data.assign(x3=data.x1 - 1), "'x1', 'x3' are collinear")] * (method != "pls"):
        with pytest.raises(DataError, match=message):
            fit(method, change)
    assert fit(method, data.assign(y=data.y.sample(frac=1, random_state=0).to_numpy())).warnings
    try:
        found = " ".join(fit(method, data.assign(**data[X].clip(-2, 2).round())).warnings)
    except DataError as error:
        found = str(error)
    assert "continuous" in found or "too few values" in found


@every
def test_encodings_are_remembered_and_extrapolation_is_flagged(method):
    data = sample(method)
    results = fit(method, data, "y ~ x1 + center(x2) + x3")
    singly = [results.predict(data.iloc[[row], 2::-1]).item() for row in range(3)]
    np.testing.assert_allclose(singly, results.predict()[:3])
    with pytest.warns(FitWarning, match="Extrapolation"):
        far = results.predict({"x1": [-50, 50], "x2": 0, "x3": 0})
    assert np.isfinite(far).all()
    assert results.family.accepts(far).all()


@every
def test_covariances_are_symmetric_and_semidefinite(method):
    results = fit(method, sample(method, noise=lambda x: 0.2 + np.abs(x[:, 1])))
    covariance = results.covariance.fillna(0).to_numpy()
    np.testing.assert_array_equal(covariance, covariance.T)
    assert np.linalg.eigvalsh(covariance)[0] > -1e-10 * covariance.max() < 0


@every
def test_options_and_shapes_are_checked_before_any_work(method):
    data, estimator = sample(method), METHODS[method].fit_fn
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        fit(method, data, weight="x1")
    with pytest.raises(TypeError, match="no option"):
        fit(method, data, **{"components" if method == "sir" else "slices": 3})
    if method == "plsim":
        estimator = partial(estimator, linear=(2,))
    x, y = data[X].to_numpy(), data.y.to_numpy()
    for arguments, name in [((x, y[1:]), "`y`"), ((x[None], y), "`x`"), ((x, x), "`y`")]:
        with pytest.raises(ValueError, match=name):
            estimator(*arguments)
    for bad in (0, -1) * METHODS[method].takes("relative_bandwidth"):
        with pytest.raises(ValueError, match="relative_bandwidth"):
            estimator(x, y, relative_bandwidth=bad)


@pytest.mark.exhaustive
@methods(ONE_OF_EACH_KIND)
def test_the_core_takes_columns_and_integers_and_flags_bad_values(method):
    data, options = sample(method), {"linear": (2,)} if method == "plsim" else {}
    x, y = (100 * data[X].to_numpy()).astype(int), data.y.to_numpy()
    with jax.enable_x64(False):
        run = partial(METHODS[method].fit_fn, **options)
        plain, column = run(1.0 * x, y), run(x, y[:, None])
        assert plain.status < Status.NONFINITE
        np.testing.assert_array_equal(plain.coef, column.coef)
        assert run(np.where(x == x[0, 0], np.nan, x), y).status == Status.NONFINITE
        assert run(x + np.array([0, 0, 1e12]), y).status == Status.LOW_PRECISION
        shifted = run(x + np.array([0, 2e5, 0]), y)
        assert shifted.status or angle(shifted.coef, plain.coef) < 0.1


@methods(SEARCHES)
@pytest.mark.exhaustive
def test_keys_agree_or_the_result_says_so(method):
    data = sample(method, link=lambda u: 3 * np.sin(u))
    first, *others = (fit(method, data, key=key) for key in (0, 0, *range(1, 9)))
    assert first.summary() == others[0].summary()
    for other in others:
        assert other.status or first.status or angle(index_coef(other), index_coef(first)) < 0.5


@pytest.mark.exhaustive
@methods(SEARCHES)
def test_a_search_cut_short_says_so(method):
    start = {"x1": 2, "x2": 1} | ({} if method == "plsim" else {"x3": 0})
    results = fit(method, sample(method), max_steps=1, start=start)
    assert results.status != Status.OK
    assert results.warnings


@pytest.mark.exhaustive
@methods(ONE_OF_EACH_KIND)
def test_dividing_by_a_zero_coefficient_names_a_better_column(method):
    data = sample(method).assign(x0=np.random.default_rng(9).normal(size=400))
    results = fit(method, data, "y ~ x0 + x1 + x2 + x3", chart="first")
    truth = np.r_[0, THETA * [1, 1, method != "plsim"]]
    assert angle(index_coef(results, ["x0", *X]), truth) < 12
    assert any("Put 'x2' first" in message for message in results.warnings)


@methods(["klein_spady", "m_estimate"])
def test_a_wrong_response_is_named(method):
    data = sample(method)
    with pytest.raises(DataError, match="-3 in row 0"):
        fit(method, data.assign(y=[-3, *data.y[1:]]))


@pytest.mark.exhaustive
@methods([name for name in METHODS if METHODS[name].takes("trim")])
def test_trimming_spares_a_rare_dummy(method):
    x = np.random.default_rng(0).normal(size=(400, 3))
    x[:, 2] = 8 * (np.arange(400) < 2)
    results = fit(method, sample(method, x=x), trim=0.05)
    assert f"{results.trimmed} trimmed" in results.summary()
    assert 15 < results.trimmed <= 20
    assert np.isfinite(results.coef).all()


@pytest.mark.exhaustive
@every
def test_no_method_plans_a_square_array(method):
    options = {"linear": (2,)} if method == "plsim" else {}
    shapes = [jax.ShapeDtypeStruct(shape, float) for shape in ((30_000, 3), (30_000,))]

    def everything(x, y):
        found = METHODS[method].fit_fn(x, y, **options)
        return jaxsim.marginal_effects(found, x, y), jaxsim.stute_zhu_test(x, y, fit=found)

    sizes = re.findall(r"\[([\d,]+)\]", str(jax.make_jaxpr(everything)(*shapes)))
    assert 30_000 < max(np.prod([int(k) for k in size.split(",")]) for size in set(sizes)) < 5e7


@pytest.mark.exhaustive
def test_kendalls_errors_do_not_store_a_sweep_for_each_digit():
    x, y = (jax.ShapeDtypeStruct(shape, float) for shape in ((300_000, 5), (300_000,)))
    found = jax.eval_shape(jaxsim.max_rank_correlation, x, y)
    plan = jax.jit(jaxsim.covariance).lower(found, x, y).compile().memory_analysis()
    assert plan.temp_size_in_bytes < 5000 * 300_000

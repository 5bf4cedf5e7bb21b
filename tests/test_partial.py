"""Partially linear fits. Every sample has 200 rows and 5 columns, so each method compiles once."""

import jax
import numpy as np
import pytest
from direct_oracle import matern
from oracle import angle
from scipy.special import expit

import jaxsim
from jaxsim import Status, charts

N = 200
ALPHA, BETA = np.array([0, 2, 2, 1, 0]) / 3, np.array([0, 0.7, -0.7, 0, 1])
selects = pytest.mark.xdist_group("select_structure")


def sample(seed, alpha=ALPHA, beta=BETA, link=lambda u: 2 * np.sin(1.5 * u), n=N):
    """By default all four groups, with the first covariate irrelevant."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 5))
    return x, link(x @ alpha) + x @ beta + 0.5 * rng.normal(size=n)


def select(x, y, weights=None):
    return jaxsim.select_structure(x, y, weights=np.ones(N) if weights is None else weights)


def dense_criterion(index, partial_y, bandwidth, w):
    errors = []
    for i, u in enumerate(index):
        root = np.sqrt(w * matern((index - u) / bandwidth / 6**0.5) * (np.arange(len(w)) != i))
        line = np.linalg.lstsq(np.column_stack([root, root * (index - u)]), root * partial_y)[0]
        errors.append(partial_y[i] - line[0])
    return np.average(np.square(errors), weights=w)


def test_the_criterion_equals_its_loop_and_is_differentiable():
    (x, y), w = sample(0), np.random.default_rng(0).uniform(1, 2, N)
    point, step = (ALPHA + 0.1, BETA - 0.1, 0.2), (np.arange(5.0), np.cos(np.arange(5)), 0.5)

    def dense(alpha, beta, bandwidth):
        return dense_criterion(x @ alpha, y - x @ beta, bandwidth, w)

    value, slope = jax.jvp(
        lambda *point: jaxsim.plsim_criterion(*point, x, y, weights=w), point, step
    )
    high, low = (
        dense(*(a + e * s for a, s in zip(point, step, strict=True))) for e in (1e-6, -1e-6)
    )
    assert float(value) == pytest.approx(dense(*point), rel=1e-10)
    assert float(slope) == pytest.approx((high - low) / 2e-6, rel=1e-5)


def test_the_delete_one_chart_keeps_both_constraints():
    alpha, beta = np.array([2, 1, 2]) / 3, np.array([0.5, -1, 0])
    free = charts.delete_one(-3 * alpha, beta)
    np.testing.assert_allclose(charts.restore_one(free), [alpha, beta], atol=1e-14)
    alpha, beta = charts.restore_one(free + 0.1)
    np.testing.assert_allclose([alpha @ alpha, alpha @ beta], [1, 0], atol=1e-14)


@selects
@pytest.mark.exhaustive
def test_the_structure_is_found_with_exact_zeros_and_sound_errors():
    right, ratios, truth = 0, [], np.append(ALPHA, BETA)
    for seed in range(40):
        fit = select(*sample(seed))
        assert fit.status == Status.OK
        np.testing.assert_allclose(
            [fit.coef @ fit.coef, fit.coef @ fit.linear_coef], [1, 0], atol=1e-12
        )
        np.testing.assert_array_equal(fit.flat_coef != 0, fit.support.ravel())
        if fit.groups.tolist() == [0, 3, 3, 1, 2]:
            errors = np.sqrt(np.diag(jaxsim.covariance(fit, *sample(seed))))
            np.testing.assert_array_equal(np.isnan(errors), truth == 0)
            right += 1
            ratios.append(((fit.flat_coef - truth) / errors)[truth != 0])
    assert right >= 36
    assert 0.8 < np.sqrt(np.mean(np.square(ratios))) < 1.2


@selects
def test_groups_follow_the_columns_and_ignore_units():
    x, y = sample(1, beta=np.array([0.8, 0, 0, 0, -0.5]))
    base, order, units = select(x, y), [3, 0, 4, 2, 1], np.array([1e3, 1e-3, -1, 1e3, 1e-3])
    other = select((x * units + 5)[::-1, order], 1e6 * y[::-1] - 3, np.full(N, 7.0))
    assert base.groups.tolist() == [2, 1, 1, 1, 2]
    np.testing.assert_array_equal(other.groups, base.groups[np.array(order)])
    assert angle(other.coef * units[order], base.coef[np.array(order)]) < 1e-3
    np.testing.assert_allclose(
        other.linear_coef * units[order] / 1e6, base.linear_coef[np.array(order)], atol=1e-5
    )


@selects
def test_the_path_thins_out_and_holds_the_constraints():
    x, y = sample(2)
    path = (fit := select(x, y)).path
    np.testing.assert_allclose(np.sum(path.coef**2, -1), 1, atol=1e-12)
    np.testing.assert_allclose(np.sum(path.coef * path.linear_coef, -1), 0, atol=1e-12)
    counts = np.sum(path.coef != 0, -1) + np.sum(path.linear_coef != 0, -1)
    assert counts[0, 0] > counts[tuple(path.best)] == 6
    assert np.abs(path.linear_coef[-1, -1]).sum() < 0.9 * np.abs(path.linear_coef[0, 0]).sum()
    np.testing.assert_array_equal(np.sign(path.coef[tuple(path.best)]), np.sign(fit.coef))
    point = (fit.coef, fit.linear_coef, fit.bandwidth)
    expected = float(jaxsim.plsim_criterion(*point, x, y, weights=np.ones(N)))
    assert float(fit.criterion) == pytest.approx(expected, rel=0.15)


@selects
def test_a_straight_link_is_reported_and_a_slight_bend_is_not():
    assert select(*sample(3, link=lambda u: u)).status == Status.LINEAR_LINK
    fit = select(*sample(3, beta=0 * BETA, link=lambda u: np.exp(u / 1.5)))
    assert fit.status == Status.OK
    assert fit.groups.tolist() == [0, 1, 1, 1, 0]


@selects
def test_awkward_units_exact_data_and_few_rows():
    x, y = sample(6, np.array([1, 1, 0, 0, 0]), np.eye(5)[0], lambda u: 2 * np.cos(u))
    assert select(x * [1, 100, 1, 1, 1], y).groups.tolist() == [3, 3, 0, 0, 0]
    assert select(x, (x[:, 0] - x[:, 1]) ** 2 + x[:, 2]).groups.tolist() == [1, 1, 2, 0, 0]
    for seed in range(10):
        noise = sample(seed, beta=0 * BETA, link=np.zeros_like)
        assert select(*noise, 1.0 * (np.arange(N) < 9)).status != Status.OK


@selects
def test_absent_rows_and_bad_data():
    x, y = sample(4)
    weights = 1.0 * (np.arange(N) >= 20)
    base = select(x, y, weights)
    x[:20], y[:20] = np.nan, np.inf
    np.testing.assert_array_equal(select(x, y, weights).flat_coef, base.flat_coef)
    failed = select(x, y)
    assert failed.status == Status.NONFINITE
    assert np.isnan(failed.flat_coef).all()


@pytest.mark.exhaustive
def test_the_extended_model_with_and_without_a_support():
    x, y = sample(5)
    free, told, lone = (
        jaxsim.extended_plsim(x, y, support=support)
        for support in (
            np.ones((2, 5), bool),
            np.stack([ALPHA, BETA]) != 0,
            np.eye(5, dtype=bool)[[1, 1]],
        )
    )
    for fit in (free, told):
        assert abs(fit.coef @ fit.linear_coef) < 1e-12
        np.testing.assert_allclose(fit.flat_coef, np.append(ALPHA, BETA), atol=0.12)
    assert np.all(free.flat_coef != 0)
    assert told.groups.tolist() == [0, 3, 3, 1, 2]
    assert lone.status == Status.BAD_OPTION


@pytest.mark.exhaustive
def test_a_binary_partially_linear_fit_from_a_formula(frame):
    rng = np.random.default_rng(0)
    data = frame.assign(g=rng.choice(["a", "b"], 400))
    eta = 3 * np.cos(1.5 * (0.6 * data.x1 + 0.8 * data.x2)) - 1 + 0.8 * data.x3 - (data.g == "b")
    data["y"] = np.where(rng.uniform(size=400) < expit(eta), "yes", "no")
    results = jaxsim.fit("y ~ x1 + x2 | x3 + g", data)
    assert (results.spec.method, results.family.name) == ("plsim", "bernoulli")
    assert np.all(np.abs(results.coef - [0.6, 0.8, 0.8, -1]) < 3 * results.std_errors)
    assert results.linear_coef.index.tolist() == ["x3", "g[T.b]"]
    assert results.criterion < 0.8 * results.linear_criterion
    assert "Linear part, in log odds" in results.summary()
    assert np.mean(np.abs(results.predict() - expit(eta))) < 0.06
    effects, slope = results.marginal_effects(), np.mean(expit(eta) * expit(-eta))
    assert abs(effects.effect["x3"] - 0.8 * slope) < 3 * effects.std_error["x3"] < 0.1


@pytest.mark.exhaustive
def test_variables_are_selected_in_a_study():
    design = jaxsim.Design(
        link="cosine", coef=[0.6, 0.8, 0, 0], linear_coef=[0, 0, 0, 1], binary=[3]
    )
    estimator = {"method": "select_variables", "linear": [3], "penalty": "mcp"}
    study = jaxsim.simulate(design, N, {"mcp": estimator}, replications=30, measures=[])
    assert study.summary.recovered[0] > 0.85
    np.testing.assert_allclose(study.summary["mean"], [0.6, 0.8, 0, 0, 0, 0, 0, 1], atol=0.05)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("plsim", {}, "needs a linear part"),
        ("plsim", {"linear": [0, 1, 2, 3, 4]}, "but not all"),
        ("plsim", {"linear": [0], "z": np.ones(N)}, "not both"),
        ("plsim", {"linear": [0], "refine": False}, "no option 'refine'"),
        ("extended_plsim", {"support": np.ones(5, bool)}, r"shape \(2, 5\)"),
        ("select_structure", {"penalty": "lasso"}, "'adaptive_lasso'"),
        ("select_structure", {"bic_weight": 0}, "`bic_weight`"),
    ],
)
def test_bad_calls_are_refused(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(jaxsim, name)(*sample(0), **options)


@pytest.mark.parametrize(
    ("formula", "method", "message"),
    [
        ("y ~ x1 + x2 | x2", None, "both sides"),
        ("y ~ x1 + x2 | x3", "sls", "takes no terms after"),
        ("y ~ x1 | x2 | x3", None, "one response"),
        ("y ~ . | x1 + x2 + x3", None, "each side"),
    ],
)
def test_bad_formulas_are_refused(frame, formula, method, message):
    with pytest.raises(jaxsim.DataError, match=message):
        jaxsim.fit(formula, frame, method=method)

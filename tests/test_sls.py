import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracle import THETA, angle
from scipy.optimize import least_squares

import jaxsim
from jaxsim import Status
from jaxsim.model.spec import Spec
from jaxsim.solvers.minimize import minimize

pytestmark = pytest.mark.xdist_group("core")

ONES = np.ones(400)
PACE = {"rate": 0.1}
# Reads its rate while it runs, so that one compilation serves every rate.
ADAM = optax.adam(
    lambda step: jax.pure_callback(
        lambda _: np.float32(PACE["rate"]), jax.ShapeDtypeStruct((), np.float32), step
    )
)


def fit_of(x, y, weights=ONES, **options):
    """Always weighted, so that most tests share one compilation."""
    return jaxsim.sls(x, y, weights=weights, **options)


def noisy(mean, seed=1, sd=0.3):
    return mean + sd * np.random.default_rng(seed).normal(size=len(mean))


def test_close_to_least_squares_with_the_link_known(xy):
    x, y = xy
    fit = fit_of(x, y)
    known = least_squares(lambda b: x @ b + np.sin(x @ b) - y, THETA).x
    assert fit.status == Status.OK
    assert angle(fit.coef, known) < 0.1
    assert fit.coef @ THETA > 0
    assert np.linalg.norm(fit.coef) == pytest.approx(1)


def test_a_kernels_bandwidth_minimises_the_criterion_that_is_reported(xy):
    fit = fit_of(*xy, kernel="matern")
    np.testing.assert_allclose(fit.coef, fit_of(*xy).coef, atol=1e-8)
    losses = [jaxsim.sls_criterion(fit.coef, k * fit.bandwidth, *xy) for k in (1, 0.7, 1.4)]
    assert losses[0] == pytest.approx(float(fit.criterion), rel=1e-10)
    assert losses[0] < min(losses[1:])


@pytest.mark.parametrize(
    "link",
    [np.square, lambda u: np.sin(2 * u), lambda u: np.cos(4 * u), np.sign, lambda u: u**3 - 3 * u],
    ids=["even", "sine", "oscillating", "step", "cubic"],
)
def test_the_search_is_global_and_keys_agree(link):
    rng = np.random.default_rng(3)
    x, theta = rng.standard_t(4, size=(400, 8)) / 2**0.5, np.resize(THETA, 8) / 4
    y = noisy(link(x @ theta))
    fits = [jaxsim.sls(x, y, key=jax.random.key(seed)) for seed in [*range(10), 0]]
    assert all(fit.status == Status.OK for fit in fits)
    assert angle(fits[0].coef, theta) < 5
    assert max(np.abs(fit.coef - fits[0].coef).max() for fit in fits) < 1e-3
    np.testing.assert_array_equal(fits[0].coef, fits[-1].coef)


def test_sign_is_rising_or_else_the_largest_standardised_entry(xy):
    x, y = xy
    np.testing.assert_allclose(fit_of(x, -y).coef, -fit_of(x, y).coef, atol=1e-6)
    x, even = np.vstack([x[:200], -x[:200]]), np.tile((x[:200] @ THETA) ** 2, 2)
    assert fit_of(x * [1, 100, 1], noisy(even)).coef[1] > 0


def test_charts_change_only_the_scale(xy):
    x, y = xy
    x = x * [-1, 1, 1]
    sphere, first, standard = (fit_of(x, y, chart=c) for c in jaxsim.charts.CHARTS)
    assert first.coef[0] == 1
    assert np.std(x @ standard.coef) == pytest.approx(1)
    for fit in (first, standard):
        np.testing.assert_allclose(
            fit.coef, jaxsim.charts.normalize(sphere.coef, fit.spec.chart, x)
        )
        assert fit.bandwidth / np.std(x @ fit.coef) == pytest.approx(
            sphere.bandwidth / np.std(x @ sphere.coef)
        )
        np.testing.assert_allclose(fit.link(x @ fit.coef), sphere.predict(x), atol=1e-8)


@pytest.mark.exhaustive
def test_unrefined_fit_is_a_minimum_of_the_criterion_for_any_optimiser(xy):
    x, y = xy
    fit, adam = fit_of(x, y, refine=False), fit_of(x, y, refine=False, optimizer=ADAM)
    assert fit.status == adam.status == Status.OK
    assert fit.criterion < fit_of(x, y, kernel="matern").criterion
    assert adam.steps > fit.steps
    assert adam.criterion == pytest.approx(float(fit.criterion), rel=1e-5)
    for move in 1e-3 * np.vstack([np.eye(4), -np.eye(4)]):
        h = fit.bandwidth * (1 + 50 * move[3])
        assert jaxsim.sls_criterion(fit.coef + move[:3], h, x, y) > fit.criterion


def test_an_optimiser_that_goes_nowhere_is_reported(xy, monkeypatch):
    monkeypatch.setitem(PACE, "rate", 1e-9)
    assert fit_of(*xy, refine=False, optimizer=ADAM).status == Status.NOT_CONVERGED


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.exhaustive
def test_a_fixed_bandwidth_kernel_and_degree_take_effect(xy, refine):
    x, y = xy
    smoother = {"kernel": "epanechnikov" if refine else "matern", "degree": 1}
    narrow, wide = (
        fit_of(x, y, relative_bandwidth=c, refine=refine, **smoother) for c in (0.2, 1.5)
    )
    assert wide.bandwidth == pytest.approx(1.5 * np.std(x @ wide.coef))
    assert 1e-3 < angle(narrow.coef, wide.coef) < 5
    expected = jaxsim.sls_criterion(wide.coef, wide.bandwidth, x, y, **smoother)
    assert wide.criterion == pytest.approx(expected)
    expected = jaxsim.smooth(x @ wide.coef, y, wide.bandwidth, **smoother).value
    inner = np.abs(x @ wide.coef) < 2.5  # Further out, a link holds its line in.
    np.testing.assert_allclose(jaxsim.predict(wide, x, y)[inner], expected[inner])


@pytest.mark.exhaustive
def test_a_failed_search_is_not_passed_off(xy):
    x, y = xy
    far = np.array([2.0, 1.0, 0.0])
    assert fit_of(x, y, start=far, max_steps=1).status == Status.NOT_CONVERGED
    assert angle(fit_of(x, y, start=far).coef, fit_of(x, y).coef) < 0.01
    lost = fit_of(x, noisy(np.cos(2 * x @ THETA)), start=far)
    assert lost.status != Status.OK
    assert fit_of(x, y, start=np.zeros(3)).status == Status.BAD_OPTION


@pytest.mark.exhaustive
def test_jit_and_vmap_keep_each_members_result_and_status(xy):
    x, y = xy
    ys = np.stack([y, noisy(np.cos(2 * x @ THETA)), np.where(np.arange(400) == 5, np.nan, y)])
    batch = jax.jit(jax.vmap(jaxsim.sls, in_axes=(None, 0)))(x, ys)
    assert list(batch.status) == [Status.OK, Status.OK, Status.NONFINITE]
    covariances = jax.vmap(jaxsim.covariance, in_axes=(0, None, 0))(batch, x, ys)
    for i in range(2):
        single = fit_of(x, ys[i])
        np.testing.assert_allclose(batch.coef[i], single.coef, atol=1e-5)
        np.testing.assert_allclose(covariances[i], jaxsim.covariance(single, x, ys[i]), rtol=1e-2)


def test_weights_have_no_scale_and_absent_rows_may_hold_anything(xy):
    x, y = xy
    weights = np.random.default_rng(4).uniform(0.2, 3, 400)
    fit = fit_of(x, y, weights)
    assert angle(fit.coef, fit_of(x, y).coef) > 1e-3
    # Far more rows than the subsamples hold, so this takes every large-sample path.
    rows = np.sort(np.random.default_rng(5).choice(20_000, 400, replace=False))
    big_x, big_y, big_w = np.full((20_000, 3), np.nan), np.full(20_000, np.inf), np.zeros(20_000)
    big_x[rows], big_y[rows], big_w[rows] = x, y, 100 * weights
    padded = fit_of(big_x, big_y, big_w)
    for name in ("coef", "bandwidth", "criterion", "status"):
        np.testing.assert_allclose(getattr(padded, name), getattr(fit, name), rtol=1e-7)
    influence = jaxsim.influence(padded, big_x, big_y)
    np.testing.assert_allclose(influence[rows], jaxsim.influence(fit, x, y), atol=1e-9)
    assert not influence[big_w == 0].any()


def test_many_sorted_rows_with_a_weak_even_signal():
    x = np.random.default_rng(6).normal(size=(20_000, 3))
    y = noisy(0.015 * (x @ THETA) ** 2, sd=1.0)
    order = np.argsort(y)
    fit = fit_of(x[order], y[order], np.ones(20_000))
    assert fit.status == Status.OK
    assert angle(fit.coef, THETA) < 6
    assert angle(fit.coef, fit_of(x, y, np.ones(20_000)).coef) < 0.3


@pytest.mark.parametrize("column", [0, 1])
def test_one_outlier_barely_moves_the_fit(xy, column):
    x, y = xy
    clean = fit_of(x, y)
    errors = np.sqrt(np.diag(jaxsim.covariance(clean, x, y)))
    x = x.copy()
    x[10, column] = 1e6
    fit = fit_of(x, y)
    assert (fit.status, fit.outliers) == (Status.OK, 1)
    assert angle(fit.coef, clean.coef) < 0.1
    np.testing.assert_allclose(np.sqrt(np.diag(jaxsim.covariance(fit, x, y))), errors, rtol=0.05)
    assert float(fit.criterion) == pytest.approx(float(clean.criterion), rel=0.03)


@pytest.mark.parametrize("kind", ["cauchy", "copies", "spike", "noiseless"])
def test_awkward_covariates(xy, kind):
    x, y = xy
    if kind == "cauchy":
        x = np.random.default_rng(7).standard_cauchy((400, 3))
    if kind == "spike":
        x[80:] = 0
    y = noisy(x @ THETA + np.sin(x @ THETA), sd=0.0 if kind == "noiseless" else 0.3)
    if kind == "copies":
        x, y = np.tile(x[:200], (2, 1)), np.tile(y[:200], 2)
    fit = fit_of(x, y)
    assert fit.status == Status.OK
    assert angle(fit.coef, THETA) < (0.005 if kind == "noiseless" else 1.5)
    assert fit.bandwidth > 1e-4


def test_a_missing_value_code_in_many_rows_is_wild(xy):
    x, y = xy
    x[:60, 2] = -999
    fit = fit_of(x, y)
    assert fit.outliers == 60
    assert angle(fit.coef, THETA) < 1.5


def test_the_link_rises_with_skewed_covariates():
    for seed in range(100):
        x = np.exp(1.2 * np.random.default_rng(seed).normal(size=(400, 3)))
        u = x @ [1, -0.7, 0]
        assert fit_of(x, noisy(np.tanh(2 * (u - u.mean()) / u.std()), seed + 100)).coef[0] > 0


def test_doubtful_fits_say_so(xy):
    x, _ = xy
    noise = [fit_of(x, noisy(np.zeros(400), seed)).status for seed in range(20)]
    assert sum(status == Status.NO_SIGNAL for status in noise) >= 18
    # Swapping two columns maps this sample to itself, so two optima tie exactly.
    swapped = np.vstack([x[:200], x[:200, [1, 0, 2]]])
    two_indices = np.cos(3 * swapped[:, 0]) + np.cos(3 * swapped[:, 1])
    assert fit_of(swapped, two_indices).status == Status.STARTS_DISAGREE
    x[:, 2] = x[:, 2] > 0
    assert fit_of(x, noisy(x @ [1, 1, 12])).status == Status.NO_OVERLAP


@pytest.mark.parametrize(
    ("target", "where", "value", "status"),
    [
        ("x", (3, 1), np.nan, Status.NONFINITE),
        ("x", (3, 1), np.inf, Status.NONFINITE),
        ("y", 3, np.inf, Status.NONFINITE),
        ("w", 3, -1, Status.BAD_WEIGHTS),
        ("w", slice(5, None), 0, Status.TOO_FEW_ROWS),
        ("y", slice(None), 0.1, Status.CONSTANT_RESPONSE),
        ("x", (slice(None), 1), 0.1, Status.COLLINEAR),
        ("x", (slice(None), slice(1, 3)), np.linspace(0, 1, 400)[:, None], Status.COLLINEAR),
    ],
)
def test_unusable_data_give_a_status_and_nan(xy, target, where, value, status):
    data = {"x": xy[0], "y": xy[1], "w": np.ones(400)}
    data[target][where] = value
    fit = fit_of(*data.values())
    assert fit.status == status
    assert np.isnan(fit.coef).all()


@pytest.mark.parametrize("kind", ["plain", "offset", "huge offset", "near copy", "units", "cauchy"])
@pytest.mark.exhaustive
def test_float32_agrees_with_float64_or_sets_a_status(xy, kind):
    x, y = xy
    x = {
        "plain": x,
        "offset": x + np.array([0, 2000, 0]),
        "huge offset": x + np.array([0, 0, 1e9]),
        "near copy": np.column_stack([x[:, :2], x[:, 0] + 1e-3 * x[:, 2]]),
        "units": x * [1e6, 1e-6, 1],
        "cauchy": np.tan(np.pi / 2 * np.tanh(x)),
    }[kind]
    expected = fit_of(x, y)
    index, variances = (
        x @ expected.coef,
        np.diag(jaxsim.covariance(expected, x, y, chart="standard")),
    )
    with jax.enable_x64(False):
        fit = fit_of(x, y)
        single = np.diag(jaxsim.covariance(fit, x, y, chart="standard"))
    assert fit.coef.dtype == jnp.float32
    assert fit.status == {"huge offset": Status.LOW_PRECISION, "near copy": Status.COLLINEAR}.get(
        kind, 0
    )
    if fit.status == Status.OK:
        assert np.corrcoef(x @ np.asarray(fit.coef, float), index)[0, 1] > 1 - 1e-6
        np.testing.assert_allclose(single, variances, rtol=0.02)


def test_noiseless_data_converge_in_float32(xy):
    with jax.enable_x64(False):
        for link in (np.square, np.cos, np.tanh):
            fit = fit_of(xy[0], link(xy[0] @ THETA))
            assert fit.status == Status.OK
            assert angle(fit.coef, THETA) < 0.05


@pytest.mark.exhaustive
def test_integers_a_column_response_and_one_covariate():
    x = np.arange(60)
    fit = jaxsim.sls(x, (-(x**2))[:, None])
    assert (fit.status, fit.coef.shape, fit.coef[0]) == (Status.OK, (1,), -1)
    assert jaxsim.covariance(fit, x, -(x**2)) == pytest.approx(0)
    assert jaxsim.predict(fit, x, -(x**2), at=[30]) == pytest.approx(-900, rel=0.01)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"y": np.ones(399)}, "`y`"),
        ({"y": np.ones((400, 2))}, "`y`"),
        ({"x": np.ones((2, 400, 3))}, "vmap"),
        ({"x": np.ones((400, 1001))}, "limit"),
        ({"start": [1, 2]}, "start"),
        ({"relative_bandwidth": 0}, "relative_bandwidth"),
        ({"chart": "unit"}, "chart"),
        ({"refine": "no"}, "refine"),
        ({"max_steps": 0}, "max_steps"),
        ({"optimizer": "adam"}, "optimizer"),
        ({"key": 3}, "key"),
        ({"kernal": "gaussian"}, "kernal"),
    ],
)
def test_bad_arguments_are_named(xy, change, named):
    with pytest.raises((ValueError, TypeError), match=named):
        jaxsim.sls(**{"x": xy[0], "y": xy[1], **change})


def test_a_leap_onto_a_plateau_is_not_taken_for_the_minimum():
    def well(point):
        return -jnp.exp(-point @ point)

    spec = Spec(method="", optimizer=optax.sgd(100.0), max_steps=50)
    found = jax.jit(lambda start: minimize(well, start, spec, 1e-10))(np.ones(1))
    assert found.params == 1
    assert not found.converged

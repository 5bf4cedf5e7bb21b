"""The one model: its objective, its stored link, its printed loss and its knots."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import THETA, angle, dense_spline

import jaxsim
from jaxsim import Status, families
from jaxsim.model.expansion import expand
from jaxsim.model.index import Index
from jaxsim.model.objective import objective
from jaxsim.model.partial_index import PartialIndex
from jaxsim.model.setup import set_up
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.spline import SplineFit
from jaxsim.solvers.result import Optimum

UNIT = THETA / np.linalg.norm(THETA)
shares_programs = pytest.mark.xdist_group("core")


def sample(link, seed=0, n=400, p=3, sd=0.3):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    mean = link(x @ (UNIT if p == 3 else np.full(p, p**-0.5)))
    return x, mean + sd * rng.normal(size=n), mean


@pytest.mark.parametrize(
    ("family", "columns"),
    [("gaussian", ()), ("poisson", ()), ("gaussian", ((0, 1), (2,)))],
    ids=["gaussian", "poisson", "partially linear"],
)
def test_newtons_derivatives_are_those_of_the_objective(family, columns):
    x, y, _ = sample(lambda u: 3 + np.sin(2 * u))
    spec = Spec(method="", columns=columns)

    @jax.jit
    def both(x, y):
        inputs, kind = Inputs(families.as_family(family)), PartialIndex if columns else Index
        problem = set_up(x, y, inputs, spec, None, kind).problem
        start = problem.index.move(jnp.resize(jnp.array([0.6, -0.7, 0.3]), 3 + 3 * bool(columns)))
        basis, penalty = Optimum.first(problem, start).basis(problem), jnp.array(0.5)
        link_fn = partial(SplineFit.of, basis, penalty=penalty)

        def refit(f, _):
            at = expand(problem, basis, start, f, link_fn, exact=1.0)
            return problem.predictor(basis, start, at.link.coef), at

        at = jax.tree.map(lambda a: a[-1], jax.lax.scan(refit, 0 * y, length=12)[1])
        tangent = jnp.eye(start.size) - at.curvature.across

        def half(point):
            direction = problem.index.move(start, tangent @ point[: start.size])
            return objective(problem, basis, direction, point[start.size :], penalty) / 2

        point = jnp.append(0 * start, at.link.coef)
        return at, tangent, jax.grad(half)(point), jax.hessian(half)(point)

    at, tangent, gradient, hessian = jax.device_get(both(x, y))
    d = len(tangent)
    np.testing.assert_allclose(gradient[d:], 0, atol=1e-7)
    np.testing.assert_allclose(at.descent, -gradient[:d], rtol=1e-7, atol=1e-9)
    shift = -np.linalg.solve(hessian[d:, d:], hessian[d:, :d])
    profiled = hessian[:d, :d] + hessian[:d, d:] @ shift
    np.testing.assert_allclose(at.curvature.matrix, profiled, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(at.link_shift @ tangent, shift, rtol=1e-4, atol=1e-5)


@shares_programs
def test_the_default_fit_minimises_the_public_objective_which_equals_a_dense_one():
    x, y, _ = sample(lambda u: np.sin(2 * u))
    fit = jaxsim.sls(x, y)
    criterion = partial(jaxsim.spline_criterion, penalty=fit.penalty, x=x, y=y, knots=fit.knots)
    u = (x @ fit.coef - fit.link.origin) * fit.link.scale
    basis, _, roughness = dense_spline(u, fit.knots)
    coef = np.linalg.solve(basis.T @ basis + 400 * fit.penalty * roughness, basis.T @ y)
    value, gradient = jax.value_and_grad(criterion)(fit.coef)
    dense = np.mean((y - basis @ coef) ** 2) + fit.penalty * coef @ roughness @ coef
    assert value == pytest.approx(float(dense), rel=1e-8)
    np.testing.assert_allclose(gradient, 0, atol=1e-7)
    assert criterion(fit.coef + np.array([0.01, 0, 0])) > value + 1e-5
    np.testing.assert_allclose(fit.predict(x), basis @ coef, atol=1e-6)


@pytest.mark.exhaustive
def test_the_spline_smoother_equals_a_dense_one_and_is_linear_in_y():
    x, y, _ = sample(np.square)
    u, at = x @ UNIT, np.array([-1.0, 0.3])

    def smoothed(y):
        link = jaxsim.spline_smooth(u, y, 1e-3)
        return link(at), link

    weights, link = jax.jacrev(smoothed, has_aux=True)(y)
    basis, _, roughness = dense_spline((np.append(u, at) - link.origin) * link.scale, link.knots)
    solver = np.linalg.solve(basis[:-2].T @ basis[:-2] + 0.4 * roughness, basis[:-2].T)
    np.testing.assert_allclose(weights, basis[-2:] @ solver, atol=1e-8)
    np.testing.assert_allclose(link(at), weights @ y, atol=1e-8)


@shares_programs
@pytest.mark.parametrize(
    ("link", "most"),
    [(lambda u: u, 1.5e-3), (np.square, 5e-3), (lambda u: np.sin(2 * u), 5e-3)],
    ids=["straight", "even", "wavy"],
)
def test_predictions_are_near_the_true_mean_and_inside_the_bands(link, most):
    new, _, truth = sample(link, 99)
    fits = [jaxsim.sls(*sample(link, seed)[:2]) for seed in range(20)]
    assert np.median([np.mean((fit.predict(new) - truth) ** 2) for fit in fits]) < most
    bands = jaxsim.link_bands(fits[0], *sample(link)[:2])
    np.testing.assert_allclose(bands.value, fits[0].link(bands.index), atol=1e-12)
    assert np.all((bands.lower <= bands.value) & (bands.value <= bands.upper))


@shares_programs
def test_the_link_holds_no_rows_and_levels_off_far_from_the_data():
    x, y, _ = sample(lambda u: u)
    link = jaxsim.sls(x, y).link
    assert max(np.size(leaf) for leaf in jax.tree.leaves(link)) < 200
    assert link(4.0) == pytest.approx(4, abs=0.1)
    assert 5 < link(1e9) < 20


@shares_programs
def test_the_criterion_is_close_to_that_of_real_refits():
    x, y, _ = sample(np.square)
    others = 1 - np.eye(400)[:100]
    errors = [
        y[k] - jaxsim.sls(x, y, weights=w).predict(x[k])
        for k, w in enumerate(others * (np.arange(400) < 100))
    ]
    fit = jaxsim.sls(x, y, weights=1.0 * (np.arange(400) < 100))
    assert fit.criterion == pytest.approx(np.mean(np.square(errors)), rel=0.06)
    assert fit.criterion > 1.15 * np.mean((y - fit.predict(x))[:100] ** 2)


@pytest.mark.parametrize("is_clustered", [False, True], ids=["p = n/2", "clusters"])
@pytest.mark.exhaustive
def test_the_criterion_is_honest_about_new_rows(is_clustered):
    printed, held = [], []
    for seed in range(60):
        x, y, _ = sample(lambda u: u, seed, 240, 6 if is_clustered else 60, 0.5)
        cluster = np.arange(120) // 6 if is_clustered else None
        if is_clustered:
            x, y = (0.97 * np.repeat(a[::6], 6, axis=0) + 0.25 * a for a in (x, y))
        fit = jaxsim.sls(x[:120], y[:120], cluster=cluster)
        printed.append(fit.criterion)
        held.append(np.mean((y[120:] - fit.predict(x[120:])) ** 2))
    assert np.mean(printed) == pytest.approx(np.mean(held), rel=0.2)


@pytest.mark.exhaustive
def test_knots_move_to_a_sharp_link_and_intervals_then_cover():
    covered, rng = [], np.random.default_rng(5)
    for _ in range(30):
        x = rng.exponential(size=(5000, 3))
        y = np.tanh(20 * x @ UNIT) + 0.3 * rng.normal(size=5000)
        fit = jaxsim.sls(x, y)
        covered.append(
            np.abs(fit.coef - UNIT) < 1.96 * np.diag(jaxsim.covariance(fit, x, y)) ** 0.5
        )
    assert np.mean(covered) > 0.87
    assert np.sum(np.abs(fit.knots / fit.link.scale + fit.link.origin) < 0.15) > 6
    smooth = jaxsim.sls(x, np.tanh(x @ UNIT) + 0.3 * rng.normal(size=5000))
    assert np.ptp(np.diff(np.arcsinh(smooth.knots / 2))) < 1e-12


@pytest.mark.exhaustive
def test_float32_agrees_on_a_weak_straight_link_and_so_do_its_gradients():
    value_fn = jax.jit(jax.value_and_grad(lambda y, x: jaxsim.sls(x, y).coef[0]))
    for seed in range(20):
        x, y, _ = sample(lambda u: 0.2 * u, seed, 1000, sd=1)
        with jax.enable_x64(False):
            single = jax.device_get(value_fn(y.astype(np.float32), x.astype(np.float32)))
        value, gradient = value_fn(y, x)
        assert abs(single[0] - value) < 0.02 * np.linalg.norm(gradient)  # About its s.e.
        assert np.linalg.norm(single[1] - gradient) < 0.02 * np.linalg.norm(gradient)


@pytest.mark.exhaustive
def test_a_users_loss_gets_the_search_and_standard_errors():
    def huber(y, mean):
        return jnp.where(jnp.abs(y - mean) < 0.4, (y - mean) ** 2, 0.8 * jnp.abs(y - mean) - 0.16)

    errors, covered = [], []
    for seed in range(40):
        x, _, mean = sample(lambda u: np.sin(2 * u), seed)
        y = mean + 0.3 * np.random.default_rng(100 + seed).standard_t(2, 400)
        fit, plain = jaxsim.fit_model(x, y, loss=huber), jaxsim.sls(x, y)
        assert fit.status == Status.OK
        errors.append([angle(f.coef, UNIT) for f in (fit, plain)])
        gap = np.sign(fit.coef @ UNIT) * fit.coef - UNIT
        covered.append(np.abs(gap) < 1.96 * np.diag(jaxsim.covariance(fit, x, y)) ** 0.5)
    assert np.divide(*np.median(errors, 0)) < 0.8
    assert np.mean(covered) > 0.87
    with pytest.raises(ValueError, match="must be a family"):
        jaxsim.fit_model(x, y, loss=huber, smoother="kernel")


@pytest.mark.exhaustive
def test_a_loss_that_bends_sharply_does_not_overfit(xy):
    x, y = xy
    fit = jaxsim.fit_model(x, 30 * y, loss=lambda y, fitted: jnp.sqrt(0.09 + (y - fitted) ** 2))
    assert fit.edf < 20
    assert angle(fit.coef, THETA) < 2
    assert np.sqrt(np.diag(jaxsim.covariance(fit, x, 30 * y))).max() < 0.02
    with pytest.raises(ValueError, match="each row's loss"):
        jaxsim.fit_model(x, y, loss=lambda y, fitted: jnp.mean((y - fitted) ** 2))


@pytest.mark.exhaustive
def test_the_loss_of_pls_is_honest_with_more_columns_than_rows():
    losses = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(1040, 1)) + rng.normal(size=(1040, 60))
        y = np.tanh(x[:, :10].mean(1)) + 0.3 * rng.normal(size=1040)
        fit = jaxsim.pls(x[:40], y[:40])
        losses.append([fit.criterion, np.mean((fit.predict(x[40:]) - y[40:]) ** 2)])
    printed, held_out = np.mean(losses, axis=0)
    assert printed == pytest.approx(held_out, rel=0.3)
    np.testing.assert_allclose(jax.jit(fit.link)(y), fit.link(y))

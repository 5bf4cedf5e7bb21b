"""A fit among JAX's own tools: optimisers, batches, export, sharding and gradients."""

import os
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from oracle import THETA, angle

import jaxsim
from jaxsim import Status


@pytest.mark.exhaustive
def test_an_optimiser_that_stands_still_returns_the_users_start(xy):
    x, y = xy[0][:, :2], xy[1]
    still = {"optimizer": optax.sgd(0.0), "max_steps": 3, "history": True, "chart": "first"}
    fit = jaxsim.sls(x, y, start=[1.0, 1.0], start_bandwidth=0.3, **still)
    assert fit.status == Status.NOT_CONVERGED
    np.testing.assert_allclose(fit.coef, [1, 1])
    np.testing.assert_allclose(fit.history.bandwidth, 0.3)
    np.testing.assert_allclose(fit.history.criterion, jaxsim.sls_criterion([1, 1], 0.3, x, y))


@pytest.mark.exhaustive
@pytest.mark.parametrize("chart", ["first", "sphere"])
def test_the_history_is_that_of_a_loop_by_hand(xy, chart):
    start, fixed = jaxsim.charts.normalize(jnp.array([1.0, -1.5, 1.0]), chart), chart == "first"
    options = {"optimizer": optax.sgd(0.02), "max_steps": 5, "history": True, "chart": chart}
    history = jaxsim.sls(*xy, start=start, start_bandwidth=0.2, **options).history

    def criterion(params):
        return jaxsim.sls_criterion(
            jaxsim.charts.normalize(params[:3], chart), jnp.exp(params[3]), *xy
        )

    params = jnp.append(start, jnp.log(0.2))
    for step in range(5):
        np.testing.assert_allclose(history.coef[step], jaxsim.charts.normalize(params[:3], chart))
        assert history.bandwidth[step] == pytest.approx(np.exp(params[3]))
        assert history.criterion[step] == pytest.approx(float(criterion(params)))
        params -= 0.02 * jax.grad(criterion)(params).at[0].multiply(1 - fixed)


@pytest.mark.exhaustive
def test_optax_on_the_default_objective_ends_where_newton_does(xy):
    fit = jaxsim.sls(*xy, optimizer=optax.adam(0.01), start=[1, -1, 0], refine=True)
    assert fit.status == Status.OK
    assert fit.steps > 20
    assert angle(fit.coef, jaxsim.sls(*xy).coef) < 0.02


@pytest.mark.exhaustive
def test_a_member_of_an_exported_batch_is_a_whole_fit(xy):
    x, ys = xy[0], np.stack([xy[1], -xy[1], xy[1] ** 2])
    exported = jax.export.export(jax.jit(jax.vmap(jaxsim.sls, (None, 0))))(x, ys)
    fits = jax.export.deserialize(exported.serialize()).call(x, ys)
    member, alone = fits[1], jaxsim.sls(x, ys[1])
    np.testing.assert_allclose(member.predict(x), alone.predict(x), atol=1e-7)
    np.testing.assert_allclose(
        *(jaxsim.covariance(f, x, ys[1]) for f in (member, alone)), rtol=1e-5
    )
    assert [fit.status for fit in fits] == [0, 0, 0]
    with pytest.raises(IndexError):
        fits[3]
    with pytest.raises(ValueError, match=r"fits\[0\]"):
        fits.predict(x)


@pytest.mark.exhaustive
def test_a_layer_may_have_dead_and_redundant_columns(xy):
    x, y = xy
    wide = np.column_stack([x[:, 0], 0 * y, x[:, 1:], x[:, 0] - x[:, 1]])

    def loss(x):
        fit = jaxsim.sls(x, y, drop_collinear=True)
        return jnp.mean((y - fit.predict(x)) ** 2), fit

    gradient, fit = jax.jit(jax.grad(loss, has_aux=True))(wide)
    assert fit.status == Status.OK
    assert jaxsim.sls(wide, y).status == Status.COLLINEAR
    np.testing.assert_allclose(fit.coef, np.insert(jaxsim.sls(x, y).coef, [1, 3], 0), atol=1e-6)
    move = np.zeros_like(wide)
    move[7, 3] = 1e-3
    change = (jax.jit(loss)(wide + move)[0] - jax.jit(loss)(wide - move)[0]) / 2e-3
    assert np.isfinite(gradient).all()
    assert gradient[7, 3] == pytest.approx(float(change), rel=1e-3)


@pytest.mark.exhaustive
def test_the_gradient_of_sml_with_a_users_index_equals_a_difference(xy):
    x, y = xy

    def ratio(y):  # The scale of these parameters is not identified.
        coef = jaxsim.sml(x, y, index_fn=lambda b, x: x @ b, start=THETA, tolerance=1e-7).coef
        return coef[1] / coef[0]

    value_fn, move = (
        jax.jit(jax.value_and_grad(ratio)),
        1e-3 * np.random.default_rng(1).normal(size=400),
    )
    change = (value_fn(y + move)[0] - value_fn(y - move)[0]) / 2
    assert value_fn(y)[1] @ move == pytest.approx(float(change), rel=0.01)


@pytest.mark.exhaustive
def test_fits_work_under_shard_map_and_strict_ranks():
    script = """
        import jax, jax.numpy as jnp, numpy as np, jaxsim
        jax.config.update("jax_numpy_rank_promotion", "raise")
        jax.config.update("jax_disable_most_optimizations", True)
        rng = np.random.default_rng(0)
        x = rng.normal(size=(2, 200, 3))
        y = np.tanh(x @ [1, -2, 0.5]) + 0.2 * rng.normal(size=(2, 200))
        mesh, split = jax.sharding.Mesh(jax.devices(), "members"), jax.P("members")
        methods = [
            jaxsim.sls,
            lambda x, y: jaxsim.klein_spady(x, y > 0, kernel="matern"),
            lambda x, y: jaxsim.plsim(x, y, linear=[2]),
            jaxsim.sir,
        ]
        for method in methods:
            def analyse(x, y):
                fit = method(x, y)
                y = y > 0 if fit.family.is_bounded else y
                return fit.coef, jaxsim.covariance(fit, x, y), fit.predict(x)
            mapped = jax.shard_map(jax.vmap(analyse), mesh=mesh, in_specs=split, out_specs=split)
            for found, alone in zip(jax.jit(mapped)(x, y), analyse(x[1], y[1])):
                np.testing.assert_allclose(np.asarray(found)[1], alone, atol=2e-3)
    """
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", textwrap.dedent(script)], check=True, env=environment)


@pytest.mark.exhaustive
def test_mypy_knows_the_options_and_the_results(tmp_path):
    api = pytest.importorskip("mypy.api")
    script = tmp_path / "script.py"
    script.write_text(
        "import jaxsim\n"
        "jaxsim.sls(1.0, 1.0, kernal='gaussian')\n"
        "reveal_type(jaxsim.fit('y ~ x', {}))\n"
        "reveal_type(jaxsim.fit('y ~ x', {}, by='g'))\n"
    )
    report = api.run([str(script), "--cache-dir", str(tmp_path)])[0]
    assert 'Unexpected keyword argument "kernal"' in report
    assert "results.Results" in report
    assert "groups.GroupResults" in report

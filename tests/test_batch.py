import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import THETA

import jaxsim
from jaxsim import Status
from jaxsim.core import devices, tuning
from jaxsim.core.loops import sum_blocks

pytestmark = pytest.mark.xdist_group("core")


def least_squares(x, y, *, weights=None, ridge=0.0):
    w = jnp.ones_like(y) if weights is None else weights
    return {"coef": jnp.linalg.solve((x.T * w) @ x + ridge * jnp.eye(x.shape[1]), (w * y) @ x)}


@pytest.mark.parametrize("width", [None, 4])
def test_ones_own_estimator_on_a_stack_or_on_one_x(xy, width, capsys):
    x, ys = xy[0], np.random.default_rng(1).normal(size=(37, 400))
    expected = np.linalg.solve(x.T @ x + 3 * np.eye(3), x.T @ ys.T).T
    shared = jaxsim.batch(least_squares, x, ys, ridge=3.0, width=width, progress=True)
    assert "100%" in capsys.readouterr().err
    stacked = jaxsim.batch(least_squares, np.stack([x] * 37), ys, ridge=np.array(3.0), width=width)
    np.testing.assert_allclose([shared["coef"], stacked["coef"]], [expected] * 2)


def test_unequal_sizes_equal_separate_fits_and_each_keeps_its_status(xy):
    (x, y), sizes = (np.concatenate([a, -a]) for a in xy), [800, 400, 4, 260]
    weights = [np.linspace(1, 2, n) for n in sizes]
    fits = jaxsim.batch("sls", [x[:n] for n in sizes], [y[:n] for n in sizes], weights=weights)
    assert fits.status.tolist() == [0, 0, Status.TOO_FEW_ROWS, 0]
    alone = jaxsim.sls(x[:400], y[:400], weights=weights[1])
    np.testing.assert_allclose(fits.coef[1], alone.coef, atol=1e-8)
    np.testing.assert_allclose(fits.bandwidth[1], alone.bandwidth, rtol=1e-6)


@pytest.mark.exhaustive
def test_an_accelerators_path_gives_the_same_fits(xy, monkeypatch):
    x, noise = xy[0][:123], 0.3 * np.random.default_rng(2).normal(size=(5, 123))
    ys = np.cos(np.arange(1, 6)[:, None] * (x @ THETA) / 2.5) + noise  # Some need more starts.
    expected = jaxsim.batch(jaxsim.sls, x, ys, key=jax.random.split(jax.random.key(0), 5))
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(devices, "widest", lambda shape: 3)
    wide = jaxsim.batch(jaxsim.sls, x, ys, key=jax.random.split(jax.random.key(0), 5))
    np.testing.assert_allclose(wide.coef, expected.coef, atol=1e-7)


def test_an_accelerators_width_shrinks_with_the_data():
    widths = [devices.widest((n, 5)) for n in (200, 10**4, 10**8)]
    assert widths[0] > 1000 > widths[1] > widths[2] == 1


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"y": np.ones((400, 7))}, "y.T"),
        ({"weights": np.ones((3, 400))}, "3 members"),
        ({"width": 0}, "`width`"),
        ({"estimator": "slss"}, "`method`"),
        ({"kernal": "gaussian"}, "Did you mean 'kernel'"),
        ({"relative_bandwidth": -1}, "`relative_bandwidth`"),
        ({"y": [np.ones(400), np.ones(9)]}, "`x` must be a list"),
        (
            {"x": [np.ones((9, 2)), np.ones((7, 2))], "y": [np.ones(9), np.ones(7)]}
            | {"weights": np.ones(9)},
            "`weights` must be a list",
        ),
    ],
)
def test_bad_arguments_are_named(xy, arguments, named):
    with pytest.raises((TypeError, ValueError), match=named):
        jaxsim.batch(**{"estimator": "sls", "x": xy[0], "y": np.ones((2, 400)), **arguments})


def test_a_second_call_compiles_only_if_the_function_has_changed(xy):
    def total(x, y):
        return scale * jaxsim.smooth(x[:, 0], y, 1.0).value.sum()

    results, programs = [], []
    for scale in (1.0, 1.0, 3.0):  # noqa: B007
        results.append(jaxsim.batch(total, xy[0], xy[1][None])[0])
        programs.append(devices._program.cache_info().misses)
    assert results[2] == pytest.approx(3 * results[0])
    assert np.diff(programs).tolist() == [0, 1]


def test_an_accelerator_sums_blocks_side_by_side(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(tuning, "BLOCKS_AT_ONCE", 4)  # 7 blocks then leave one empty.
    weights, x = np.random.default_rng(0).uniform(size=(2, 100_003))
    assert float(sum_blocks(lambda w, x: w @ x, weights, x)) == pytest.approx(weights @ x)

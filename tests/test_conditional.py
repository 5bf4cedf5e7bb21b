from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import KERNELS, dense_density, dense_shares

from jaxsim.core import tuning
from jaxsim.core.clusters import MISSING
from jaxsim.smoothers.kernel.conditional import density_at, leave_out_density
from jaxsim.smoothers.kernel.quantiles import quantiles_at

pytestmark = pytest.mark.xdist_group("conditional")

RNG = np.random.default_rng(8)
N = 150
INDEX = np.round(RNG.normal(size=N), 2)  # With ties.
Y = np.sin(2 * INDEX) + 0.3 * RNG.normal(size=N)
FAR = np.r_[1e9, 1e9 + 0.1, Y[2:]]
COUNTS = RNG.poisson(np.exp(0.5 * INDEX)) * 0.3
PRESENT = (RNG.random(N) > 0.2) | (np.arange(N) < 2)
WEIGHTS = RNG.uniform(0.5, 2, N) * PRESENT
CLUSTER = np.where(RNG.random(N) < 0.7, np.floor(2 * INDEX), RNG.integers(-2, 3, N)).astype(int)
POINTS = np.array([-30, -1.234, INDEX[3], 0.0051, 1.7])
LEVELS = np.array([0.025, 0.1, 0.5, 0.5001, 0.75, 0.975])
H, SD = 0.217, 0.15

dense = jax.jit(dense_density, static_argnums=4)


def holes(array):
    return np.where(PRESENT, array, np.nan)


@partial(jax.jit, static_argnums=4)
def fast(index, y, h, sd, kernel, weights=None, cluster=None):
    return leave_out_density(index, y, weights, cluster, h, kernel)(h, sd)


@pytest.mark.parametrize(
    ("kernel", "cluster"), [("matern", None), *((k, CLUSTER) for k in KERNELS)]
)
@pytest.mark.exhaustive
def test_left_out_density_matches_the_dense_oracle(kernel, cluster):
    tight = CLUSTER * 10 + 0.1 * INDEX
    for index, y, sd in [
        (INDEX, Y, SD),
        (INDEX, FAR, 0.05),
        (tight, Y, SD),
        (INDEX, COUNTS, None),
    ]:
        actual = fast(holes(index), holes(y), H, sd or 0.0, kernel, WEIGHTS, cluster)
        expected = dense(index, y, H, sd, kernel, WEIGHTS, cluster)
        np.testing.assert_allclose(actual, expected * PRESENT, atol=2e-5 / sd if sd else 1e-6)


def test_padding_a_shift_and_going_node_by_node_change_nothing(monkeypatch):
    padded = fast(holes(INDEX), holes(Y), H, SD, "matern", 1.0 * PRESENT)
    monkeypatch.setattr(tuning, "CACHED_ROWS", 0)
    bare = fast(INDEX[PRESENT], Y[PRESENT] + 12.345, H, SD, "matern")
    np.testing.assert_allclose(padded[PRESENT], bare, atol=1e-11)


def test_invalid_input_gives_nan():
    first = np.arange(N) == 0
    good = {"index": INDEX, "y": Y, "h": H, "sd": SD, "weights": WEIGHTS, "cluster": CLUSTER}
    for change in [
        {"index": np.where(first, np.inf, INDEX)},
        {"y": np.where(first, np.nan, Y)},
        {"h": -H},
        {"sd": -SD},
        {"weights": np.where(first, -1, WEIGHTS)},
        {"cluster": np.where(first, MISSING, CLUSTER)},
        {"cluster": np.where(PRESENT, 3, CLUSTER)},
    ]:
        index, y, h, sd, weights, cluster = (good | change).values()
        assert np.isnan(fast(index, y, h, sd, "matern", weights, cluster)).all(), change


@pytest.mark.exhaustive
def test_second_derivatives_of_the_likelihood():
    along = (*np.random.default_rng(9).normal(size=(3, N)), 0.7, -0.4)

    def derivatives(density):
        def likelihood(index, y, weights, h, sd):
            return jnp.mean(
                jnp.log(density(index, y, h, sd, "matern", weights) + 1e-4), where=PRESENT
            )

        return jax.jit(lambda *point: jax.jvp(jax.grad(likelihood, range(5)), point, along))

    actual = derivatives(fast)
    for y in (Y, FAR):
        found = actual(holes(INDEX), holes(y), WEIGHTS, H, SD)
        wanted = derivatives(dense)(INDEX, y, WEIGHTS, H, SD)
        for results, truths, tolerance in zip(found, wanted, (1e-3, 1e-2), strict=True):
            for a, e in zip(results, truths, strict=True):
                assert np.abs(a - e).max() < tolerance * np.abs(e).max()
    discrete = actual(holes(INDEX), holes(COUNTS), WEIGHTS, H, 0.0)
    assert all(np.isfinite(part).all() for part in jax.tree.leaves(discrete))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.exhaustive
def test_density_at_new_points(kernel):
    values = 0.3 * np.arange(-4, 7)
    for y, sd in [(FAR, SD), (COUNTS, None)]:
        points = np.r_[POINTS, np.inf]
        actual = density_at(holes(INDEX), holes(y), WEIGHTS, H, sd or 0.0, kernel, points, values)
        expected = dense(INDEX, y, H, sd, kernel, WEIGHTS, None, POINTS, values)
        np.testing.assert_allclose(
            actual[:-1], expected, atol=1e-6 if kernel == "gaussian" else 1e-11
        )
        assert np.isnan(actual[-1]).all()


def quantiles(y, sd, points=POINTS, levels=LEVELS):
    return np.asarray(
        quantiles_at(holes(INDEX), holes(y), WEIGHTS, H, sd, "matern", points, levels)
    )


@pytest.fixture(scope="module")
def share():
    return np.asarray(
        jax.jit(lambda: dense_shares(INDEX, H, "matern", WEIGHTS, POINTS, False, None))()[0]
    )


@pytest.mark.parametrize(
    "y", [Y, np.exp(2 * Y), FAR, np.maximum(Y, 0)], ids=["plain", "skewed", "outlier", "censored"]
)
def test_quantiles_bracket_the_level(y, share):
    found = quantiles(y, SD)
    # Between order statistics it interpolates, so a level is met to within two rows' shares.
    slack = 2 * share.max(axis=1, keepdims=True) + 0.005
    assert np.all(np.einsum("mkn,mn->mk", y < found[..., None], share) < LEVELS + slack)
    assert np.all(np.einsum("mkn,mn->mk", y <= found[..., None], share) > LEVELS - slack)
    assert np.all(np.diff(found) >= 0)


def test_discrete_quantiles_are_exact(share):
    support = np.unique(COUNTS)
    cdf = share @ (COUNTS[:, None] <= support)
    expected = support[np.argmax(cdf[..., None] >= LEVELS, axis=1)]
    np.testing.assert_array_equal(quantiles(COUNTS, 0.0), expected)


def test_quantiles_are_nan_only_at_bad_points_and_levels():
    points, levels = np.r_[np.nan, np.inf, POINTS[2:]], np.array([-0.1, 0, 0.5, 1, 1.1, np.nan])
    expected = np.outer(np.isfinite(points), [0, 1, 1, 1, 0, 0])
    np.testing.assert_array_equal(np.isfinite(quantiles(Y, SD, points, levels)), expected)


def test_float32_under_vmap_with_wild_rows():
    index, y = np.float32(np.r_[INDEX[:-1], 1e4]), np.float32(FAR)
    with jax.enable_x64(False):
        both = jax.jit(jax.vmap(lambda sd: fast(index, y, H, sd, "matern")))(np.float32([SD, 0.4]))
    for actual, sd in zip(np.asarray(both), [SD, 0.4], strict=True):
        expected = dense(index.astype(float), y.astype(float), H, sd, "matern")
        np.testing.assert_allclose(actual, expected, atol=5e-5 / sd)

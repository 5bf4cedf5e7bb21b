import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import KERNELS, dense_smooth, log_kernel

import jaxsim
from jaxsim.smoothers import spline
from jaxsim.smoothers.kernel import recurrence
from jaxsim.smoothers.kernel.local import leave_out

pytestmark = pytest.mark.xdist_group("smooth")

RNG = np.random.default_rng(2)
INDEX = np.round(RNG.normal(size=80), 2)  # With ties.
Y = np.column_stack([np.sin(2 * INDEX), INDEX**2]) + 0.2 * RNG.normal(size=(80, 2))
WEIGHTS = RNG.uniform(0.5, 2, 80) * (RNG.random(80) > 0.2)
AT = np.array([-50, -1.234, INDEX[3], 0.0051, 2.93, 1e4])
H = 0.317
# Runs of one cluster along the index, with strays; the labels are neither dense nor positive.
CLUSTER = (
    np.where(RNG.random(80) < 0.7, np.floor(1.5 * INDEX), RNG.integers(-2, 3, 80)).astype(int)
    * 1001
)


def tolerance(kernel):
    return {"rtol": 1e-5, "atol": 1e-5} if kernel == "gaussian" else {"rtol": 1e-8, "atol": 1e-9}


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(
    "options",
    [
        {"degree": 0},
        {"degree": 1, "leave_one_out": True, "weights": WEIGHTS},
        {"degree": 1, "at": AT, "weights": WEIGHTS},
    ],
)
@pytest.mark.exhaustive
def test_columns_match_the_dense_oracle(kernel, options):
    result = jaxsim.smooth(INDEX, Y, H, kernel=kernel, **options)
    dense = jax.jit(lambda y: dense_smooth(INDEX, y, H, kernel, **options))
    for column in range(2):
        value, slope = dense(Y[:, column])
        np.testing.assert_allclose(result.value[:, column], value, **tolerance(kernel))
        np.testing.assert_allclose(result.slope[:, column], slope, **tolerance(kernel))


def test_local_linear_is_weighted_least_squares():
    result = jaxsim.smooth(INDEX, Y[:, 0], H, degree=1, weights=WEIGHTS)
    for i, point in enumerate(INDEX):
        d = np.abs(INDEX - point) / H
        root = np.sqrt(WEIGHTS * (1 + d + d**2 / 3) * np.exp(-d))
        expected = np.polyfit(INDEX - point, Y[:, 0], 1, w=root)
        np.testing.assert_allclose([result.slope[i], result.value[i]], expected, atol=1e-11)


@pytest.mark.parametrize("kernel", KERNELS)
def test_density_is_the_kernel_density_estimate(kernel):
    grid = np.linspace(-40, 40, 400_001)
    area = np.trapezoid(np.exp(log_kernel(grid, kernel)), grid)
    heights = np.exp(log_kernel((INDEX[:, None] - INDEX) / H, kernel)) * (1 - np.eye(80))
    expected = heights @ WEIGHTS / (WEIGHTS.sum() - WEIGHTS) / (H * area)
    result = jaxsim.smooth(
        INDEX, Y, H, kernel=kernel, degree=1, leave_one_out=True, weights=WEIGHTS
    )
    np.testing.assert_allclose(result.density, expected, rtol=1e-5)
    np.testing.assert_allclose(
        jaxsim.kernels.KERNELS[kernel](grid), np.exp(log_kernel(grid, kernel)), rtol=1e-9
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.exhaustive
def test_whole_clusters_are_left_out(kernel):
    present = WEIGHTS > 0
    options = {"kernel": kernel, "degree": 1, "leave_one_out": True, "weights": WEIGHTS}
    dense = jax.jit(lambda u, labels: dense_smooth(u, Y[:, 0], H, cluster=labels, **options))
    # Clusters about 30 bandwidths apart, where a total less the own cluster's sum cancels.
    tight = CLUSTER / 100 + 0.1 * INDEX
    for index, labels in [(tight, CLUSTER), (INDEX, np.arange(80)), (INDEX, CLUSTER)]:
        holes = [np.where(present, a, np.nan) for a in (index, Y[:, 0], labels)]
        result = jaxsim.smooth(*holes[:2], H, cluster=holes[2], **options)
        for actual, expected in zip(
            (result.value, result.slope), dense(index, labels), strict=True
        ):
            np.testing.assert_allclose(actual, expected * present, **tolerance(kernel))
    foreign = WEIGHTS * (CLUSTER[:, None] != CLUSTER)
    heights = np.exp(log_kernel((INDEX[:, None] - INDEX) / H, kernel))
    expected = (
        (heights * foreign).sum(1) / foreign.sum(1) / H / jaxsim.kernels.KERNELS[kernel].integral
    )
    np.testing.assert_allclose(result.density, expected * present, rtol=1e-5, atol=1e-10)


def test_leave_out_gives_mean_and_line_in_sorted_order_or_nan():
    @jax.jit
    def fit(labels):
        order, along = leave_out(INDEX, Y[:, 0], WEIGHTS, labels, 0.1, "matern", 1)
        return jnp.zeros((2, 80)).at[:, order].set(jnp.stack(along(H)))

    present = WEIGHTS > 0
    dense = jax.jit(dense_smooth, static_argnums=(3, 4, 7))
    for labels in (CLUSTER, CLUSTER * 2**50):  # The second are too wide to pack with a row.
        for degree, actual in enumerate(np.asarray(fit(labels))):
            expected, _ = dense(INDEX, Y[:, 0], H, "matern", degree, WEIGHTS, None, True, CLUSTER)
            np.testing.assert_allclose(actual[present], expected[present], atol=1e-10)
            assert np.isfinite(actual).all()
    missing = np.where(np.arange(80) == present.argmax(), jaxsim.core.clusters.MISSING, CLUSTER)
    assert np.isnan(fit(missing)).all()
    assert np.isnan(fit(np.where(present, 7, CLUSTER))).all()


@pytest.mark.parametrize(
    ("kernel", "cluster"),
    [*((k, None) for k in KERNELS), ("matern", CLUSTER)],
)
@pytest.mark.exhaustive
def test_second_derivatives_in_index_values_weights_and_bandwidth(kernel, cluster):
    point = (INDEX, Y[:, 0], WEIGHTS, H)
    rng = np.random.default_rng(3)
    along = (*rng.normal(size=(3, 80)), 0.7)
    counted = (WEIGHTS > 0) | (cluster is None)

    def fast(index, y, weights, h):
        result = jaxsim.smooth(
            index,
            y,
            h,
            kernel=kernel,
            degree=1,
            leave_one_out=True,
            weights=weights,
            cluster=cluster,
        )
        return jnp.sum(jnp.sin(result.value) + 0.1 * result.slope, where=counted)

    def dense(index, y, weights, h):
        value, slope = dense_smooth(index, y, h, kernel, 1, weights, None, True, cluster)
        return jnp.sum(jnp.sin(value) + 0.1 * slope, where=counted)

    actual, expected = (
        jax.tree.leaves(jax.jit(lambda f=f: jax.jvp(jax.grad(f, range(4)), point, along))())
        for f in (fast, dense)
    )
    for a, e in zip(actual, expected, strict=True):
        assert np.abs(a - e).max() < (1e-9 if kernel == "matern" else 1e-5) * np.abs(e).max()


def test_a_huge_offset_does_not_disturb_the_order():
    index = np.round(np.random.default_rng(4).normal(size=80) * 64) / 64
    near, far = (jaxsim.smooth(index + offset, Y, H).value for offset in (0, 2.0**45))
    np.testing.assert_allclose(far, near, atol=1e-12)


def test_memory_is_linear_and_float32_holds_on_many_rows():
    rng = np.random.default_rng(5)
    index = rng.normal(size=200_000).astype(np.float32)
    y = (np.sin(2 * index) + rng.normal(size=index.size)).astype(np.float32)
    with jax.enable_x64(False):
        compiled = (
            jax.jit(lambda u, y: jaxsim.smooth(u, y, 0.02, degree=1).value)
            .lower(index, y)
            .compile()
        )
        value = np.asarray(compiled(index, y))
    assert compiled.memory_analysis().temp_size_in_bytes < 500 * index.size
    index, y = index.astype(float), y.astype(float)
    expected, _ = jax.jit(lambda u, y: dense_smooth(u, y, 0.02, "matern", 1, at=u[:10]))(index, y)
    np.testing.assert_allclose(value[:10], expected, atol=1e-4)


def test_vmap_over_bandwidths():
    bandwidths = jnp.array([0.1, 1.0])
    batched = jax.vmap(lambda h: jaxsim.smooth(INDEX, Y, h).value)(bandwidths)
    for h, value in zip(bandwidths, batched, strict=True):
        np.testing.assert_allclose(value, jaxsim.smooth(INDEX, Y, h).value, atol=1e-12)


@pytest.mark.parametrize("reverse", [False, True])
def test_the_gpu_scan_equals_the_cpu_scan(reverse):
    decay, source = np.random.default_rng(6).random((2, 101))
    np.testing.assert_allclose(
        recurrence.parallel(decay, source, reverse=reverse),
        recurrence.sequential(decay, source, reverse=reverse),
        rtol=1e-12,
    )


def test_the_gpu_spline_sums_equal_the_cpu_ones():
    rng = np.random.default_rng(7)
    cell, rows = rng.integers(0, 9, 50), rng.normal(size=(50, 4, 3))
    np.testing.assert_allclose(
        spline.multiply_rows(cell, rows, np.arange(12)),
        spline.scatter_rows(cell, rows, np.arange(12)),
        atol=1e-12,
    )


def test_the_gpu_gradient_lowers_without_a_loop():
    gradient = jax.jit(jax.grad(lambda u: jaxsim.smooth(u, Y, H).value.sum())).trace(INDEX)
    assert "stablehlo.while" in gradient.lower(lowering_platforms=("cpu",)).as_text()
    assert "stablehlo.while" not in gradient.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"bandwidth": 0}, "bandwidth"),
        ({"bandwidth": -1}, "bandwidth"),
        ({"bandwidth": np.ones(80)}, "bandwidth"),
        ({"y": Y[:-1]}, "`y`"),
        ({"index": Y}, "`index`"),
        ({"weights": WEIGHTS[:5]}, "weights"),
        ({"kernel": "gauss"}, "kernel"),
        ({"degree": 2}, "degree"),
        ({"at": AT, "leave_one_out": True}, "`at`"),
        ({"cluster": CLUSTER}, "leave_one_out"),
        ({"cluster": CLUSTER[:5], "leave_one_out": True}, "cluster"),
    ],
)
def test_bad_arguments_are_named(change, named):
    with pytest.raises(ValueError, match=named):
        jaxsim.smooth(**{"index": INDEX, "y": Y, "bandwidth": H, **change})

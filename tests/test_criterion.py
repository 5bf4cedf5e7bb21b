"""Value, gradient and Hessian of the criterion against the dense oracle, under jit."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import KERNELS, dense_criterion

import jaxsim

pytestmark = pytest.mark.xdist_group("criterion")

CASES = ["plain", "ties", "outlier", "cauchy", "zero weights", "tiny h", "huge h"]
COVERING = [*((k, 0) for k in KERNELS), ("matern", 1)]


def make_case(name):
    rng = np.random.default_rng(1)
    x = rng.standard_cauchy((60, 3)) if name == "cauchy" else rng.normal(size=(60, 3))
    weights = rng.uniform(0.5, 2, 60)
    if name == "ties":
        x = np.round(x)
    if name == "outlier":
        x[7, 1] = 1e6
    if name == "zero weights":
        weights[::3] = 0
    y = np.sin(x @ [1, -0.7, 0.4]) + 0.3 * rng.normal(size=60)
    h = {"tiny h": 1e-4, "huge h": 1e3}.get(name, 0.313)
    return np.array([0.9, -0.61, 0.537, np.log(h)]), x, y, weights


def ours(coef, h, x, y, kernel, degree, weights):
    return jaxsim.sls_criterion(coef, h, x, y, kernel=kernel, degree=degree, weights=weights)


def dense(kernel, degree, *args):
    """The oracle can trace its degree, so it compiles once for both."""
    return derivatives(dense_criterion, kernel, None)(*args, degree)


@cache
def derivatives(criterion_fn, kernel, degree):
    def loss(params, x, y, weights, degree=degree):
        return criterion_fn(params[:3], jnp.exp(params[3]), x, y, kernel, degree, weights)

    def gradient(*args):
        value, grad = jax.value_and_grad(loss)(*args)
        return grad, (value, grad)

    def everything(*args):
        hessian, (value, grad) = jax.jacfwd(gradient, has_aux=True)(*args)
        return value, grad, hessian

    return jax.jit(everything)


def errors(actual, expected):
    """Each derivative's worst error, relative to its size or to the criterion if larger."""
    return [
        float(np.abs(a - e).max() / max(np.abs(e).max(), expected[0]))
        for a, e in zip(actual, expected, strict=True)
    ]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("kernel", "degree"),
    [
        *COVERING,
        # test_smooth.py also checks the second derivatives of these local lines.
        pytest.param("gaussian", 1, marks=pytest.mark.exhaustive),
        pytest.param("epanechnikov", 1, marks=pytest.mark.exhaustive),
    ],
)
def test_value_gradient_and_hessian_match_the_dense_oracle(kernel, degree, case):
    args = make_case(case)
    found = errors(
        derivatives(ours, kernel, degree)(*args),
        dense(kernel, degree, *args),
    )
    print(kernel, degree, case, found)
    assert np.max(found) < (1e-9 if kernel == "matern" else 1e-5)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("kernel", "degree"), COVERING)
@pytest.mark.exhaustive
def test_float32_is_sound(kernel, degree, case):
    args = [a.astype(np.float32) for a in make_case(case)]
    expected = dense(kernel, degree, *(a.astype(float) for a in args))
    with jax.enable_x64(False):
        actual = jax.device_get(derivatives(ours, kernel, degree)(*args))
    assert actual[0].dtype == np.float32
    value, gradient, hessian = errors(actual, jax.device_get(expected))
    print(kernel, degree, case, value, gradient, hessian)
    assert value < 1e-4
    assert gradient < 2e-2
    assert np.isfinite(hessian)


def test_absent_rows_reach_no_value_or_gradient():
    params, x, y, weights = make_case("zero weights")
    kept = weights > 0
    expected = dense("matern", 0, params, x[kept], y[kept], weights[kept])
    x[~kept], y[~kept] = np.nan, np.inf
    assert np.max(errors(derivatives(ours, "matern", 0)(params, x, y, weights), expected)) < 1e-9


def test_traced_bad_input_gives_nan():
    params, x, y, weights = make_case("plain")
    criterion = jax.jit(lambda h, x, w: jaxsim.sls_criterion(params[:3], h, x, y, weights=w))
    assert np.isfinite(criterion(0.3, x, weights))
    assert np.isnan(criterion(-0.3, x, weights))
    assert np.isnan(criterion(0.3, x, weights - 1))
    x[3, 0] = np.inf
    assert np.isnan(criterion(0.3, x, weights))

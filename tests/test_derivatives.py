"""Derivatives of whole fits, against central differences. Run with -s for the errors."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracle import THETA
from scipy.special import expit

import jaxsim
from jaxsim.core.algebra import inverse_root

CLUSTER = np.arange(200) % 40
FITS = {
    "sls": jaxsim.sls,
    "unrefined": partial(jaxsim.sls, refine=False, tolerance=1e-8),
    "klein_spady": jaxsim.klein_spady,
    "pilots": partial(jaxsim.efficient_sls, cluster=CLUSTER, trim=0.02),
    "index_fn": partial(
        jaxsim.klein_spady, index_fn=lambda b, x: x[:, 0] + x[:, 1:] @ b, start=THETA[1:]
    ),
    "sml": jaxsim.sml,
}


def data(name):
    rng = np.random.default_rng(1)
    x, weights = rng.standard_t(5, size=(200, 3)), rng.uniform(0.5, 2, 200)
    y = np.sin(x @ THETA / 2) + 0.3 * rng.normal(size=200)
    if name in ("klein_spady", "index_fn"):  # Off the bounds, so that y can be moved both ways.
        y = np.where(rng.uniform(size=200) < expit(3 * np.tanh(x @ THETA)), 0.99, 0.01)
    x[5], y[5], weights[5] = np.nan, np.nan, 0
    return (x, y, weights), tuple(rng.normal(size=a.shape) * (a != 0) for a in (x, y, weights))


def outputs(name, x, y, weights):
    fit = FITS[name](x, y, weights=weights)
    return (fit.coef, fit.bandwidth, fit.criterion) if name in ("sls", "unrefined") else (fit.coef,)


@pytest.mark.parametrize("name", FITS)
@pytest.mark.exhaustive
def test_forward_mode_matches_finite_differences(name):
    point, tangents = data(name)
    jvp = jax.jit(partial(jax.jvp, partial(outputs, name)))
    worst, step = 0, 1e-4
    for k in range(3):
        tangent = tuple(t * (j == k) for j, t in enumerate(tangents))
        moved = [
            tuple(a + s * t for a, t in zip(point, tangent, strict=True)) for s in (step, -step)
        ]
        high, low = (jvp(p, tangent)[0] for p in moved)
        for a, b, derivative in zip(high, low, jvp(point, tangent)[1], strict=True):
            error = np.linalg.norm((a - b) / (2 * step) - derivative) / np.linalg.norm(derivative)
            worst = np.maximum(worst, error)
    print(f"{name}: worst relative error {worst:.1e}")
    assert worst < 1e-3


@pytest.mark.exhaustive
def test_reverse_mode_through_a_batch_of_fits_and_their_predictions():
    point, tangents = data("sls")

    @jax.jit
    @jax.value_and_grad
    def loss(point):
        x, y, weights = point

        def member(y):
            fit = jaxsim.sls(x, y, weights=weights, chart="first")
            return jaxsim.predict(fit, x, y, at=np.eye(3)).var() + 0.1 * fit.coef[1]

        return jax.vmap(member)(y + np.outer([0, 1], np.cos(np.arange(200))) / 3).sum()

    gradient = loss(point)[1]
    high, low = (
        loss(tuple(a + step * t for a, t in zip(point, tangents, strict=True)))[0]
        for step in (1e-4, -1e-4)  # A smaller one would magnify where the search stops.
    )
    along = sum(np.vdot(g, t) for g, t in zip(gradient, tangents, strict=True))
    assert along == pytest.approx(float(high - low) / 2e-4, rel=1e-3)
    assert not any(np.any(g[5]) for g in gradient)


def test_inverse_roots_have_choleskys_derivatives_and_make_no_stack():
    rows = np.random.default_rng(0).normal(size=(3, 60, 40))

    def loss(root_fn, rows):
        return jnp.sum(jnp.sin(root_fn(rows.T @ rows)))

    ours, plain = (
        jax.vmap(jax.grad(partial(loss, root_fn)))
        for root_fn in (inverse_root, lambda matrix: jnp.linalg.inv(jnp.linalg.cholesky(matrix)))
    )
    np.testing.assert_allclose(jax.jit(ours)(rows), jax.jit(plain)(rows), atol=1e-12)
    stacked = r"\[3,[\d,]+\] = (cholesky|triangular_solve)"
    assert re.search(stacked, str(jax.make_jaxpr(plain)(rows)))
    assert not re.search(stacked, str(jax.make_jaxpr(ours)(rows)))

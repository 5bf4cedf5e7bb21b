"""Fit 200 simulated samples in one compiled call, and see how often the intervals cover."""

import jax
import jax.numpy as jnp

import jaxsim

THETA = jnp.array([2.0, -1.0, 2.0]) / 3


def replicate(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """One sample's status, and whether each 95% interval holds the truth."""
    draws = jax.random.normal(key, (300, 4))
    x, noise = draws[:, :3], draws[:, 3]
    y = jnp.tanh(2 * x @ THETA) + 0.3 * noise
    fit = jaxsim.sls(x, y)
    errors = jnp.sqrt(jnp.diag(jaxsim.covariance(fit, x, y)))
    return fit.status, jnp.abs(fit.coef - THETA) < 1.96 * errors


status, covered = jax.jit(jax.vmap(replicate))(jax.random.split(jax.random.key(0), 200))
print(f"failures: {jnp.count_nonzero(status)}, coverage: {covered.mean():.3f}")

"""Each row's influence on a coefficient: the gradient of the fit in the rows' weights."""

import jax
import jax.numpy as jnp

import jaxsim

draws = jax.random.normal(jax.random.key(0), (300, 4))
x = draws[:, :3].at[7].set(jnp.array([2.0, 1.5, 2.0]))
y = jnp.tanh(x @ jnp.array([0.5, -1.0, 0.25])) + 0.1 * draws[:, 3]
y = y.at[7].add(1.0)  # A recording error.


def last_coefficient(weights: jax.Array) -> jax.Array:
    """A whole fit, search included, as a function of the weights."""
    return jaxsim.sls(x, y, weights=weights).coef[2]


ones = jnp.ones(len(y))
coef, influence = jax.value_and_grad(last_coefficient)(ones)
row = jnp.abs(influence).argmax()
change = coef - last_coefficient(ones.at[row].set(0))
print(f"Row {row} moves it most: {influence[row]:.4f} by the gradient, {change:.4f} by refitting.")

"""Fit an index that is not linear: a formula with two parameters, then a small network."""

import jax
import jax.numpy as jnp

import jaxsim

keys = jax.random.split(jax.random.key(0), 4)
x = jax.random.uniform(keys[0], (2000, 2), minval=0.2, maxval=3.0)


def production(params: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    """Constant elasticity of substitution. The link absorbs scale and returns to scale."""
    mix = jax.nn.sigmoid(params["share"])
    powers = x ** params["rho"]
    return (mix * powers[:, 0] + (1 - mix) * powers[:, 1]) ** (1 / params["rho"])


def network(layers: list[jax.Array], x: jax.Array) -> jax.Array:
    """One hidden layer."""
    return jnp.tanh(jnp.log(x) @ layers[0] + layers[1]) @ layers[2]


truth = {"rho": jnp.array(-1.5), "share": jnp.array(0.8)}
mean = jnp.sin(1.5 * production(truth, x))
y = mean + 0.1 * jax.random.normal(keys[1], mean.shape)
(x, new_x), (y, _), (_, new_mean) = (jnp.split(array, 2) for array in (x, y, mean))

fit = jaxsim.sls(x, y, index_fn=production, start={"rho": -0.5, "share": 0.0})
errors = jnp.sqrt(jnp.diag(jaxsim.covariance(fit, x, y)))
print("rho and share:", fit.flat_coef, "+/-", errors)

start = [0.5 * jax.random.normal(keys[2], (2, 4)), jnp.zeros(4), jax.random.normal(keys[3], (4,))]
fits = {"linear": jaxsim.sls(x, y), "formula": fit}
fits["network"] = jaxsim.sls(x, y, index_fn=network, start=start)
rmse = {
    name: jnp.sqrt(jnp.mean((jaxsim.predict(fit, x, y, at=new_x) - new_mean) ** 2))
    for name, fit in fits.items()
}
for name, error in rmse.items():
    print(f"{name:>8} index: error {error:.3f} on new rows, status {fits[name].status}")

"""Minimise the criterion with a hand-written optax loop, in each chart."""

import jax
import jax.numpy as jnp
import optax

import jaxsim

draws = jax.random.normal(jax.random.key(0), (500, 4))
x, truth = draws[:, :3], jnp.array([1.0, -2.0, 0.5])
y = jnp.tanh(x @ truth / 2) + 0.2 * draws[:, 3]


def minimise(chart: str) -> tuple[jax.Array, jax.Array]:
    """The coefficients and the criterion after 300 steps of Adam."""

    def loss(params: tuple[jax.Array, jax.Array]) -> jax.Array:
        coef = jaxsim.charts.normalize(params[0], chart, x)
        # The bandwidth is in the units of the index, which differ from chart to chart.
        return jaxsim.sls_criterion(coef, jnp.exp(params[1]) * jnp.std(x @ coef), x, y)

    optimizer = optax.adam(optax.cosine_decay_schedule(0.05, 300))

    @jax.jit
    def step(params: optax.Params, state: optax.OptState) -> tuple:
        value, grads = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    params = (jnp.array([1.0, -1.0, 0.0]), jnp.log(jnp.array(0.1, x.dtype)))
    state = optimizer.init(params)
    for _ in range(300):
        params, state, value = step(params, state)
    return jaxsim.charts.normalize(params[0], chart, x), value


results = {chart: minimise(chart) for chart in jaxsim.charts.CHARTS}
for chart, (coef, criterion) in results.items():
    print(f"{chart:>8}: {coef}, criterion {criterion:.5f}")

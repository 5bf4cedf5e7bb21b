"""The parametric model that a single-index fit is compared with."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim.arrays import blank_absent, fill_absent, full_precision
from jaxsim.linear.algebra import gram, inverse_root
from jaxsim.linear.likelihood import Likelihood
from jaxsim.records import Fit

_MOST_STEPS = 25


@full_precision
def linear_criterion(fit: Fit, x: Array, y: Array) -> Array:
    """The fit's criterion for a linear, logit or log-linear model with an intercept.

    Rows are left out exactly under least squares, and by one scoring step under a family. The
    conditional density's rival has normal noise, so for a discrete response there is none.
    """
    scaling, family = fit.solution.scaling, fit.family
    weights = jnp.ones_like(y) if fit.weights is None else fit.weights
    z = blank_absent(x - scaling.centre, weights) @ scaling.whitener
    z, y = jnp.pad(z, ((0, 0), (1, 0)), constant_values=1), fill_absent(y, weights)

    def regress(y: Array, weights: Array) -> tuple[Array, Array]:
        q = z @ inverse_root(gram(z, weights)).T
        return q @ ((weights * y) @ q), weights * jnp.sum(q**2, axis=1)

    if family.is_gaussian:
        response = y - scaling.y_centre
        f, leverage = regress(response, weights)
    else:
        likelihood = Likelihood.of(family, scaling, jnp.sum(weights > 0, dtype=y.dtype))

        def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
            rows = likelihood.scoring(y, state[2])
            f, leverage = regress(rows.response, weights * rows.information)
            change = jnp.average((f - state[2]) ** 2, weights=weights * rows.information)
            return state[0] + 1, change, f, leverage, rows.response

        first: tuple[Array, ...] = (
            jnp.int32(0),
            scaling.y_scale * jnp.inf,
            likelihood.guess(y),
            y,
            y,
        )
        *_, f, leverage, response = lax.while_loop(
            lambda state: (state[0] < _MOST_STEPS) & (state[1] > 1e-7), step, first
        )
    # A row that alone decides a coefficient has no leave-one-out prediction.
    usable = 1 - leverage > jnp.finfo(y.dtype).eps ** 0.75
    f -= (response - f) * leverage / jnp.where(usable, 1 - leverage, 1)
    losses = (response - f) ** 2 if family.is_gaussian else family.loss(y, likelihood.mean(f))
    usable &= True if fit.trim is None else ~fit.trim
    mean = jnp.average(losses, weights=weights * usable)
    if fit.response_bandwidth is None:
        return mean
    return jnp.where(fit.response_bandwidth > 0, (1 + jnp.log(2 * jnp.pi * mean)) / 2, jnp.nan)

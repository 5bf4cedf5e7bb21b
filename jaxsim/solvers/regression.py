"""A linear or generalised linear model: a start, and the rival that a fit is compared with."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.loops import while_loop
from jaxsim.core.whitening import Sample
from jaxsim.model.loss import Loss


def regress(sample: Sample, loss: Loss) -> Float[Array, " 1+p"]:
    """The intercept and slopes, in the units of the predictor. A column of zeros gets 0."""
    (_, y, w), z = sample, with_intercept(sample.z)

    def solve(f: Array) -> Array:
        response, information, _ = loss.working(y, f)
        root = orthonormaliser(z, w * information)
        return (root @ ((w * information * response) @ z)) @ root

    def step(state: _State) -> _State:
        coef = solve(state.f)
        value = w @ loss.value(y, z @ coef) / w.sum()
        return _State(coef, z @ coef, value, jnp.abs(value - state.value), state.steps + 1)

    if loss.is_quadratic:
        return solve(y)
    never = jnp.inf + w[0]
    first = _State(z[0], loss.guess(y), never, never, jnp.int32(0))
    return while_loop(
        lambda s: (s.steps < tuning.REGRESSION_STEPS) & (s.change > 1e-7), step, first
    ).coef


class _State(NamedTuple):
    coef: Array
    f: Array
    value: Array
    change: Array
    steps: Array


def with_intercept(z: Array) -> Array:
    """A first column of ones, then z."""
    return jnp.pad(z, ((0, 0), (1, 0)), constant_values=1)


def orthonormaliser(
    columns: Float[Array, "n k"], weights: Array, digits: float = 0.9
) -> Float[Array, "k k"]:
    """R such that columns @ R' is orthonormal; one redundant to this share of digits is 0."""
    products = gram(columns, weights)
    ridge = jnp.finfo(weights.dtype).eps ** digits * jnp.trace(products) + 1e-30
    return inverse_root(products + ridge * jnp.eye(len(products), dtype=ridge.dtype))

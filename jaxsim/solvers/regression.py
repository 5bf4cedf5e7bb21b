"""The parametric model that a single-index fit is compared with."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.algebra import gram, inverse_root
from jaxsim.core.arrays import blank_absent, fill_absent, full_precision
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Fit
from jaxsim.model.loss import Likelihood, Scoring

_MOST_STEPS = 25


class Regression(NamedTuple):
    """A linear or generalised linear fit with an intercept, in the units of a spline link."""

    slopes: Float[Array, " p"]
    fitted: Float[Array, " n"]
    response: Float[Array, " n"]  # Fisher scoring's.
    leverage: Float[Array, " n"]
    scores: Float[Array, " n"]
    information: Float[Array, ""]  # Its mean.
    loss: Float[Array, ""]


def regress(sample: Sample, likelihood: Likelihood | None) -> Regression:
    """Fit it. A column of zeros gets the slope 0."""
    (_, y, w), z = sample, jnp.pad(sample.z, ((0, 0), (1, 0)), constant_values=1)

    def step(old: Regression) -> Regression:
        rows = (
            Scoring(y, jnp.ones_like(y), y, y)
            if likelihood is None
            else likelihood.scoring(y, old.fitted)
        )
        weights = w * rows.information
        products = gram(z, weights)
        root = inverse_root(products + jnp.diag(jnp.diag(products) == 0))
        q = z @ root.T
        coef = (weights * rows.response) @ q
        fitted, leverage = q @ coef, weights * jnp.sum(q**2, axis=1)
        scores = blank_absent(rows.information * (rows.response - fitted), w)
        loss = w @ (scores**2 if likelihood is None else likelihood.scoring(y, fitted).loss)
        return Regression(
            (coef @ root)[1:],
            fitted,
            rows.response,
            leverage,
            scores,
            weights.sum() / w.sum(),
            loss,
        )

    guess, never = y if likelihood is None else likelihood.guess(y), jnp.inf + y[0]
    first = Regression(sample.z[0], guess, y, y, y, never, never)
    if likelihood is None:
        return step(first)

    def advance(state: tuple[Array, Array, Regression]) -> tuple[Array, Array, Regression]:
        new = step(state[2])
        return state[0] + 1, jnp.abs(new.loss - state[2].loss) / w.sum(), new

    return lax.while_loop(
        lambda state: (state[0] < _MOST_STEPS) & (state[1] > 1e-7),
        advance,
        (jnp.int32(0), never, first),
    )[2]


@full_precision
def linear_criterion(fit: Fit, x: Array, y: Array) -> Array:
    """The fit's criterion for a linear, logit or log-linear model with an intercept.

    Rows are left out exactly under least squares, and by one scoring step under a family. The
    conditional density's rival has normal noise, so for a discrete response there is none.
    """
    scaling, family = fit.solution.scaling, fit.family
    weights = jnp.ones_like(y) if fit.weights is None else fit.weights
    z, y = blank_absent(x - scaling.centre, weights) @ scaling.whitener, fill_absent(y, weights)
    likelihood = Likelihood.of(family, scaling, jnp.sum(weights > 0, dtype=y.dtype))
    if family.is_gaussian:
        _, f, response, leverage, *_ = regress(Sample(z, y - scaling.y_centre, weights), None)
    else:
        _, f, response, leverage, *_ = regress(Sample(z, y, weights), likelihood)
    # A row that alone decides a coefficient has no leave-one-out prediction.
    usable = 1 - leverage > jnp.finfo(y.dtype).eps ** 0.75
    f -= (response - f) * leverage / jnp.where(usable, 1 - leverage, 1)
    losses = (response - f) ** 2 if family.is_gaussian else family.loss(y, likelihood.mean(f))
    usable &= True if fit.trim is None else ~fit.trim
    mean = jnp.average(losses, weights=weights * usable)
    if fit.response_bandwidth is None:
        return mean
    return jnp.where(fit.response_bandwidth > 0, (1 + jnp.log(2 * jnp.pi * mean)) / 2, jnp.nan)

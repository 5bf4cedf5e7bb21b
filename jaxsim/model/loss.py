"""Losses, in units where any response looks like a standardised one.

The model's predictor f is 0 at the response's centre, and η = origin + gain·f is on the scale of
the family's link.
"""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.arrays import fill_absent
from jaxsim.core.records import record, static
from jaxsim.families import Family


class Working(NamedTuple):
    """The least-squares problem that a loss is near f: regress `response`, by `information`."""

    response: Float[Array, " n"]
    information: Float[Array, " n"]
    score: Float[Array, " n"]


@record
class Loss:
    """A convex loss of the response y and its predictor f; by default y is standardised."""

    family: Family
    centre: Float[Array, ""]  # Of the response.
    scale: Float[Array, ""]
    count: Float[Array, ""]
    is_quadratic: ClassVar[bool] = False  # If so, one solve finds the link.

    def value(self, y: Array, f: Array) -> Array:
        """Each row's loss, which should be about (y - f)² near its minimum."""
        raise NotImplementedError

    def working(self, y: Array, f: Array) -> Working:
        """The loss near f, as least squares."""
        raise NotImplementedError

    def saturated(self, y: Array) -> Array:
        """The least loss that each row can have."""
        return self.value(y, y)

    def guess(self, y: Array) -> Array:
        """A first f for each row, from its response alone."""
        return y

    def standardise(self, y: Array, weights: Array | None) -> Array:
        """The response as `value` takes it."""
        return (fill_absent(y, weights) - self.centre) / self.scale

    def units(self) -> tuple[Array, Array, Array]:
        """η's origin and gain, and what one unit of `value` is in the family's own loss."""
        return self.centre, self.scale, self.scale**2

    def mean(self, f: Array) -> Array:
        """The mean response, in the user's units."""
        return self.centre + self.scale * f

    def reported(self, y: Array, f: Array) -> Array:
        """Each row's loss, as a fit's `criterion` has it."""
        return self.value(y, f) * self.units()[2]


@record
class SquaredError(Loss):
    """Least squares."""

    is_quadratic: ClassVar[bool] = True

    def value(self, y: Array, f: Array) -> Array:
        return (y - f) ** 2

    def working(self, y: Array, f: Array) -> Working:
        return Working(y, jnp.ones_like(y), y - f)


@record
class Likelihood(Loss):
    """A family's loss, by Fisher scoring. y stays in the user's units."""

    def value(self, y: Array, f: Array) -> Array:
        return self.family.loss(self._drawn_in(y), self.mean(f)) / self.units()[2]

    def working(self, y: Array, f: Array) -> Working:
        mean, slope = jax.jvp(self.mean, (f,), (jnp.ones_like(f),))
        rate = slope * self.family.precision(mean) / (2 * self.units()[2])
        # A floor on the information changes the steps, but not where they lead.
        score, information = (
            (self._drawn_in(y) - mean) * rate,
            slope * rate + jnp.finfo(f.dtype).eps,
        )
        return Working(f + score / information, information, score)

    def saturated(self, y: Array) -> Array:
        y = self._drawn_in(y)
        return self.family.loss(y, self.family.inside(y, y)) / self.units()[2]

    def guess(self, y: Array) -> Array:
        origin, gain, _ = self.units()
        mean = (y + self.centre) / 2 if self.family.attains_bounds else y
        return (self.family.link(mean) - origin) / gain

    def standardise(self, y: Array, weights: Array | None) -> Array:
        return fill_absent(y, weights)

    def units(self) -> tuple[Array, Array, Array]:
        origin, gain = jax.jvp(self.family.link, (self.centre,), (self.scale,))
        return origin, gain, self.scale**2 * self.family.precision(self.centre) / 2

    def mean(self, f: Array) -> Array:
        origin, gain, _ = self.units()
        eta = gain * f
        if self.family.is_bounded:  # Or the mean would round to its bound.
            most, shift = -0.85 * jnp.log(jnp.finfo(f.dtype).eps), origin * (self.family.bounds > 1)
            eta = jnp.clip(eta + shift, -most, most) - shift
        return self.family.inverse_link(origin + eta)

    def reported(self, y: Array, f: Array) -> Array:
        return self.family.loss(y, self.mean(f))

    def _drawn_in(self, y: Array) -> Array:
        """Move y a hair towards its centre, so that separated data have a finite fit.

        Its mean is still a function of the same index, so this does not bias θ.
        """
        share = jnp.maximum(tuning.PRIOR_ROWS / self.count, 100 * jnp.finfo(y.dtype).eps)
        return y + self.family.attains_bounds * share * (self.centre - y)


@record
class FunctionLoss(Loss):
    """A user's function of the response and its fitted value.

    Its curvature is a secant over ±`window`, in sd of y, as in Powell's (1991) sandwich. A loss
    that bends sharply would otherwise give all the information to the few rows at its bend.
    """

    window: Float[Array, ""]
    loss_fn: Callable[[Array, Array], Array] = static()

    def value(self, y: Array, f: Array) -> Array:
        return self.loss_fn(self.mean(y), self.mean(f)) / self.units()[2]

    def working(self, y: Array, f: Array) -> Working:
        score_fn = jax.grad(lambda f: -jnp.sum(self.value(y, f)) / 2)
        secant = (score_fn(f - self.window) - score_fn(f + self.window)) / (2 * self.window)
        score = score_fn(f)
        chord = jnp.abs(score) / (jnp.abs(y - f) + self.window) + jnp.finfo(f.dtype).eps
        information = jnp.maximum(secant, tuning.LEAST_INFORMATION * chord)
        return Working(f + score / information, information, score)

    def units(self) -> tuple[Array, Array, Array]:
        y, step = self.centre[None], self.scale * tuning.FIRST_WINDOW
        bend = self.loss_fn(y, y + step) + self.loss_fn(y, y - step) - 2 * self.loss_fn(y, y)
        return self.centre, self.scale, bend.sum() / (2 * tuning.FIRST_WINDOW**2)


def make_loss(family: Family, loss_fn: Any, centre: Array, scale: Array, count: Array) -> Loss:
    """The loss of a fit, from the response's centre and scale and the number of rows."""
    if loss_fn is not None:
        return FunctionLoss(family, centre, scale, count, tuning.FIRST_WINDOW + 0 * scale, loss_fn)
    return (SquaredError if family.is_gaussian else Likelihood)(family, centre, scale, count)

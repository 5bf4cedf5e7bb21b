"""A family as weighted least squares, in units where it looks like a standardised response."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.estimators.fits import Scaling
from jaxsim.families import Family

_PRIOR_ROWS = 0.1


class Scoring(NamedTuple):
    """One step of Fisher scoring: regress `response` with weights times `information`."""

    response: Float[Array, " n"]
    information: Float[Array, " n"]
    score: Float[Array, " n"]
    loss: Float[Array, " n"]  # The deviance, plus `Likelihood.saturated`.


class Likelihood(NamedTuple):
    """The mean is inverse_link(origin + gain·f), so f = 0 is the response's centre."""

    family: Family
    centre: Float[Array, ""]
    origin: Float[Array, ""]
    gain: Float[Array, ""]
    unit: Float[Array, ""]  # Of the loss.
    pull: Float[Array, ""]

    @classmethod
    def of(cls, family: Family, scaling: Scaling, count: Array) -> "Likelihood":
        """Set the units from the response's centre and scale."""
        return cls.about(family, scaling.y_centre, scaling.y_scale, count)

    @classmethod
    def about(cls, family: Family, centre: Array, scale: Array, count: Array) -> "Likelihood":
        """`of`, given those."""
        origin, gain = jax.jvp(family.link, (centre,), (scale,))
        pull = jnp.maximum(_PRIOR_ROWS / count, 100 * jnp.finfo(count.dtype).eps)
        unit = scale**2 * family.precision(centre)
        return cls(family, centre, origin, gain, unit, pull * family.attains_bounds)

    def mean(self, f: Array) -> Array:
        """The mean at this value of the standardised link."""
        eta = self.gain * f
        if self.family.is_bounded:  # Or it would round to the bound.
            most = -0.85 * jnp.log(jnp.finfo(f.dtype).eps)
            two_sided = self.family.upper - self.family.lower < float("inf")
            shift = self.origin if two_sided else 0
            eta = jnp.clip(eta + shift, -most, most) - shift
        return self.family.inverse_link(self.origin + eta)

    def guess(self, y: Array) -> Array:
        """A first f for each row, from its response alone."""
        mean = (y + self.centre) / 2 if self.family.attains_bounds else y
        return (self.family.link(mean) - self.origin) / self.gain

    def scoring(self, y: Array, f: Array) -> Scoring:
        """Linearise about f."""
        y = self._drawn_in(y)
        mean, slope = jax.jvp(self.mean, (f,), (jnp.ones_like(f),))
        rate = slope * self.family.precision(mean) / self.unit
        score = (y - mean) * rate
        # The floor changes the steps but not where they lead.
        information = slope * rate + jnp.finfo(f.dtype).eps
        return Scoring(f + score / information, information, score, self.loss(y, mean))

    def loss(self, y: Array, mean: Array) -> Array:
        """The family's loss, in the units of a squared standardised residual."""
        return 2 * self.family.loss(y, mean) / self.unit

    def saturated(self, y: Array) -> Array:
        """The least loss each row can have."""
        y = self._drawn_in(y)
        return self.loss(y, self.family.inside(y, y))

    def null(self, y: Array, weights: Array) -> Array:
        """Each row's loss with one mean for all."""
        y = self._drawn_in(y)
        return self.loss(y, weights @ y / weights.sum())

    def _drawn_in(self, y: Array) -> Array:
        """Move y a hair towards its centre, so that separated data have a finite fit.

        Its mean is still a function of the same index, so this does not bias θ.
        """
        return y + self.pull * (self.centre - y)

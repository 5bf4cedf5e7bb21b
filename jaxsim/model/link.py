"""A fitted link, as a value that can be called."""

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core import tuning
from jaxsim.core.arrays import as_float, fill_absent
from jaxsim.core.programs import program
from jaxsim.core.records import record, static
from jaxsim.families import Family
from jaxsim.model.loss import Loss
from jaxsim.smoothers.kernel.local import smooth
from jaxsim.smoothers.spline import Place


@record
class Link:
    """A fitted link g, as in `fit.link` and the result of `spline_smooth`.

    Calling it on values u of the index x @ coef, of any shape, gives the mean response there:
    inverse_link(g(u) + offset). The offset is any linear part, measured from its mean.

    Example:
        >>> jaxsim.sls(x, y).link(jnp.linspace(-1, 1, 5)).shape
        (5,)
    """

    origin: Float[Array, ""]  # The link is a function of (u - origin)·scale, of sd about 1.
    scale: Float[Array, ""]

    def __call__(self, index: ArrayLike, offset: ArrayLike = 0.0) -> Array:
        """The mean response at these values of the index."""
        if self.origin.ndim:
            raise ValueError(
                "This is a batch of links. Pick one, as fits[0].link, or use jax.vmap."
            )
        return _call(self, as_float("index", index), as_float("offset", offset))

    def at(self, standardised: Float[Array, " m"], offset: Array | float) -> Float[Array, " m"]:
        """The same, for a standardised index."""
        raise NotImplementedError


@program()
def _call(link: Link, index: Array, offset: Array) -> Array:
    index, offset = jnp.broadcast_arrays(index, offset)
    return link.at((index.ravel() - link.origin) * link.scale, offset.ravel()).reshape(index.shape)


@record
class SplineLink(Link):
    """A cubic spline. It holds no training row."""

    knots: Float[Array, " cells+1"]
    cubics: Float[Array, "cells 4"]
    ends: Float[Array, " 2"]  # Of the data.
    horizons: Float[Array, " 2"]  # How far beyond them the last slope is trusted.
    tilt: Float[Array, ""]  # A line that the link has taken over from a linear part.
    loss: Loss
    limits: Float[Array, " 2"] | None = None  # On the mean, where the loss sets none.

    def predictor(self, standardised: Array) -> Array:
        """f. Beyond the data it leaves along its tangent, and levels off over a horizon."""
        horizon = jnp.where(standardised < self.ends[0], self.horizons[0], self.horizons[1])
        inside = jnp.clip(standardised, *self.ends)
        place, beyond = (
            Place.of(self.knots, inside),
            jnp.tanh((standardised - inside) / horizon),
        )
        tangent = place.evaluate(self.cubics, 1) * horizon * beyond
        return (
            place.evaluate(self.cubics)
            + tangent
            + jnp.where(self.tilt == 0, 0, self.tilt * standardised)
        )

    def at(self, standardised: Array, offset: Array | float) -> Array:
        mean = self.loss.mean(self.predictor(standardised) + offset / self.loss.units()[1])
        return mean if self.limits is None else jnp.clip(mean, *self.limits)


@record
class KernelLink(Link):
    """A local mean or line. With a linear part it is on the scale of the family's link."""

    index: Float[Array, " n"]
    response: Float[Array, " n"]
    weights: Float[Array, " n"] | None
    bandwidth: Float[Array, ""]
    family: Family
    kernel: str = static()
    degree: int = static()
    has_offset: bool = static()

    def at(self, standardised: Array, offset: Array | float) -> Array:
        def local(degree: int, response: Array) -> Array:
            rows = self.index, response, self.bandwidth
            return smooth(
                *rows, at=standardised, kernel=self.kernel, degree=degree, weights=self.weights
            ).value

        centre = jnp.average(fill_absent(self.response, self.weights))
        if self.degree or self.has_offset:
            # Away from its rows a local line has a long lever, so it stays within their spread.
            centred = self.response - centre
            mean, square = local(0, jnp.column_stack([centred, centred**2])).T
            reach = tuning.LINE_REACH * jnp.sqrt(jnp.maximum(square - mean**2, 0) + 1e-30)
            line = centre + jnp.clip(local(1, centred), mean - reach, mean + reach)
            if self.has_offset:
                return self.family.inverse_link(line + offset)
            value = self.family.confine(line, centre + mean)
        else:
            value = local(0, self.response)
        return jnp.clip(value, self.family.lower, self.family.upper)

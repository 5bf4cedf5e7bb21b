"""The index: how it depends on the direction that is searched over, and how it is reported."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsim import charts
from jaxsim.core import tuning
from jaxsim.core.algebra import unit
from jaxsim.core.records import record
from jaxsim.core.whitening import Prepared, Sample, Scaling, prepare
from jaxsim.model.spec import Inputs, Spec


@record
class Index:
    """u = z'd, for whitened covariates z and a unit vector d. Other indices subclass this."""

    used: Bool[Array, " p"] | None = None  # If given, d is 0 in the other columns.
    is_linear: ClassVar[bool] = True
    has_offset: ClassVar[bool] = False

    @classmethod
    def set_up(
        cls, x: Array, y: Array, inputs: Inputs, start: Any, spec: Spec
    ) -> tuple["Index", Prepared, Array | None, Array]:
        """The index, the data in its units, any start as a direction, and if that is usable."""
        prepared = prepare(
            x, y, inputs.weights, spec.whitens, spec.drop_collinear, spec.keep_outliers
        )
        index = Index(prepared.scaling.used)
        if start is None:
            return index, prepared, None, jnp.ones((), bool)
        is_in_chart = (start[0] != 0) | (spec.chart != "first" or not spec.is_users_start)
        start = lax.stop_gradient(prepared.scaling.direction(start))
        return index, prepared, start, is_in_chart & jnp.isfinite(index.move(start)).all()

    def design(self, scaling: Scaling, x: Array, weights: Array | None) -> Array:
        """A sample's z."""
        return scaling.whiten(x, weights)

    def values(self, sample: Sample, direction: Array) -> Float[Array, " n"]:
        """The index, of mean about 0 and standard deviation about 1."""
        return sample.z @ self.head(direction)

    def offset(self, sample: Sample, direction: Array) -> Any:
        """What is added to the link."""
        return 0.0

    def jacobian(self, sample: Sample, direction: Array) -> Float[Array, "n d"]:
        """The derivative of `values` in the direction's `head`."""
        return sample.z

    def at_rows(self, scaling: Scaling, sample: Sample, x: Array, direction: Array) -> Any:
        """`values` and `offset` for any rows x."""
        return (x - scaling.centre) @ self.coefficients(scaling, direction)[0], 0 * x[:, 0]

    def head(self, direction: Array) -> Array:
        """The part of a direction that makes the index."""
        return direction

    def count(self, direction: Array) -> Array | int:
        """How many unknowns that holds."""
        return direction.size if self.used is None else self.used.sum(dtype=direction.dtype)

    def ridge(self) -> Array | float:
        """The precision of a prior that holds the direction near 0, in residual variances."""
        return 0.0

    def move(self, direction: Array, step: Array | float = 0.0) -> Array:
        """Take a step, and come back to the set that is searched."""
        return unit(
            direction + step if self.used is None else self.used * (direction + step + 1e-12)
        )

    def normal(self, direction: Array) -> Array:
        """The unit normal of the sphere."""
        return unit(direction)

    def across(self, direction: Array) -> Array:
        """The projection on all that is normal to the set that is searched."""
        normal = self.normal(direction)
        return jnp.outer(normal, normal) + (0 if self.used is None else jnp.diag(~self.used))

    def coefficients(self, scaling: Scaling, direction: Array) -> tuple[Array, Array]:
        """θ, and any β in the units of the predictor, for x itself."""
        return scaling.whitener @ direction, direction[:0]

    def direction(self, scaling: Scaling, coef: Array) -> Array:
        """The inverse of that, for θ."""
        return scaling.direction(coef)

    def flat(self, coef: Array, linear_coef: Array) -> Array:
        """Those of them that a fit reports, as one vector."""
        return coef

    def fields(self, scaling: Scaling, direction: Array, gain: Array) -> dict[str, Array]:
        """What else a fit's record holds."""
        return {}

    def tilt(self, scaling: Scaling, direction: Array) -> Array:
        """The slope in the index that `coefficients` moves from the linear part to the link."""
        return jnp.zeros((), direction.dtype)

    def settled(self, sample: Sample, direction: Array) -> tuple["Index", Array]:
        """The index and direction to store, once the search has ended."""
        return self, direction

    def size(self, scaling: Scaling, sample: Sample, at: Array, chart: str | None) -> Any:
        """A function of directions near `at`: what a chart divides their coefficients by."""
        if chart != "standard":
            return lambda d: charts.size(self.charted(scaling, d, 1.0), str(chart))
        # The index's sd has the same value and gradient there as this, which costs no pass.
        (z, _, w), index = sample, self.values(sample, at)
        covariances = (w * (index - w @ index / w.sum())) @ z / w.sum()
        return lambda d: covariances @ self.head(d) * lax.rsqrt(covariances @ self.head(at))

    def charted(self, scaling: Scaling, direction: Array, size: Array | float) -> Any:
        """A fit's `coef`."""
        return self.coefficients(scaling, direction)[0] / size

    def sign(
        self, prepared: Prepared, direction: Array, response: Array, chart: str | None
    ) -> Array:
        """±1, to make the response rise; with no clear trend, the largest entry positive."""
        (z, _, w), scaling = prepared.winsorized, prepared.scaling
        if chart == "first":
            return jnp.where(self.charted(scaling, direction, 1.0)[0] < 0, -1, 1)
        index = jnp.tanh(z @ self.head(direction))  # Or a few far rows could hide a plain trend.
        index, y = index - w @ index / w.sum(), response - w @ response / w.sum()
        trend = (w * index) @ y
        scores = w * index * (y - index * trend / ((w * index) @ index))
        standardised = scaling.sd * self.coefficients(scaling, direction)[0]
        is_clear = trend**2 > tuning.CLEAR_TREND**2 * (scores @ scores)
        lead = jnp.where(is_clear, trend, standardised.max() + standardised.min())
        return jnp.where(lead < 0, -1, 1)

    def origin(self, scaling: Scaling, sample: Sample, direction: Array, size: Array) -> Array:
        """The charted index of a row whose `values` is 0."""
        return scaling.centre @ self.coefficients(scaling, direction)[0] / size

    def identified(self, direction: Array) -> Bool[Array, " d"]:
        """Which coefficients have a standard error."""
        return jnp.ones(direction.size, bool) if self.used is None else self.used


@record
class HeldIndex(Index):
    """The sample's one column, with no unknown, so that only the link is fitted."""

    def values(self, sample: Sample, direction: Array) -> Array:
        return sample.z[:, 0]

    def jacobian(self, sample: Sample, direction: Array) -> Array:
        return sample.z[:, :0]

    def count(self, direction: Array) -> int:
        return 1

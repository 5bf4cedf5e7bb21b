"""What a default fit minimises, over the direction and the link's coefficients together."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core.whitening import Sample
from jaxsim.model.index import Index
from jaxsim.model.loss import Loss
from jaxsim.smoothers.spline import Basis


class Problem(NamedTuple):
    """A sample, and the model for it."""

    sample: Sample
    index: Index  # type: ignore[assignment]
    loss: Loss
    reach: Float[Array, ""]  # Of the knots.
    width: Float[Array, ""] | None = None  # Smooth over so many sd of the index, or else by REML.

    def predictor(self, basis: Basis, direction: Array, coef: Array) -> Float[Array, " n"]:
        """f = g(u) + any linear part, at each row."""
        place = basis.place(self.index.values(self.sample, direction))
        return place.evaluate(basis.cubics @ coef) + self.index.offset(self.sample, direction)


def objective(
    problem: Problem, basis: Basis, direction: Array, coef: Array, penalty: Array
) -> Array:
    """Σ w·loss(y, f) + penalty·∫g″². `expansion.py` has its derivatives, as a fast path."""
    (_, y, weights), f = problem.sample, problem.predictor(basis, direction, coef)
    return weights @ problem.loss.value(y, f) + penalty * basis.roughness(coef)


class Residuals(NamedTuple):
    """How well a predictor fits."""

    deviance: Float[Array, ""]  # The loss less the saturated one: for least squares, the RSS.
    dispersion: Float[Array, ""]  # About 1 with no link at all.
    kurtosis: Float[Array, ""]  # Of the scores.

    @classmethod
    def of(cls, deviance: Array, sums: Array) -> "Residuals":
        """From the sums of `score_sums`."""
        count, squares, information, second, fourth = sums
        # Unlike Pearson's, this dispersion is not at the mercy of one surprising row.
        return cls(
            deviance, second / information, fourth / (squares * (second / count) ** 2 + 1e-30)
        )


def score_sums(w: Array, information: Array, score: Array) -> Float[Array, " 5"]:
    """Σw, Σw², Σw·information, Σw·score² and Σ(w·score²)²."""
    squares = jnp.where(w > 0, score, 0) ** 2
    return jnp.stack([w.sum(), w @ w, w @ information, w @ squares, w**2 @ squares**2])


class Null(NamedTuple):
    """The fit of one mean for all rows, which other fits are measured against."""

    residuals: Residuals
    saturated: Float[Array, ""]
    rounding: Float[Array, ""]  # The error of a sum of losses.

    @classmethod
    def of(cls, problem: Problem) -> "Null":
        """The response is centred, so that is f = 0."""
        (_, y, w), loss, eps = problem.sample, problem.loss, jnp.finfo(problem.reach.dtype).eps
        least, (_, information, score) = loss.saturated(y), loss.working(y, jnp.zeros_like(y))
        rounding = 30 * eps * (w @ jnp.abs(least)) + 100 * eps**2 * w.sum()
        # Measured from a little lower, a deviance stays positive through any rounding.
        saturated, total = w @ least - rounding, w @ loss.value(y, jnp.zeros_like(y))
        return cls(
            Residuals.of(total - saturated, score_sums(w, information, score)), saturated, rounding
        )

    def explained(self, deviance: Array) -> Array:
        """n·log(RSS₀/RSS), or its like: a rare event's deviance is small beside its variance."""
        total, dispersion, _ = self.residuals
        return total / dispersion * jnp.log(total / deviance)

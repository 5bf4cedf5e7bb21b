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
    worth: Float[Array, ""]  # See `worth`.
    kurtosis: Float[Array, ""]  # Of the scores.

    @classmethod
    def of(cls, deviance: Array, sums: Array, unknowns: Array | float = 0.0) -> "Residuals":
        """From the sums of `score_sums`, for a fit of so many degrees of freedom."""
        count, squares, information, second, *_, fourth = sums
        # Unlike Pearson's, this dispersion is not at the mercy of one surprising row.
        kurtosis = fourth / (squares * (second / count) ** 2 + 1e-30)
        return cls(deviance, second / information, worth(sums, unknowns), kurtosis)


def score_sums(w: Array, information: Array, score: Array) -> Float[Array, " 7"]:
    """Σw, Σw² and Σw·information; Σwᵏ·score² for k from 1 to 3; and Σ(w·score²)²."""
    squares = jnp.where(w > 0, score, 0) ** 2
    terms = w, w**2, w * information, w * squares, w**2 * squares, w**3 * squares
    return jnp.stack([*terms, (w * squares) ** 2], axis=1).sum(0)


def worth(sums: Array, unknowns: Array | float) -> Float[Array, ""]:
    """The rows' worth as evidence, over Kish's count: (Σw·e²/Σw)/(Σw²·e²/Σw²).

    That is 1 for sampling weights, which say nothing of the noise, and n over Kish's count for
    precision weights. A heavy row has shrunk its own residual, which is first restored.
    """
    count, squares, _, *moments, _ = sums
    rate, tiny = unknowns / count, jnp.finfo(sums.dtype).eps ** 2
    light, heavy = (moments[k] + rate * moments[k + 1] for k in (0, 1))
    return (light / count + tiny) / (heavy / squares + tiny)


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
        total, dispersion, *_ = self.residuals
        return total / dispersion * jnp.log(total / deviance)

"""How much to smooth the link: REML's choice, made with caution."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxsim.core import tuning
from jaxsim.core.loops import while_loop
from jaxsim.model.objective import Problem, Residuals
from jaxsim.smoothers.spline import Basis, Moments, SplineFit


def equivalent_penalty(width: Array | float, count: Array) -> Array:
    """The penalty that smooths a standardised index, of density about 0.3, over this width."""
    return count * jnp.clip(0.3 * width**4, _least(count), tuning.MOST_PENALTY)


def equivalent_width(penalty: Array) -> Array:
    """The inverse of that, from the penalty for each row."""
    return (penalty / 0.3) ** 0.25


def _least(count: Array) -> float:
    """A smaller penalty, for each row, would vanish in the rounding of the data."""
    return max(0.03 * float(jnp.finfo(count.dtype).eps), tuning.LEAST_PENALTY)


class Reml(NamedTuple):
    """The rule that penalty·roughness = variance·(edf - 2), at which REML is stationary."""

    n: Array
    caution: Array  # How many times the residual variance to assume.
    dispersion: Array | None = None  # None under least squares, where each solve gives it.

    @classmethod
    def of(cls, problem: Problem, direction: Array, residuals: Residuals) -> "Reml":
        """From the residuals of an earlier fit.

        REML takes the noise to be normal and the direction to be given. But a direction that is
        free to move lines up the noise to suit a wiggly link: the more so with many covariates a
        row, a weak signal, or a few large residuals.
        """
        count, free = problem.sample.weights.sum(), problem.index.count(direction) - 1
        caution = jnp.clip(residuals.kurtosis / 3, 1, 20) * (
            1 + tuning.CAUTION * free / (count * residuals.worth)
        )
        caution *= (1 + jnp.minimum(residuals.dispersion, 1)) / residuals.worth
        return cls(count, caution, None if problem.loss.is_quadratic else residuals.dispersion)

    def gap(self, basis: Basis, moments: Moments, link: SplineFit) -> tuple[Array, Array]:
        """log(wanted/penalty), and about minus its derivative in log(penalty)."""
        eps, penalty = jnp.finfo(link.penalty.dtype).eps, link.penalty
        variance, roughness = self.dispersion, basis.roughness(link.coef) + eps**3
        if variance is None:
            total = moments.squares.sum()
            rss = jnp.maximum(total - link.coef @ moments.target, 30 * eps * total)
            variance = jnp.abs(rss / (self.n - 2))
        bends = jnp.maximum(jnp.trace(link.shrinkage), eps**2)
        # Where a line would do, REML's penalty is infinite. This one levels off smoothly instead,
        # so that it has a derivative, and does not depend on where its iteration stopped.
        plain = self.caution * variance * bends / roughness
        share = 1 / (1 + plain / (tuning.MOST_PENALTY * self.n))
        wanted = share * plain + _least(self.n) * self.n
        pressure = link.root @ (basis.difference_matrix @ link.coef @ basis.difference_matrix)
        growth = (
            2 * penalty * (pressure @ pressure) / roughness + jnp.sum(link.shrinkage**2) / bends - 1
        )
        return jnp.log(wanted / penalty), 1 - growth * share * (share * plain / wanted)

    def step(self, basis: Basis, moments: Moments, link: SplineFit) -> Array:
        """Newton's step in log(penalty)."""
        gap, slope = self.gap(basis, moments, link)
        return jnp.clip(gap / jnp.maximum(slope, 0.03), -3, 3)

    def solve(self, basis: Basis, moments: Moments, penalty: Array, tolerance: Array) -> SplineFit:
        """Step from this penalty until the link would move by under `tolerance` standard errors."""
        State = tuple[Array, SplineFit, Array]

        def advance(state: State) -> State:
            steps, old, last = state
            link = SplineFit.of(basis, moments, old.penalty * jnp.exp(last))
            step = self.step(basis, moments, link)
            # A step back that is as long as the last would never settle.
            step = jnp.where(step * last < -0.5 * last**2, -last / 2, step)
            return steps + 1, link, jnp.where(tolerance < jnp.inf, step, 0)

        def is_unsettled(state: State) -> Array:
            steps, link, step = state
            return (steps == 0) | (
                (steps < tuning.REML_STEPS) & (movement(link, step) > tolerance**2)
            )

        blank = SplineFit(moments.target, penalty, moments.gram, moments.gram[2:, 2:])
        return while_loop(is_unsettled, advance, (jnp.int32(0), blank, 0 * penalty))[1]


def movement(link: SplineFit, step: Array) -> Array:
    """About the square of how far a step in log(penalty) moves the link, in standard errors."""
    return (link.edf - 2) * jnp.where(step < 0, jnp.expm1(-step), step) ** 2

"""How much to smooth the link: REML's choice, made with caution."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.whitening import Sample
from jaxsim.model.objective import Model, Residuals
from jaxsim.smoothers.spline import Basis, Link, bounded_penalty, next_penalty, solve_link

_MOST_HASTE = 8.0


class Noise(NamedTuple):
    """What the choice of penalty needs to know besides the link."""

    caution: Float[Array, ""]  # How many times the residual variance to assume.
    total: Float[Array, ""]  # Of the weights.
    squares: Float[Array, ""] | None  # Σwy² under least squares, which gives that variance.

    @classmethod
    def of(cls, sample: Sample, model: Model, residuals: Residuals, direction: Array) -> "Noise":
        """From the residuals of an earlier fit.

        REML takes the noise to be normal and the direction to be given. But a direction that
        is free to move lines up the noise to suit a wiggly link: the more so with many
        covariates a row, a weak signal, or a few large residuals.
        """
        (_, y, w), p = model.net(sample, direction), model.indexer.size(direction)
        count, tails = w.sum(), jnp.clip(residuals.kurtosis / 3, 1, 20)
        caution = tails * (1 + 15 * (p - 1) / count) * (1 + jnp.minimum(residuals.variance, 1))
        if model.likelihood is None:
            return cls(caution, count, (w * y) @ y)
        return cls(caution * residuals.variance, count, None)

    def wanted(self, link: Link) -> Array:
        """The next penalty; the one chosen is a fixed point of this."""
        variance = self.caution
        if self.squares is not None:
            least = 30 * jnp.finfo(self.total.dtype).eps * self.squares
            rss = jnp.maximum(self.squares - link.explained, least)
            variance *= jnp.abs(rss / (self.total - 2))
        return next_penalty(link, variance, self.total)


def settle_link(
    basis: Basis,
    sums: Array,
    penalty: Array,
    inertia: Array,
    noise: Noise,
    steps: Array | int,
    tolerance: Array,
) -> Link:
    """Solve for the link after up to `steps` secant steps towards the chosen penalty.

    `inertia`, from 0 to 1, holds it back towards `penalty`.
    """
    first = penalty
    if isinstance(steps, int) and steps == 0:
        return solve_link(basis, sums, penalty)
    State = tuple[Array, Link, Array, Array]

    def unsettled(state: State) -> Array:
        step, link, penalty, _ = state
        return (step == 0) | ((step <= steps) & (jnp.abs(penalty / link.penalty - 1) > tolerance))

    def update(state: State) -> State:
        step, old, penalty, old_gap = state
        link = solve_link(basis, sums, penalty)
        wanted = noise.wanted(link) ** (1 - inertia) * first**inertia
        gap = jnp.log(wanted / penalty)
        slope = (old_gap - gap) / jnp.log(penalty / old.penalty)
        haste = jnp.where(step == 0, 1, 1 / jnp.clip(jnp.nan_to_num(slope), 1 / _MOST_HASTE, 2))
        extra = jnp.clip((haste - 1) * gap, -2, 2)
        return step + 1, link, bounded_penalty(wanted * jnp.exp(extra), noise.total), gap

    blank = Link(jnp.zeros_like(sums[:, 0]), basis.roughness, *[penalty] * 4)
    return lax.while_loop(unsettled, update, (jnp.int32(0), blank, penalty, 0 * penalty))[1]

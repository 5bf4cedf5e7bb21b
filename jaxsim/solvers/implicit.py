"""The equations that a finished descent solves; derivatives of a fit follow from them."""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.whitening import Sample
from jaxsim.model.expansion import profile
from jaxsim.model.objective import Model
from jaxsim.smoothers.spline import equivalent_penalty, solve_link
from jaxsim.solvers.reml import Noise

_SETTLED = 0.03


class Optimum(NamedTuple):
    """Where a descent ended."""

    direction: Float[Array, " p"]
    link: Float[Array, " k"] | None  # The spline's coefficients, under a family.
    penalty: Float[Array, ""]
    unexplained: Float[Array, ""]  # About 1 - R².
    variance: Float[Array, ""]
    decay: Float[Array, ""]  # How firmly a user's parameters were held near their start.


def equations(optimum: Optimum, data: tuple[Sample, Model, Array | None]) -> Optimum:
    """One equation for each unknown, of slope about 1 in it, and all 0 at the optimum."""
    (sample, model, width), (direction, link, penalty, unexplained, variance, decay) = data, optimum
    count, (null, least, _) = sample.weights.sum(), model.no_link(sample)
    working, moved = sample, model.indexer.move(direction, 0 * direction)
    if link is not None:
        working, residuals = model.working(sample, model.spline(sample, moved, link), least)
    at = profile(sample, working, model, moved, partial(solve_link, model.basis, penalty=penalty))
    residuals = at.residuals if link is None else residuals

    if width is None:
        wanted = Noise.of(sample, model, residuals, moved).wanted(at.link)
        # A penalty still on its way to infinity, for a straight link, no longer matters.
        is_settled = jnp.abs(wanted / penalty - 1) < _SETTLED
        wanted = jnp.where(is_settled, wanted, lax.stop_gradient(penalty))
    else:
        wanted = equivalent_penalty(model.basis, width, count)
    return Optimum(
        direction - moved - (at.descent - decay * variance * direction) / count,
        None if link is None else link - at.link.coef,
        penalty - wanted,
        unexplained - residuals.rss * null.variance / null.rss,
        variance - residuals.variance,
        decay - lax.stop_gradient(decay),
    )

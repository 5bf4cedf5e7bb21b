"""The spline link and its sampling error, from which bands and effects follow."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim import charts
from jaxsim.core.arrays import full_precision
from jaxsim.estimators.direct.link import as_index_fit
from jaxsim.estimators.fits import Errors, Fit, IndexFit, Scaling
from jaxsim.estimators.sandwich import as_modelled, linearise, unshrunk
from jaxsim.inference.covariance import from_standard, standard_influence
from jaxsim.model.index import GeneralIndex
from jaxsim.model.partial_index import PartialIndex
from jaxsim.model.setup import Resumed, resume
from jaxsim.smoothers.spline import Place, equivalent_penalty, locate

_PENALTY = 0.1
_WIDEST = 0.75  # Times n^(-1/5), in sd of the index.


class FittedLink(NamedTuple):
    """To first order, the error of `coef` is Σ inverse·B(u_i)·pulled_i + shift·turns_i."""

    resumed: Resumed
    scaling: Scaling
    coef: Float[Array, " k"]
    penalty: Float[Array, ""]
    dispersion: Float[Array, ""]
    inverse: Float[Array, "k k"]
    shift: Float[Array, "k p"]
    place: Place
    pulled: Float[Array, " n"]
    turns: Float[Array, "n p"]  # Each row's influence on the direction.

    def mean(self, f: Array) -> Array:
        """The mean response at this value of the spline."""
        return self.resumed.model.response(f, self.scaling)

    def argument(self, x: Array, direction: Array) -> Float[Array, " m"]:
        """The spline's argument at rows x."""
        index = self.resumed.model.indexer
        if isinstance(index, GeneralIndex):
            mean, sd = index.moments(self.resumed.sample, direction)
            return (index.raw(x, direction) - mean) / sd
        return (x - self.scaling.centre) @ index.coef(self.scaling.whitener, direction)

    def offset(self, x: Array, direction: Array) -> Float[Array, " m"]:
        """Any linear part at rows x."""
        if not isinstance(index := self.resumed.model.indexer, PartialIndex):
            return jnp.zeros_like(x[:, 0])
        return (x - self.scaling.centre) @ (index.standardised(direction)[1] / index.sd)

    def locate(self, index: Array) -> Place:
        """Find the knots around each value of that argument."""
        return locate(self.resumed.model.basis, index)


def light_penalty(fit: IndexFit, resumed: Resumed) -> Float[Array, ""]:
    """Less smoothing than the fit's, to leave less bias.

    That the data do not reject a straight link is no reason to trust one, so there is a
    ceiling on the penalty too.
    """
    count = resumed.sample.weights.sum()
    ceiling = equivalent_penalty(resumed.model.basis, _WIDEST * count**-0.2, count)
    return jnp.minimum(_PENALTY * fit.solution.penalty, ceiling)


@partial(jax.jit, static_argnums=4)
@full_precision
def fit_link(
    fit: Fit, x: Array, y: Array, errors: Errors, chart: str | None = "standard"
) -> FittedLink:
    """Refit the link under `light_penalty`."""
    coef, rows, _, linear_size, turns = standard_influence(fit, x, y, errors)
    fit = as_index_fit(fit, x, y)
    resumed, scaling = resume(fit, x, y), fit.solution.scaling
    penalty = light_penalty(fit, resumed)
    working, at, place, residual, leverage = line = linearise(fit, resumed, penalty)
    pulled = working.weights * residual / unshrunk(leverage)
    if errors.is_model:
        pulled = as_modelled(pulled, working.weights, line.dispersion(resumed, leverage))
    if turns is not None:  # As below, with the chart's scale.
        head, own = coef[: coef.size - linear_size], rows[:, : coef.size - linear_size]
        growth = (
            0 * head
            if chart == "standard"
            else jax.grad(lambda c: jnp.log(jnp.abs(charts.size(c, str(chart)))))(head)
        )
        turns -= jnp.outer(own @ growth, resumed.model.indexer.normal(resumed.direction))
    elif isinstance(resumed.model.indexer, GeneralIndex):
        turns = rows / resumed.model.indexer.pace
    else:
        # The link is that of the index in this chart, whose scale is uncertain too.
        charted = coef if chart == "standard" else fit.coef
        moves = jnp.column_stack([charted, from_standard(coef, chart)])
        moves = lax.linalg.triangular_solve(scaling.whitener, moves, left_side=True)
        turns = rows @ (moves[:, 1:].T / (moves[:, 0] @ resumed.direction))
    inverse = at.link.root.T @ at.link.root
    weights = resumed.sample.weights
    dispersion = jnp.sum(pulled**2 / jnp.where(weights > 0, weights, 1)) / working.weights.sum()
    # The link is unknown where rows were trimmed, so they are no part of what is described.
    counted = resumed.population if fit.trim is None else resumed.population * ~fit.trim
    return FittedLink(
        resumed._replace(population=counted),
        scaling,
        at.link.coef,
        penalty,
        dispersion,
        inverse,
        at.link_shift,
        place,
        pulled,
        turns,
    )

"""Average marginal effects, on the scale of the response."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jaxsim.core.arrays import (
    check_choice,
    fill_absent,
    is_two_valued,
    standard_deviation,
)
from jaxsim.core.clusters import outer_sum
from jaxsim.core.programs import program
from jaxsim.core.records import record
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.influence import CovarianceType
from jaxsim.inference.covariance import choose_errors
from jaxsim.inference.link import Undersmoothed, undersmooth
from jaxsim.inference.sample import fitted_sample


@record
class Effects:
    """The result of `marginal_effects`, for k columns.

    Attributes:
        value, std_errors, covariance: The average effects, and their sampling error.
        df: Student's degrees of freedom for each, as in `degrees_of_freedom`.
        extrapolated: The share of rows that each moves outside the range of the index.

    Example:
        >>> print(jaxsim.marginal_effects(fit, x, y).std_errors.round(2))
        [0.01 0.01 0.01]
    """

    value: Float[Array, " k"]
    std_errors: Float[Array, " k"]
    covariance: Float[Array, "k k"]
    df: Float[Array, " k"]
    extrapolated: Float[Array, " k"]


def marginal_effects(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    contrasts: bool = True,
    factors: Sequence[Sequence[int]] = (),
    kind: str | None = None,
    cluster: ArrayLike | None = None,
) -> Effects:
    """The change in E[y | x] for one unit of each column, averaged: Σ w_i·ĝ′(θ̂'x_i)·θ̂_j/Σ w_i.

    Args:
        fit, x, y, z: A fit and its data.
        contrasts: For a column with two values, compare those instead of taking a derivative.
        factors: Groups of column numbers that are one factor's dummies, as [[2, 3]]. Each is
            compared with the baseline, where all of its group are 0.
        kind, cluster: As for `covariance`.

    Returns:
        An `Effects`.

    Example:
        >>> print(jaxsim.marginal_effects(fit, x, y).value.round(1))
        [ 0.5 -0.3  0.2]

    Source:
        Stoker (1986); Geenens and Delecroix (2005), section 4.2.1.
    """
    check_choice("contrasts", contrasts, (True, False))
    x, y = fitted_sample(fit, x, y, z)
    columns, groups = range(x.shape[1]), np.full(x.shape[1], -1)
    for number, group in enumerate(factors):
        if np.ndim(group) != 1 or any(k not in columns or groups[k] >= 0 for k in group):
            raise ValueError(
                f"`factors` must be separate lists of column numbers under {len(columns)}, "
                f"such as [[2, 3]], but is {factors!r}."
            )
        groups[list(group)] = number
    return _column_effects(fit, x, y, choose_errors(fit, kind, cluster), groups, bool(contrasts))


class Effect(NamedTuple):
    """One effect."""

    value: Float[Array, ""]
    rows: Float[Array, " n"]  # Its error is about their sum.
    extrapolated: Float[Array, ""]


@program()
def effect(link: Undersmoothed, high: Array, low: Array, step: Array) -> Effect:
    """The mean over rows of (ĝ(high) - ĝ(low))/step; a derivative is the case of a small step.

    A row whose step is 0 is left out of the mean.
    """
    (sample, model, loss, *_), population, direction, basis = (
        link.problem,
        link.population,
        link.direction,
        link.basis,
    )
    share = jnp.where(step == 0, 0, population)
    share /= share.sum()
    rate = jnp.where(share > 0, 1 / jnp.where(share > 0, step, 1), 0)

    def arguments(direction: Array) -> tuple[tuple[Array, ...], ...]:
        ends = (model.at_rows(link.scaling, sample, x, direction) for x in (high, low))
        return tuple(zip(*ends, strict=True))

    (index, offset), pull_back = jax.vjp(arguments, direction)

    def side(index: Array, offset: Array, sign: int) -> tuple[Array, ...]:
        """The mean there, and the effect's derivatives in the spline, the index and the offset."""
        place = basis.place(index)
        f = link.at(place, link.coef) + offset
        mean, slope = jax.jvp(loss.mean, (f,), (sign * share * rate,))
        by_link = basis.column_sums(place, slope[:, None])
        return mean, by_link[:, 0], slope * link.at(place, link.coef, 1), slope

    means, by_links, by_index, by_offset = zip(*map(side, index, offset, (1, -1)), strict=True)
    changes = (means[0] - means[1]) * rate
    value, by_link, (by_direction,) = (
        share @ changes,
        sum(by_links),
        pull_back((by_index, by_offset)),
    )
    rows = share * (changes - value) + link.errors * link.at(link.place, link.inverse @ by_link)
    rows += link.direction_rows @ (by_direction + by_link @ link.shift)
    # A covariate that moves neither part is not in the model: its effect is 0, not rounding.
    is_out = jnp.all((index[0] == index[1]) & (offset[0] == offset[1])) & ~jnp.isnan(value)
    value, rows = (jnp.where(is_out, 0, part) for part in (value, rows))
    seen = fill_absent(model.values(sample, direction), population)
    outside = (jnp.minimum(*index) < seen.min() - 0.05) | (jnp.maximum(*index) > seen.max() + 0.05)
    return Effect(value, rows, share @ outside)


@program()
def gather(effects: Effect, errors: CovarianceType) -> Effects:
    """The record for a stack of effects."""
    covariance = outer_sum(effects.rows.T, errors.cluster)
    # A covariate that is not in the model was not estimated, and so has no error.
    is_estimated = jnp.diag(covariance) != 0
    covariance = jnp.where(is_estimated & is_estimated[:, None], covariance, jnp.nan)
    return Effects(
        value=effects.value,
        std_errors=jnp.sqrt(jnp.diag(covariance)),
        covariance=covariance,
        df=jnp.where(is_estimated, errors.df(effects.rows.T), jnp.nan),
        extrapolated=effects.extrapolated,
    )


def derivative_step(dtype: np.dtype) -> float:
    """Half the step of a central difference, in standard deviations."""
    return float(np.finfo(dtype).eps) ** 0.25


@program(5)
def _column_effects(
    fit: IndexFit, x: Array, y: Array, errors: CovarianceType, groups: Array, contrasts: bool
) -> Effects:
    link, x = undersmooth(fit, x, y, errors), fill_absent(x, fit.weights)

    def one(k: Array) -> Effect:
        column = x[:, k]
        least, most = column.min(), column.max()
        is_contrast = (groups[k] >= 0) | (contrasts & is_two_valued(column))
        step = derivative_step(x.dtype) * standard_deviation(column, link.population)
        # Within the column's range, where a user's index is known to be defined.
        high = jnp.where(is_contrast, most, jnp.minimum(column + step, most))
        low = jnp.where(is_contrast, least, jnp.maximum(column - step, least))
        rest = jnp.where((groups == groups[k]) & (groups >= 0), 0, x)
        is_own = jnp.arange(x.shape[1]) == k
        changed = (jnp.where(is_own, value[:, None], rest) for value in (high, low))
        return effect(link, *changed, high - low)

    return gather(lax.map(one, jnp.arange(x.shape[1])), errors)

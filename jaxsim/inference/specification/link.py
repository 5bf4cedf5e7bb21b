"""A known link against an unknown one, after Stute and Zhu (2002)."""

import math
from typing import Unpack

import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core.arrays import blank_absent, check_choice
from jaxsim.core.programs import program
from jaxsim.core.records import record
from jaxsim.core.status import Status, first_fault
from jaxsim.estimators.signatures import takes_options
from jaxsim.families import Family
from jaxsim.inference.specification.arguments import TestOptions, configure
from jaxsim.inference.specification.calibration import Flips, ModelTest, feature_scores, verdict
from jaxsim.inference.specification.null import Null, orthonormal
from jaxsim.inference.specification.stute_zhu import smooth_scores
from jaxsim.model.setup import set_up
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.slices import ranks
from jaxsim.solvers.regression import regress, with_intercept

_WAVES = 32
_OMNIBUS_SHARE = 1 / 3


@record
class _Probit(Family):
    def link(self, mean: Array) -> Array:
        return ndtri(mean)

    def inverse_link(self, eta: Array) -> Array:
        most = -ndtri(jnp.asarray(4 * jnp.finfo(eta.dtype).eps))
        return ndtr(jnp.clip(eta, -most, most))


LINKS = {
    "linear": families.gaussian,
    "logit": families.bernoulli,
    "probit": _Probit(families.bernoulli.loss_fn, 0, 1, name="bernoulli"),
    "log": families.poisson,
}


@takes_options
def link_test(
    x: ArrayLike, y: ArrayLike, *, link: str | None = None, **options: Unpack[TestOptions]
) -> ModelTest:
    """Test E[y | x] = G(a + b'x) for a known G. Time and memory are linear in n.

    The statistic has a mean of about 1 if the model holds. Two thirds of that is Cramér and von
    Mises's, for the residuals cumulated along b'x. The rest is the omnibus form of
    `stute_zhu_test`, since for a symmetric link b is about 0 and points nowhere.

    Args:
        x, y, **options: As for `stute_zhu_test`.
        link: "linear", "logit", "probit" or "log". By default that of the family of any `fit`, and
            otherwise "linear". Only the mean has to be right.

    Returns:
        A `ModelTest`.

    Example:
        >>> bool(jaxsim.link_test(x, y, link="linear").p_value < 0.05)
        True

    Source:
        Stute and Zhu (2002).
    """
    x, y, fit, weights, cluster, key, draws, _ = configure(x, y, **options)
    link = natural_link(families.gaussian if fit is None else fit.family) if link is None else link
    check_choice("link", link, LINKS)
    family = LINKS[link]
    if link == "log" and fit is not None and (fit.family.lower, fit.family.upper) == (0, math.inf):
        family = fit.family  # Which knows better how much each row should count.
    return _test(x, y, Inputs(family, weights, cluster), key, draws)


def natural_link(family: Family) -> str:
    """The link that goes with a family's range."""
    return ("linear", "log", "logit")[family.bounds]


@program(4)
def _test(x: Array, y: Array, inputs: Inputs, key: Array, draws: int) -> ModelTest:
    null = _null(x, y, inputs)
    flips, orders = Flips.of(null, key, draws), jnp.arange(1, _WAVES + 1, dtype=x.dtype)

    def waves(share: Array) -> Array:
        """The cumulated residuals' mean square is a sum of squares of these, by Parseval."""
        return jnp.cos(jnp.pi * share[:, None] * orders) / orders

    along = feature_scores(null, flips, waves, ranks(null.place, null.population).middle)
    first, second = (
        scores.squares(flips) / jnp.sum(scores.parts**2)
        for scores in (along, smooth_scores(null, flips))
    )
    return verdict((1 - _OMNIBUS_SHARE) * first + _OMNIBUS_SHARE * second, null.status)


def _null(x: Array, y: Array, inputs: Inputs) -> Null:
    setup = set_up(x, y, inputs, Spec(method="link_test"))
    (z, y, w), loss = setup.problem.sample, setup.problem.loss
    coef, columns = regress(setup.problem.sample, loss), with_intercept(z)
    response, information, score = loss.working(y, columns @ coef)
    residual, weights = response - columns @ coef, w * information
    is_exact = w @ blank_absent(score, w) ** 2 < 1e4 * jnp.finfo(w.dtype).eps ** 2 * w.sum()
    status = jnp.where(setup.status > 0, setup.status, first_fault({Status.UNTESTABLE: is_exact}))
    return Null.of(
        z, z @ coef[1:], w, weights, orthonormal(columns, weights), residual, setup.cluster, status
    )

"""Families: the loss that compares a response with its mean.

Each is a linear exponential family's negative log-likelihood, less terms free of the mean.
Only the mean has to be right; the family decides how much each row counts.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import as_positive, check_choice
from jaxsim.core.records import record, static


@record
class Family:
    """A loss with ∂loss/∂mean = (mean - y)/V(mean), and the range of the mean.

    The variance function V comes from autodiff. Tweedie's family, with V = mean^1.5:

        Family(lambda y, mean: 2 * y / mean**0.5 + 2 * mean**0.5, lower=0)

    Attributes:
        loss_fn: Elementwise in `(y, mean, *params)`; lower is better.
        lower, upper: The mean lies strictly between these.
        attains_bounds: Whether a response may equal a bound, as a count may be 0.
        name: For summaries and messages.
        params: Further arguments of `loss_fn`, which may be traced.
        params_fn: If given, estimates `params` from a pilot fit's `(y, mean, weights)`.

    Example:
        >>> print(jaxsim.families.poisson.loss(jnp.array(2.0), jnp.array(1.0)))
        1.0
    """

    loss_fn: Callable[..., Array] = static()
    lower: float = static(default=-math.inf)
    upper: float = static(default=math.inf)
    attains_bounds: bool = static(default=True)
    name: str = static(default="custom")
    params: tuple[Array, ...] = ()
    params_fn: Callable[[Array, Array, Array], tuple[Array, ...]] | None = static(default=None)

    def loss(self, y: ArrayLike, mean: ArrayLike) -> Array:
        """Each row's loss."""
        return self.loss_fn(y, mean, *self.params)

    def precision(self, mean: Array) -> Array:
        """1/V(mean), as -∂²loss/∂y∂mean."""
        one = jnp.ones_like(mean)
        slope = lambda y: jax.jvp(lambda m: self.loss(y, m), (mean,), (one,))[1]  # noqa: E731
        return -jax.jvp(slope, (mean,), (one,))[1]

    def accepts(self, y: Any) -> Any:
        """Whether each response is in range."""
        if self.attains_bounds:
            return (y >= self.lower) & (y <= self.upper)
        return (y > self.lower) & (y < self.upper)

    def link(self, mean: Array) -> Array:
        """Map the range of the mean onto the whole line: by logit, log or the identity."""
        rising = 0 if math.isinf(self.lower) else jnp.log(mean - self.lower)
        falling = 0 if math.isinf(self.upper) else jnp.log(self.upper - mean)
        return rising - falling if self.is_bounded else mean  # type: ignore[return-value]

    def inverse_link(self, eta: Array) -> Array:
        """The mean at this value of the link."""
        if math.isinf(self.upper):
            return self.lower + jnp.exp(eta) if self.is_bounded else eta
        if math.isinf(self.lower):
            return self.upper - jnp.exp(-eta)
        return self.lower + (self.upper - self.lower) * lax.logistic(eta)

    def confine(self, estimate: Array, local_mean: Array) -> Array:
        """Keep a local line, which can overshoot, within 9/10 of the way to each bound."""
        if not self.is_bounded:
            return estimate
        low, high = (0.9 * bound + 0.1 * local_mean for bound in (self.lower, self.upper))
        return jnp.clip(estimate, low, high)

    def inside(self, mean: Array, typical: Array) -> Array:
        """Keep a mean just off the bounds, so that every loss is finite."""
        if not self.is_bounded:
            return mean
        width = self.upper - self.lower
        if math.isinf(width):
            width = jnp.minimum(typical - self.lower, self.upper - typical)  # type: ignore[assignment]
        margin = max(2.0**-26, 4 * float(jnp.finfo(mean.dtype).eps)) * width
        return jnp.clip(mean, self.lower + margin, self.upper - margin)

    @property
    def bounds(self) -> int:
        """On how many sides the mean has a bound."""
        return math.isfinite(self.lower) + math.isfinite(self.upper)

    @property
    def is_bounded(self) -> bool:
        """Whether the mean has a bound on either side."""
        return self.bounds > 0

    @property
    def is_gaussian(self) -> bool:
        """Whether this is plain least squares."""
        return self.loss_fn is _squared_error


def _squared_error(y: Array, mean: Array) -> Array:
    return (y - mean) ** 2


def _bernoulli(y: Array, mean: Array) -> Array:
    return -y * jnp.log(mean) - (1 - y) * jnp.log(1 - mean)


def _poisson(y: Array, mean: Array) -> Array:
    return mean - y * jnp.log(mean)


def _gamma(y: Array, mean: Array) -> Array:
    return y / mean + jnp.log(mean)


def _inverse_gaussian(y: Array, mean: Array) -> Array:
    return (y / (2 * mean) - 1) / mean


def _negative_binomial(y: Array, mean: Array, size: Array) -> Array:
    return (y + size) * jnp.log1p(mean / size) - y * jnp.log(mean)


def _moment_size(y: Array, mean: Array, weights: Array) -> tuple[Array]:
    """From 1/size = Σ(e² - mean)/Σ mean²; with no excess variance, as good as Poisson."""
    excess = weights @ ((y - mean) ** 2 - mean) / (weights @ mean**2)
    return (1 / jnp.maximum(excess, 1 / _POISSON_SIZE),)


_POISSON_SIZE = 1e12

gaussian = Family(_squared_error, name="gaussian")
bernoulli = Family(_bernoulli, 0, 1, name="bernoulli")
poisson = Family(_poisson, 0, name="poisson")
gamma = Family(_gamma, 0, attains_bounds=False, name="gamma")
inverse_gaussian = Family(_inverse_gaussian, 0, attains_bounds=False, name="inverse_gaussian")


def negative_binomial(size: ArrayLike | None = None) -> Family:
    """Counts with variance mean + mean²/size. A fit estimates the size if it is None.

    Args:
        size: Positive, or None.

    Returns:
        A `Family`.

    Example:
        >>> jaxsim.families.negative_binomial(4).name
        'negative_binomial'

    Source:
        Geenens and Delecroix (2005), section 4.1.
    """
    params: Any = (_POISSON_SIZE if size is None else as_positive("size", size),)
    params_fn = _moment_size if size is None else None
    return Family(_negative_binomial, 0, math.inf, True, "negative_binomial", params, params_fn)


FAMILIES = {
    family.name: family
    for family in (gaussian, bernoulli, poisson, gamma, inverse_gaussian, negative_binomial())
}


def as_family(family: Family | str) -> Family:
    """Look a family up by name, or check a user's own."""
    if not isinstance(family, Family):
        check_choice("family", family, FAMILIES)
        return FAMILIES[family]
    is_known = any(family.loss_fn is known.loss_fn for known in FAMILIES.values())
    if not is_known and not any(isinstance(p, jax.core.Tracer) for p in family.params):
        _check_loss(family)
    return family


def _check_loss(family: Family) -> None:
    """Smoothing estimates a mean, so the loss must be one that the mean minimises."""
    if not family.lower < family.upper:
        raise ValueError("A family's `lower` must be less than its `upper`.")
    with jax.ensure_compile_time_eval():
        points = family.inverse_link(jnp.array([-1.5, 0.2, 1.0]))
        y, mean = jnp.repeat(points, 3), jnp.tile(points, 3)
        slope = jax.jvp(lambda m: family.loss(y, m), (mean,), (jnp.ones_like(mean),))[1]
        precision = np.asarray(family.precision(mean))
        expected = precision * np.asarray(mean - y)
    if not (np.all(precision > 0) and np.allclose(slope, expected, 1e-3, 1e-4 * precision.max())):
        raise ValueError(
            "A family's loss must be elementwise in (y, mean), with ∂loss/∂mean = "
            "(mean - y)/V(mean) and V > 0 between `lower` and `upper`. Check its sign (lower "
            "is better), the order of its arguments, and the bounds."
        )

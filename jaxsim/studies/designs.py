"""Ways to simulate a single-index sample."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import random
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from jaxsim import families
from jaxsim.core.algebra import unit
from jaxsim.core.arrays import check_choice, check_count, full_precision
from jaxsim.core.tuning import MAX_COVARIATES

LINKS: dict[str, Callable[[Array], Array]] = {
    "linear": lambda u: u,
    "sin": jnp.sin,
    "monotone": lambda u: u + jnp.sin(u),
    "square": jnp.square,
    "bump": lambda u: 2 * jnp.exp(-(u**2)),
    "step": lambda u: jnp.tanh(5 * u),
    "wave": lambda u: jnp.sin(2 * u),
    "oscillating": lambda u: jnp.cos(4 * u),
    "cosine": lambda u: 2 * jnp.cos(1.5 * u),
    "sine": lambda u: 2 * jnp.sin(1.5 * u),
    "convex": lambda u: jnp.exp(u / 1.5),
    # Probabilities.
    "logit": lambda u: jax.nn.sigmoid(2 * u),
    "cloglog": lambda u: -jnp.expm1(-jnp.exp(1.3 * u - 0.5)),
    "plateaus": lambda u: 0.5 + 0.45 * jnp.tanh(1.5 * u),
    "hump": lambda u: 0.15 + 0.7 * jnp.exp(-(u**2)),
    "rare": lambda u: jax.nn.sigmoid(1.2 * u - 2.7),
    # Positive means.
    "exponential": lambda u: jnp.exp(0.5 + 0.6 * u),
    "saturating": lambda u: 4 + 3 * jnp.tanh(1.1 * u),
    "valley": lambda u: 0.7 + u**2,
}


def _t3(key: Array, shape: tuple[int, ...]) -> Array:
    normal = random.normal(key, (4, *shape))
    return normal[0] / jnp.sqrt(jnp.sum(normal[1:] ** 2, axis=0))


def _mixed(key: Array, shape: tuple[int, ...]) -> Array:
    x = random.normal(key, shape)
    return x.at[:, -1].set(jnp.where(x[:, -1] > 0, 1, -1))


def _curved(key: Array, shape: tuple[int, ...]) -> Array:
    """x1 uniform, x2 bent along it, and the last a dummy."""
    first, rest = random.split(key)
    x1, x = random.uniform(first, shape[:1], minval=-1.7, maxval=1.7), random.normal(rest, shape)
    x = x.at[:, -1].set(x[:, -1] > 0)
    return x.at[:, 0].set(x1).at[:, 1].set(0.6 * (x[:, 1] + x1**2 - 1))


# Independent draws of mean 0 and variance 1.
NOISES: dict[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "gaussian": random.normal,
    "t3": _t3,
    "lopsided": lambda key, shape: random.exponential(key, shape) - 1,
}
COVARIATES = {
    "normal": random.normal,
    "uniform": lambda key, shape: 3**0.5 * random.uniform(key, shape, minval=-1),
    "skewed": NOISES["lopsided"],
    "heavy": _t3,
    "mixed": _mixed,
    "curved": _curved,
}


def _gamma(key: Array, mean: Array, noise: Any) -> Array:
    return mean * noise**2 * random.gamma(key, noise**-2, mean.shape)


def _inverse_gaussian(key: Array, mean: Array, noise: Any) -> Array:
    shape = mean.mean() / noise**2
    return shape * random.wald(key, mean / shape)


def _negative_binomial(key: Array, mean: Array, noise: Any) -> Array:
    mixing, counting = random.split(key)
    return random.poisson(counting, _gamma(mixing, mean, noise))


# A response of this mean, from (key, mean, noise).
FAMILIES: dict[str, Callable[[Array, Array, Any], Array]] = {
    "poisson": lambda key, mean, _: random.poisson(key, mean),
    "negative_binomial": _negative_binomial,
    "gamma": _gamma,
    "inverse_gaussian": _inverse_gaussian,
}

# What multiplies `noise`, from (x, u).
SPREADS: dict[str, Callable[[Array, Array], Any]] = {
    "constant": lambda x, u: 1,
    "abs x2": lambda x, u: 0.2 + jnp.abs(x[:, 1]),
    "exp x2": lambda x, u: jnp.exp(x[:, 1] / 2),
    "exp u": lambda x, u: jnp.exp(u / 2),
}


# Ways in which one index is not enough.
DEPARTURES: dict[str, Callable[[Array], Array]] = {
    "second index": lambda x: jnp.sin(1.5 * (x[:, 0] - x[:, 1])),
    "interaction": lambda x: x[:, 0] * x[:, 1],
    "square": lambda x: x[:, 1] ** 2,
}


class Draw(NamedTuple):
    """One sample, and the truth."""

    x: Float[Array, "n p"]
    y: Float[Array, " n"]
    coef: Float[Array, " p"]
    cluster: Array | None = None
    linear_coef: Float[Array, " p"] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Design:
    """A response with mean link(x @ coef). Called with a key and n, it gives a `Draw`.

    Attributes:
        link: A name in `LINKS`, or an elementwise function.
        coef: The true θ. If None, each sample draws its own from the unit sphere.
        linear_coef: β, for a partially linear mean: x @ β is added to the link, or for a response
            of a family to its logit or logarithm.
        p: The number of covariates, if `coef` is None.
        covariates: A name in `COVARIATES`, or a function of `(key, shape)`.
        binary: Columns, from 0, that are then replaced by 1 if they are positive and 0 if not.
        correlation: Between neighbouring columns, as in an AR(1) process.
        response: "gaussian", "t3" or "lopsided" for added noise; or "bernoulli", "poisson",
            "negative_binomial", "gamma" or "inverse_gaussian".
        noise: The sd of added noise. For the last three families, the coefficient of variation
            (for the negative binomial, that of its Gamma mixing: 1/√size).
        spread: A name in `SPREADS`, or a function of `(x, u)`, which multiplies `noise`.
        clusters: How many clusters of equal size. Each shares half of the noise's variance and
            the first half of the covariates. For added noise and "bernoulli".
        departure: A name in `DEPARTURES`, or a function of x. `strength` times this is added as a
            linear part is, so that the mean is no longer a single index: for the power of tests.

    Example:
        >>> jaxsim.Design(link="sin", p=3)(jax.random.key(0), 400).x.shape
        (400, 3)
    """

    link: str | Callable[[Array], Array]
    coef: Sequence[float] | None = None
    p: int | None = None
    covariates: str | Callable[..., Array] = "normal"
    correlation: float = 0.0
    response: str = "gaussian"
    noise: float = 0.5
    spread: str | Callable[[Array, Array], Array] = "constant"
    clusters: int | None = None
    linear_coef: Sequence[float] | None = None
    binary: Sequence[int] = ()
    departure: str | Callable[[Array], Array] | None = None
    strength: float = 1.0

    def __post_init__(self) -> None:
        for name, table in (("link", LINKS), ("covariates", COVARIATES), ("spread", SPREADS)):
            if not callable(getattr(self, name)):
                check_choice(name, getattr(self, name), table)  # type: ignore[arg-type]
        if self.departure is None and self.strength != 1:
            raise ValueError("`strength` multiplies a `departure`, so give one.")
        if not (self.departure is None or callable(self.departure)):
            check_choice("departure", self.departure, DEPARTURES)
        check_choice("response", self.response, [*NOISES, "bernoulli", *FAMILIES])
        if self.coef is not None:
            coef = np.asarray(self.coef)
            if coef.ndim != 1 or coef.dtype.kind not in "iuf" or not 0 < coef @ coef < np.inf:
                raise ValueError(f"`coef` must be a list of numbers, not all 0, not {self.coef!r}.")
            if self.p not in (None, coef.size):
                raise ValueError(f"`p` is {self.p}, but `coef` has {coef.size}. Give only one.")
            object.__setattr__(self, "coef", tuple(map(float, coef)))  # So that it hashes.
            object.__setattr__(self, "p", coef.size)
        if self.p is None:
            raise ValueError("A design needs `coef`, or `p` for a new direction in each sample.")
        check_count("p", self.p, 2, MAX_COVARIATES)
        if self.linear_coef is not None:
            linear = np.asarray(self.linear_coef)
            if self.coef is None or linear.shape != (self.p,) or linear.dtype.kind not in "iuf":
                raise ValueError(f"`linear_coef` needs `coef`, and as many numbers: {self.p}.")
            object.__setattr__(self, "linear_coef", tuple(map(float, linear)))
        if np.ndim(self.binary) != 1 or not set(self.binary) <= set(range(self.p)):
            raise ValueError(
                f"`binary` must list column numbers under {self.p}, not {self.binary!r}."
            )
        object.__setattr__(self, "binary", tuple(map(int, self.binary)))
        ranges = ("noise", 0, math.inf), ("strength", 0, math.inf), ("correlation", -0.999, 1)
        for name, low, high in ranges:
            value = getattr(self, name)
            if not isinstance(value, int | float) or not low <= value < high:
                raise ValueError(f"`{name}` must be a number in [{low}, {high}), not {value!r}.")
        if self.clusters is not None:
            check_count("clusters", self.clusters, 2)
            if self.response in FAMILIES:
                raise ValueError(f"`clusters` is not available for a {self.response} response.")
        if self.response in ("bernoulli", "poisson") and self.spread != "constant":
            raise ValueError(f"A {self.response} response has no noise for `spread` to change.")
        if self.response not in NOISES:
            reach = 2.5 * math.hypot(*self.coef or [1])
            mean = np.asarray(self.link_fn(jnp.linspace(-reach, reach, 51)))
            if not families.FAMILIES[self.response].accepts(mean).all():
                raise ValueError(f"This `link` leaves the range of a {self.response} mean.")

    @property
    def link_fn(self) -> Callable[[Array], Array]:
        """The link."""
        return _function(self.link, LINKS)

    def draw_covariates(self, key: Array, n: int) -> Float[Array, "n p"]:
        """Independent rows."""
        x = _function(self.covariates, COVARIATES)(key, (n, self.p))
        if self.correlation:
            lags = np.abs(np.subtract.outer(*[np.arange(x.shape[1])] * 2))
            x = x @ np.linalg.cholesky(self.correlation**lags).T.astype(x.dtype)
        return jnp.where(np.isin(range(x.shape[1]), self.binary), x > 0, x) if self.binary else x

    @full_precision
    def __call__(self, key: Array, n: int) -> Draw:
        """Draw n rows. A mean outside the response's range gives NaN."""
        keys = random.split(key, 4)
        x, cluster = self.draw_covariates(keys[0], n), None
        coef = (
            unit(random.normal(keys[1], x.shape[1:])) if self.coef is None else jnp.array(self.coef)
        )
        law = NOISES.get(self.response, random.normal)
        shock = law(keys[2], (n,))
        if self.clusters is not None:
            cluster, shared = jnp.arange(n) % self.clusters, x.shape[1] // 2
            x = x.at[:, :shared].set(x[cluster, :shared])
            shock = (shock + law(keys[3], (self.clusters,))[cluster]) / 2**0.5
        index = x @ coef
        mean, noise = self.link_fn(index), self.noise * _function(self.spread, SPREADS)(x, index)
        linear_coef = None if self.linear_coef is None else jnp.array(self.linear_coef)
        added = [] if linear_coef is None else [x @ linear_coef]
        if self.departure is not None:
            added.append(self.strength * _function(self.departure, DEPARTURES)(x))
        if added:
            family = families.FAMILIES.get(self.response, families.gaussian)
            mean = family.inverse_link(sum(added, family.link(mean)))
        if self.response == "bernoulli":
            y = jnp.where((mean >= 0) & (mean <= 1), ndtr(shock) < mean, jnp.nan)
        elif self.response in FAMILIES:
            y = jnp.where(mean > 0, FAMILIES[self.response](keys[2], jnp.abs(mean), noise), jnp.nan)
        else:
            y = mean + noise * shock
        return Draw(x, y.astype(x.dtype), coef, cluster, linear_coef)


def _function(choice: Any, table: dict[str, Any]) -> Callable[..., Array]:
    return choice if callable(choice) else table[choice]

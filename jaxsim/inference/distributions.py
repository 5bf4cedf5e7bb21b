"""Tails and quantiles for tests and intervals."""

import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array, ArrayLike

from jaxsim.core.loops import repeat


def check_level(level: float) -> None:
    """Refuse what cannot be a coverage."""
    if isinstance(level, str) or not 0.5 <= level < 1:
        raise ValueError(f"`level` is the coverage, from 0.5 to 1, such as 0.95; not {level!r}.")


def chi_square_tail(statistic: Array, df: Array) -> Array:
    """The chance that χ² is larger."""
    return special.gammaincc(df / 2, statistic / 2)


def f_tail(statistic: Array, restrictions: int, df: Array) -> Array:
    """The chance that F is larger; with one restriction, the two-sided p-value of t = √F."""
    df = _bounded(df)
    return special.betainc(df / 2, restrictions / 2, df / (df + restrictions * statistic))


@jax.jit
def critical_value(level: ArrayLike, df: Array) -> Array:
    """How many standard errors an interval reaches on each side, under Student's t."""
    df, tail = _bounded(df), 1 - jnp.asarray(level, df.dtype)
    normal = special.ndtri(tail / 2) * (8 * df + 3) / (8 * df + 1)
    log_peak = -special.betaln(df / 2, 0.5) - jnp.log(df) / 2

    def improve(_: int, t: Array) -> Array:
        """Newton's step on the logarithms, in which the tail is nearly straight."""
        found = f_tail(t**2, 1, df)
        density = jnp.exp(log_peak - (df + 1) / 2 * jnp.log1p(t**2 / df))
        return t * (found / tail) ** (found / (2 * t * density))

    return repeat(3, improve, jnp.sqrt(df * jnp.expm1(normal**2 / df)))  # Wallace's (1959) start.


def _bounded(df: Array) -> Array:
    """With more, t is normal to within the rounding of its own tail."""
    return jnp.minimum(df, jnp.finfo(df.dtype).eps ** -0.45)

"""Tails and quantiles for tests and intervals. `df` is None for the normal limit."""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import special
from jaxtyping import Array, ArrayLike

from jaxsim.core.loops import repeat


def check_level(level: float) -> None:
    """Refuse what cannot be a coverage."""
    if isinstance(level, str) or not 0.5 <= level < 1:
        raise ValueError(f"`level` is the coverage, from 0.5 to 1, such as 0.95; not {level!r}.")


def two_sided(statistic: Array, df: Array | None) -> Array:
    """The p-value of a z or t statistic."""
    if df is None:
        return lax.erfc(jnp.abs(statistic) / 2**0.5)
    return wald_tail(statistic**2, 1, df)


def wald_tail(statistic: Array, restrictions: Array | int, df: Array | None) -> Array:
    """The p-value of a Wald statistic: by χ², or by Hotelling's T² from df + 1 clusters."""
    if df is None:
        return special.gammaincc(restrictions / 2, statistic / 2)
    rest = df - restrictions + 1
    return special.betainc(rest / 2, restrictions / 2, df / (df + statistic))


@jax.jit
def critical_value(level: ArrayLike, df: Array | None) -> Array:
    """How many standard errors an interval reaches on each side."""
    normal = special.ndtri((1 + level) / 2)
    if df is None:
        return normal

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = jnp.sqrt(bounds[0] * bounds[1])
        is_short = two_sided(middle, df) > 1 - level
        return jnp.where(is_short, middle, bounds[0]), jnp.where(is_short, bounds[1], middle)

    return repeat(40, halve, (normal, 1e6 * normal))[1]

"""Fan and Li's (1996) test: are the residuals of rows that lie close together alike?"""

from typing import Any, Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.programs import program
from jaxsim.estimators.signatures import takes_options
from jaxsim.inference.specification.arguments import TestOptions, configure, fitted
from jaxsim.inference.specification.calibration import Flips, ModelTest, pairwise_forms, verdict
from jaxsim.inference.specification.null import null_of_fit
from jaxsim.smoothers.kernel.local import smooth
from jaxsim.smoothers.multivariate.pairwise import pair_forms, squared_distances


@takes_options
def fan_li_test(x: ArrayLike, y: ArrayLike, **options: Unpack[TestOptions]) -> ModelTest:
    """Test E[y | x] = g(θ'x) against local departures.

    T = r'Ar/√(2·Σ A_ij²·r_i²·r_j²), with A_ij = f_i·f_j·exp(-‖z_i - z_j‖²/2a²) between different
    rows or clusters, f the index's density and a = n^(-1/(p+4)). T is roughly normal, but the
    p-value is the bootstrap's. Time is quadratic in n, which may be up to 65,536.

    Args:
        x, y, **options: As for `stute_zhu_test`.

    Returns:
        A `ModelTest`.

    Example:
        >>> bool(jaxsim.fan_li_test(x, y + x[:, 1] ** 2).p_value < 0.05)
        True

    Source:
        Fan and Li (1996); Geenens and Delecroix (2005), section 5.1.
    """
    call = configure(x, y, **options)
    return _test(fitted(call, "fan_li_test"), call.key, call.draws)


@program(2)
def _test(model: tuple[Any, ...], key: Array, draws: int) -> ModelTest:
    null = null_of_fit(*model)
    (n, p), w = null.z.shape, null.population
    density = smooth(null.place, w, 0.43 * w.sum() ** -0.2, weights=w).density
    units = jnp.arange(n) if null.cluster is None else null.cluster
    rows = null.z * w.sum() ** (1 / (p + 4)), density, units

    def tile(a: tuple[Array, ...], b: tuple[Array, ...]) -> Array:
        closeness = jnp.exp(-squared_distances(a[0], b[0]) / 2)
        return jnp.where(a[2][:, None] == b[2], 0, a[1][:, None] * b[1] * closeness)

    forms = pairwise_forms(null, Flips.of(null, key, draws), tile, rows)
    variance = 2 * pair_forms(
        lambda a, b: tile(a, b) ** 2, rows, null.weighted_residual[:, None] ** 2
    )
    return verdict(forms / jnp.sqrt(variance), null.status)

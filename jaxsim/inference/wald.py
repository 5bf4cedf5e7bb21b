"""Wald tests of linear restrictions on the coefficients."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jaxsim import charts
from jaxsim.core.arrays import as_float, as_vector
from jaxsim.core.clusters import cluster_sums, outer_sum
from jaxsim.core.programs import program
from jaxsim.core.records import record, static
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.influence import CovarianceType
from jaxsim.inference.covariance import choose_errors, standard_influence
from jaxsim.inference.distributions import f_tail
from jaxsim.inference.sample import fitted_sample


@record
class Test:
    """The result of `wald_test`.

    Attributes:
        statistic, p_value: Wald's, and its tail under F, which allows for an uncertain variance.
        df: The number of restrictions.

    Example:
        >>> int(jaxsim.wald_test(fit, x, y, [0, 0, 1]).df)
        1
    """

    __test__ = False  # Not for pytest to collect.

    statistic: Float[Array, ""]
    p_value: Float[Array, ""]
    df: int = static()


def wald_test(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    restriction: ArrayLike,
    value: ArrayLike = 0.0,
    *,
    z: ArrayLike | None = None,
    kind: str | None = None,
    cluster: ArrayLike | None = None,
) -> Test:
    """Test R·θ = r, with θ in the fit's chart, by (Rθ̂ - r)'(R·V·R')⁻¹(Rθ̂ - r).

    The statistic is formed in the standard chart, so that a test of zeros or of ratios does not
    depend on the chart or on any column's units.

    Args:
        fit, x, y, z: A fit and its data.
        restriction: Shape (q, p), or (p,) for one; `np.eye(p)[[2, 3]]` tests two columns.
        value: One number, or shape (q,).
        kind, cluster: As for `covariance`.

    Returns:
        A `Test`; NaN if the restrictions repeat each other, or only restate the chart.

    Example:
        >>> bool(jaxsim.wald_test(fit, x, y, [0, 0, 1]).p_value < 0.05)
        True

    Source:
        Wald (1943).
    """
    errors, (x, y) = choose_errors(fit, kind, cluster), fitted_sample(fit, x, y, z)
    restriction, p = jnp.atleast_2d(as_float("restriction", restriction)), fit.flat_coef.size
    free = p - (fit.spec.index_fn is None)
    if restriction.shape[1:] != (p,) or not 0 < len(restriction) <= free:
        raise ValueError(
            f"`restriction` must have shape (q, {p}), with q from 1 to the {free} free "
            f"coefficients, but has shape {restriction.shape}. To test columns 0 and 1 against "
            f"0, pass np.eye({p})[[0, 1]]."
        )
    value = as_vector("value", value, len(restriction)) if np.ndim(value) else value
    return _wald(fit, x, y, restriction, as_float("value", value), errors)


@program()
def _wald(
    fit: IndexFit,
    x: Array,
    y: Array,
    restriction: Array,
    value: Array,
    errors: CovarianceType,
) -> Test:
    chart = fit.spec.chart
    coef, rows, identified, *_ = standard_influence(fit, x, y, errors)
    covariance = outer_sum(rows, errors.cluster)

    def gaps(coef: Array) -> Array:
        k = coef.size - fit.linear_size
        size = 1 if chart in ("standard", None) else charts.size(coef[:k], chart)
        size = jnp.where(jnp.any(restriction[:, :k] != 0, axis=1), size, 1)
        return restriction[:, :k] @ coef[:k] + (restriction[:, k:] @ coef[k:] - value) * size

    jacobian = jax.jacfwd(gaps)(coef)
    # Scaled by what the variances would be if nothing cancelled, so that rank is unit-free.
    scale = jnp.abs(jacobian) @ jnp.sqrt(jnp.diag(covariance))
    jacobian /= scale[:, None]
    values, vectors = jnp.linalg.eigh(jacobian @ covariance @ jacobian.T)
    statistic = jnp.sum((gaps(coef) / scale @ vectors) ** 2 / values)
    is_sound = values[0] > jnp.finfo(x.dtype).eps ** 0.75
    statistic = jnp.where(is_sound & jnp.all(identified | (restriction == 0)), statistic, jnp.nan)
    p_value = _tail(statistic, rows @ (jacobian.T @ vectors / jnp.sqrt(values)), errors)
    return Test(statistic=statistic, p_value=p_value, df=len(restriction))


def _tail(statistic: Array, rows: Float[Array, "n q"], errors: CovarianceType) -> Array:
    """Hotelling's, on no more degrees of freedom than the restrictions' whitened rows bear out."""
    rows = rows if errors.cluster is None else cluster_sums(rows, errors.cluster)
    sizes, q = jnp.sqrt(jnp.sum(rows**2, axis=1, keepdims=True)), rows.shape[1]
    units = jnp.sum(sizes > 0, dtype=rows.dtype)
    # A Wishart matrix's entries have variances that add up to q·(q + 1)/df.
    df = CovarianceType(None, errors.is_model).df(sizes)[0] * (q + 1) / (2 * q)
    return f_tail(statistic / q * (units - q) / (units - 1), q, jnp.minimum(df, units - q))

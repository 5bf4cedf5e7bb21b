"""What the estimators minimise, as public functions of the coefficients."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.core.arrays import (
    as_data,
    as_float,
    as_positive,
    as_trim,
    as_vector,
    blank_absent,
    side_by_side,
)
from jaxsim.core.clusters import as_cluster
from jaxsim.core.programs import program
from jaxsim.estimators.smoothers import ProfileObjective
from jaxsim.families import Family
from jaxsim.model.kernel_criteria import DensityCriterion, MeanCriterion, Rows
from jaxsim.model.setup import set_up
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.kernel.local import check_smoother
from jaxsim.smoothers.spline import Basis
from jaxsim.solvers.result import Optimum


def spline_criterion(
    coef: ArrayLike,
    penalty: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    family: Family | str = "gaussian",
    *,
    knots: ArrayLike | None = None,
    weights: ArrayLike | None = None,
) -> Array:
    """What a default fit minimises, as a function of θ, with the best link for each θ.

    The least value over cubic splines g of Σ w_i·loss(y_i, g(u_i))/Σ w_i + penalty·∫g″(u)² du,
    where u is x @ coef, standardised. So the scale of `coef` does not matter. Differentiable in
    every array.

    Args:
        coef: Shape (p,).
        penalty: Positive; a fit's is `.penalty`.
        x, y, family, weights: As for `m_estimate`.
        knots: On the standardised index, such as a fit's `.knots`. By default they are even.

    Returns:
        A scalar; NaN if the data cannot be fitted.

    Example:
        >>> slopes = jax.grad(jaxsim.spline_criterion)(fit.coef, fit.penalty, x, y)
        >>> bool(jnp.abs(slopes).max() < 1e-4)
        True

    Source:
        Yu and Ruppert (2002).
    """
    x, y, weights = as_data(x, y, weights)
    knots = None if knots is None else as_vector("knots", knots)
    inputs, penalty = Inputs(_known(family), weights), as_positive("penalty", penalty)
    return _spline(as_vector("coef", coef, x.shape[1]), penalty, x, y, inputs, knots)


@program()
def _spline(
    coef: Array, penalty: Array, x: Array, y: Array, inputs: Inputs, knots: Array | None
) -> Array:
    setup = set_up(x, y, inputs, Spec(method="spline_criterion"))
    problem, direction = (
        setup.problem,
        setup.problem.index.move(setup.prepared.scaling.direction(coef)),
    )
    basis = Optimum.first(problem, direction).basis(problem) if knots is None else Basis.on(knots)
    value = ProfileObjective(problem, basis, penalty * problem.sample.weights.sum(), coef[:0]).loss(
        direction, coef[:0]
    )
    is_spanned = (basis.knots[0] < 0) & (basis.knots[-1] > 0)
    return jnp.where((setup.status == 0) & (penalty > 0) & is_spanned, value, jnp.nan)


def sls_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    degree: int = 0,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
) -> Array:
    """The mean squared leave-one-out error of a kernel smoother along x @ coef.

    Σ w_i·(y_i - ĝ₋ᵢ(θ'x_i))²/Σ w_i, with ĝ as in `smooth`. Twice differentiable in every array.

    Args:
        coef: Shape (p,).
        bandwidth: In the units of the index, so scaling it and `coef` alike changes nothing.
        x, y: As for `sls`.
        kernel, degree, weights, cluster: As for `smooth`.
        trim: Booleans. Rows where they are True stay in the smoother, but their errors do not
            count.

    Returns:
        A scalar.

    Example:
        >>> print(f"{jaxsim.sls_criterion(fit.coef, fit.bandwidth, x, y):.2f}")
        0.01

    Source:
        Ichimura (1993); Geenens and Delecroix (2005), equations (14) and (19).
    """
    return m_criterion(
        coef,
        bandwidth,
        x,
        y,
        kernel=kernel,
        degree=degree,
        weights=weights,
        cluster=cluster,
        trim=trim,
    )


def m_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    family: Family | str = "gaussian",
    *,
    kernel: str = "matern",
    degree: int = 0,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
) -> Array:
    """`sls_criterion` with a family's loss: Σ w_i·loss(y_i, ĝ₋ᵢ(θ'x_i))/Σ w_i.

    Args:
        coef, bandwidth, x, y, kernel, degree, weights, cluster, trim: As for `sls_criterion`.
        family: As for `m_estimate`, with any parameter given.

    Returns:
        A scalar; NaN if a response is outside the family's range.

    Example:
        >>> print(f"{jaxsim.m_criterion(fit.coef, 0.05, x, y**2, 'gamma'):.1f}")
        1.1

    Source:
        Geenens and Delecroix (2005), section 4.1.
    """
    check_smoother(kernel, degree)
    criterion, bandwidth = (
        MeanCriterion(_known(family), kernel, int(degree)),
        as_positive("bandwidth", bandwidth),
    )
    return _kernel(criterion, *_arguments(coef, x, y, weights, cluster, trim), (bandwidth,))


def sml_criterion(
    coef: ArrayLike,
    bandwidth: ArrayLike,
    response_bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    kernel: str = "matern",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    trim: ArrayLike | None = None,
) -> Array:
    """The mean of -log(f̂₋ᵢ(y_i | θ'x_i) + 10⁻⁴/sd(y)), in O(n log n) time.

    f̂ is the local mean, along the index, of a Gaussian kernel in y.

    Args:
        coef, bandwidth, x, y, kernel, weights, cluster, trim: As for `sls_criterion`.
        response_bandwidth: That kernel's standard deviation. If 0, y is discrete: f̂ is then a
            probability, and 10⁻⁴ is added.

    Returns:
        A scalar.

    Example:
        >>> print(f"{jaxsim.sml_criterion(fit.coef, 0.05, 0.05, x, y):.1f}")
        -0.7

    Source:
        Geenens and Delecroix (2005), section 4.1.2, with the factor 1/response_bandwidth restored.
    """
    check_smoother(kernel, 0)
    is_zero = not isinstance(response_bandwidth, jax.core.Tracer) and not np.any(response_bandwidth)
    second = (as_float if is_zero else as_positive)("response_bandwidth", response_bandwidth)
    bandwidths = as_positive("bandwidth", bandwidth), second
    return _kernel(
        DensityCriterion(second == 0, kernel),
        *_arguments(coef, x, y, weights, cluster, trim),
        bandwidths,
    )


def plsim_criterion(
    coef: ArrayLike,
    linear_coef: ArrayLike,
    bandwidth: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    family: Family | str = "gaussian",
    kernel: str = "matern",
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
) -> Array:
    """The mean leave-one-out loss of g(x @ coef) + z @ linear_coef. Differentiable in every array.

    g is the local linear smooth of y - z @ linear_coef, so it absorbs any line in the index. Under
    a family the sum is on the scale of its link, and g comes from four steps of local scoring.

    Args:
        coef, bandwidth, x, y, family, kernel, weights, cluster: As for `m_criterion`.
        linear_coef: β, one for each column of z.
        z: The linear part's covariates; by default x.

    Returns:
        A scalar.

    Example:
        >>> print(f"{jaxsim.plsim_criterion(fit.coef, jnp.zeros(3), 0.1, x, y):.2f}")
        0.01

    Source:
        Carroll, Fan, Gijbels and Wand (1997); Lian and Liang (2016).
    """
    check_smoother(kernel, 1)
    both, count = side_by_side(x, z)
    coef, x, rows = _arguments(coef, x, y, weights, cluster, None)
    z = jnp.asarray(both)[:, -count:] if count else x
    linear = z, as_vector("linear_coef", linear_coef, z.shape[1])
    criterion = MeanCriterion(_known(family), kernel, 1)
    return _kernel(criterion, coef, x, rows, (as_positive("bandwidth", bandwidth),), linear)


@program()
def _kernel(
    criterion: Any, coef: Array, x: Array, rows: Rows, bandwidths: tuple, linear: Any = None
) -> Array:
    if linear is not None:
        rows = rows._replace(offset=blank_absent(linear[0], rows.weights) @ linear[1])
    loss_at = criterion.along(blank_absent(x, rows.weights) @ coef, rows, bandwidths[0])
    return loss_at(jnp.stack(bandwidths))[1]


def _known(family: Family | str) -> Family:
    """Refuse a family whose parameter is still to be estimated."""
    family = families.as_family(family)
    if family.params_fn is not None:
        raise ValueError(
            f"The {family.name} criterion needs its parameter: pass a fit's `.family`, "
            "or one such as jaxsim.families.negative_binomial(4)."
        )
    return family


def _arguments(
    coef: ArrayLike, x: ArrayLike, y: ArrayLike, weights: Any, cluster: Any, trim: Any
) -> tuple[Array, Array, Rows]:
    x, y, weights = as_data(x, y, weights)
    if (trim := as_trim(trim, y.size)) is not None and trim.ndim == 0:
        raise ValueError(
            "A criterion's `trim` must be one boolean a row, such as a fit's `.trim`: "
            "a share would let an optimiser trim away the large errors."
        )
    return (
        as_vector("coef", coef, x.shape[1]),
        x,
        Rows(y, weights, as_cluster(cluster, y.size), trim),
    )

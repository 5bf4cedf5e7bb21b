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
    full_precision,
    side_by_side,
)
from jaxsim.core.clusters import as_cluster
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
    """x"""
    x, y, weights = as_data(x, y, weights)
    knots = None if knots is None else as_vector("knots", knots)
    inputs, penalty = Inputs(_known(family), weights), as_positive("penalty", penalty)
    return _spline(as_vector("coef", coef, x.shape[1]), penalty, x, y, inputs, knots)


@jax.jit
@full_precision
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
    return jnp.where((setup.status == 0) & (penalty > 0), value, jnp.nan)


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
    """x"""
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
    """x"""
    check_smoother(kernel, degree)
    criterion, bandwidth = (
        MeanCriterion(_known(family), kernel, int(degree)),
        as_positive("bandwidth", bandwidth),
    )
    return _kernel(criterion, *_arguments(coef, x, y, weights, cluster, trim), bandwidth)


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
    """x"""
    check_smoother(kernel, 0)
    is_zero = not isinstance(response_bandwidth, jax.core.Tracer) and not np.any(response_bandwidth)
    second = (as_float if is_zero else as_positive)("response_bandwidth", response_bandwidth)
    bandwidths = as_positive("bandwidth", bandwidth), second
    return _kernel(
        DensityCriterion(second == 0, kernel),
        *_arguments(coef, x, y, weights, cluster, trim),
        *bandwidths,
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
    """x"""
    check_smoother(kernel, 1)
    (both, count), (coef, x, rows) = (
        side_by_side(x, z),
        _arguments(coef, x, y, weights, cluster, None),
    )
    z = jnp.asarray(both)[:, -count:] if count else x
    linear, criterion = (
        (z, as_vector("linear_coef", linear_coef, z.shape[1])),
        MeanCriterion(_known(family), kernel, 1),
    )
    return _kernel(criterion, coef, x, rows, as_positive("bandwidth", bandwidth), linear=linear)


@jax.jit
@full_precision
def _kernel(
    criterion: Any, coef: Array, x: Array, rows: Rows, *bandwidths: Array, linear: Any = None
) -> Array:
    if linear is not None:
        rows = rows._replace(offset=blank_absent(linear[0], rows.weights) @ linear[1])
    return criterion.along(blank_absent(x, rows.weights) @ coef, rows, bandwidths[0])(
        jnp.stack(bandwidths)
    )[1]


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

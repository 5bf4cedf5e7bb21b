"""What pictures of a fit show: the link at each row, and the criterion at other bandwidths."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core.arrays import fill_absent, full_precision
from jaxsim.estimators.criterion import Rows, Smoother
from jaxsim.estimators.density_criterion import DensitySmoother
from jaxsim.estimators.fits import Fit, PartialFit
from jaxsim.estimators.partial_criterion import OffsetSmoother
from jaxsim.inference.prediction import predict


@jax.jit
@full_precision
def row_curve(fit: Fit, x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's index, its fitted mean had it the mean linear part, and its residual."""
    mean = link = predict(fit, x, y)
    if (offset := _offset(fit, x)) is not None:
        link = fit.family.inverse_link(fit.family.link(mean) - offset)
    return fit.index_at(x), link, y - mean


@jax.jit
@full_precision
def criterion_curve(fit: Fit, x: Array, y: Array, bandwidths: Array) -> Float[Array, " m"]:
    """The fit's own criterion at its θ, for each of these bandwidths of the index."""
    rows = Rows(y, fit.weights, fit.cluster, fit.trim, None, _offset(fit, x))
    smoother: Smoother | OffsetSmoother | DensitySmoother
    if (second := fit.response_bandwidth) is not None:
        smoother = DensitySmoother(fit.spec.kernel, second == 0)
        bandwidths = jnp.column_stack([bandwidths, second + 0 * bandwidths])
    elif rows.offset is None:
        smoother = Smoother(fit.spec.kernel, fit.spec.degree, fit.family)
    else:
        smoother = OffsetSmoother(fit.spec.kernel, fit.family)
    index = fit.centred_index(fill_absent(x, fit.weights))
    return lax.map(smoother.along(index, rows, fit.bandwidth / 4), bandwidths)[1]


def _offset(fit: Fit, x: Array) -> Array | None:
    if not isinstance(fit, PartialFit):
        return None
    centred = fill_absent(x, fit.weights) - fit.solution.scaling.centre
    return centred[:, fit.linear_columns] @ fit.linear_coef

"""Each row's influence on a least-squares index."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.linear.scaling import index_sd, rescale
from jaxsim.records import IndexFit
from jaxsim.search.profile import LINK_SPLINES, profile
from jaxsim.smoothing.spline import locate, make_basis

# Noise in ĝ' overstates M, so the pilot link is smoothed more than the fit's.
_PILOT_PENALTY = 2.5


def sls_influence(
    fit: IndexFit, x: Array, y: Array
) -> tuple[Float[Array, " p"], Float[Array, "n p"]]:
    """θ in the standard chart, and rows ψ_i with θ̂ - θ ≈ Σ ψ_i.

    ψ_i = M⁻¹·q_i·e_i. With D_i = ĝ'(u_i)·x_i along the free directions and S the link's
    smoother, q = w·(D - SD) allows for estimating g, which centres x on the index;
    M = Σ q_i·D_i'; and e_i is the residual with row i left out of both g and θ.
    """
    scaling, direction, reach, penalty = fit.solution
    sample = z, y, w = rescale(scaling, x, y, fit.weights)
    basis = make_basis(reach, LINK_SPLINES)
    at = profile(sample, basis, direction, _PILOT_PENALTY * penalty, damping=0.0)
    index, link = z @ direction, at.link
    place = locate(basis, index)

    root = at.root - jnp.outer(at.root @ direction, direction)  # root'root = M⁻¹.
    smoothed = place.evaluate(link.root.T @ at.centring)
    scores = (place.evaluate(link.coef, 1)[:, None] * z - smoothed) @ root.T
    pull = w * jnp.sum(scores**2, axis=1)
    leverage = pull + w * place.quadratic(link.root.T @ link.root)
    residual = (y - place.evaluate(link.coef)) / jnp.maximum(1 - leverage, 0.1)
    # A row that decides a coefficient nearly alone, as in a rare level, hides its own error.
    least = pull * jnp.sqrt(at.rss / w.sum())
    residual = jnp.copysign(jnp.maximum(jnp.abs(residual), least), residual)
    if not fit.spec.refine:
        # The criterion's minimiser scatters about the spline's, which adds to its variance.
        distance = jnp.sum((root @ at.descent) ** 2) / jnp.sum((scores.T * (w * residual)) ** 2)
        residual *= jnp.sqrt(1 + jnp.nan_to_num(distance, posinf=0))

    # The chart divides by the index's sd, whose gradient is the covariance of z and index.
    sd = index_sd(sample, direction)
    gradient = (w * (index - w @ index / w.sum())) @ z / (w.sum() * sd)
    coef = scaling.whitener @ direction / sd
    jacobian = (scaling.whitener - jnp.outer(coef, gradient)) / sd
    return coef, (scores * (w * residual)[:, None]) @ (root @ jacobian.T)

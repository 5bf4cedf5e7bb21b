"""The checks that every call after a fit begins with."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import as_data, as_float, fill_absent, side_by_side
from jaxsim.core.clusters import MISSING, as_cluster, renumber
from jaxsim.estimators.fits import Fit


def fitted_sample(
    fit: Fit, x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Convert x, with any z beside it, and y; refuse shapes that `fit` cannot have come from."""
    if fit.status.ndim != 0:
        raise ValueError("`fit` holds a batch of fits: apply this function under jax.vmap.")
    x, y, _ = as_data(side_by_side(x, z)[0], y, None)
    if x.shape != fit.shape:
        raise ValueError(
            f"`x` must be the data that were fitted, of shape {fit.shape}, but has shape "
            f"{x.shape}. New points go in `predict`'s `at`; if the fit had a `z`, pass that too."
        )
    return x, y


def fitted_clusters(fit: Fit, cluster: ArrayLike | None) -> Array | None:
    """The renumbered clusters given, or else the fit's. A missing label makes them all one."""
    labels = as_cluster(cluster, fit.shape[0])
    return fit.cluster if labels is None else _renumber(labels, fit.weights)


def new_points(fit: Fit, at: ArrayLike | None) -> Array | None:
    """Convert to shape (m, p), or (p,) for one point."""
    if at is None:
        return None
    at, p = as_float("at", at), fit.shape[1]
    at = at[:, None] if at.ndim == 1 and p == 1 else at
    if at.ndim not in (1, 2) or at.shape[-1] != p:
        raise ValueError(f"`at` must have shape (m, {p}) or ({p},), but has shape {at.shape}.")
    return at


@jax.jit
def _renumber(labels: Array, weights: Array | None) -> Array:
    return renumber(labels, weights) * jnp.all(fill_absent(labels, weights) != MISSING)

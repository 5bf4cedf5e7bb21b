"""The checks that every call after a fit begins with."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import as_data, fill_absent, side_by_side
from jaxsim.core.clusters import MISSING, as_cluster, renumber
from jaxsim.estimators.fits import IndexFit


def fitted_sample(
    fit: IndexFit, x: ArrayLike, y: ArrayLike, z: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Convert x, with any z beside it, and y; refuse shapes that `fit` cannot have come from."""
    if fit.status.ndim != 0:
        raise ValueError("`fit` holds a batch of fits: pick one, as fits[0], or use jax.vmap.")
    x, y, _ = as_data(side_by_side(x, z)[0], y, None)
    if x.shape != fit.shape:
        raise ValueError(
            f"`x` must be the data that were fitted, of shape {fit.shape}, but has shape "
            f"{x.shape}. New points go in `predict`'s `at`; if the fit had a `z`, pass that too."
        )
    return x, y


def fitted_clusters(fit: IndexFit, cluster: ArrayLike | None) -> Array | None:
    """The renumbered clusters given, or else the fit's. A missing label makes them all one."""
    labels = as_cluster(cluster, fit.shape[0])
    return fit.cluster if labels is None else _renumber(labels, fit.weights)


@jax.jit
def _renumber(labels: Array, weights: Array | None) -> Array:
    return renumber(labels, weights) * jnp.all(fill_absent(labels, weights) != MISSING)

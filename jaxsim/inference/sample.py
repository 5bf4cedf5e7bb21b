"""The check that every call after a fit begins with."""

from jaxtyping import Array, ArrayLike

from jaxsim.arrays import as_data
from jaxsim.records import IndexFit


def fitted_sample(fit: IndexFit, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Convert x and y, and refuse shapes that `fit` cannot have come from."""
    if fit.coef.ndim != 1:
        raise ValueError("`fit` holds a batch of fits: apply this function under jax.vmap.")
    x, y, _ = as_data(x, y, None)
    expected = (fit.rows, fit.coef.size)
    if x.shape != expected:
        raise ValueError(
            f"`x` must be the data that were fitted, of shape {expected}, but has shape "
            f"{x.shape}. New points go in `predict`'s `at`."
        )
    return x, y

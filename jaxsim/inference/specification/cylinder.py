"""A test in the spirit of Delecroix, Hall and Vial-Roget's, which compares cylinders."""

from typing import Any, Unpack

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxsim.core.programs import program
from jaxsim.estimators.signatures import takes_options
from jaxsim.inference.specification.arguments import TestOptions, configure, fitted
from jaxsim.inference.specification.calibration import Flips, ModelTest, pairwise_forms, verdict
from jaxsim.inference.specification.null import null_of_fit
from jaxsim.smoothers.multivariate.cylinders import Slabs, distances, slab_centres


@takes_options
def cylinder_test(x: ArrayLike, y: ArrayLike, **options: Unpack[TestOptions]) -> ModelTest:
    """Test E[y | x] = g(θ'x) by comparing cylinders along the index.

    T = -Σ_c Σ_ij a_ci·a_cj·‖v_i - v_j‖/n, for the residuals a centred in each of ten soft slabs c
    of the index, and the covariates v across it. That sums the squared difference of the mean
    residual over every way of cutting a slab in two. Time is quadratic in n, which may be up to
    65,536.

    Args:
        x, y, **options: As for `stute_zhu_test`.

    Returns:
        A `ModelTest`.

    Example:
        >>> bool(jaxsim.cylinder_test(x, y + x[:, 1] ** 2).p_value < 0.05)
        True

    Source:
        Geenens and Delecroix (2005), section 5.2, for the idea. The construction is this package's.
    """
    call = configure(x, y, **options)
    return _test(fitted(call, "cylinder_test"), call.key, call.draws)


@program(2)
def _test(model: tuple[Any, ...], key: Array, draws: int) -> ModelTest:
    null = null_of_fit(*model)
    w = null.population
    slabs = Slabs.of(null.z, null.place, w, slab_centres(null.place, w))
    # Centring the residuals in a slab is the same as centring the distances, once for all draws.
    shares = slabs.shares(null.weights)
    reach = slabs.distance_sums(shares)
    reach = slabs.kernel * (reach - jnp.sum(shares * reach, axis=0) / 2)

    def tile(a: tuple[Array, ...], b: tuple[Array, ...]) -> Array:
        return a[2] @ b[1].T + a[1] @ b[2].T - (a[1] @ b[1].T) * distances(a[0], b[0])

    forms = pairwise_forms(null, Flips.of(null, key, draws), tile, (*slabs, reach))
    return verdict(forms / w.sum(), null.status)

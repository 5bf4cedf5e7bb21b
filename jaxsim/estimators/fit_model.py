"""The model's parts, for one's own research."""

from collections.abc import Callable
from typing import Literal, Unpack

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim import families, kernels
from jaxsim.core.arrays import as_positive, as_vector, check_choice
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.options import Options, configure
from jaxsim.estimators.pipeline import estimate
from jaxsim.estimators.signatures import takes_options
from jaxsim.families import Family
from jaxsim.model.link import Link
from jaxsim.solvers.reml import equivalent_width


@takes_options
def fit_model(
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: Callable[[Array, Array], Array] | Family | str = "gaussian",
    smoother: Literal["spline", "kernel"] = "spline",
    **options: Unpack[Options],
) -> IndexFit:
    """x"""
    check_choice("smoother", smoother, ("spline", "kernel"))
    given = {name: value for name, value in options.items() if value is not None}
    if smoother == "kernel":
        given = {"kernel": "matern"} | given
    elif given.keys() & {"kernel", "degree"} or not given.setdefault("refine", True):
        raise ValueError("`kernel`, `degree` and refine=False are for smoother='kernel'.")
    if not callable(loss):
        return estimate(*configure("fit_model", x, y, families.as_family(loss), given))
    if smoother == "kernel":
        raise ValueError(
            "A kernel estimates a mean, so its `loss` must be a family. Use the spline."
        )
    return estimate(*configure("fit_model", x, y, families.gaussian, given, loss_fn=loss))


def spline_smooth(
    index: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    family: Family | str = "gaussian",
    weights: ArrayLike | None = None,
) -> Link:
    """x"""
    width = (
        None
        if penalty is None
        else equivalent_width(as_positive("penalty", penalty)) / kernels.matern.sd
    )
    options = {
        "weights": weights,
        "relative_bandwidth": width,
        "start": np.ones(1),
        "chart": "first",
    }
    return _link(
        *configure(
            "spline_smooth", as_vector("index", index), y, families.as_family(family), options
        )
    )


_link = jax.jit(lambda *call: estimate(*call).link, static_argnums=5)

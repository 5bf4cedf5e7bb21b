"""The model's parts, for one's own research."""

from collections.abc import Callable
from typing import Literal, Unpack

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim import families, kernels
from jaxsim.core.arrays import as_positive, as_vector, check_choice
from jaxsim.core.programs import program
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
    """Fit a single-index model from its parts: an index, a loss, a smoother, a solver and a start.

    Minimises Σ w_i·loss(y_i, g(u_i)) + λ·∫g″². The result takes every call that a fit by `sls`
    does, so a new loss has the global search, standard errors, bands and effects.

    Args:
        x, y: As for `sls`.
        loss: A family, or an elementwise JAX function `loss(y, fitted)` in the units of y. That
            must be convex and differentiable in `fitted`, with its least value at y and a second
            derivative that is not 0 near there. Reuse the function, as a new one recompiles.
        smoother: "spline", or with a family "kernel".
        **options: Those of `sls`. `index_fn` sets the index, `optimizer` the solver, and `start`
            the start.

    Returns:
        An `IndexFit`. With a function for a loss, its `criterion` is the mean of that.

    Example:
        >>> def pseudo_huber(y, fitted):
        ...     return jnp.sqrt(0.01 + (y - fitted) ** 2)
        >>> print(jaxsim.fit_model(x, y, loss=pseudo_huber).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Geenens and Delecroix (2005), section 4.1, with a spline for the kernel.
    """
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
    call = configure("fit_model", x, y, families.gaussian, given, loss_fn=loss)
    if (shape := jax.eval_shape(loss, call.y, call.y).shape) != call.y.shape:
        raise ValueError(
            f"`loss(y, fitted)` must give each row's loss, of shape {call.y.shape}, but gave "
            f"{shape}. Leave out any sum or mean."
        )
    return estimate(*call)


def spline_smooth(
    index: ArrayLike,
    y: ArrayLike,
    penalty: ArrayLike | None = None,
    *,
    family: Family | str = "gaussian",
    weights: ArrayLike | None = None,
) -> Link:
    """Estimate E[y | index] by the penalised cubic spline that a default fit has for its link.

    Minimises Σ w_i·(y_i - g(u_i))²/Σ w_i + penalty·∫g″(u)² du, for the index u standardised. Under
    a family, its loss replaces the square. Differentiable in every array; time is linear in n.

    Args:
        index, y: Shape (n,).
        penalty: Positive. By default REML's, which also lets the knots adapt.
        family, weights: As for `m_estimate`.

    Returns:
        A `Link`, to call on any values of the index. It gives NaN if the data cannot be fitted.

    Example:
        >>> link = jaxsim.spline_smooth(x[:, 0], x[:, 0] ** 2)
        >>> print(link(jnp.array([1.0, 2.0])).round(1))
        [1. 4.]

    Source:
        O'Sullivan (1986); Wood (2011) for REML.
    """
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


_link = program(5)(lambda *call: estimate(*call).link)

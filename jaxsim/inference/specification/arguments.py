"""The options that the tests share, and the fit that they test."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple, TypedDict

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import as_data, check_count, check_key, side_by_side
from jaxsim.core.clusters import as_cluster
from jaxsim.estimators.fits import DirectFit, IndexFit
from jaxsim.estimators.pipeline import estimate
from jaxsim.estimators.plsim import plsim
from jaxsim.estimators.sls import sls
from jaxsim.estimators.smoothers import Spline
from jaxsim.inference.sample import fitted_clusters, fitted_sample
from jaxsim.solvers.joint import joint

MAX_DRAWS = 20_000
MAX_PAIRED_ROWS = 2**16


class TestOptions(TypedDict, total=False):
    """The options of every test; `stute_zhu_test` documents them."""

    fit: IndexFit | None
    z: ArrayLike | None
    weights: ArrayLike | None
    cluster: Any
    draws: int | None
    key: Any


class Call(NamedTuple):
    """A test's data, checked. x has any linear part's columns too."""

    x: Array
    y: Array
    fit: IndexFit | None
    weights: Array | None
    cluster: Array | None
    key: Array
    draws: int
    linear: tuple[int, ...] = ()  # Without a fit, the columns of a linear part.


def configure(
    x: ArrayLike,
    y: ArrayLike,
    /,
    *,
    fit: IndexFit | None = None,
    z: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    draws: int | None = None,
    key: Array | None = None,
) -> Call:
    """Check and convert a call; `stute_zhu_test` documents the options."""
    draws = 999 if draws is None else draws
    check_count("draws", draws, 19, MAX_DRAWS)
    check_key(key)
    key = jax.random.key(0) if key is None else key
    linear: tuple[int, ...] = ()
    if fit is None and z is not None:
        x, count = side_by_side(x, z)
        linear = tuple(range(np.shape(x)[1] - count, np.shape(x)[1]))
    if fit is None:
        x, y, weights = as_data(x, y, weights)
        return Call(x, y, None, weights, as_cluster(cluster, y.size), key, int(draws), linear)
    if not isinstance(fit, IndexFit):
        raise TypeError(
            f"`fit` must be what an estimator such as `sls` returned, not {type(fit).__name__}. "
            "Results from `jaxsim.fit` have a method `test`."
        )
    if weights is not None:
        raise ValueError("The test takes its weights from `fit`: drop `weights`.")
    x, y = fitted_sample(fit, x, y, z)
    weights = fit.solution.inputs.weights
    return Call(x, y, fit, weights, fitted_clusters(fit, cluster), key, int(draws))


def fitted(call: Call, paired: str | None = None) -> tuple[IndexFit, Array, Array, Array | None]:
    """The arguments of `null_of_fit`. `paired` names a test that visits every pair of rows.

    A method's own bias would look like a fault of the model. So only a fit of the mean, refined
    and with its smoothing chosen by the data, is used as it is.
    """
    x, y, fit, weights, cluster, *_ = call
    if x.shape[1] == 1:
        raise ValueError("With one covariate a single index always holds. See `link_test`.")
    if paired is not None and y.size > MAX_PAIRED_ROWS:
        raise ValueError(
            f"{paired!r} visits every pair of rows, so it takes at most {MAX_PAIRED_ROWS:,}. "
            "Use 'stute_zhu_test', which takes any number."
        )
    if fit is None or isinstance(fit, DirectFit) or fit.response_bandwidth is not None:
        estimator: Any = partial(plsim, linear=call.linear) if call.linear else sls
        fit = estimator(x, y, weights=weights, cluster=cluster)
        return fit, x, y, fit.cluster
    if fit.spec.parts.solver is joint or fit.solution.inputs.relative_bandwidth is not None:
        inputs = fit.solution.inputs._replace(relative_bandwidth=None)
        solver = fit.spec.parts.pilot if fit.spec.parts.solver is joint else fit.spec.parts.solver
        parts = fit.spec.parts._replace(solver=solver, smoother=Spline())
        spec = dataclasses.replace(
            fit.spec, refine=True, optimizer=None, history=False, parts=parts
        )
        fit = estimate(x, y, inputs, fit.full_coef, None, spec)
    return fit, x, y, cluster

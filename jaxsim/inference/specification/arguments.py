"""The options that the tests share, and the fit that they test."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, ArrayLike

from jaxsim.core.arrays import as_data, check_count, side_by_side
from jaxsim.core.clusters import as_cluster
from jaxsim.estimators.fits import DirectFit, Fit, IndexFit
from jaxsim.estimators.options import check_key
from jaxsim.estimators.plsim import plsim
from jaxsim.estimators.registry import METHODS
from jaxsim.estimators.signatures import sharing
from jaxsim.estimators.sls import sls
from jaxsim.inference.sample import fitted_clusters, fitted_sample

MAX_DRAWS = 20_000
MAX_PAIRED_ROWS = 2**16


class Call(NamedTuple):
    """A test's data, checked. x has any linear part's columns too."""

    x: Array
    y: Array
    fit: Fit | None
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
    fit: Fit | None = None,
    z: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    draws: int = 999,
    key: Array | None = None,
) -> Call:
    """Check and convert a call; `stute_zhu_test` documents the options."""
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
    if not isinstance(fit, Fit):
        raise TypeError(
            f"`fit` must be what an estimator such as `sls` returned, not {type(fit).__name__}. "
            "Results from `jaxsim.fit` have a method `test`."
        )
    if weights is not None:
        raise ValueError("The test takes its weights from `fit`: drop `weights`.")
    x, y = fitted_sample(fit, x, y, z)
    weights = fit.solution.inputs.weights
    return Call(x, y, fit, weights, fitted_clusters(fit, cluster), key, int(draws))


takes_test_options = sharing(configure)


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
    if not fit.spec.refine or fit.solution.inputs.relative_bandwidth is not None:
        inputs = fit.solution.inputs._replace(relative_bandwidth=None)
        spec = dataclasses.replace(fit.spec, refine=True, optimizer=None)
        fit = METHODS[spec.method].refit_fn(x, y, inputs, fit.full_coef, None, spec)
    return fit, x, y, cluster  # type: ignore[return-value]

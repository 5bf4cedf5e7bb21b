"""The bootstrap, which refits every draw."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsim.core import tuning
from jaxsim.core.arrays import (
    check_choice,
    check_count,
    check_key,
    full_precision,
    standard_deviation,
)
from jaxsim.core.clusters import unit_numbers
from jaxsim.core.devices import Work, map_members, map_traced
from jaxsim.core.programs import program
from jaxsim.core.records import record
from jaxsim.core.status import Status
from jaxsim.estimators.fits import DirectFit, IndexFit
from jaxsim.estimators.pipeline import estimate
from jaxsim.inference.distributions import check_level
from jaxsim.inference.sample import fitted_clusters, fitted_sample
from jaxsim.solvers.linearised import Linearised, unshrunk

KINDS = ("pairs", "cluster", "wild")
MAX_DRAWS = 100_000


@record
class Bootstrap:
    """Refitted coefficients, one row a draw, with their signs aligned to the fit's.

    A draw with no estimate, such as one that misses a rare level, is NaN. It is counted in
    `failures`, and left out of the summaries.

    Example:
        >>> print(jaxsim.bootstrap(fit, x, y, draws=20).std_errors.round(2))
        [0.01 0.01 0.01]
    """

    coef: Float[Array, "draws p"]
    status: Int[Array, " draws"]

    @property
    def failures(self) -> Int[Array, ""]:
        """How many draws have no estimate."""
        return jnp.sum(self.status >= Status.NONFINITE, axis=-1)

    @property
    def std_errors(self) -> Float[Array, " p"]:
        """The draws' standard deviations."""
        return jnp.nanstd(self.coef, axis=-2, ddof=1)

    @property
    @full_precision
    def covariance(self) -> Float[Array, "p p"]:
        """The draws' covariance."""
        centred = jnp.nan_to_num(self.coef - jnp.nanmean(self.coef, axis=-2, keepdims=True))
        count = self.status.shape[-1] - self.failures
        return centred.mT @ centred / jnp.where(count > 1, count - 1, jnp.nan)[..., None, None]

    def conf_int(self, level: float = 0.95) -> Float[Array, "p 2"]:
        """Percentile intervals."""
        check_level(level)
        tails = jnp.array([1 - level, 1 + level]) / 2
        return jnp.moveaxis(jnp.nanquantile(self.coef, tails, axis=-2), 0, -1)


def bootstrap(
    fit: IndexFit,
    x: ArrayLike,
    y: ArrayLike,
    *,
    z: ArrayLike | None = None,
    draws: int = 199,
    kind: str | None = None,
    cluster: ArrayLike | None = None,
    key: Array | None = None,
    progress: bool | None = False,
) -> Bootstrap:
    """Refit resampled data from the estimate, with every option of the fit: θ̂*_1, ..., θ̂*_B.

    Outside `jit` and `vmap` it uses every core, device and process there is, as `batch` does.

    Args:
        fit, x, y, z: A fit and its data.
        draws: How many refits.
        kind: "pairs" resamples rows and "cluster" whole clusters, both as counts in the
            weights, since a copied row would predict its twin. "wild" keeps x and flips the
            signs of residuals, a cluster at a time; it is for least squares. The default is
            "cluster" if there are clusters, and otherwise "pairs".
        cluster: Labels of shape (n,), in place of the fit's own.
        key: A JAX random key. A draw depends only on it and on the draw's number.
        progress: Whether to show a bar; None for only in a terminal or a notebook.

    Returns:
        A `Bootstrap`.

    Example:
        >>> print(jaxsim.bootstrap(fit, x, y, draws=20).coef.shape)
        (20, 3)

    Source:
        Efron (1979); Wu (1986) for the wild bootstrap.
    """
    check_count("draws", draws, 2, MAX_DRAWS)
    check_key(key)
    if kind is not None:
        check_choice("kind", kind, KINDS)
    if kind == "pairs" and cluster is not None:
        raise ValueError("The pairs bootstrap takes rows as independent: drop `cluster`.")
    if kind == "wild" and isinstance(fit, DirectFit):
        raise ValueError(
            "The wild bootstrap holds x still, and so misses part of a direct estimator's error. "
            "Use kind='pairs' or 'cluster'."
        )
    if kind == "wild" and (
        not fit.solution.loss.is_quadratic or fit.response_bandwidth is not None
    ):
        raise ValueError(
            "The wild bootstrap is for least squares: flipped residuals would leave this "
            "response's range or change its shape. Use kind='pairs' or 'cluster'."
        )
    labels = None if kind == "pairs" else fitted_clusters(fit, cluster)
    if kind == "cluster" and labels is None:
        raise ValueError("The cluster bootstrap needs `cluster`, here or in the fit.")
    key = jax.random.key(0) if key is None else key
    (x, y), numbers = fitted_sample(fit, x, y, z), np.arange(int(draws), dtype=np.int32)
    shared = (fit, x, y, labels, _wild_parts(fit, x, y) if kind == "wild" else None, key)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(shared)):
        return map_traced(Work(_refit, numbers, shared, x.shape))
    return map_members(Work(_refit, numbers, shared, x.shape), None, "Bootstrap", progress)


@program()
def _wild_parts(fit: IndexFit, x: Array, y: Array) -> tuple[Array, Array]:
    """The fitted means, and the residuals whose signs are flipped."""
    line = Linearised.of(fit.solution.problem(x, y)[0], fit.solution.optimum)
    residual = fit.solution.scaling.y_scale * line.residual
    return y - residual, residual / unshrunk(line.leverage)


@full_precision
def _refit(number: Array, shared: tuple[Any, ...]) -> Bootstrap:
    fit, x, y, units, wild, key = shared
    inputs, scaling, n = fit.solution.inputs, fit.solution.scaling, y.size
    weights = jnp.ones_like(y) if inputs.weights is None else inputs.weights
    units = unit_numbers(weights, units)
    count = units.max() + 1
    spec = dataclasses.replace(fit.spec, tolerance=fit.spec.tolerance or tuning.LOOSE)
    key = jax.random.fold_in(key, number)
    if wild is not None:
        y = wild[0] + wild[1] * jax.random.rademacher(key, (n,), y.dtype)[units]
    else:
        picks = jax.random.randint(key, (n,), 0, count, jnp.int32)
        counts = jnp.zeros_like(y).at[picks].add(jnp.arange(n) < count)
        inputs = inputs._replace(weights=weights * counts[units])
    refit = estimate(x, y, inputs, fit.full_coef, None, spec)
    coef = refit.flat_coef
    if fit.spec.chart in ("sphere", "standard"):
        z, _, w = scaling.sample(x, y, fit.solution.inputs.weights)
        turned = scaling.direction(refit.full_coef)
        size = jnp.sign(turned @ fit.solution.optimum.direction[: turned.size])
        if fit.spec.chart == "standard":  # Which is the sample's, as in the covariance.
            size *= standard_deviation(z @ turned, w)
        coef = coef.at[: refit.coef.size].divide(size)
    status = jnp.where(count > 1, refit.status, Status.BAD_CLUSTER)
    return Bootstrap(coef=jnp.where(count > 1, coef, jnp.nan), status=status)

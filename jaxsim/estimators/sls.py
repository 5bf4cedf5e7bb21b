"""Semiparametric least squares (Ichimura 1993) and its like for other families."""

from collections.abc import Callable
from typing import Unpack

from jaxtyping import Array, ArrayLike

from jaxsim import families
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.options import Options, configure
from jaxsim.estimators.pipeline import estimate
from jaxsim.estimators.signatures import takes_options
from jaxsim.families import Family


@takes_options
def sls(x: ArrayLike, y: ArrayLike, **options: Unpack[Options]) -> IndexFit:
    """Fit E[y | x] = g(θ'x), with g unknown, by least squares.

    Pure: works under `jit`, `vmap` and `grad`, and reports trouble in `.status`.

    Args:
        x: Shape (n, p), with no intercept.
        y: Shape (n,).
        **options: Unpack[Options] of those below.

    Keyword Args:
        weights: Shape (n,), not negative. A row of weight 0 is absent, whatever it holds.
        cluster: Shape (n,): labels of groups whose rows may depend on each other. Whole
            clusters are then left out, and standard errors are clustered.
        trim: The share of rows to trim where a pilot fit's index is sparsest, or booleans
            that are True for the rows to trim.
        kernel: "matern", "gaussian" or "epanechnikov": for the criterion and `predict`.
        degree: 0 for Nadaraya-Watson, 1 for local linear: for the criterion and `predict`.
        relative_bandwidth: Fix the bandwidth at this multiple of the index's standard
            deviation, instead of choosing it by cross-validation.
        chart: How θ is scaled: "sphere" (the default), "first" or "standard".
        refine: If False, return the joint minimiser of the criterion over (θ, h), found
            with optax. That estimate chases the criterion's noise. If True, return the
            more accurate θ that minimises the loss with a penalised spline for g, and the
            bandwidth that minimises the criterion at that θ.
        index_fn: `index_fn(params, x)` in place of x @ θ: any JAX function that maps each
            row of x, shape (m, p), to a number. It needs `start`.
        start: Search from here only, instead of globally: θ, a fit, the name of a direct
            estimator such as "sir", or the pytree `params`.
        optimizer: An optax transformation for the joint minimisation, in place of L-BFGS.
            It sees parameters in standard errors. With `refine`, its result is refined.
        max_steps: The most steps for each optimiser that runs on all rows.
        tolerance: Stop once a step is shorter than this many standard errors. By default
            10⁻⁵ on up to 5,000 rows in float64, where steps are cheap, and otherwise 0.003.
        key: A JAX random key for the starts tried when cheap ones explain little.
    """
    return estimate(*configure("sls", x, y, families.gaussian, options))


@takes_options
def m_estimate(
    x: ArrayLike, y: ArrayLike, *, family: Family | str = "gaussian", **options: Unpack[Options]
) -> IndexFit:
    """Fit E[y | x] = g(θ'x) by a family's pseudo-likelihood; the options are those of `sls`.

    `family` is "gaussian", "bernoulli", "poisson", "gamma", "inverse_gaussian",
    "negative_binomial" or a `jaxsim.families.Family`. Only the mean has to be right.
    """
    return estimate(*configure("m_estimate", x, y, families.as_family(family), options))


@takes_options
def klein_spady(x: ArrayLike, y: ArrayLike, **options: Unpack[Options]) -> IndexFit:
    """Fit P(y = 1 | x) = g(θ'x) by the Bernoulli likelihood; the options are those of `sls`."""
    return estimate(*configure("klein_spady", x, y, families.bernoulli, options))


@takes_options
def efficient_sls(
    x: ArrayLike,
    y: ArrayLike,
    *,
    variance_fn: Callable[[Array], Array] | None = None,
    **options: Unpack[Options],
) -> IndexFit:
    """Fit by `sls`, then again with each row weighted by one over its noise's variance.

    `variance_fn(mean)` gives that variance, up to a constant, from the first fit's mean. By
    default it is estimated, as a product of smooth functions of the index and of each
    covariate. For variances known row by row, give `sls` their inverses as `weights`.
    """
    if variance_fn is not None and not callable(variance_fn):
        raise TypeError(
            "`variance_fn` must be a function of the mean, as lambda mean: mean**2. "
            "For variances known row by row, pass weights=1/variance to `sls`."
        )
    return estimate(
        *configure("efficient_sls", x, y, families.gaussian, options, variance_fn=variance_fn)
    )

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

    Minimises Σ w_i·(y_i - g(θ'x_i))² + λ·∫g″(u)² du over θ and a cubic spline g, with λ from REML:
    this is `spline_criterion`. Pure: it works under `jit`, `vmap` and `grad`, and reports trouble
    in `.status`.

    Args:
        x: Shape (n, p), with no intercept.
        y: Shape (n,).
        **options: Any of those below. None leaves a default.

    Keyword Args:
        weights: Shape (n,), not negative. A row of weight 0 is absent, whatever it holds.
        cluster: Shape (n,): labels of groups whose rows may depend on each other. Whole clusters
            are then left out, and standard errors are clustered.
        trim: The share of rows to trim where a pilot fit's index is sparsest, or booleans that are
            True for the rows to trim.
        chart: How θ is scaled: "sphere" (the default), "first" or "standard".
        drop_collinear: Give the coefficient 0 to a column that is constant, or a combination of
            earlier ones, instead of failing.
        keep_outliers: Count every row in full. By default a row fades out if a covariate holds one
            of a few isolated values, such as a code of -999.
        kernel: "matern", "gaussian" or "epanechnikov". Naming it makes the link a kernel smoother.
        degree: 0 for Nadaraya-Watson, 1 for local linear. Naming it does so too.
        relative_bandwidth: Fix the smoothing, as a bandwidth over the index's standard deviation.
        refine: If False, minimise `sls_criterion` over θ and the bandwidth, with optax. The link is
            then a kernel smoother, and θ less accurate. The default is True unless there is an
            `optimizer`.
        index_fn: `index_fn(params, x)` in place of x @ θ: any JAX function that maps each row of x,
            shape (m, p), to a number. It needs `start`.
        start: Search from here only, instead of globally: θ, a fit, the name of a direct estimator
            such as "sir", or the pytree `params`.
        optimizer: An optax transformation to solve with. Given `start`, it steps from there in θ's
            chart and the bandwidth's logarithm; otherwise from the default estimate, in standard
            errors.
        start_bandwidth: Where `optimizer` starts, in the units of x @ start.
        history: Keep the optimiser's path in `.history`.
        max_steps: The most steps for each solver that runs on all rows; by default 1,000.
        tolerance: Stop at a step of this many standard errors. By default 10⁻⁵ on up to 5,000 rows
            (0.003 in float32), and 0.03 on more. That last step is still taken.
        key: A JAX random key for the starts that are tried when cheap ones explain little.

    Returns:
        An `IndexFit`.

    Example:
        >>> print(jaxsim.sls(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Ichimura (1993); Geenens and Delecroix (2005), section 4.1.1. The spline follows Yu and
        Ruppert (2002).
    """
    return estimate(*configure("sls", x, y, families.gaussian, options))


@takes_options
def m_estimate(
    x: ArrayLike, y: ArrayLike, *, family: Family | str = "gaussian", **options: Unpack[Options]
) -> IndexFit:
    """Fit E[y | x] = g(θ'x) by a family's pseudo-likelihood. Only the mean has to be right.

    Minimises Σ w_i·loss(y_i, G(η(θ'x_i))) + λ·∫η″², for the family's loss and inverse link G.

    Args:
        x, y, **options: As for `sls`.
        family: "gaussian", "bernoulli", "poisson", "gamma", "inverse_gaussian", "negative_binomial"
            or a `jaxsim.families.Family`.

    Returns:
        An `IndexFit`.

    Example:
        >>> print(jaxsim.m_estimate(x, y**2, family="gamma").coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Geenens and Delecroix (2005), section 4.1.
    """
    return estimate(*configure("m_estimate", x, y, families.as_family(family), options))


@takes_options
def klein_spady(x: ArrayLike, y: ArrayLike, **options: Unpack[Options]) -> IndexFit:
    """Fit P(y = 1 | x) = g(θ'x) by the Bernoulli likelihood.

    Minimises -Σ w_i·(y_i·log g(θ'x_i) + (1 - y_i)·log(1 - g(θ'x_i))), with a penalty on the bends
    of logit g.

    Args:
        x, y, **options: As for `sls`. y runs from 0 to 1.

    Returns:
        An `IndexFit`.

    Example:
        >>> print(jaxsim.klein_spady(x, y > 1).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Klein and Spady (1993); Geenens and Delecroix (2005), section 4.1.2.
    """
    return estimate(*configure("klein_spady", x, y, families.bernoulli, options))


@takes_options
def efficient_sls(
    x: ArrayLike,
    y: ArrayLike,
    *,
    variance_fn: Callable[[Array], Array] | None = None,
    **options: Unpack[Options],
) -> IndexFit:
    """Fit by `sls`, then minimise Σ (y_i - g(θ'x_i))²/σ²(x_i) with the variances that it suggests.

    For variances known row by row, give `sls` their inverses as `weights`.

    Args:
        x, y, **options: As for `sls`.
        variance_fn: σ², up to a constant, as a function of the first fit's mean. By default it is
            estimated, as a product of smooth functions of the index and of each covariate.

    Returns:
        An `IndexFit`.

    Example:
        >>> print(jaxsim.efficient_sls(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Ichimura (1993); Geenens and Delecroix (2005), section 4.1.1.
    """
    if variance_fn is not None and not callable(variance_fn):
        raise TypeError(
            "`variance_fn` must be a function of the mean, as lambda mean: mean**2. "
            "For variances known row by row, pass weights=1/variance to `sls`."
        )
    return estimate(
        *configure("efficient_sls", x, y, families.gaussian, options, variance_fn=variance_fn)
    )

"""Li's (1991, 1992) tests of how many indices there are, and Cook and Yin's (2001) permutations."""

import dataclasses
from typing import Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float

from jaxsim import families
from jaxsim.core import tuning
from jaxsim.core.algebra import gram
from jaxsim.core.arrays import check_choice, check_count
from jaxsim.core.clusters import unit_numbers
from jaxsim.core.moments import mean_and_covariance
from jaxsim.core.programs import program
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data
from jaxsim.estimators.direct.fitting import direct_data
from jaxsim.estimators.direct.phd import Hessian
from jaxsim.estimators.direct.sir import Sliced
from jaxsim.estimators.signatures import takes_options
from jaxsim.inference.distributions import chi_square_tail
from jaxsim.inference.specification.arguments import TestOptions, configure
from jaxsim.inference.specification.calibration import (
    ModelTest,
    conclude,
    drawn_p_value,
    random_signs,
)
from jaxsim.inference.specification.null import orthonormal
from jaxsim.model.setup import set_up
from jaxsim.model.spec import Inputs, Spec
from jaxsim.smoothers.slices import membership

_SHUFFLES = 8


@takes_options
def dimension_test(
    x: ArrayLike,
    y: ArrayLike,
    *,
    dimension: int = 1,
    kind: str | None = None,
    slices: int | None = None,
    residual: bool | None = None,
    permute: bool = False,
    **options: Unpack[TestOptions],
) -> ModelTest:
    """Test that y depends on x through no more than `dimension` indices.

    The statistic is n·Σλ for "sir" and n·Σλ²/2s² for "phd", over the eigenvalues after the first
    `dimension`. Each sees only the directions that its estimator does, and SIR counts a direction
    along which only the variance moves. With clusters or unequal weights neither χ² nor
    permutations hold, and the p-value is from a wild bootstrap whatever `permute` is.

    Args:
        x, y: As for `sir`.
        dimension: From 0 to p - 1.
        kind: "sir" or "phd"; by default that of any `fit` by one of them, and otherwise "sir".
        slices, residual: As for `sir` and `phd`.
        permute: If False the p-value is from χ², which needs normal x. If True it is from `draws`
            permutations, which need the other directions to be independent of the indices.
        **options: As for `stute_zhu_test`.

    Returns:
        A `ModelTest`. Its status is `NOT_NORMAL` if x clearly is not,
        and pHd's p-value is then NaN.

    Example:
        >>> bool(jaxsim.dimension_test(x, y, dimension=0).p_value < 0.05)
        True

    Source:
        Li (1991, 1992); Cook and Yin (2001) for the permutations.
    """
    check_choice("permute", permute, (True, False))
    x, y, fit, weights, cluster, key, draws, _ = configure(x, y, **options)
    if options.get("draws") and not permute and weights is None and cluster is None:
        raise ValueError("`draws` counts permutations: give permute=True with it.")
    check_count("dimension", dimension, 0, x.shape[1] - 1)
    estimator = _estimator(None if fit is None else fit.spec.direct, kind, slices, residual)
    estimator = dataclasses.replace(estimator, directions=x.shape[1])
    inputs = Inputs(families.gaussian, weights, cluster)
    return _test(x, y, inputs, key, int(dimension), estimator, draws, bool(permute))


def _estimator(fitted: Any, name: str | None, slices: int | None, residual: bool | None) -> Any:
    name = name or ("phd" if isinstance(fitted, Hessian) else "sir")
    check_choice("kind", name, ("sir", "phd"))
    if (residual if name == "sir" else slices) is not None:
        raise ValueError("`slices` is for kind 'sir', and `residual` for 'phd'.")
    if name == "sir":
        slices = getattr(fitted, "slices", 10) if slices is None else slices
        check_count("slices", slices, 2, tuning.MAX_SLICES)
        return Sliced(1, int(slices))
    residual = getattr(fitted, "residual", True) if residual is None else residual
    check_choice("residual", residual, (True, False))
    return Hessian(1, bool(residual))


class _Spectrum(NamedTuple):
    """A method's directions on a sample, and which of them the hypothesis calls noise."""

    estimator: Any
    data: Data
    tuned: Any
    turned: Float[Array, "n p"]  # The covariates along the directions: centred and white.
    is_left: Bool[Array, " p"]

    def statistic(self, z: Array) -> Array:
        """With these in place of the covariates."""
        moved = self.data._replace(sample=self.data.sample._replace(z=z))
        values = self.estimator.solve(moved, self.tuned).fields["eigenvalues"] * self.is_left
        if isinstance(self.estimator, Sliced):
            return moved.n * values.sum()
        variance = _variance(moved.sample, self.estimator.residual) * moved.scaling.y_scale**2
        return moved.n * jnp.sum(values**2) / (2 * variance)

    def df(self) -> Array:
        """That of the statistic's χ²."""
        left = self.is_left.sum(dtype=jnp.int32)
        if not isinstance(self.estimator, Sliced):
            return left * (left + 1) // 2
        slices = jnp.sum(self.data.sample.weights @ self._slices() > 0, dtype=jnp.int32)
        return left * (slices - (self.is_left.size - left) - 1)

    def permuted(self, key: Array, draws: int) -> Float[Array, " draws"]:
        """The statistic, with the remaining directions' rows in random orders."""
        w, (first, second) = self.data.sample.weights, jax.random.split(key)
        count, place = jnp.sum(w > 0, dtype=jnp.int32), unit_numbers(w, None)
        bits = jax.random.bits(first, (w.size, _SHUFFLES), jnp.uint32)[place].T >> 1
        shuffles = jnp.argsort(jnp.where(w > 0, bits, jnp.uint32(2**31)), dtype=jnp.int32)

        def one(draw: tuple[Array, Array]) -> Array:
            # A shuffle turned by a random amount is a random permutation, and needs no sort.
            rows = shuffles[draw[0] % _SHUFFLES, (place + draw[1]) % count]
            return self.statistic(jnp.where(self.is_left, self.turned[rows], self.turned))

        shifts = jax.random.randint(second, (draws,), 0, count, jnp.int32)
        return lax.map(one, (jnp.arange(draws), shifts))

    def flipped(self, key: Array, draws: int, cluster: Array | None) -> Float[Array, " draws"]:
        """To first order the statistic is ‖Σ w·a·b'‖²; this is that, with random signs."""
        (z, y, w), rest, n = self.data.sample, self.turned * self.is_left, self.data.n
        if isinstance(self.estimator, Sliced):
            shares = w @ self._slices() / n
            own = (self._slices() - shares) * jnp.where(shares > 0, shares, jnp.inf) ** -0.5
            used = orthonormal((own.T * w) @ (self.turned - rest), jnp.ones_like(shares))
            own -= own @ used @ used.T

            def form(signs: Array) -> Array:
                return jnp.sum(((own.T * (w * signs)) @ rest) ** 2) / n
        else:
            line = orthonormal(jnp.column_stack([jnp.ones_like(w), z * self.estimator.residual]), w)
            weighted = w * (y - line @ ((w * y) @ line))
            scale = 2 * n * _variance(self.data.sample, self.estimator.residual)

            def form(signs: Array) -> Array:
                errors = weighted * signs
                return jnp.sum(gram(rest, errors - w * (line @ (errors @ line))) ** 2) / scale

        units = unit_numbers(w, cluster)
        return lax.map(
            lambda key: form(random_signs(key, w.size, 1)[units, 0]), jax.random.split(key, draws)
        )

    def _slices(self) -> Float[Array, "n slices"]:
        return membership(self.data.y, self.tuned)


@program(5, 6, 7)
def _test(
    x: Array,
    y: Array,
    inputs: Inputs,
    key: Array,
    dimension: Any,
    estimator: Any,
    draws: int,
    permute: bool,
) -> ModelTest:
    data = direct_data(setup := set_up(x, y, inputs, Spec(method="dimension_test")))
    (z, _, w), tuned = data.sample, estimator.tune(data)
    turned = (z - w @ z / w.sum()) @ estimator.solve(data, tuned).directions.T
    spectrum = _Spectrum(estimator, data, tuned, turned, jnp.arange(x.shape[1]) >= dimension)
    observed, df, given = spectrum.statistic(z), spectrum.df(), inputs.weights

    def plain() -> Array:
        if permute:
            return drawn_p_value(jnp.append(observed, spectrum.permuted(key, draws)))
        return chi_square_tail(observed, df.astype(z.dtype))

    def wild() -> Array:
        return drawn_p_value(jnp.append(observed, spectrum.flipped(key, draws, setup.cluster)))

    if setup.cluster is not None or given is None:
        p_value = plain() if setup.cluster is None else wild()
    else:
        p_value = lax.cond(jnp.all((given == 0) | (given == given.max())), plain, wild)
    status = jnp.where((setup.status == 0) & (df < 1), Status.UNTESTABLE, setup.status)
    is_unfit = (status == 0) & estimator.lacks_design(data)
    test = conclude(observed, p_value, jnp.where(is_unfit, Status.NOT_NORMAL, status), df)
    is_void = is_unfit & isinstance(estimator, Hessian)
    return dataclasses.replace(test, p_value=jnp.where(is_void, jnp.nan, test.p_value))


def _variance(sample: Sample, is_residual: bool) -> Float[Array, ""]:
    """Of the response or its least-squares residual, with divisor n - 1."""
    z, y, w = sample
    covariance = mean_and_covariance(z, w, y)[1]
    variance = jnp.linalg.cholesky(covariance)[-1, -1] ** 2 if is_residual else covariance[-1, -1]
    return variance * w.sum() / (w.sum() - 1)

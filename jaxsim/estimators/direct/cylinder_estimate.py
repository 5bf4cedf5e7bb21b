"""The direction at which cylinders differ least: footnote 7 of Geenens and Delecroix's survey."""

import dataclasses
from typing import ClassVar, NamedTuple, Unpack

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jaxsim.core import tuning
from jaxsim.core.algebra import unit
from jaxsim.core.arrays import standard_deviation
from jaxsim.core.derivatives import as_root
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.direct.base import Data, DirectEstimator, Estimate
from jaxsim.estimators.direct.fitting import run
from jaxsim.estimators.fits import DirectFit
from jaxsim.estimators.options import DirectOptions
from jaxsim.estimators.signatures import takes_options
from jaxsim.estimators.sls import sls
from jaxsim.model.spec import Spec
from jaxsim.smoothers.multivariate.cylinders import Slabs, slab_centres
from jaxsim.smoothers.spline import Basis, Moments, SplineFit
from jaxsim.solvers.minimize import minimize

_DOUBTS = (Status.NO_SIGNAL, Status.NO_OVERLAP, Status.STARTS_DISAGREE)


@takes_options
def cylinder_estimate(x: ArrayLike, y: ArrayLike, **options: Unpack[DirectOptions]) -> DirectFit:
    """Minimise the statistic T(θ) of `cylinder_test`, from `sls`. Time is quadratic in n.

    The link's smoothing and the slabs' centres stay as they are at that start.

    Args:
        x, y, **options: As for `sir`.

    Returns:
        A `DirectFit`.

    Example:
        >>> print(jaxsim.cylinder_estimate(x, y).coef.round(1))
        [ 0.8 -0.5  0.3]

    Source:
        Geenens and Delecroix (2005), footnote 7, suggest the idea. The construction is this
        package's.
    """
    return run("cylinder_estimate", Cylinders(), x, y, options=options)


class _Held(NamedTuple):
    basis: Basis
    penalty: Float[Array, ""]
    centres: Float[Array, " c"]


class _Found(NamedTuple):
    direction: Float[Array, " p"]
    held: _Held
    status: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Cylinders(DirectEstimator):
    """The steps of `cylinder_estimate`."""

    max_rows: ClassVar[float] = 2**15

    def tune(self, data: Data) -> _Found:
        (z, _, w), sample = data.sample, data.sample
        pilot = sls(data.x, data.y, weights=w)
        start, solution = unit(data.scaling.direction(pilot.coef)), pilot.solution
        basis, index = Basis.on(pilot.knots), _index(start, sample)
        held = _Held(basis, solution.optimum.penalty, slab_centres(index, w))
        residual, slope = _link(index, sample, held)
        variance = w @ residual**2 / w.sum() + jnp.finfo(w.dtype).eps
        error = jnp.minimum(jnp.sqrt(variance / (w @ slope**2)), 0.2)  # Of the start, about.

        def moved(step: Array) -> Array:
            return unit(start + error * (step - start * (start @ step)))

        def objective(step: Array) -> Array:
            return _difference(moved(step), sample, held) * w.sum() / variance

        tolerance = jnp.maximum(1e-9, 1e3 * jnp.finfo(z.dtype).eps)
        step, _, converged, _ = minimize(
            objective, 0 * start, Spec(method="", max_steps=tuning.MOST_ITERATIONS), tolerance
        )
        status = jnp.where(converged | (pilot.status > 0), pilot.status, Status.NOT_CONVERGED)
        return _Found(moved(step), held, status)

    def solve(self, data: Data, found: _Found) -> Estimate:
        direction = as_root(_equations, True, found.direction, (data.sample, found.held))
        faults = {code: found.status == code for code in (*_DOUBTS, Status.NOT_CONVERGED)}
        return Estimate(direction[None], faults, {})


def _index(direction: Array, sample: Sample) -> Array:
    index = sample.z @ direction
    index -= jnp.average(index, weights=sample.weights)
    return index / standard_deviation(index, sample.weights)


def _link(index: Array, sample: Sample, held: _Held) -> tuple[Array, Array]:
    """The residuals and the link's slopes."""
    moments = Moments.of(held.basis, held.basis.place(index), sample.y, sample.weights)
    cubics = held.basis.cubics @ SplineFit.of(held.basis, moments, held.penalty).coef
    place = held.basis.place(index)
    return sample.y - place.evaluate(cubics), place.evaluate(cubics, 1)


def _difference(direction: Array, sample: Sample, held: _Held) -> Array:
    """-Σ_c Σ_ij a_ci·a_cj·‖v_i - v_j‖/n², for residuals a centred in each slab c."""
    index, w = _index(direction, sample), sample.weights
    residual, slabs = _link(index, sample, held)[0], Slabs.of(sample.z, index, w, held.centres)
    centred = slabs.kernel * w[:, None] * (residual[:, None] - residual @ slabs.shares(w))
    return -jnp.sum(centred * slabs.distance_sums(centred)) / w.sum() ** 2


def _equations(direction: Array, data: tuple[Sample, _Held]) -> Array:
    """The objective ignores a direction's length, so its gradient lies along the sphere."""
    return jax.grad(_difference)(direction, *data) + direction - unit(direction)

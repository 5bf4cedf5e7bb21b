"""Each row's influence on an index that solves Σ w·e·q = 0."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core.clusters import cluster_sums
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Errors, IndexFit, Influence, PartialFit
from jaxsim.estimators.scale import standard_chart
from jaxsim.model.expansion import Curvature, Profile, profile
from jaxsim.model.index import GeneralIndex
from jaxsim.model.partial_index import PartialIndex
from jaxsim.model.setup import Resumed, resume
from jaxsim.smoothers.spline import Place, locate, solve_link

# Noise in ĝ' overstates M, so the pilot link is smoothed more than the fit's.
_PILOT_PENALTY = 2.5
_MOST_LEVERAGE = 0.9


class Linearised(NamedTuple):
    """Weighted least squares for a spline link, which is what any fit is near its solution."""

    working: Sample
    at: Profile
    place: Place
    residual: Float[Array, " n"]
    leverage: Float[Array, " n"]  # On the link.

    def dispersion(self, resumed: Resumed, leverage: Array) -> Array:
        """Pearson's, weighted by information so that one surprising row does not decide it."""
        w = self.working.weights
        information = w / jnp.where(w > 0, resumed.sample.weights, 1)
        return (information * w) @ self.residual**2 / (information @ unshrunk(leverage))


def unshrunk(leverage: Array) -> Array:
    """What is left of a row's error in its residual."""
    return 1 - jnp.minimum(leverage, _MOST_LEVERAGE)


def as_modelled(pulled: Array, weights: Array, dispersion: Array) -> Array:
    """Give weighted residuals the size that the model expects of them."""
    return jnp.copysign(jnp.sqrt(dispersion * weights + 1e-30), pulled) * (weights > 0)


def linearise(fit: IndexFit, resumed: Resumed, penalty: Array) -> Linearised:
    """Refit the link, with this penalty."""
    working, _, model, direction = resumed
    place = locate(model.basis, model.indexer.values(working, direction))
    if fit.solution.link is not None:
        working = model.working(working, model.spline(working, direction, fit.solution.link), 0)[0]
    link_fn = partial(solve_link, model.basis, penalty=penalty)
    at = profile(resumed.sample, working, model, direction, link_fn)
    leverage = working.weights * place.quadratic(at.link.root.T @ at.link.root)
    residual = model.net(working, direction).y - place.evaluate(at.link.coef)
    return Linearised(working, at, place, residual, leverage)


def index_slopes(resumed: Resumed, line: Linearised) -> Float[Array, "n d"]:
    """The derivative of each row's fit in the direction, with the link held still."""
    sample, _, model, direction = resumed
    slope = line.place.evaluate(line.at.link.coef, 1)
    slopes = slope[:, None] * model.indexer.jacobian(sample, direction)
    return jnp.hstack([slopes, sample.z]) if isinstance(model.indexer, PartialIndex) else slopes


def mean_influence(fit: IndexFit, x: Array, y: Array, errors: Errors) -> Influence:
    """ψ_i = M⁻¹·q_i·e_i, for least squares or a family.

    With D_i = ĝ'(u_i)·x_i along the free directions and S the link's smoother, q = w·(D - SD)
    allows for estimating g, which centres x on the index; M = Σ q_i·D_i'; and e_i is the
    residual with row i left out of both g and θ.
    """
    resumed = resume(fit, x, y)
    penalty = _PILOT_PENALTY * fit.solution.penalty
    (_, _, w), at, place, residual, leverage = line = linearise(fit, resumed, penalty)
    root, identified = free_root(at.curvature, fit, resumed)
    scores = (index_slopes(resumed, line) + place.evaluate(at.link_shift)) @ root.T
    dispersion = line.dispersion(resumed, leverage + w * jnp.sum(scores**2, axis=1))
    equation = Equation(scores, w, w * residual, leverage, dispersion, root, identified)
    return equation.influence(fit, resumed, errors)


class Equation(NamedTuple):
    """An estimating equation, in coordinates where its slope Σ w·q·q' is the identity."""

    scores: Float[Array, "n p"]  # q.
    weights: Float[Array, " n"]
    pulled: Float[Array, " n"]  # w·e.
    leverage: Float[Array, " n"]  # On the functions that are estimated beside θ.
    dispersion: Float[Array, ""]
    root: Float[Array, "p p"]  # Row vectors in these coordinates, times this, are directions.
    identified: Array

    def influence(self, fit: IndexFit, resumed: Resumed, errors: Errors) -> Influence:
        """Solve it for each row, and report in the standard chart."""
        w, population, cluster = self.weights, resumed.population, errors.cluster
        pull = w * jnp.sum(self.scores**2, axis=1)
        # A row that decides a coefficient nearly alone, as in a rare level, hides its own error.
        variance = jnp.sum(self.pulled**2 / jnp.where(w > 0, population, 1)) / w.sum()
        least = pull * jnp.sqrt(variance * w * population + 1e-30)
        size = jnp.maximum(jnp.abs(self.pulled) / unshrunk(self.leverage + pull), least)
        pulled = jnp.copysign(size, self.pulled)
        pulled = as_modelled(pulled, w, self.dispersion) if errors.is_model else pulled
        rows = sums = self.scores * pulled[:, None]
        if cluster is not None:
            # A row's residual has also been shrunk by the pull of the rest of its cluster.
            sums = cluster_sums(rows, cluster)
            shrunk = self.weights * jnp.sum(self.scores * (sums[cluster] - rows), axis=1)
            rows += self.scores * shrunk[:, None]
        coef, jacobian = _standard_chart(fit, resumed)
        mapping = self.root @ jacobian.T
        if isinstance(fit, PartialFit):
            return Influence(
                coef, rows @ mapping, self.identified, fit.linear_size, rows @ self.root
            )
        if not fit.spec.refine:
            # The criterion's minimiser scatters about this root, which adds to its variance.
            distance = jnp.sum((self.pulled @ self.scores) ** 2) / jnp.sum(sums**2)
            mapping *= jnp.sqrt(1 + jnp.nan_to_num(distance, posinf=0))
        return Influence(coef, rows @ mapping, self.identified)


def free_root(curvature: Curvature, fit: IndexFit, resumed: Resumed) -> tuple[Array, Array]:
    """R with R'R = M⁻¹ along the directions the data decide, and which coefficients those fix."""
    sample, _, model, direction = resumed
    if not isinstance(model.indexer, GeneralIndex):
        root = curvature.root()
        identified = jnp.ones(direction.size, bool)
        if isinstance(fit, PartialFit):  # A column alone in the index is fixed by the chart.
            is_free = fit.support.at[0].set(fit.support[0] & (fit.support[0].sum() > 1))
            identified = is_free.ravel()[fit.entries]
        return root - root @ curvature.across, identified
    tiny = jnp.finfo(direction.dtype).eps ** 0.6
    values, vectors = jnp.linalg.eigh(curvature.matrix)
    values += fit.solution.ridge
    is_null = values < tiny * values.max()
    root = (vectors * jnp.where(is_null, 0, jnp.where(is_null, 1, values) ** -0.5)).T
    null = (vectors * is_null) @ vectors.T
    # If the parameters can rescale the index, hold its sd still, as the standard chart does.
    index, weights = model.indexer.values(sample, direction), sample.weights
    growth = (weights * index) @ model.indexer.gradients(sample, direction) / weights.sum()
    stretch = null @ growth
    stretch *= (stretch @ stretch > 1e3 * tiny) / jnp.maximum(stretch @ stretch, tiny)
    root -= jnp.outer(root @ growth, stretch)
    is_fixed = jnp.diag(null) - stretch * (null @ growth) < 1e3 * tiny
    return root, is_fixed & (fit.solution.ridge == 0)


def _standard_chart(fit: IndexFit, resumed: Resumed) -> tuple[Array, Array]:
    """The coefficients, flat, and their derivative in the direction."""
    (z, _, _), w, model, direction = resumed
    if isinstance(model.indexer, GeneralIndex):
        return fit.flat_coef, jnp.diag(model.indexer.pace)
    if isinstance(fit, PartialFit) and isinstance(index := model.indexer, PartialIndex):
        gain = model.gain(fit.solution.scaling)
        coef, jacobian = standard_chart(
            z, w, index.readers[0] / index.sd[:, None], index.head(direction)
        )

        def linear_coef(direction: Array) -> Array:
            return gain * index.coefficients(direction)[1]

        jacobian = jnp.vstack(
            [jnp.hstack([jacobian, 0 * jacobian]), jax.jacfwd(linear_coef)(direction)]
        )
        return jnp.append(coef, linear_coef(direction))[fit.entries], jacobian[fit.entries]
    return standard_chart(z, w, fit.solution.scaling.whitener, direction)

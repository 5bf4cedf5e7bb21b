"""A spline link of an index, under least squares or a family."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Scaling
from jaxsim.model.index import Index, LinearIndex
from jaxsim.model.loss import Likelihood
from jaxsim.model.partial_index import PartialIndex
from jaxsim.smoothers.spline import Basis, locate

LINK_SPLINES = 48


class Residuals(NamedTuple):
    """How well a link fits."""

    rss: Float[Array, ""]  # For a family, the deviance.
    variance: Float[Array, ""]  # For a family, the dispersion; 1 with no link at all.
    kurtosis: Float[Array, ""]

    @classmethod
    def of(cls, squares: Array, fourth: Array, weights: Array) -> "Residuals":
        """From Σ w·e² and Σ (w·e²)²."""
        variance = squares / weights.sum()
        return cls(squares, variance, fourth / (weights @ weights * variance**2 + 1e-30))


class Model(NamedTuple):
    """What is fitted. With a likelihood, the sample's y is in its own units."""

    basis: Basis
    indexer: Index = LinearIndex()
    likelihood: Likelihood | None = None

    def mean(self, f: Array) -> Array:
        """The mean, in the units of the sample's y, at this value of the spline."""
        return f if self.likelihood is None else self.likelihood.mean(f)

    def gain(self, scaling: Scaling) -> Array:
        """One unit of the spline, in those of the response or of its family's link."""
        return scaling.y_scale if self.likelihood is None else self.likelihood.gain

    def response(self, f: Array, scaling: Scaling) -> Array:
        """`mean`, in the user's units."""
        return scaling.y_centre + scaling.y_scale * f if self.likelihood is None else self.mean(f)

    def spline(self, sample: Sample, direction: Array, coef: Array) -> Float[Array, " n"]:
        """The spline at each row, plus any linear part."""
        link = locate(self.basis, self.indexer.values(sample, direction)).evaluate(coef)
        return link + self.indexer.offset(sample, direction)

    def net(self, sample: Sample, direction: Array) -> Sample:
        """The sample with any linear part taken from its y."""
        return sample._replace(y=sample.y - self.indexer.offset(sample, direction))

    def working(self, sample: Sample, f: Array, least: Array | float) -> tuple[Sample, Residuals]:
        """The least-squares problem that the likelihood is near f, and the fit of f.

        `least` is the saturated loss, from which the deviance is measured.
        """
        assert self.likelihood is not None
        z, y, w = sample
        rows = self.likelihood.scoring(y, f)
        squares, weights = rows.score**2, w * rows.information
        total = Residuals.of(w @ squares, w**2 @ squares**2, w)
        if isinstance(self.indexer, PartialIndex):  # A linear part spreads the rows' variances.
            spread = weights @ weights / (w @ w) * (w.sum() / weights.sum()) ** 2
            total = total._replace(kurtosis=total.kurtosis / spread)
        # Unlike Pearson's, this dispersion is not at the mercy of one surprising row.
        fit = Residuals(w @ rows.loss - least, total.rss / weights.sum(), total.kurtosis)
        return Sample(z, rows.response, weights), fit

    def no_link(self, sample: Sample) -> tuple[Residuals, Array, Array]:
        """The fit of one mean for all, the saturated loss, and the rounding error of a loss."""
        _, y, w = sample
        count, eps = w.sum(), jnp.finfo(w.dtype).eps
        squares = jnp.where(w > 0, y - w @ y / count, 0) ** 2
        if self.likelihood is None:
            fit = Residuals.of(w @ squares, w**2 @ squares**2, w)
            return fit, 0 * count, 100 * eps**2 * count
        _, centre, _, _, unit, _ = self.likelihood
        squares *= self.likelihood.family.precision(centre) / unit
        fit = Residuals.of(w @ squares, w**2 @ squares**2, w)
        least = self.likelihood.saturated(y)
        rounding = 30 * eps * (w @ jnp.abs(least))
        # Measured from a little lower, a deviance stays positive through any rounding.
        least = w @ least - rounding
        return fit._replace(rss=w @ self.likelihood.null(y, w) - least), least, rounding

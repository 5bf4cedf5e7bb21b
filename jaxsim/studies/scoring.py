"""What one replication records: an estimate set against the truth, or a test's verdict."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jaxsim import charts
from jaxsim.core.algebra import unit
from jaxsim.core.arrays import as_vector, full_precision, is_two_valued
from jaxsim.core.clusters import outer_sum
from jaxsim.core.status import Status
from jaxsim.estimators.fits import IndexFit, PartialFit
from jaxsim.estimators.influence import CovarianceType
from jaxsim.inference.bands import link_bands
from jaxsim.inference.covariance import in_chart, standard_influence
from jaxsim.inference.distributions import critical_value
from jaxsim.inference.effects import marginal_effects
from jaxsim.studies.batches import Estimator
from jaxsim.studies.designs import Draw

# What can be measured besides the estimate, and the columns that each adds.
MEASURES = {
    "errors": (),
    "effects": ("effects_coverage",),
    "bands": ("pointwise_coverage", "simultaneous_coverage"),
}
VERDICT = ("statistic", "p_value", "rejected")
_POPULATION = 50_000


@dataclasses.dataclass(frozen=True)
class Drawer:
    """A replication's sample, from the seed's key and its number alone."""

    design: Callable[[Array, int], Any]
    n: int

    def __call__(self, number: Array, key: Array) -> Draw:
        """Draw it."""
        result = self.design(jax.random.fold_in(key, number), self.n)
        shapes = [jnp.shape(part) for part in result[:3]] if isinstance(result, tuple) else []
        if (
            len(shapes) < 3
            or shapes[:2] != [(self.n, *shapes[2]), (self.n,)]
            or len(shapes[2]) != 1
        ):
            raise ValueError(
                "A design is a function of (key, n) that returns x, y and the true coefficients, "
                f"of shapes (n, p), (n,) and (p,); with n = {self.n} it gave {shapes or result}."
            )
        x, y, coef = (jnp.asarray(part, float) for part in result[:3])
        draw = Draw(x, y, coef, *result[3:])
        if draw.linear_coef is None:
            return draw
        return draw._replace(linear_coef=as_vector("linear_coef", draw.linear_coef, coef.size))


@dataclasses.dataclass(frozen=True)
class Scorer:
    """Fit one sample and score it. It knows no design, so designs share its compilation."""

    estimator: Estimator
    chart: str
    level: float
    measures: tuple[str, ...]

    @full_precision
    def __call__(self, draw: Draw, arrays: dict[str, Any]) -> dict[str, Any]:
        """A row's numbers, and what `against_link` needs for the rest."""
        x, y, truth, cluster, linear_truth = draw
        if cluster is not None and self.estimator.takes("cluster"):
            arrays = {"cluster": cluster} | arrays
        fit, p = self.estimator({"x": x, "y": y}, arrays), truth.size
        if hasattr(fit, "p_value"):
            return self._verdict(fit)
        coef, covariance, df = self._estimate(fit, x, y)
        centred = x - x.mean(axis=0)
        sign = jnp.where((centred @ coef[:p]) @ (centred @ truth) < 0, -1, 1)
        whole_truth = truth
        if coef.size > p or linear_truth is not None:  # β follows α; what lacks one has zeros.
            whole_truth = jnp.append(truth, 0 * truth if linear_truth is None else linear_truth)
            coef, covariance = (jnp.pad(a, (0, 2 * p - len(a))) for a in (coef, covariance))
            df = jnp.pad(df, (0, 2 * p - len(df)), constant_values=1)

        def charted(chart: str) -> tuple[Array, Array]:
            def convert(coef: Array) -> Array:
                return in_chart(coef.at[:p].multiply(sign), chart, coef.size - p, x)

            jacobian = jax.jacfwd(convert)(coef)
            return convert(coef), jnp.sqrt(jnp.sum(jacobian @ covariance * jacobian, axis=1))

        (estimate, errors), (standard, standard_errors) = charted(self.chart), charted("standard")
        true, critical = (
            in_chart(whole_truth, self.chart, coef.size - p, x),
            critical_value(self.level, df),
        )
        status = jnp.asarray(getattr(fit, "status", 0), jnp.int32)
        is_lost = (status < Status.NONFINITE) & ~jnp.isfinite(estimate).all()
        status = jnp.where(is_lost, Status.NONFINITE, status)
        gap = jnp.minimum(*(jnp.linalg.norm(unit(coef[:p]) - s * unit(truth)) for s in (1, -1)))
        row = {
            "status": status,
            "angle": jnp.where(status < Status.NONFINITE, jnp.degrees(2 * jnp.arcsin(gap / 2)), 90),
            "coef": jnp.where(status < Status.NONFINITE, estimate, jnp.nan),
            "true": true,
        }
        if isinstance(fit, PartialFit) and fit.path is not None:
            row["recovered"] = jnp.all((estimate == 0) == (true == 0))
        if self._has_errors(fit):
            is_usable = status < Status.NONFINITE
            row |= {
                "std_error": errors,
                "covered": is_usable & (jnp.abs(estimate - true) <= critical * errors),
            }
            row["rejected"] = is_usable & (jnp.abs(standard) > critical * standard_errors)
            if coef.size > p:  # A zero that was not estimated has no interval.
                for name in ("std_error", "covered"):
                    row[name] = jnp.where((estimate == 0) & (true == 0), jnp.nan, row[name])
            if self.chart == "first":  # That coefficient is fixed.
                for name in ("std_error", "covered"):
                    row[name] = row[name].astype(float).at[0].set(jnp.nan)
        if coef.size > p and len(self.measures) > 1:
            raise ValueError("A study scores effects and bands only for a single index.")
        if isinstance(fit, IndexFit) and "effects" in self.measures:
            effects = marginal_effects(fit, x, y)
            reach = critical_value(self.level, effects.df) * effects.std_errors
            row["_effects"] = (effects.value, reach, truth)  # type: ignore[assignment]
        if isinstance(fit, IndexFit) and "bands" in self.measures:
            bands, indices = link_bands(fit, x, y, level=self.level), (x @ fit.coef, x @ truth)
            own = fit.spec.chart or "sphere"
            size = charts.size(truth, own, x) / charts.size(sign * fit.coef, own, x)
            true_index = indices[1].mean() + sign * size * (bands.index - indices[0].mean())
            row["_bands"] = dataclasses.replace(bands, index=true_index)  # type: ignore[assignment]
        return row

    def _verdict(self, test: Any) -> dict[str, Any]:
        status = jnp.asarray(getattr(test, "status", 0), jnp.int32)
        is_lost = (status < Status.NONFINITE) & jnp.isnan(test.p_value)
        return {
            "status": jnp.where(
                is_lost, jnp.where(status > 0, Status.UNTESTABLE, Status.NONFINITE), status
            ),
            "statistic": jnp.asarray(getattr(test, "statistic", jnp.nan), float),
            "p_value": test.p_value,
            # A bootstrap's p-value can equal the level, which rounding must not decide.
            "rejected": test.p_value <= (1 - self.level) * (1 + 1e-6),
        }

    def _has_errors(self, fit: Any) -> bool:
        return "errors" in self.measures and (
            isinstance(fit, IndexFit) or getattr(fit, "covariance", None) is not None
        )

    def _estimate(self, fit: Any, x: Array, y: Array) -> tuple[Array, Array, Array]:
        """Coefficients, their covariance (0 if there is none), and their degrees of freedom."""
        if isinstance(fit, PartialFit):
            coef, spread = fit.flat_coef, jnp.eye(fit.support.size, dtype=x.dtype)[:, fit.entries]
        else:
            coef, spread = getattr(fit, "coef", fit), jnp.eye(x.shape[1], dtype=x.dtype)
            if not isinstance(coef, jax.Array) or coef.shape != x.shape[1:]:
                raise ValueError(
                    f"In a study an estimator must return {x.shape[1]} coefficients, or a record "
                    "with them in `.coef`, and optionally `.status` and `.covariance`."
                )
        normal = jnp.full(len(spread), jnp.inf, x.dtype)
        if not self._has_errors(fit):
            return spread @ coef, 0 * spread @ spread.T, normal
        if not isinstance(fit, IndexFit):
            if jnp.shape(fit.covariance) != 2 * coef.shape:
                raise ValueError(f"Its `.covariance` must have shape {2 * coef.shape}.")
            return coef, fit.covariance, normal
        errors = CovarianceType(fit.cluster)
        coef, rows, *_ = standard_influence(fit, x, y, errors)
        rows @= spread.T
        return spread @ coef, outer_sum(rows, fit.cluster), errors.df(rows)


@full_precision
def against_link(design: Any, parts: dict[str, Any]) -> dict[str, Array]:
    """Score a stack of effects and bands, which takes a `Design` and its true link."""
    scores = {}
    if "_bands" in parts:
        bands = parts["_bands"]
        curve = design.link_fn(bands.index)
        scores["pointwise_coverage"] = jnp.mean(
            (bands.lower <= curve) & (curve <= bands.upper), 1, float
        )
        inside = (bands.simultaneous_lower <= curve) & (curve <= bands.simultaneous_upper)
        scores["simultaneous_coverage"] = inside.all(axis=1)
    if "_effects" in parts:
        values, reach, coefs = parts["_effects"]
        x = design.draw_covariates(jax.random.key(0), _POPULATION)
        truth = lax.map(lambda coef: _true_effects(design.link_fn, coef, x), coefs)
        scores["effects_coverage"] = jnp.mean(jnp.abs(values - truth) <= reach, 1, float)
    return scores


def _true_effects(link_fn: Callable[[Array], Array], coef: Array, x: Array) -> Array:
    index, least, most = x @ coef, x.min(axis=0), x.max(axis=0)
    slope = jax.jvp(link_fn, (index,), (jnp.ones_like(index),))[1].mean()

    def contrast(k: Array) -> Array:
        rest = index - coef[k] * x[:, k]
        change = link_fn(rest + coef[k] * most[k]) - link_fn(rest + coef[k] * least[k])
        return change.mean() / (most[k] - least[k])

    is_binary = is_two_valued(x)
    return lax.map(
        lambda k: lax.cond(is_binary[k], contrast, lambda k: coef[k] * slope, k),
        jnp.arange(coef.size),
    )

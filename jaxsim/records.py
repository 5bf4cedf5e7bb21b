"""What the core returns: frozen pytrees, whose arrays gain a leading axis under `vmap`."""

import dataclasses
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Float, Int


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Smoothed:
    """A kernel estimate at m points: of the mean, its derivative, and the index's density."""

    value: Float[Array, "m ..."]
    slope: Float[Array, "m ..."]
    density: Float[Array, " m"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spec:
    """The options of a fit that shape its computation; static and hashable."""

    method: str
    kernel: str
    degree: int
    chart: str
    refine: bool
    max_steps: int
    optimizer: Any  # An optax transformation, or None.


class Scaling(NamedTuple):
    """The change of units a fit worked in: z = (x - centre) @ whitener, and y standardised."""

    median: Float[Array, " p"]
    limit: Float[Array, " p"]  # Rows further than this from the median fade out of the fit.
    centre: Float[Array, " p"]
    sd: Float[Array, " p"]
    whitener: Float[Array, "p p"]
    y_centre: Float[Array, ""]
    y_scale: Float[Array, ""]


class Solution(NamedTuple):
    """Where a fit ended, in the units of its `Scaling`; inference resumes from here."""

    scaling: Scaling
    direction: Float[Array, " p"]
    reach: Float[Array, ""]  # Of the spline link's knots.
    penalty: Float[Array, ""]  # On the roughness of the spline link.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class IndexFit:
    """A fitted single-index model. It does not hold the data.

    Attributes:
        coef: θ, in the chart `spec.chart`.
        bandwidth: In the units of the index x @ coef.
        criterion: The mean squared leave-one-out error at `coef` and `bandwidth`.
        status: A value of `Status`; 0 is fine.
        steps: Steps taken on all rows by the last optimiser that ran.
        outliers: Rows that counted less, or not at all, for a wild covariate value.
        weights: The weights given, or None.
        solution: Internal state that `influence` and `covariance` need.
        rows: How many rows the data had, absent ones included.
        spec: The options used.
    """

    coef: Float[Array, " p"]
    bandwidth: Float[Array, ""]
    criterion: Float[Array, ""]
    status: Int[Array, ""]
    steps: Int[Array, ""]
    outliers: Int[Array, ""]
    weights: Float[Array, " n"] | None = dataclasses.field(repr=False)
    solution: Solution = dataclasses.field(repr=False)
    rows: int = dataclasses.field(metadata={"static": True})
    spec: Spec = dataclasses.field(metadata={"static": True})

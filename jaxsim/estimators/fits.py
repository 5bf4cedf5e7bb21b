"""What the core returns: frozen pytrees, whose arrays gain a leading axis under `vmap`."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int

from jaxsim.families import Family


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
    chart: str | None  # None with `index_fn`.
    kernel: str = "matern"
    degree: int = 0
    refine: bool = True
    max_steps: int = 1000
    tolerance: float | None = None
    optimizer: Any = None  # An optax transformation, or None.
    index_fn: Callable[[Any, Array], Array] | None = None
    variance_fn: Callable[[Array], Array] | None = None
    recipe: Any = None  # A direct estimator, with its own options.
    parts: tuple[tuple[int, ...], tuple[int, ...]] | None = None  # The columns of α, and of β.
    penalty: Any = None  # Its name, if the support is to be chosen.
    bic_weight: float = 2.0

    @property
    def is_extended(self) -> bool:
        """Whether each column may be in both an index and a linear part."""
        return self.parts is not None and self.parts[0] == self.parts[1]


class Inputs(NamedTuple):
    """The options of a fit that may be traced, as they were given."""

    weights: Float[Array, " n"] | None
    cluster: Int[Array, " n"] | None
    trim: Bool[Array, " n"] | Float[Array, ""] | None
    relative_bandwidth: Float[Array, ""] | None
    family: Family
    support: Bool[Array, "2 p"] | None = None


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

    inputs: Inputs
    scaling: Scaling
    reach: Float[Array, ""]  # Of the spline link's knots.
    direction: Float[Array, " p"]
    link: Float[Array, " k"] | None  # The spline's coefficients, under a family.
    penalty: Float[Array, ""]  # On the roughness of the spline link.
    ridge: Float[Array, ""]  # 0 unless `index_fn`'s parameters were held near their start.
    emphasis: Float[Array, " n"] | None  # A factor on each row's weight, from a pilot fit.


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Fit:
    """What every fit has. None holds the data.

    Attributes:
        coef: θ, in the chart `spec.chart`; or the parameters of `index_fn`, as a pytree.
        status: A value of `Status`; 0 is fine.
        outliers: Rows that counted less, or not at all, for a wild covariate value.
        weights: The weights given, or None; for `efficient_sls`, those it ended with.
        cluster: Each row's cluster, numbered from 0, or None.
        family: The family, with any parameter that was estimated.
        solution: Internal state that the calls after a fit need.
        shape: That of x, absent rows included.
        spec: The options used.
    """

    coef: Any
    status: Int[Array, ""]
    outliers: Int[Array, ""]
    weights: Float[Array, " n"] | None = dataclasses.field(repr=False)
    cluster: Int[Array, " n"] | None = dataclasses.field(repr=False)
    family: Family = dataclasses.field(repr=False)
    solution: Any = dataclasses.field(repr=False)
    shape: tuple[int, int] = dataclasses.field(metadata={"static": True})
    spec: Spec = dataclasses.field(metadata={"static": True})

    @property
    def flat_coef(self) -> Float[Array, " p"]:
        """`coef` as one vector, in the order that covariances use."""
        return ravel_pytree(self.coef)[0]

    @property
    def linear_size(self) -> int:
        """How many entries, at the end of `flat_coef`, are a linear part's."""
        return 0 if self.spec.parts is None else len(self.spec.parts[1])

    @property
    def full_coef(self) -> Any:
        """`coef`, with 0 for any column of x that is only in a linear part."""
        if self.spec.parts is None:
            return self.coef
        return self.coef @ np.eye(self.shape[1], dtype=self.coef.dtype)[list(self.spec.parts[0])]

    def index_at(self, x: Any) -> Float[Array, " m"]:
        """The index of rows x, on the axis of the link's bands."""
        return x @ self.full_coef if self.spec.index_fn is None else self.centred_index(x)

    def centred_index(self, x: Any) -> Float[Array, " m"]:
        """The index of rows x; a linear one from the centre, so that no offset costs it digits."""
        if self.spec.index_fn is None:
            return (x - self.solution.scaling.centre) @ self.full_coef
        return self.spec.index_fn(self.coef, x).reshape(len(x))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class IndexFit(_Fit):
    """An M-estimator's fit: `coef`, `status`, `outliers`, `weights`, `cluster`, `spec`, and these.

    Attributes:
        bandwidth: In the units of the index.
        response_bandwidth: For `sml`, in the units of y, and 0 if y is discrete.
        criterion: The method's leave-one-out criterion at these.
        steps: Steps taken on all rows by the last optimiser that ran.
        trim: Which rows were trimmed, or None.
    """

    bandwidth: Float[Array, ""]
    response_bandwidth: Float[Array, ""] | None
    criterion: Float[Array, ""]
    steps: Int[Array, ""]
    trim: Bool[Array, " n"] | None = dataclasses.field(repr=False)
    solution: Solution = dataclasses.field(repr=False)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Path:
    """Penalised fits; entry [i, j] has λ1 = lambdas[i] on α and λ2 = lambdas[j] on β.

    Coefficients are for every column, with α of norm 1. `bic` is predicted for a refit.
    """

    lambdas: Float[Array, " g"]
    coef: Float[Array, "g g p"]
    linear_coef: Float[Array, "g g p"]
    bic: Float[Array, "g g"]

    @property
    def best(self) -> Int[Array, " 2"]:
        """The entry with the least BIC; of equals, the first."""
        bic = jnp.asarray(self.bic)
        number = bic.reshape(*bic.shape[:-2], -1).argmin(-1)
        return jnp.stack(jnp.divmod(number, bic.shape[-1]), axis=-1)


GROUPS = ("irrelevant", "index", "linear", "both")


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class PartialFit(IndexFit):
    """A partially linear fit: an `IndexFit` whose `coef` is α, and these.

    Attributes:
        linear_coef: β, on the scale of the response, or of its family's link.
        support: Which columns, x's followed by any z's, are in the index and in the linear part.
        path: If the support was chosen, the penalised fits.
    """

    linear_coef: Float[Array, " q"]
    support: Bool[Array, "2 p"]
    path: Path | None = dataclasses.field(repr=False)

    @property
    def groups(self) -> Int[Array, " p"]:
        """For each column: 0 if irrelevant, 1 if in the index only, 2 if linear only, 3 if both."""
        return self.support[..., 0, :] + 2 * self.support[..., 1, :]

    @property
    def flat_coef(self) -> Float[Array, " k"]:
        """α followed by β, in the order that covariances use."""
        return jnp.concatenate([self.coef, self.linear_coef], axis=-1)

    @property
    def linear_columns(self) -> np.ndarray:
        """The column that each entry of `linear_coef` belongs to."""
        return self.entries[self.coef.shape[-1] :] - self.shape[1]

    @property
    def entries(self) -> np.ndarray:
        """Where each entry of `flat_coef` is in the flattened `support`."""
        assert self.spec.parts is not None
        return np.array([*self.spec.parts[0], *(self.shape[1] + k for k in self.spec.parts[1])])


class DirectSolution(NamedTuple):
    """Where a direct estimator ended, in the units of its `Scaling`."""

    inputs: Inputs
    scaling: Scaling
    direction: Float[Array, " p"]
    tuning: Any  # What its recipe chose.
    line: IndexFit | None = None  # The fit of y on the index alone.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class DirectFit(_Fit):
    """A direct estimator's fit. It shares its first fields with `IndexFit`.

    The rest are None for a method that has no such thing.

    Attributes:
        directions: As many as were asked for, one a row, each in the chart; the first is `coef`.
        eigenvalues: Of the method's matrix, largest in size first.
        relative_bandwidth: That of the method's own kernel, as the option of this name takes it.
        duan_li_bound: For inverse regression, a bound on sin² of the angle by which it is biased.
        components: For `pls`, how many it used.
        bandwidth, criterion: Of the link along `coef`, as an M-estimator would report them.
    """

    directions: Float[Array, "k p"]
    eigenvalues: Float[Array, " p"] | None = None
    relative_bandwidth: Float[Array, ""] | None = None
    duan_li_bound: Float[Array, ""] | None = None
    components: Int[Array, ""] | None = None
    bandwidth: Any = None
    criterion: Any = None
    solution: DirectSolution = dataclasses.field(repr=False)

    trim: ClassVar[None] = None
    response_bandwidth: ClassVar[None] = None


Fit = IndexFit | DirectFit


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Errors:
    """A checked choice of covariance: clustered if there are clusters, else robust or model."""

    cluster: Int[Array, " n"] | None  # Renumbered.
    is_model: bool = dataclasses.field(default=False, metadata={"static": True})

    @property
    def freedom(self) -> Array | None:
        """The degrees of freedom of a clustered variance."""
        return None if self.cluster is None else self.cluster.max().astype(float)


class Influence(NamedTuple):
    """An estimate in the standard chart, and its sampling error to first order."""

    coef: Float[Array, " p"]
    rows: Float[Array, "n p"]  # θ̂ - θ ≈ their sum.
    identified: Bool[Array, " p"]
    linear_size: int = 0  # How many, at the end, no chart rescales.
    turns: Float[Array, "n d"] | None = (
        None  # The same rows for a partially linear fit's direction.
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Test:
    """A test's statistic and p-value, and the number of restrictions it tests."""

    __test__ = False  # Not for pytest to collect.

    statistic: Float[Array, ""]
    p_value: Float[Array, ""]
    df: int = dataclasses.field(metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelTest:
    """A test of the model itself; a small p-value counts against it.

    Attributes:
        df: The degrees of freedom, if the statistic is about χ².
        status: That of the fit that was tested. From 20 up the numbers are NaN.
    """

    statistic: Float[Array, ""]
    p_value: Float[Array, ""]
    df: Int[Array, ""] | None
    status: Int[Array, ""]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Bands:
    """The link at m values of the index. `lower` and `upper` hold at each point by itself."""

    index: Float[Array, " m"]
    value: Float[Array, " m"]
    std_errors: Float[Array, " m"]
    lower: Float[Array, " m"]
    upper: Float[Array, " m"]
    simultaneous_lower: Float[Array, " m"]
    simultaneous_upper: Float[Array, " m"]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class Effects:
    """Average marginal effects, and the share of rows that each moves outside the index's range."""

    value: Float[Array, " k"]
    std_errors: Float[Array, " k"]
    covariance: Float[Array, "k k"]
    extrapolated: Float[Array, " k"]

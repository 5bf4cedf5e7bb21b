"""The records that estimators return."""

import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxsim.core.arrays import as_float, side_by_side
from jaxsim.core.programs import program
from jaxsim.core.records import exportable, record, static
from jaxsim.core.whitening import Scaling
from jaxsim.families import Family
from jaxsim.model.index import Index
from jaxsim.model.link import Link
from jaxsim.model.loss import Loss
from jaxsim.model.objective import Problem
from jaxsim.model.spec import Inputs, Spec
from jaxsim.solvers.joint import History
from jaxsim.solvers.result import Optimum
from jaxsim.solvers.selection.path import Path

GROUPS = ("irrelevant", "index", "linear", "both")


@exportable
class Solution(NamedTuple):
    """Where a fit ended, in the units of its `Scaling`; inference goes on from here."""

    inputs: Inputs
    scaling: Scaling
    index: Index  # type: ignore[assignment]
    loss: Loss
    reach: Float[Array, ""]
    optimum: Optimum
    weight_multiplier: Float[Array, " n"] | None  # From a pilot fit.

    def problem(self, x: Array, y: Array) -> tuple[Problem, Float[Array, " n"]]:
        """The problem that was solved, and its weights before any pilot changed them."""
        given, factor = self.inputs.weights, self.weight_multiplier
        sample = self.scaling.sample(x, y, given)
        z, y = self.index.design(self.scaling, x, given), self.loss.standardise(y, given)
        ended = sample._replace(
            z=z, y=y, weights=sample.weights * (1 if factor is None else factor)
        )
        return Problem(ended, self.index, self.loss, self.reach), sample.weights


@record
class IndexFit:
    """A fitted single-index model, E[y | x] = g(θ'x). `fits[k]` is member k of a batch.

    Attributes:
        coef: θ, in the chart `spec.chart`; or the parameters of `index_fn`, as a pytree.
        link: g, as a `Link`: call it on values of x @ coef.
        criterion: The leave-one-out loss. With a spline link it is of the whole model, θ included.
            With a kernel, and for `sml`, it is the method's criterion, in which θ is held.
        bandwidth: In the units of the index. With a spline link, that of the equivalent kernel.
        response_bandwidth: For `sml`, in the units of y, and 0 if y is discrete.
        edf, penalty, knots: The spline's degrees of freedom, and what `spline_criterion` takes.
        status: A value of `Status`; 0 is fine.
        steps: Steps taken on all rows by the last solver that ran.
        history: With `history=True`, the optimiser's `History`.
        outliers: Rows that counted less, or not at all, for an outlier among their covariates.
        weights, cluster, trim, family: As they ended; None if not given. Clusters count from 0.
        shape: That of x, absent rows included.
        spec: The options used.

    Example:
        >>> fit = jaxsim.sls(x, y)
        >>> bool(jnp.allclose(fit.predict(x), fit.link(x @ fit.coef), atol=1e-5))
        True
    """

    coef: Any
    link: Link = dataclasses.field(repr=False)
    criterion: Float[Array, ""]
    bandwidth: Float[Array, ""]
    response_bandwidth: Float[Array, ""] | None
    edf: Float[Array, ""]
    penalty: Float[Array, ""]
    knots: Float[Array, " k"] = dataclasses.field(repr=False)
    status: Int[Array, ""]
    steps: Int[Array, ""]
    outliers: Int[Array, ""]
    weights: Float[Array, " n"] | None = dataclasses.field(repr=False)
    cluster: Int[Array, " n"] | None = dataclasses.field(repr=False)
    trim: Bool[Array, " n"] | None = dataclasses.field(repr=False)
    family: Family = dataclasses.field(repr=False)
    solution: Solution = dataclasses.field(repr=False)
    shape: tuple[int, int] = static()
    spec: Spec = static()
    history: History | None = dataclasses.field(default=None, repr=False)

    def predict(self, x: ArrayLike, z: ArrayLike | None = None) -> Float[Array, "*m"]:
        """The mean response at rows of shape (m, p), or at one of shape (p,), with any z's."""
        self.check_one_index()
        return _predict(self, self.as_rows("x", side_by_side(x, z)[0]))

    def __getitem__(self, member: Any) -> Self:
        if not np.ndim(self.status):
            raise TypeError("This is one fit, and only a batch of fits has members.")
        if not isinstance(member, jax.core.Tracer):  # JAX would take the last for one too far.
            member = np.arange(len(self.status))[member]
        return jax.tree.map(lambda leaf: leaf[member], self)

    def check_one_index(self) -> None:
        # The link is along the first direction alone, which need not be the best single index.
        if (count := getattr(self.spec.direct, "directions", 1)) > 1:
            raise ValueError(
                f"This fit has {count} directions and no link in all of them, so it has no "
                "predictions, effects or bands. Fit one direction, or give x @ directions to "
                "another regression."
            )

    def as_rows(self, name: str, rows: ArrayLike) -> Array:
        """Convert to shape (m, p), or (p,) for one row."""
        if np.ndim(self.status):
            raise ValueError("This is a batch of fits. Pick one, as fits[0], or use jax.vmap.")
        rows, p = as_float(name, rows), self.shape[1]
        rows = rows[:, None] if rows.ndim == 1 and p == 1 else rows
        if rows.ndim not in (1, 2) or rows.shape[-1] != p:
            raise ValueError(
                f"`{name}` must have shape (m, {p}) or ({p},), but has shape {rows.shape}."
            )
        return rows

    @property
    def flat_coef(self) -> Float[Array, " p"]:
        """`coef` as one vector, in the order that covariances use."""
        return ravel_pytree(self.coef)[0]

    @property
    def linear_size(self) -> int:
        """How many entries, at the end of `flat_coef`, are a linear part's."""
        return 0

    @property
    def full_coef(self) -> Any:
        """`coef`, with 0 for any column of x that is only in a linear part."""
        return self.coef

    def index_at(self, x: Any) -> Float[Array, " m"]:
        """The index of rows x, on the axis of `link`."""
        return self.centred_index(x) + self.link.origin

    def centred_index(self, x: Any) -> Float[Array, " m"]:
        """That less the link's origin, computed so that no offset in x costs it digits."""
        if self.spec.index_fn is None:
            return (x - self.solution.scaling.centre) @ self.full_coef
        return self.spec.index_fn(self.coef, x).reshape(len(x)) - self.link.origin

    def offset_at(self, x: Any) -> Any:
        """Any linear part at rows x, measured from its mean."""
        return 0.0


@program()
def _predict(fit: IndexFit, rows: Array) -> Array:
    x = jnp.atleast_2d(rows)
    return fit.link.at(fit.centred_index(x) * fit.link.scale, fit.offset_at(x)).reshape(
        rows.shape[:-1]
    )


@record
class PartialFit(IndexFit):
    """A partially linear fit, g(α'x) + β'x: an `IndexFit` whose `coef` is α, and these.

    Attributes:
        linear_coef: β, on the scale of the response, or of its family's link.
        support: Which columns, x's followed by any z's, are in the index and in the linear part.
        groups: For each column: 0 if irrelevant, 1 if in the index only, 2 if linear only, 3 both.
        path: If the support was chosen, the penalised fits.

    Example:
        >>> jaxsim.plsim(x, y, linear=[2]).groups.tolist()
        [1, 1, 2]
    """

    linear_coef: Any = None
    support: Any = None
    path: Path | None = dataclasses.field(default=None, repr=False)

    @property
    def groups(self) -> Int[Array, " p"]:
        return self.support[..., 0, :] + 2 * self.support[..., 1, :]

    @property
    def linear_columns(self) -> np.ndarray:
        """The column that each entry of `linear_coef` belongs to."""
        return np.array(self.spec.columns[1], int)

    @property
    def entries(self) -> np.ndarray:
        """Where each entry of `flat_coef` is in the flattened `support`."""
        return np.append(self.spec.columns[0], self.shape[1] + self.linear_columns)

    @property
    def flat_coef(self) -> Float[Array, " k"]:
        return jnp.concatenate([self.coef, self.linear_coef], axis=-1)

    @property
    def linear_size(self) -> int:
        return self.linear_columns.size

    @property
    def full_coef(self) -> Float[Array, " p"]:
        return (
            self.coef
            @ np.eye(self.shape[1], dtype=self.coef.dtype)[self.entries[: self.coef.shape[-1]]]
        )

    def offset_at(self, x: Any) -> Float[Array, " m"]:
        return (x - self.solution.scaling.centre)[:, self.linear_columns] @ self.linear_coef


@record
class DirectFit(IndexFit):
    """A direct estimator's fit: an `IndexFit` whose link was fitted along `coef`, and these.

    Each is None for a method that has no such thing.

    Attributes:
        directions: As many as were asked for, one a row, each in the chart; the first is `coef`.
        eigenvalues: Of the method's matrix, largest in size first.
        relative_bandwidth: That of the method's own kernel, as the option of this name takes it.
        duan_li_bound: For inverse regression, a bound on sin² of the angle by which it is biased.
        components: For `pls`, how many it used.

    Example:
        >>> jaxsim.sir(x, y).eigenvalues.shape
        (3,)
    """

    directions: Any = None
    eigenvalues: Float[Array, " p"] | None = None
    relative_bandwidth: Float[Array, ""] | None = None
    duan_li_bound: Float[Array, ""] | None = None
    components: Int[Array, ""] | None = None
    tuned: Any = dataclasses.field(default=None, repr=False)  # What the estimator's search chose.

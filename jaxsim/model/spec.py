"""What a call asks for: static options and parts in a `Spec`, and traced ones in `Inputs`."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from jaxtyping import Array, Bool, Float, Int

from jaxsim.core.records import exportable
from jaxsim.families import Family


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spec:
    """The options of a fit that shape its computation, and the parts that they chose."""

    method: str
    chart: str | None = "sphere"  # None with `index_fn`.
    kernel: str = "matern"
    degree: int = 0
    refine: bool = True
    max_steps: int = 1000
    tolerance: float | None = None
    optimizer: Any = None  # An optax transformation, or None.
    is_users_start: bool = False  # Whether the optimizer begins at `start`, in its chart.
    history: bool = False
    drop_collinear: bool = False
    keep_outliers: bool = False
    index_fn: Callable[[Any, Array], Array] | None = None
    loss_fn: Callable[[Array, Array], Array] | None = None
    variance_fn: Callable[[Array], Array] | None = None
    direct: Any = None  # A direct estimator, with its own options.
    columns: tuple[tuple[int, ...], ...] = ()  # With a linear part: those of α, and of β.
    penalty: Any = None  # Its name, if the support is to be chosen.
    bic_weight: float | None = None
    parts: Any = dataclasses.field(default=None, repr=False)

    @property
    def is_extended(self) -> bool:
        """Whether each column may be in both an index and a linear part."""
        return bool(self.columns) and self.columns[0] == self.columns[1]

    @property
    def whitens(self) -> bool:
        """Whether x is whitened, and not only standardised."""
        return self.direct is None or self.direct.whitens


@exportable
class Inputs(NamedTuple):
    """The options of a fit that may be traced, as they were given."""

    family: Family
    weights: Float[Array, " n"] | None = None
    cluster: Int[Array, " n"] | None = None
    trim: Bool[Array, " n"] | Float[Array, ""] | None = None
    relative_bandwidth: Float[Array, ""] | None = None
    support: Bool[Array, "2 p"] | None = None
    start_bandwidth: Float[Array, ""] | None = None

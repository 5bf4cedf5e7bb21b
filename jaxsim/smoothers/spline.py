"""The penalised cubic spline: minimise Σ w·(y - g(u))² + penalty·∫g″(u)² du.

It needs no sort, and its loss is smooth in the index where a leave-one-out kernel criterion is
rough. Between two knots g is a cubic in t, which runs from -½ to ½ across that cell. So the rows
enter only through a few sums of powers of t in each cell, wherever the knots are.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.core.algebra import inverse_root
from jaxsim.core.loops import sum_blocks
from jaxsim.smoothers.knots import even_width

_HANKEL = np.add.outer(range(4), range(4)).astype(np.int32)


class Place(NamedTuple):
    """Where rows fall among the knots. The spline is flat beyond the outer ones."""

    cell: Int[Array, " n"]
    t: Float[Array, " n"]
    rate: Float[Array, " n"]  # dt/du.

    @classmethod
    def of(cls, knots: Float[Array, " cells+1"], index: Float[Array, " n"]) -> "Place":
        """Find each row's group of cells, and then its cell in that group."""
        cells, side = knots.size - 1, round(knots.size**0.5)
        ends = jnp.pad(knots[1:], (0, -cells % side), mode="edge").reshape(-1, side)
        group = jnp.sum(index[:, None] >= ends[:-1, -1], axis=1, dtype=jnp.int32)
        within = jnp.sum(index[:, None] >= _take(ends, group), axis=1, dtype=jnp.int32)
        cell = jnp.minimum(side * group + within, cells - 1)
        left, rate = _take(jnp.column_stack([knots[:-1], 1 / jnp.diff(knots)]), cell).T
        t = (index - left) * rate - 0.5
        is_inside = (index >= knots[0]) & (index <= knots[-1])
        return cls(cell, jnp.where(is_inside, t, jnp.sign(t) / 2), jnp.where(is_inside, rate, 0))

    def evaluate(self, cubics: Float[Array, "cells 4 ..."], derivative: int = 0) -> Array:
        """Piecewise polynomials, or a derivative in u, at each row."""
        t, rate = (jnp.expand_dims(a, range(1, cubics.ndim - 1)) for a in (self.t, self.rate))
        value: Any = 0
        rows = _take(cubics, self.cell)
        for power in range(cubics.shape[1] - 1, derivative - 1, -1):
            factor = int(np.prod(range(power - derivative + 1, power + 1)))
            value = value * t + factor * rows[:, power]
        return value * rate**derivative

    def powers(self, exponents: np.ndarray) -> Float[Array, "n m"]:
        """t to each exponent under 8, as one elementwise loop."""
        t = self.t[:, None]
        first, second, third = (jnp.where(exponents & k, t**k, 1) for k in (1, 2, 4))
        return first * second * third


class Basis(NamedTuple):
    """A constant, the line u, and the B-splines less the two that those make redundant.

    The line stands apart from the bends, as in a mixed model, so that the penalty is exactly 0 on
    it. However large the penalty, the line is then not lost in its rounding.
    """

    knots: Float[Array, " cells+1"]
    cubics: Float[Array, "cells 4 k"]  # Of each function, in each cell.
    difference_matrix: Float[Array, "2*cells k"]  # Its squares add up to ∫g″².
    penalty_matrix: Float[Array, "k k"]

    @classmethod
    def on(cls, knots: Array) -> "Basis":
        """The basis on these knots. NumPy's knots give constants, which cost no compiling."""
        xp, cells, size = knots.__array_namespace__(), knots.size - 1, knots.size + 2
        widths = knots[1:] - knots[:-1]
        middles = knots[:-1] + widths / 2
        bends = np.delete(np.arange(size), [3 * size // 8, size - 1 - 3 * size // 8])
        # In a cell, each function is one of six, or else 0: its four B-splines, 1, and u.
        choice = np.zeros((cells, 6, size), knots.dtype)
        choice[:, :4, 2:] = np.add.outer(range(cells), range(4))[..., None] == bends
        choice[:, 4, 0] = choice[:, 5, 1] = 1
        one, t = np.eye(4, dtype=knots.dtype)[:2]
        line = [np.tile(one, (cells, 1)), middles[:, None] * one + widths[:, None] * t]
        cubics = xp.stack(_b_splines(widths) + line, axis=2) @ choice
        # A cell counts as if it had its even width, so that crowded knots may bend more.
        scales = xp.maximum(even_width(knots, middles), widths)[:, None, None] ** -1.5
        differences = _flat(cubics[:, 2:] * scales * np.array([[2], [3**0.5]], knots.dtype))
        return cls(knots, cubics, differences, differences.T @ differences)

    def place(self, index: Float[Array, " n"]) -> Place:
        """Where these values fall among the knots."""
        return Place.of(self.knots, index)

    def roughness(self, coef: Float[Array, " k"]) -> Array:
        """What the penalty multiplies."""
        return jnp.sum((self.difference_matrix @ coef) ** 2)

    def cell_sums(self, place: Place, rows: Float[Array, "n ..."]) -> Float[Array, "cells ..."]:
        """Add up the rows in each cell."""
        if not rows.size:  # A held index has no columns.
            return scatter_rows(place.cell, rows, self.knots[1:])
        return lax.platform_dependent(
            place.cell, rows, self.knots[1:], cpu=scatter_rows, default=multiply_rows
        )

    def column_sums(self, place: Place, columns: Float[Array, "n m"]) -> Float[Array, "k m"]:
        """B'·columns."""

        def block(ones: Array, place: Place, columns: Array) -> Array:
            powers = ones[:, None] * place.powers(np.arange(4))
            return self.cell_sums(place, powers[..., None] * columns[:, None])

        sums = sum_blocks(block, jnp.ones_like(place.t), place, columns)
        return jnp.tensordot(self.cubics, sums, ((0, 1), (0, 1)))

    def quadratic(self, place: Place, matrix: Float[Array, "k k"]) -> Float[Array, " n"]:
        """b'·matrix·b for each row's vector b of basis functions: in a cell, of degree 6 in t."""
        blocks = jnp.einsum("cik,cjk->cij", self.cubics @ matrix, self.cubics)
        return place.evaluate(jnp.sum(blocks[..., None] * (_HANKEL[..., None] == range(7)), (1, 2)))


class Moments(NamedTuple):
    """All that least squares needs of the rows: sums in each cell, and B'WB and B'Wy from them."""

    powers: Float[Array, "cells 4 4"]  # Σ w·tⁱ·tʲ.
    products: Float[Array, "cells 4"]  # Σ w·y·tⁱ.
    squares: Float[Array, " cells"]  # Σ w·y².
    gram: Float[Array, "k k"]
    target: Float[Array, " k"]

    @classmethod
    def of(cls, basis: Basis, place: Place, y: Array, weights: Array) -> "Moments":
        """In one pass over the rows."""
        of_t, of_y = np.array([*range(7), *range(4), 0]), np.repeat(range(3), [7, 4, 1])

        def block(w: Array, place: Place, y: Array) -> Array:
            y = y[:, None]
            own = w[:, None] * jnp.where(of_y > 0, y, 1) * jnp.where(of_y > 1, y, 1)
            return basis.cell_sums(place, own * place.powers(of_t))

        sums = sum_blocks(block, weights, place, y)
        powers, products, flat = sums[:, _HANKEL], sums[:, 7:11], _flat(basis.cubics)
        gram = flat.T @ _flat(powers @ basis.cubics)
        return cls(powers, products, sums[:, 11], gram, products.ravel() @ flat)


class SplineFit(NamedTuple):
    """A spline fitted under one penalty."""

    coef: Float[Array, " k"]
    penalty: Float[Array, ""]
    root: Float[Array, "k k"]  # R'R = (B'WB + penalty·penalty_matrix)⁻¹.
    shrinkage: Float[Array, "k-2 k-2"]  # The hat matrix of the bends, in the coordinates of R.

    @classmethod
    def of(cls, basis: Basis, moments: Moments, penalty: Array) -> "SplineFit":
        """Penalised least squares."""
        # Where few rows fall B'WB is singular, and rounding must not make it indefinite.
        jitter = 30 * jnp.finfo(penalty.dtype).eps * jnp.diag(moments.gram).at[:2].set(0)
        root = inverse_root(moments.gram + jnp.diag(jitter) + penalty * basis.penalty_matrix)
        coef = (root @ moments.target) @ root
        return cls(coef, penalty, root, root[2:] @ moments.gram @ root[2:].T)

    def explained(self, moments: Moments, count: Array) -> Array:
        """n·log(RSS₀/RSS), for a centred response."""
        return -count * jnp.log(
            jnp.maximum(1 - self.coef @ moments.target / moments.squares.sum(), 1e-6)
        )

    @property
    def edf(self) -> Array:
        """The effective degrees of freedom, of which the line has 2."""
        return 2 + jnp.maximum(jnp.trace(self.shrinkage), 0)


def mirrored(coef: Float[Array, " k"]) -> Array:
    """The coefficients of g(-u), on the mirrored knots."""
    return jnp.concatenate([coef[:1], -coef[1:2], coef[:1:-1]])


def scatter_rows(cell: Array, rows: Array, cells: Array) -> Array:
    """`cell_sums` as one pass of additions."""
    return jax.ops.segment_sum(rows, cell, cells.size, mode="promise_in_bounds")


def multiply_rows(cell: Array, rows: Array, cells: Array) -> Array:
    """`cell_sums` as a matrix product: a GPU's scatter adds in an order that varies."""
    return jnp.tensordot(jax.nn.one_hot(cell, cells.size, dtype=rows.dtype), rows, (0, 0))


def _b_splines(widths: Array) -> list[Float[Array, "cells 4"]]:
    """The four B-splines that are alive in each cell, as cubics in t.

    The outer two are multiples of (½ ∓ t)³. The inner two follow, since B-splines add up to 1, and
    to u when each is multiplied by the mean of its three inner knots.
    """
    near = np.clip(np.add.outer(range(-2, 3), range(widths.size)), 0, widths.size - 1)
    far_left, left, own, right, far_right = widths[near[..., None]]
    before, across, after = far_left + left + own, left + own + right, own + right + far_right
    polynomials = [
        [1, 0, 0, 0],
        [1 / 2, 3, 0, 0],
        [1 / 8, -3 / 4, 3 / 2, -1],
        [1 / 8, 3 / 4, 3 / 2, 1],
    ]
    one, slope, falling, rising = np.array(polynomials, widths.dtype)
    first = falling * own**2 / ((own + left) * before)
    last = rising * own**2 / ((own + right) * after)
    third = (own * slope + left * one + before * first - (across + after) * last) / across
    return [first, one - first - third - last, third, last]


def _take(table: Array, cell: Array) -> Array:
    return jnp.asarray(table).at[cell].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _flat(cubics: Array) -> Array:
    return cubics.reshape(-1, cubics.shape[-1])

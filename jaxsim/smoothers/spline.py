"""A penalised cubic spline along the index: the link that searches and refinement use.

It needs no sort, and its profile loss is smooth in the index where a leave-one-out kernel
criterion is rough. Knots are evenly spaced in asinh(u/2), so they thin out in the tails.
The penalty is ∫g''(u)²du, in differences of the coefficients, and leaves lines alone.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim.core.algebra import inverse_root
from jaxsim.core.loops import sum_blocks

# Row k holds the coefficients of fᵏ in the four B-splines alive in a cell, at fraction f.
_CUBICS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_NEIGHBOURS = np.pad(_CUBICS, ((0, 0), (0, 4)))[:, np.add.outer(range(4), range(5))] * (
    np.arange(5) < 4
)


class Basis(NamedTuple):
    """B-splines over an index in [-reach, reach]; the link is flat beyond."""

    spacing: Float[Array, ""]  # Of the knots, in asinh(u/2).
    bends: Float[Array, "k-2 k"]  # Maps coefficients to changes of slope.
    roughness: Float[Array, "k k"]  # bends'bends.

    @property
    def size(self) -> int:
        """The number of B-splines."""
        return self.roughness.shape[-1]


class Place(NamedTuple):
    """Where rows fall among the knots."""

    cell: Int[Array, " n"]
    fraction: Float[Array, " n"]
    speed: Float[Array, " n"]  # d fraction / du.
    acceleration: Float[Array, " n"]

    def splines(self, derivative: int = 0) -> Float[Array, "n 4"]:
        """The four live B-splines, or their first or second derivative in u."""
        first = _polynomial(np.polynomial.polynomial.polyder(_CUBICS), self.fraction)
        if derivative == 0:
            return _polynomial(_CUBICS, self.fraction)
        if derivative == 1:
            return first * self.speed[:, None]
        second = _polynomial(np.polynomial.polynomial.polyder(_CUBICS, 2), self.fraction)
        return second * self.speed[:, None] ** 2 + first * self.acceleration[:, None]

    def evaluate(self, coef: Float[Array, "k ..."], derivative: int = 0) -> Array:
        """The spline with these coefficients, or a derivative, at each row."""
        splines = jnp.expand_dims(self.splines(derivative), range(2, coef.ndim + 1))
        terms = [
            splines[:, j] * coef[j:].at[self.cell].get(mode="clip", wrap_negative_indices=False)
            for j in range(4)
        ]
        return terms[0] + terms[1] + terms[2] + terms[3]

    def quadratic(self, matrix: Float[Array, "k k"]) -> Float[Array, " n"]:
        """b'·matrix·b for each row's vector b of B-splines; `matrix` is symmetric."""
        corner = np.arange(matrix.shape[0] - 3)[:, None, None]
        blocks = matrix[corner + np.arange(4)[:, None], corner + np.arange(4)]
        # Within a cell it is a polynomial of degree 6 in the fraction.
        powers = np.add.outer(range(4), range(4))[..., None] == np.arange(7)
        table = np.einsum("ai,bj,abk->ijk", _CUBICS, _CUBICS, powers).astype(matrix.dtype)
        rows = jnp.tensordot(blocks, table)[self.cell]
        return sum(rows[:, k] * self.fraction**k for k in range(7))  # type: ignore[return-value]


class Link(NamedTuple):
    """A fitted spline."""

    coef: Float[Array, " k"]
    root: Float[Array, "k k"]  # R'R = (B'WB + penalty·roughness)⁻¹.
    penalty: Float[Array, ""]
    rough: Float[Array, ""]  # What the penalty multiplies.
    freedom: Float[Array, ""]  # Effective degrees of freedom, at least 2.
    explained: Float[Array, ""]  # Σwy² less the penalised sum of squares.


def make_basis(reach: Array, size: int) -> Basis:
    """`size` B-splines over [-reach, reach]."""
    spacing = 2 * _warp(reach) / (size - 3)
    # The gaps between knots are proportional to cosh of the warped position.
    gaps = jnp.cosh(spacing * (jnp.arange(size - 1) - (size - 2) / 2))
    left, right = gaps[:-1, None], gaps[1:, None]
    eye = partial(jnp.eye, size - 2, size, dtype=gaps.dtype)
    changes = (eye(k=2) - eye(k=1)) / right - (eye(k=1) - eye(k=0)) / left
    bends = changes * lax.rsqrt((left + right) / 2)
    return Basis(spacing, bends, bends.T @ bends)


def locate(basis: Basis, index: Float[Array, " n"]) -> Place:
    """Find each row's cell."""
    cells = basis.size - 3
    knots = _warp(index) / basis.spacing + cells / 2
    inside = jnp.clip(knots, 0, cells)
    cell = jnp.minimum(inside.astype(jnp.int32), cells - 1)
    speed = jnp.where(knots == inside, lax.rsqrt(4 + index**2) / basis.spacing, 0)
    return Place(cell, inside - cell, speed, -speed * index / (4 + index**2))


def accumulate(basis: Basis, place: Place, rows: Float[Array, "n 4 m"]) -> Float[Array, "k m"]:
    """Add each row's four lines to those of its four live B-splines."""
    return lax.platform_dependent(
        place.cell,
        rows,
        cpu=partial(scatter_rows, size=basis.size),
        default=partial(multiply_rows, size=basis.size),
    )


def scatter_rows(cell: Array, rows: Array, *, size: int) -> Array:
    """`accumulate` as one pass of additions."""
    layout = lax.ScatterDimensionNumbers((1, 2), (), (0,))
    return lax.scatter_add(
        jnp.zeros((size, rows.shape[2]), rows.dtype), cell[:, None], rows, layout
    )


def multiply_rows(cell: Array, rows: Array, *, size: int) -> Array:
    """`accumulate` as a matrix product: a GPU's scatter adds in an order that varies."""
    cells = jnp.tensordot(jax.nn.one_hot(cell, size - 3, dtype=rows.dtype), rows, (0, 0))
    return sum(jnp.pad(cells[:, j], ((j, 3 - j), (0, 0))) for j in range(4))  # type: ignore[return-value]


def column_sums(basis: Basis, place: Place, columns: Float[Array, "n m"]) -> Float[Array, "k m"]:
    """B'·columns."""
    return accumulate(basis, place, place.splines()[:, :, None] * columns[:, None])


def link_sums(basis: Basis, index: Array, y: Array, weights: Array) -> Float[Array, "k 5"]:
    """The four diagonals of B'WB, then B'Wy."""

    def block(w: Array, index: Array, y: Array) -> Array:
        place = locate(basis, index)
        neighbours = _polynomial(_NEIGHBOURS, place.fraction)
        partners = jnp.where(np.arange(5) < 4, neighbours, y[:, None, None])
        return accumulate(basis, place, (w[:, None] * place.splines())[:, :, None] * partners)

    return sum_blocks(block, weights, index, y)


def solve_link(basis: Basis, sums: Float[Array, "k 5"], penalty: Array) -> Link:
    """Penalised least squares, from `link_sums`."""
    offset = jnp.arange(basis.size)[:, None] - jnp.arange(basis.size)
    band = sum(
        jnp.where(offset == j, sums[:, j] if j >= 0 else sums[:, -j, None], 0) for j in range(-3, 4)
    )
    # Where few rows fall B'WB is singular, and rounding must not make it indefinite.
    band *= jnp.where(offset == 0, 1 + 10 * jnp.finfo(sums.dtype).eps, 1)
    root = inverse_root(band + penalty * basis.roughness)
    coef = (root @ sums[:, 4]) @ root
    # The trace of root'root·B'WB needs only the diagonals where B'WB is not 0.
    shifted = sum(jnp.roll(root, -j, axis=1) * sums[:, j] * (2 if j else 1) for j in range(4))
    freedom = jnp.sum(root * shifted)
    rough = jnp.sum((basis.bends @ coef) ** 2)
    return Link(coef, root, penalty, rough, jnp.maximum(freedom, 2), coef @ sums[:, 4])


def next_penalty(link: Link, variance: Array, count: Array) -> Array:
    """One Fellner-Schall step towards the REML penalty, for noise of this variance."""
    eps = jnp.finfo(count.dtype).eps
    return bounded_penalty(variance * (link.freedom - 2 + 1e-3) / (link.rough + eps**2), count)


def equivalent_penalty(basis: Basis, width: Array | float, count: Array) -> Array:
    """The penalty that smooths a standardised index over about `width`."""
    cell, density = 2 * basis.spacing, 0.3
    return bounded_penalty(count * density * cell * (width / cell) ** 4, count)


def bounded_penalty(penalty: Array, count: Array) -> Array:
    """Keep the data and the penalty from vanishing in each other's rounding."""
    eps = float(jnp.finfo(penalty.dtype).eps)
    return jnp.clip(penalty, count * max(10 * eps, 1e-9), count * min(1e-5 / eps, 1e4))


def _warp(index: Array) -> Array:
    """asinh(u/2), by a shorter route than the library's overflow-proof one."""
    sign = jnp.where(index < 0, -1, 1)  # Not 0 at 0, or the derivative there would be.
    return sign * jnp.log((sign * index + jnp.sqrt(4 + index**2)) / 2)


def _polynomial(table: np.ndarray, fraction: Array) -> Array:
    """Σ table[k]·fractionᵏ, for each row."""
    table = table.astype(fraction.dtype)[:, None]
    fraction = jnp.expand_dims(fraction, range(1, table.ndim - 1))
    value = table[-1]
    for row in table[-2::-1]:
        value = value * fraction + row
    return value

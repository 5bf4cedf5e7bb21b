"""Pictures of a fit: the link, the coefficients, the residuals and the choice of bandwidth."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from jaxsim.core.arrays import is_two_valued
from jaxsim.core.figures import new_figure
from jaxsim.core.text import printable
from jaxsim.formula.design import Design
from jaxsim.reports.estimates import Estimates
from jaxsim.reports.summary import rival_name

_MOST_POINTS = 4000  # Beyond which rows are shaded by count.
_MOST_TERMS = 30
_LONGEST_LABEL = 30
FACTORS = 2.0 ** np.arange(-2, 3.1, 0.5)


@dataclasses.dataclass
class Scene:
    """What the panels show."""

    results: Estimates
    design: Design
    sd: np.ndarray  # Of each covariate.
    rows: list[np.ndarray]  # Each one's index, the link there, and its residual.
    bands: Any = None  # A frame, unless the link has none.
    criteria: Any = None  # At each of `FACTORS` times the bandwidth.

    @cached_property
    def span(self) -> tuple[float, float]:
        """The stretch of the index that is shown."""
        return _limits(self.rows[0])


def draw_fit(scene: Scene, panels: Sequence[str]) -> Any:
    """A matplotlib figure with these panels."""
    across, results, design = min(len(panels), 2), scene.results, scene.design
    down = -(-len(panels) // across)
    with new_figure(1 + 5 * across, 0.4 + 4 * down) as figure:
        for number, panel in enumerate(panels, 1):
            PANELS[panel](axes := figure.add_subplot(down, across, number), scene)
            if axes.get_legend_handles_labels()[0]:  # Under the axis, where it hides nothing.
                place = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.15)}
                axes.legend(fontsize=8, ncols=4, frameon=False, columnspacing=1, **place)
        status = f"  [{results.status.name}]" * bool(results.status)
        status = ", weighted" * ("weights" in design.per_row) + status
        figure.suptitle(_label(results.formula, 50 * across) + status, fontsize=11)
    return figure


def _link(axes: Any, scene: Scene) -> None:
    (index, link, residual), bands, response = scene.rows, scene.bands, scene.design.response
    is_binary = is_two_valued(scene.design.y)
    _data(axes, scene, scene.design.y if is_binary else link + residual, is_binary)
    _means(axes, scene, link + residual)
    if bands is None:
        order = np.argsort(index)[:: 1 + len(index) // 1000]
        axes.plot(index[order], link[order], color="C0", label="link")
    else:
        for prefix, alpha, label in (("simultaneous_", 0.2, "joint"), ("", 0.35, "pointwise")):
            ends = bands[f"{prefix}lower"], bands[f"{prefix}upper"]
            style = {"color": "C0", "alpha": alpha, "lw": 0, "zorder": 2}
            axes.fill_between(bands.index, *ends, label=f"95% {label}", **style)
        axes.plot(bands.index, bands.value, color="C0", label="link", zorder=5)
    note = ", at the mean linear part" * _has_linear_part(scene)
    axes.set(title="Link", ylabel=_label(response) + note)


def _residuals(axes: Any, scene: Scene) -> None:
    if not is_two_valued(scene.design.y):  # Its residuals only mirror the link.
        _data(axes, scene, scene.rows[2], False)
    axes.axhline(0, color="C0", lw=1)
    _means(axes, scene, scene.rows[2])
    axes.set(title="Residuals", ylabel="Response less fitted mean")


def _coefficients(axes: Any, scene: Scene) -> None:
    table, spec = scene.results.tidy(), scene.results.spec
    if spec.index_fn is None:  # So that one axis suits every column's units.
        sd = dict(zip(scene.design.names, scene.sd, strict=True))
        table[["coef", "lower", "upper"]] *= table.term.map(sd).to_numpy(float)[:, None]
    shown = table[table.coef != 0]
    shown = shown.loc[shown.coef.abs().nlargest(_MOST_TERMS).index].sort_index().reset_index()
    for (part, rows), colour in zip(shown.groupby("part"), ("C0", "C1"), strict=False):
        reach, label = (rows.upper - rows.coef).fillna(0), part if _has_linear_part(scene) else None
        axes.errorbar(rows.coef, rows.index, xerr=reach, fmt="o", ms=4, color=colour, label=label)
    axes.axvline(0, color="0.6", lw=1)
    axes.set_yticks(shown.index, [_label(term) for term in shown.term])
    axes.tick_params(axis="y", labelsize=10 if len(shown) < 16 else 7)
    some = f" ({len(shown)} largest of {len(table)})" * (len(shown) < len(table))
    unit = " × sd of the covariate" * (spec.index_fn is None)
    axes.set(title="Coefficients" + some, xlabel=f"Coefficient{unit}, with 95% interval")
    axes.set_ylim(len(shown) - 0.5, -0.5)


def _bandwidth(axes: Any, scene: Scene) -> None:
    from matplotlib import ticker  # Slow to import.

    results = scene.results
    bandwidths = results.bandwidth * FACTORS
    axes.plot(bandwidths, scene.criteria, color="C0")
    axes.plot(results.bandwidth, results.criterion, "o", color="C3", label="used")
    if results.linear_criterion < axes.get_ylim()[1]:
        axes.axhline(
            results.linear_criterion,
            color="0.5",
            ls="--",
            lw=1,
            label=f"{rival_name(results)} model",
        )
    axes.set(title="Criterion", xlabel="Bandwidth", ylabel="Leave-one-out loss", xscale="log")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


PANELS: dict[str, Callable[[Any, Scene], None]] = {
    "link": _link,
    "coefficients": _coefficients,
    "residuals": _residuals,
    "bandwidth": _bandwidth,
}


def _data(axes: Any, scene: Scene, values: np.ndarray, is_binary: bool) -> None:
    """Every row: as a point, or if there are many, as shading."""
    index, (low, high) = scene.rows[0], _limits(values)
    if is_binary:  # A histogram of the index, rising from one value and hanging from the other.
        edges = np.linspace(*scene.span, 61)
        counts = np.array([np.histogram(index[values == end], edges)[0] for end in (low, high)])
        scale = 0.15 * (high - low) / np.max(counts)
        for end, height in ((low, scale * counts[0]), (high, -scale * counts[1])):
            axes.stairs(end + height, edges, baseline=end, fill=True, color="0.8", zorder=0)
    elif len(index) <= _MOST_POINTS:
        size = np.clip(6000 / len(index), 3, 16)
        axes.scatter(index, values, s=size, color="0.55", alpha=0.5, lw=0, zorder=0)
    else:
        counts, *grid = np.histogram2d(index, values, (140, 90), [scene.span, (low, high)])
        shade = np.where(counts > 0, np.log(np.maximum(counts, 1)), np.nan).T
        most = max(np.nanmax(shade), 1)
        style = {"cmap": "Greys", "vmin": -0.3 * most, "vmax": 1.7 * most, "rasterized": True}
        axes.pcolormesh(*grid, shade, zorder=0, **style)
    axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))
    inside = (
        (values >= low) & (values <= high) & (index >= scene.span[0]) & (index <= scene.span[1])
    )
    if hidden := int(np.sum(~inside)):
        axes.set_title(f"{hidden:,} beyond the axes", loc="right", fontsize=8, color="0.4")


def _means(axes: Any, scene: Scene, values: np.ndarray) -> None:
    """Weighted means in stretches of the index that hold about equally many rows."""
    index, w = scene.rows[0], scene.design.per_row.get("weights", np.ones_like(values))
    count = int(np.clip(len(index) ** 0.5 / 2, 4, 20))
    edges = np.quantile(index[:: 1 + len(index) // 50_000], np.arange(1, count) / count)
    place = np.searchsorted(edges, index)
    totals = np.bincount(place, w)
    shares = w / totals[place]
    centres, means = (np.bincount(place, shares * part) for part in (index, values))
    errors = np.bincount(place, (shares * (values - means[place])) ** 2) ** 0.5
    style = {"fmt": "o", "ms": 3, "lw": 0.8, "color": "C3", "zorder": 4}
    used = totals > 0
    axes.errorbar(centres[used], means[used], 2 * errors[used], label="means ± 2 s.e.", **style)
    margin = 0.02 * (scene.span[1] - scene.span[0])
    axes.set(xlabel="Index", xlim=(scene.span[0] - margin, scene.span[1] + margin))


def _has_linear_part(scene: Scene) -> bool:
    return scene.results.linear_coef is not None and len(scene.results.linear_coef) > 0


def _limits(values: np.ndarray) -> tuple[float, float]:
    """The range, without far values that would flatten the rest."""
    low, high = np.quantile(values, [0.01, 0.99])
    near = values[np.abs(values - (low + high) / 2) <= 1.5 * (high - low)]
    near = near if np.ptp(near) > 0 else values
    return float(near.min()), float(near.max()) + (np.ptp(near) == 0)


def _label(text: str, most: int = _LONGEST_LABEL) -> str:
    text = printable(text)
    return text if len(text) <= most else text[: most - 1] + "…"

"""Pictures of a study: how far estimators land from the truth, and how often tests reject."""

from typing import Any

import numpy as np

from jaxsim.core.figures import new_figure
from jaxsim.studies.summary import Study

_MOST_DESIGNS = 48


def draw_angles(study: Study) -> Any:
    """A matplotlib figure with one panel a design, and a box of angles by size and estimator."""
    from matplotlib import ticker  # Slow to import.
    from matplotlib.patches import Patch

    rows = study.replications.dropna(subset="angle")
    designs = list(rows.groupby("design", sort=False))[:_MOST_DESIGNS]
    colours = {name: f"C{k}" for k, name in enumerate(rows.estimator.unique())}
    across = int(np.ceil(len(designs) ** 0.5))
    down = -(-len(designs) // across)
    with new_figure(max(3.4 * across, 6.5), max(2.6 * down, 4.2)) as figure:
        for number, (name, table) in enumerate(designs, 1):
            axes, sizes = figure.add_subplot(down, across, number), list(table.n.unique())
            shown = list(table.estimator.unique())
            for (n, estimator), cell in table.groupby(["n", "estimator"], sort=False):
                axes.boxplot(
                    np.maximum(cell.angle, 1e-4),
                    positions=[
                        sizes.index(n) + 0.8 * ((shown.index(estimator) + 0.5) / len(shown) - 0.5)
                    ],
                    widths=0.6 / max(len(shown), 2),
                    whis=(5, 95),
                    patch_artist=True,
                    boxprops={"facecolor": colours[estimator]},
                    medianprops={"color": "black"},
                    flierprops={"marker": ".", "markersize": 2},
                )
            axes.set(yscale="log", xlim=(-0.5, len(sizes) - 0.5))
            axes.set_ylim(bottom=max(table.angle.quantile(0.01), 1e-4) / 1.5)
            axes.set_title(str(name), fontsize=9)
            axes.set_xticks(range(len(sizes)), [f"n = {n:,}" for n in sizes])
            axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
            axes.yaxis.set_major_formatter("{x:g}°")
            axes.yaxis.set_minor_formatter(ticker.NullFormatter())
        figure.supylabel("Angle to the true direction (whiskers at 5% and 95%)", fontsize=10)
        patches = [Patch(color=colour, label=name) for name, colour in colours.items()]
        figure.legend(handles=patches, loc="outside upper center", ncols=min(len(patches), 6))
    return figure


def draw_rejections(study: Study) -> Any:
    """A matplotlib figure with one panel a size, and each test's rate of rejection by design."""
    designs, sizes = (list(study.tests[name].unique()) for name in ("design", "n"))
    colours = {name: f"C{k}" for k, name in enumerate(study.tests.estimator.unique())}
    with new_figure(4 + 3.5 * len(sizes), 1.8 + 0.35 * min(len(designs), _MOST_DESIGNS)) as figure:
        panels, keys = (
            figure.subplots(1, len(sizes), sharex=True, sharey=True, squeeze=False)[0],
            {},
        )
        for (n, name), cell in study.tests.groupby(["n", "estimator"], sort=False):
            shift = 0.6 * ((list(colours).index(name) + 0.5) / len(colours) - 0.5)
            places, axes = cell.design.map(designs.index) + shift, panels[sizes.index(n)]
            keys[name] = axes.errorbar(
                cell.rejection, places, xerr=2 * cell.rejection_mc, fmt=".", color=colours[name]
            )
            axes.set_title(f"n = {n:,}")
            axes.grid(axis="x", color="0.9")
        panels[0].set(xlim=(0, None), ylim=(len(designs) - 0.5, -0.5))
        panels[0].set_yticks(range(len(designs)), designs)
        figure.supxlabel("Share rejected, with two Monte Carlo errors each side", fontsize=10)
        figure.legend(keys.values(), keys, loc="outside upper center", ncols=min(len(keys), 4))
    return figure

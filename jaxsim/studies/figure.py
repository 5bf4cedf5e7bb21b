"""A picture of a study: how far each estimator lands from the true direction."""

from typing import Any

import numpy as np

from jaxsim.studies.summary import Study

_MOST_DESIGNS = 48


def draw_figure(study: Study) -> Any:
    """A matplotlib figure with one panel a design, and a box of angles by size and estimator."""
    from matplotlib import rc_context, ticker  # Slow to import.
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    rows = study.replications
    designs = list(rows.groupby("design", sort=False))[:_MOST_DESIGNS]
    colours = {name: f"C{k}" for k, name in enumerate(rows.estimator.unique())}
    across = int(np.ceil(len(designs) ** 0.5))
    down = -(-len(designs) // across)
    with rc_context(
        {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure((max(3.4 * across, 6.5), max(2.6 * down, 4.2)), layout="constrained")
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

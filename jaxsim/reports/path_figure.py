"""A picture of the penalised path."""

from typing import Any

import numpy as np

from jaxsim.core.figures import new_figure
from jaxsim.core.text import printable
from jaxsim.estimators.fits import PartialFit


def draw_path(fit: PartialFit, names: list[str]) -> Any:
    """A matplotlib figure: α against λ1 and β against λ2, each with the other λ at its best."""
    from matplotlib import ticker  # Slow to import.

    assert fit.path is not None
    path, sd, (i, j) = fit.path, fit.solution.scaling.sd, np.array(fit.path.best)
    index = path.coef[:, j] * sd
    panels = [
        ("Index", "λ1", i, index / np.linalg.norm(index, axis=1, keepdims=True), "scaled to norm 1")
    ]
    if fit.linear_size:
        panels.append(("Linear part", "λ2", j, path.linear_coef[i] * sd, ""))
    kept = np.flatnonzero(fit.support.any(0))
    styles: dict[Any, Any] = {
        k: {"color": f"C{m}", "ls": ["-", "--", "-."][m // 10 % 3]} for m, k in enumerate(kept)
    }
    with new_figure(2.5 + 4 * len(panels), 4) as figure:
        for part, (title, label, best, values, note) in enumerate(panels):
            axes = figure.add_subplot(1, len(panels), part + 1)
            lines = [
                axes.plot(
                    path.lambdas, column, **styles.get(k, {"color": "0.75", "lw": 1, "zorder": 1})
                )[0]
                for k, column in enumerate(values.T)
            ]
            marker = axes.axvline(float(path.lambdas[best]), color="black", ls=":", lw=1)
            axes.set(
                title=title,
                xlabel=label,
                xscale="log",
                ylabel=f"Coefficient × sd, {note}".strip(", "),
            )
            axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(ticker.NullFormatter())
        keys = [(lines[k], printable(names[k])) for k in kept]
        keys += [(lines[k], "left out") for k in np.flatnonzero(~fit.support.any(0))[:1]]
        figure.legend(
            *zip(*keys, (marker, "least BIC"), strict=True),
            loc="outside right center",
            ncols=1 + len(keys) // 16,
        )
    return figure

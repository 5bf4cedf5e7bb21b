"""The specification tests: `power` against departures from one index, and `speed`."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from designs import draw
from methods import once, seconds

import jaxsim
from jaxsim.core.figures import new_figure

TESTS = {
    "Stute-Zhu": {"method": "stute_zhu_test", "draws": 199},
    "directed at x1·x2": {"method": "stute_zhu_test", "draws": 199, "product": (0, 1)},
    "Fan-Li": {"method": "fan_li_test", "draws": 199},
    "cylinder": {"method": "cylinder_test", "draws": 199},
}
DEPARTURES = {"second index": 0.3, "interaction": 0.24, "square": 0.18}  # The largest strengths.
COEF = (1.0, 1.0, -0.5)
TIMED: dict[str, Callable[..., Any]] = {
    "stute_zhu_test": jaxsim.stute_zhu_test,
    "stute_zhu_test, directed": partial(jaxsim.stute_zhu_test, product=(0, 1)),
    "link_test": jaxsim.link_test,
    "fan_li_test": jaxsim.fan_li_test,
    "cylinder_test": jaxsim.cylinder_test,
    "dimension_test, permuted": partial(jaxsim.dimension_test, permute=True),
}


def link(u: Any) -> Any:
    """A rising link with a bend."""
    return 2 * jnp.tanh(u / 1.5) + 0.15 * u**2


def contrast(x: Any) -> Any:
    """A square across the index."""
    return (x[:, 0] - x[:, 1]) ** 2


def binary(key: Any, n: int) -> tuple[Any, ...]:
    """A response whose probability keeps 0.05 away from 0 and 1."""
    first, second = jax.random.split(key)
    x, coef = jax.random.normal(first, (n, 3)), jnp.array(COEF)
    mean = 0.05 + 0.9 * jax.nn.sigmoid(2 * x @ coef + 0.3 * contrast(x))
    return x, jax.random.bernoulli(second, mean), coef


def power(replications: int, picture: Path) -> None:
    """Print rates of rejection at n = 200, and draw the curves."""
    base = partial(jaxsim.Design, link=link, coef=COEF)
    designs: dict[str, Any] = {
        "normal x": base(departure=contrast, strength=0.075),
        "curved x": base(
            departure=contrast,
            strength=0.15,
            covariates="curved",
            spread=lambda x, u: jnp.exp(0.4 * x[:, 1]),
        ),
        "binary": binary,
        "none": base(),
    }
    shares = np.arange(5) / 4
    for name, most in DEPARTURES.items():
        for strength in (most * shares[1:]).tolist():
            designs[f"{name} {strength:.3g}"] = base(departure=name, strength=strength)
    tests = jaxsim.simulate(designs, 200, TESTS, replications=replications).tests
    rates = tests.pivot_table("rejection", "design", "estimator", sort=False)
    print(rates.round(3).to_string())
    with new_figure(9, 3.2) as figure:
        panels = figure.subplots(1, len(DEPARTURES), sharey=True)
        for axes, (name, most) in zip(panels, DEPARTURES.items(), strict=True):
            rows = [row for row in rates.index if row.startswith(("none", name))]
            lines = axes.plot(shares * most, rates.loc[rows], marker=".")
            axes.axhline(0.05, color="0.6", ls=":", lw=1)
            axes.set(title=name.capitalize(), xlabel="Strength", ylim=(0, 1.02))
        panels[0].set_ylabel("Share rejected at 5%")
        figure.legend(lines, rates.columns, loc="outside upper center", ncols=len(lines))
    figure.savefig(picture, dpi=90)


def speed() -> None:
    """Print warm times with 999 draws, the fit included, beside NumPy and `sls`."""
    small, large = (draw(0, n, 5, "wave")[:2] for n in (2000, 200_000))
    fits = seconds(jaxsim.sls, small), seconds(jaxsim.sls, large)
    times = {name: (once(test, small), seconds(test, small)) for name, test in TIMED.items()}
    rng = np.random.default_rng(0)
    product = seconds(np.matmul, (rng.normal(size=(2000, 2000)), rng.normal(size=(2000, 999))))
    budget = 2 * product + 20 * fits[0]
    print(f"Product {1e3 * product:.0f} ms; sls {1e3 * fits[0]:.1f} and {1e3 * fits[1]:.0f} ms")
    print("| Test | n = 2,000, ms | Share of the allowance | n = 200,000, in `sls` fits |")
    print("|---" * 4 + "|")
    for name, (_, warm) in times.items():
        is_linear = name.startswith(("stute", "link"))
        many = f"{seconds(TIMED[name], large, 2) / fits[1]:.1f}" if is_linear else ""
        print(f"| `{name}` | {1e3 * warm:.0f} | {warm / budget:.2f} | {many} |", flush=True)


def main() -> None:
    """Run one of the two."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("power", "speed"))
    parser.add_argument("--replications", type=int, default=1000)
    parser.add_argument("--picture", type=Path, default=Path("power.png"))
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    speed() if arguments.part == "speed" else power(arguments.replications, arguments.picture)


if __name__ == "__main__":
    main()

"""Warm times of the partially linear fits, beside R's PLSiMCpp and beside `sls`."""

import argparse
from pathlib import Path

import jax
import numpy as np
from designs import angle, redraw
from methods import once
from peers import run_peer

import jaxsim
from jaxsim.studies.config import plan_of, read_config
from jaxsim.studies.scoring import Drawer

_CONFIG = Path(__file__).parents[1] / "configs" / "structure.toml"


def against_r(design: jaxsim.Design, count: int) -> None:
    """`plsim` at n = 500, with three columns in the index and two linear ones."""
    samples = [redraw(Drawer(design, 500), 0, number) for number in range(count)]
    samples = [sample._replace(x=sample.x[:, :5]) for sample in samples]
    truth = np.append(samples[0].coef[:3], samples[0].linear_coef[3:5])

    def fit(x: np.ndarray, y: np.ndarray) -> jax.Array:
        return jaxsim.plsim(x[:, :3], y, z=x[:, 3:]).flat_coef

    ours = np.array([fit(*sample[:2]) for sample in samples])
    runs = {"`plsim`": (np.array([once(fit, sample[:2]) for sample in samples]), ours)}
    print("| | Median ms | Median angle | RMSE of β |\n" + "|---" * 4 + "|")
    for name, run in (runs | {"PLSiMCpp": run_peer("plsim", samples)}).items():
        if run:
            degrees, error = np.median(angle(run[1][:, :3], truth[:3])), run[1][:, 3:] - truth[3:]
            time, rmse = 1e3 * np.median(run[0]), np.mean(error**2) ** 0.5
            print(f"| {name} | {time:,.1f} | {degrees:.2f}° | {rmse:.4f} |")


def against_sls(designs: dict[str, jaxsim.Design], sizes: list[int]) -> None:
    """Each beside `sls` on a plain single-index sample, which is its fastest."""
    plain = jaxsim.Design(link="monotone", p=8)
    print("| n | `sls`, ms |", *(f"{name} |" for name in designs), "First call, s | Bytes a row |")
    print("|---" * (4 + len(designs)) + "|")
    for n in sizes:
        numbers = range(21 if n < 10**4 else 3)
        easy = [redraw(Drawer(plain, n), 0, number)[:2] for number in numbers]
        jaxsim.sls(*easy[0])
        first, cells, bases = once(jaxsim.select_structure, easy[0]), [], []
        for design in designs.values():
            samples = [redraw(Drawer(design, n), 0, number)[:2] for number in numbers]
            pairs = [
                (once(jaxsim.select_structure, a), once(jaxsim.sls, b))
                for a, b in zip(samples, easy, strict=True)
            ]
            own, base = np.median(pairs, axis=0)
            cells.append(f"{1e3 * own:,.0f} (**{own / base:.1f}×**) |")
            bases.append(1e3 * base)
        plan = jax.jit(jaxsim.select_structure).lower(*easy[0]).compile().memory_analysis()
        print(
            f"| {n:,} | {np.median(bases):.1f} |",
            *cells,
            f"{first:.0f} | {plan.temp_size_in_bytes / n:,.0f} |",
            flush=True,
        )


def main() -> None:
    """Print a table in Markdown."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["peer", "selection"])
    parser.add_argument("--samples", type=int, default=12, help="For the peer.")
    parser.add_argument("--sizes", nargs="*", type=int, default=[200, 10**4, 10**5])
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    designs = {cell.design: cell.drawer.design for cell in plan_of(read_config(_CONFIG)).cells}
    if arguments.table == "peer":
        against_r(designs["A"], arguments.samples)
    else:
        against_sls(designs | {"No bend": jaxsim.Design(link="linear", p=8)}, arguments.sizes)


if __name__ == "__main__":
    main()

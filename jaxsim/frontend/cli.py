"""The `jaxsim` command."""

import gc
import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer
from typer import Argument, Option

from jaxsim.frontend.errors import printable

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _group() -> None:
    """Single-index models: E[y | x] = g(θ'x), with the link g unknown."""


@app.command()
def fit(
    file: Annotated[Path, Argument(help="A CSV or other delimited text file with a header row.")],
    formula: Annotated[
        str, Argument(help="Such as 'log(y) ~ x + I(x**2) + C(g)'. It is run as code.")
    ],
    method: Annotated[str, Option(help="The estimator.")] = "sls",
    weights: Annotated[str | None, Option(help="The column of weights.")] = None,
    chart: Annotated[
        str, Option(help="Scale of coefficients: standard, sphere or first.")
    ] = "standard",
    kernel: Annotated[
        str | None, Option(help="matern (default), gaussian or epanechnikov.")
    ] = None,
    degree: Annotated[
        int | None, Option(help="0: Nadaraya-Watson (default); 1: local linear.")
    ] = None,
    relative_bandwidth: Annotated[
        float | None, Option(help="Fix the bandwidth at this many sd of the index.")
    ] = None,
    refine: Annotated[
        bool | None, Option(help="--no-refine gives the kernel criterion's own minimiser.")
    ] = None,
    max_steps: Annotated[
        int | None, Option(help="The most optimiser steps (default 1000).")
    ] = None,
    key: Annotated[int | None, Option(min=0, max=2**32 - 1, help="Seed for random starts.")] = None,
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8-sig",
    cache: Annotated[bool, Option(help="Keep compiled code in your cache directory.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Fit a model to a file, and print its coefficients with robust standard errors."""
    # Imported here so that --help and usage errors need not wait for JAX.
    from jaxsim.frontend.cache import analyse_once
    from jaxsim.frontend.files import read_table
    from jaxsim.frontend.fitting import fit_with

    options: dict[str, Any] = {
        "chart": chart,
        "kernel": kernel,
        "degree": degree,
        "relative_bandwidth": relative_bandwidth,
        "refine": refine,
        "max_steps": max_steps,
        "key": key,
    }
    options = {name: value for name, value in options.items() if value is not None}
    analyser = partial(analyse_once, platformdirs.user_cache_path("jaxsim") if cache else None)
    try:
        data = read_table(file, formula, encoding)
        results = fit_with(analyser, formula, data, method, weights, options)
    except (ValueError, OSError, LookupError) as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(1) from error
    if as_json:
        typer.echo(json.dumps(results.to_dict(), indent=2))
        for message in results.warnings:
            typer.echo(f"Warning: {printable(message)}", err=True)
    else:
        typer.echo(results.summary())


def main() -> None:
    """Run the command line."""
    gc.disable()  # The process is short, and collecting during imports and tracing is slow.
    try:
        app(prog_name="jaxsim")
    finally:
        gc.freeze()  # Nor need the interpreter collect on its way out.

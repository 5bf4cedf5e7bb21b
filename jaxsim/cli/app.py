"""The `jaxsim` command."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jaxsim.core.text import printable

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
    file: Annotated[Path, Argument(help="CSV or other delimited text, Parquet, Excel or Stata.")],
    formula: Annotated[
        str,
        Argument(
            help="Such as 'log(y) ~ x + I(x**2) + C(g)', with any linear terms after '|'. "
            "It is run as code, so take one only from someone you trust."
        ),
    ],
    method: Annotated[
        str | None,
        Option(
            help="Any that `jaxsim methods` lists. By default klein_spady for a response with two "
            "values, and otherwise sls."
        ),
    ] = None,
    family: Annotated[
        str | None,
        Option(help="gaussian, bernoulli, poisson, negative_binomial, gamma or inverse_gaussian."),
    ] = None,
    weights: Annotated[str | None, Option(help="The column of weights.")] = None,
    cluster: Annotated[str | None, Option(help="The column of cluster labels.")] = None,
    by: Annotated[
        list[str] | None, Option(help="Fit each group of this column apart. Repeatable.")
    ] = None,
    covariance: Annotated[
        str | None, Option(help="robust (default), clustered (default with --cluster) or model.")
    ] = None,
    trim: Annotated[
        float | None, Option(help="The share of rows to trim where the index is sparsest.")
    ] = None,
    effects: Annotated[bool, Option("--effects", help="Add average marginal effects.")] = False,
    bands: Annotated[bool, Option("--bands", help="Add the link, with its bands.")] = False,
    wald: Annotated[
        list[str] | None, Option(help="Test a term or variable, or such as 'a = 2*b'. Repeatable.")
    ] = None,
    test: Annotated[
        list[str] | None,
        Option(
            help="Test the model: stute_zhu, fan_li, cylinder or dimension for whether one index "
            "is enough; link, linear, logit, probit or log for a known link. Repeatable."
        ),
    ] = None,
    test_term: Annotated[
        list[str] | None, Option(help="Test whether such as 'a:b' adds to the index. Repeatable.")
    ] = None,
    bootstrap: Annotated[
        int | None, Option(min=2, max=100_000, help="Add a bootstrap of so many draws.")
    ] = None,
    bootstrap_kind: Annotated[str | None, Option(help="pairs, cluster or wild.")] = None,
    chart: Annotated[
        str, Option(help="Scale of coefficients: standard, sphere or first.")
    ] = "standard",
    keep_outliers: Annotated[
        bool | None, Option("--keep-outliers", help="Count rows with a wild covariate in full.")
    ] = None,
    kernel: Annotated[
        str | None, Option(help="A kernel link, not a spline: matern, gaussian or epanechnikov.")
    ] = None,
    degree: Annotated[
        int | None, Option(help="A kernel link that is 0: Nadaraya-Watson; 1: local linear.")
    ] = None,
    relative_bandwidth: Annotated[
        float | None, Option(help="Fix the bandwidth, relative to the spread of what is smoothed.")
    ] = None,
    refine: Annotated[
        bool | None,
        Option(
            help="--no-refine gives the kernel criterion's own minimiser, or plain opg or mave."
        ),
    ] = None,
    start: Annotated[str | None, Option(help="Search from this direct method's estimate.")] = None,
    directions: Annotated[
        int | None, Option(help="How many to find, by sir, kernel_sir, phd, opg or mave.")
    ] = None,
    slices: Annotated[int | None, Option(help="For sir (default 10).")] = None,
    residual: Annotated[
        bool | None, Option(help="--no-residual bases phd on the response.")
    ] = None,
    components: Annotated[int | None, Option(help="For pls; by default it chooses.")] = None,
    order: Annotated[
        int | None, Option(help="Of the kernel of uade, dwade or horowitz_hardle.")
    ] = None,
    instrumental: Annotated[
        bool | None, Option(help="--no-instrumental gives those three's plain average.")
    ] = None,
    penalty: Annotated[
        str | None, Option(help="To select by: scad (default), mcp or adaptive_lasso.")
    ] = None,
    bic_weight: Annotated[
        float | None, Option(help="A selected coefficient costs this times log n (usually 2).")
    ] = None,
    option: Annotated[
        list[str] | None, Option(help="NAME=VALUE, for any option of the method. Repeatable.")
    ] = None,
    predict: Annotated[Path | None, Option(help="Predict for the rows of this file.")] = None,
    predict_sheet: Annotated[str | None, Option(help="That file's sheet.")] = None,
    output: Annotated[
        Path | None, Option(help="Write those rows and predictions here: .csv, .tsv or .parquet.")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw the fit in this file: .png, .pdf or .svg.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace outputs that exist.")] = False,
    plot_path: Annotated[Path | None, Option(help="Draw the penalised path in this file.")] = None,
    max_steps: Annotated[
        int | None, Option(help="The most optimiser steps (default 1000).")
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="Stop at a step of this many standard errors.")
    ] = None,
    key: Annotated[
        int | None, Option(min=0, max=2**32 - 1, help="Seed for starts and draws.")
    ] = None,
    encoding: Annotated[str, Option(help="The encoding of text files.")] = "utf-8-sig",
    sheet: Annotated[
        str | None, Option(help="A workbook's sheet; by default the one with these columns.")
    ] = None,
    decimal: Annotated[
        str | None,
        Option(help="The decimal mark of text files, '.' or ','; needed only if unclear."),
    ] = None,
    cache: Annotated[bool, Option(help="Keep compiled code in your cache directory.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print the coefficients in LaTeX.")] = False,
) -> None:
    """Fit a model to a file, and print its coefficients with robust standard errors."""
    # Imported here so that --help and usage errors need not wait for JAX.
    from jaxsim.cli.fit_command import Files, Wanted, run
    from jaxsim.estimators.registry import METHODS
    from jaxsim.frontend.jobs import Request

    options: dict[str, Any] = {
        "family": family,
        "weights": weights,
        "cluster": cluster,
        "trim": trim,
        "chart": chart,
        "kernel": kernel,
        "degree": degree,
        "relative_bandwidth": relative_bandwidth,
        "refine": refine,
        "max_steps": max_steps,
        "tolerance": tolerance,
        "penalty": penalty,
        "bic_weight": bic_weight,
        "keep_outliers": keep_outliers,
        "start": start,
        "directions": directions,
        "slices": slices,
        "residual": residual,
        "components": components,
        "order": order,
        "instrumental": instrumental,
        # A method that draws nothing has no key, but tests, bands and bootstraps do.
        "key": key if method not in METHODS or METHODS[method].takes("key") else None,
    }
    options = {name: value for name, value in options.items() if value is not None}
    files = Files(
        file, encoding, sheet, decimal, predict, predict_sheet, output, plot, plot_path, overwrite
    )
    tests = wald or [], test or [], test_term or []
    wanted = Wanted(*tests, effects, bands, bootstrap, bootstrap_kind, key)
    with _reported():
        if as_json and as_latex:
            raise ValueError("Give --json or --latex, not both.")
        request = Request.of(formula, method, covariance, options | dict(map(_pair, option or [])))
        style = "json" if as_json else "latex" if as_latex else "text"
        text, warnings = run(request, by or [], files, wanted, cache, style)
    typer.echo(text)
    for message in warnings:
        typer.echo(f"Warning: {printable(message)}", err=True)


@app.command()
def methods() -> None:
    """List the estimators, each with its options."""
    from jaxsim.estimators.registry import METHODS
    from jaxsim.estimators.signatures import option_names

    for name, entry in METHODS.items():
        typer.echo(f"{name}: {entry.title}\n    {', '.join(option_names(entry.fit_fn))}")


@app.command()
def simulate(
    config: Annotated[Path, Argument(help="The study, as a TOML file.")],
    out: Annotated[Path, Option(help="The folder for its results. Run again to resume.")],
    width: Annotated[
        int | None, Option(min=1, help="Fits at once on each device; by default, what suits it.")
    ] = None,
    coordinator: Annotated[
        str | None, Option(help="HOST:PORT of process 0, to run in several processes.")
    ] = None,
    processes: Annotated[int | None, Option(min=1, help="How many processes there are.")] = None,
    process_id: Annotated[int | None, Option(min=0, help="Which this is, from 0.")] = None,
    slurm: Annotated[bool, Option("--slurm", help="Take those three from Slurm.")] = False,
    as_latex: Annotated[bool, Option("--latex", help="Print the coefficients in LaTeX.")] = False,
) -> None:
    """Run a Monte Carlo study, print its table, and write its rows, summary and figure."""
    from jaxsim.studies.config import read_config
    from jaxsim.studies.stored import join_processes, run_stored

    gc.enable()  # Unlike a fit, a study may run for days.
    with _reported():
        study = read_config(config)
        join_processes(coordinator, processes, process_id, slurm=slurm)
        results = run_stored(study, out, width, None)
    if results is not None:
        typer.echo(results)


def _pair(text: str) -> tuple[str, Any]:
    """A name, and a number, true, false or a word."""
    name, _, value = text.partition("=")
    try:
        parsed = json.loads(value.lower())
    except ValueError:
        parsed = value
    if not value or isinstance(parsed, list | dict):
        raise ValueError(f"--option takes NAME=VALUE with one number or word, not {text!r}.")
    return name.replace("-", "_"), parsed


@contextmanager
def _reported() -> Iterator[None]:
    """Turn a user's mistake into one line and exit status 1."""
    try:
        yield
    except (ValueError, OSError, LookupError, TypeError, MemoryError) as error:
        typer.echo(f"Error: {printable(str(error) or type(error).__name__)}", err=True)
        raise typer.Exit(1) from error


def main() -> None:
    """Run the command line."""
    gc.disable()  # The process is short, and collecting during imports and tracing is slow.
    try:
        app(prog_name="jaxsim")
    finally:
        gc.freeze()  # Nor need the interpreter collect on its way out.

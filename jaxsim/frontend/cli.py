"""The `jaxsim` command."""

import gc
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import platformdirs
import typer
from typer import Argument, Option

from jaxsim.frontend.errors import FitWarning
from jaxsim.text import printable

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
        str,
        Argument(
            help="Such as 'log(y) ~ x + I(x**2) + C(g)', with any linear terms after '|'. "
            "It is run as code."
        ),
    ],
    method: Annotated[
        str | None,
        Option(
            help="sls, klein_spady, m_estimate, efficient_sls or sml; the partially linear plsim, "
            "extended_plsim, select_structure or select_variables; or the direct uade, dwade, "
            "horowitz_hardle, iade, opg, mave, huh_park, sir, kernel_sir, phd, pls, "
            "max_rank_correlation, monotone_rank or cylinder_estimate. By default klein_spady "
            "for a response with two values, and otherwise sls."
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
    kernel: Annotated[
        str | None, Option(help="matern (default), gaussian or epanechnikov.")
    ] = None,
    degree: Annotated[
        int | None, Option(help="0: Nadaraya-Watson (default); 1: local linear.")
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
        float | None, Option(help="A selected coefficient costs this times log n (default 2).")
    ] = None,
    plot_path: Annotated[
        Path | None, Option(help="Draw the penalised path in this new file, as path.png.")
    ] = None,
    max_steps: Annotated[
        int | None, Option(help="The most optimiser steps (default 1000).")
    ] = None,
    tolerance: Annotated[
        float | None, Option(help="Stop at a step of this many standard errors.")
    ] = None,
    key: Annotated[
        int | None, Option(min=0, max=2**32 - 1, help="Seed for starts and draws.")
    ] = None,
    encoding: Annotated[str, Option(help="The file's text encoding.")] = "utf-8-sig",
    cache: Annotated[bool, Option(help="Keep compiled code in your cache directory.")] = True,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Fit a model to a file, and print its coefficients with robust standard errors."""
    # Imported here so that --help and usage errors need not wait for JAX.
    from jaxsim.estimators.direct.names import DIRECT
    from jaxsim.frontend import extras
    from jaxsim.frontend.cache import analyse_once
    from jaxsim.frontend.files import read_table
    from jaxsim.frontend.groups import fit_groups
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
        "start": start,
        "directions": directions,
        "slices": slices,
        "residual": residual,
        "components": components,
        "order": order,
        "instrumental": instrumental,
        "key": None if method in DIRECT else key,  # They draw nothing, but bands and bootstraps do.
    }
    options = {name: value for name, value in options.items() if value is not None}
    analyser = partial(analyse_once, platformdirs.user_cache_path("jaxsim") if cache else None)
    sections: list[extras.Extra] = []
    results: Any
    with _reported():
        if bootstrap_kind is not None and bootstrap is None:
            raise ValueError("--bootstrap-kind needs --bootstrap and a number of draws.")
        if by and (wald or test or test_term or effects or bands or bootstrap or plot_path):
            raise ValueError(
                "With --by, tests, effects, bands, plots and the bootstrap need Python."
            )
        if plot_path is not None and plot_path.exists():
            raise ValueError(f"{plot_path} exists. Remove it, or give --plot-path another name.")
        request = Request.of(formula, method, covariance, options)
        data = read_table(file, formula, encoding)
        results = fit_groups(request, data, by) if by else request.run(data, analyser)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FitWarning)
            sections += [extras.wald(results, wald)] if wald else []
            if test or test_term:
                sections.append(extras.tests(results, test or [], test_term or [], key))
            sections += [extras.effects(results)] if effects else []
            sections += [extras.bands(results, key)] if bands else []
            if bootstrap is not None:
                sections.append(extras.bootstrap(results, bootstrap, bootstrap_kind, key))
        if plot_path is not None:
            results.plot_path().savefig(plot_path, format=plot_path.suffix[1:] or "png")
        results.warnings += [str(w.message) for w in caught if w.category is FitWarning]
    if as_json:
        typer.echo(json.dumps(results.to_dict() | {s.key: s.values for s in sections}, indent=2))
        for message in results.warnings:
            typer.echo(f"Warning: {printable(message)}", err=True)
    else:
        typer.echo("\n\n".join([results.summary(), *("\n".join(s.lines) for s in sections)]))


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


@contextmanager
def _reported() -> Iterator[None]:
    """Turn a user's mistake into one line and exit status 1."""
    from jaxsim.estimators.signatures import OptionError

    try:
        yield
    except (ValueError, OSError, LookupError, OptionError) as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(1) from error


def main() -> None:
    """Run the command line."""
    gc.disable()  # The process is short, and collecting during imports and tracing is slow.
    try:
        app(prog_name="jaxsim")
    finally:
        gc.freeze()  # Nor need the interpreter collect on its way out.

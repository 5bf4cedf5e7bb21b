"""What the command line prints after a fit, on request: as text, and as plain values."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from jaxsim.core.text import printable
from jaxsim.frontend.results import Results
from jaxsim.reports.estimates import without_nan
from jaxsim.reports.summary import table

_BAND_STEP = 10  # The text shows every so many points of the curve.


class Extra(NamedTuple):
    """One further section of the output."""

    key: str
    lines: list[str]
    values: Any


def effects(results: Results) -> Extra:
    """Average marginal effects."""
    frame = results.marginal_effects()
    lines = ["Average marginal effects", *table(frame)]
    return Extra("marginal_effects", lines, without_nan(frame.to_dict("index")))


def bands(results: Results, key: int | None) -> Extra:
    """The link and its bands."""
    frame = results.link_bands(key=key)
    shown = frame[::_BAND_STEP].rename(columns=lambda name: name.replace("simultaneous_", "joint "))
    lines = ["The link by value of the index, with pointwise and joint 95% bands", *table(shown)]
    return Extra("link_bands", lines, without_nan(frame.reset_index().to_dict("list")))


def wald(results: Results, hypotheses: Sequence[str]) -> Extra:
    """One Wald test for each hypothesis."""
    tests = {text: results.wald_test(text) for text in hypotheses}
    lines = [
        printable(f"Wald test of {text!r}: {t.statistic:.4g} on {t.df} df, p = {t.p_value:.3g}")
        for text, t in tests.items()
    ]
    return Extra("wald_tests", lines, {text: dataclasses.asdict(t) for text, t in tests.items()})


def bootstrap(results: Results, draws: int, kind: str | None, key: int | None) -> Extra:
    """Bootstrap standard errors and percentile intervals."""
    refits = results.bootstrap(draws, kind=kind, key=key)
    frame, counts = refits.table(), {"draws": draws, "failures": refits.failures}
    lines = [f"Bootstrap: {draws} draws, {refits.failures} failed", *table(frame)]
    values = frame.rename(columns={"std_error": "std_errors"}).to_dict()
    return Extra("bootstrap", lines, counts | without_nan(values))


def tests(results: Results, names: Sequence[str], terms: Sequence[str], key: int | None) -> Extra:
    """Each named test of the model, then a directed one for each term."""
    verdicts = {name: results.test(name, key=key) for name in names}
    verdicts |= {f"term {term}": results.test(term=term, key=key) for term in terms}
    values = {name: dataclasses.asdict(verdict) for name, verdict in verdicts.items()}
    return Extra("tests", [repr(verdict) for verdict in verdicts.values()], values)

"""The tests of `Results`: by short name, each with a sentence on what it means."""

import dataclasses
import math
from typing import Any

import jax

from jaxsim.core.errors import DataError
from jaxsim.core.status import Status
from jaxsim.core.text import printable, suggestion
from jaxsim.estimators.fits import IndexFit
from jaxsim.formula.design import Design
from jaxsim.frontend.analysis import as_key, pad
from jaxsim.inference.specification.link import LINKS, natural_link
from jaxsim.inference.specification.names import TESTS

_LEVEL = 0.05
_PERMUTED_ROWS = 20_000  # With more, SIR's permutations have reached their limit, which is χ².
_NAMES = {name.removesuffix("_test"): test for name, test in TESTS.items()}
_TOO_FEW_SLICES = (
    "SIR needs two more slices, and so values of the response, than the dimension that it tests. "
    "Use the test 'stute_zhu', or kind='phd'."
)
_NOT_NORMAL = (
    "pHd's test cannot be applied: it needs normal covariates, and these clearly are not. "
    "Use the test 'stute_zhu'."
)
_NOTHING_LEFT = "The term is missing in some row, or is a function of the index alone."
_TITLES = {"stute_zhu": "Stute-Zhu", "fan_li": "Fan-Li"}


@dataclasses.dataclass(frozen=True)
class Verdict:
    """A test of a fitted model. `df` is None unless the statistic is about χ².

    Example:
        >>> bool(jaxsim.fit("y ~ a + b + c", frame).test("linear").p_value < 0.05)
        True
    """

    title: str
    statistic: float
    p_value: float
    df: int | None
    meaning: str

    def __repr__(self) -> str:
        df = "" if self.df is None else f" on {self.df} df"
        figures = f"{self.title}: statistic {self.statistic:.4g}{df}, p = {self.p_value:.3g}"
        return f"{printable(figures)}\n{printable(self.meaning)}"


def run_test(fit: IndexFit, design: Design, name: str, options: dict[str, Any]) -> Verdict:
    """Run a test, or `link_test` if the name is a link's."""
    given, name = name, name.lower().replace("-", "_").removesuffix("_test")
    options = {option: value for option, value in options.items() if value is not None}
    for option in options.keys() & {"weights", "cluster", "fit", "z"}:
        raise TypeError(f"A test uses the rows, weights and clusters of the fit: drop `{option}`.")
    if name in LINKS:
        if options.get("link", name) != name:
            raise ValueError(f"The test {name!r} cannot take link={options['link']!r}.")
        name, options = "link", {"link": name} | options
    if name not in _NAMES:
        raise DataError(f"There is no test {given!r}. {suggestion(name, [*_NAMES, *LINKS])}")
    if name == "link":
        options = {"link": natural_link(fit.family)} | options
    if name == "dimension":  # Real covariates are seldom normal.
        needs_draws = "draws" in options or options.get("kind", fit.spec.method) == "phd"
        options = {"permute": needs_draws or len(design.y) <= _PERMUTED_ROWS} | options
    arrays = {"key": as_key(options.get("key"))}
    if "term" in options and not callable(options["term"]):
        arrays["term"] = pad(design.further_terms(options["term"]))
    with jax.enable_x64(True):
        test = _NAMES[name](pad(design.x), pad(design.y), fit=fit, **options | arrays)
    test = jax.device_get(test)
    status = Status(int(test.status))
    if status == Status.UNTESTABLE and test.df is not None and test.df < 1:
        raise DataError(_TOO_FEW_SLICES if name == "dimension" else _NOTHING_LEFT)
    if status == Status.BAD_RESPONSE:
        raise DataError(f"{design.response!r} is outside the range of a {options['link']} model.")
    if status == Status.NOT_NORMAL and math.isnan(test.p_value):
        raise DataError(_NOT_NORMAL)
    if not status.has_estimate:
        raise DataError(status.message)
    subject, rejected, kept = _wording(name, options, fit.linear_size > 0)
    is_rejected = test.p_value <= _LEVEL * (1 + 1e-9)
    meaning = f"At the {_LEVEL:.0%} level, " + (rejected if is_rejected else kept)
    if is_rejected and status in (
        Status.NOT_CONVERGED,
        Status.STARTS_DISAGREE,
        Status.NOT_NORMAL,
    ):
        meaning = f"{meaning[:-1]}; but the status is {status.name}, which could cause that."
    return Verdict(
        f"{_TITLES.get(name, name.capitalize())} test of {subject}",
        float(test.statistic),
        float(test.p_value),
        None if test.df is None else int(test.df),
        meaning,
    )


def _wording(name: str, options: dict[str, Any], has_linear_part: bool) -> tuple[str, str, str]:
    """What is tested, what a rejection means, and what no rejection does."""
    if name == "link":
        model = "a log-linear model" if options["link"] == "log" else f"a {options['link']} model"
        return model, f"{model} does not fit.", f"there is no evidence against {model}."
    if name == "dimension":
        count = options.get("dimension", 1)
        most = f"{count} {'index' if count == 1 else 'indices'}"
        depends = f"the response's distribution depends on more than {most}"
        return f"at most {most}", f"{depends}.", f"there is no evidence that {depends}."
    model = "one index" + " and a linear part" * has_linear_part
    if (term := options.get("term", options.get("product"))) is not None:
        term = repr(term) if isinstance(term, str) else "the term"
        adds = f"{term} adds to {model}"
        return f"{model} against {term}", f"{adds}.", f"there is no evidence that {adds}."
    return (
        model,
        f"the mean depends on the covariates in ways that {model} cannot describe.",
        f"there is no evidence that the mean needs more than {model}.",
    )

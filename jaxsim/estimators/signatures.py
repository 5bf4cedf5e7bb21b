"""Estimators' signatures: shared options spelt out, and unknown ones refused."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, get_args

from jaxsim.core.text import suggestion

_OWNERS = {
    "family": "'m_estimate', 'huh_park' and the partially linear methods",
    "variance_fn": "'efficient_sls'",
    "start": "the M-estimators",
}


def takes_options[F: Callable[..., Any]](estimator: F) -> F:
    """Hold `**options: Unpack[...]` to its keys when the function runs, as mypy does before."""
    signature, keyword = inspect.signature(estimator), inspect.Parameter.KEYWORD_ONLY
    *own, options = signature.parameters.values()
    names = get_args(options.annotation)[0].__annotations__

    @functools.wraps(estimator)
    def checked(*args: Any, **options: Any) -> Any:
        check_options(checked, options.keys() - signature.parameters.keys())
        return estimator(*args, **options)

    shared = [inspect.Parameter(name, keyword, default=None) for name in names]
    checked.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    return checked  # type: ignore[return-value]


def option_names(estimator: Callable[..., Any]) -> list[str]:
    """The keywords that an estimator takes."""
    parameters = inspect.signature(estimator).parameters.values()
    return [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]


def check_options(estimator: Callable[..., Any], names: Iterable[str]) -> None:
    """Refuse an option that the estimator does not have."""
    known = option_names(estimator)
    for name in sorted(set(names).difference(known)):
        remedy = f"It is for {_OWNERS[name]}." if name in _OWNERS else suggestion(name, known)
        raise TypeError(f"Method {estimator.__name__!r} has no option {name!r}. {remedy}")

"""Estimators' signatures: shared options spelt out, and unknown ones refused."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from jaxsim.core.text import suggestion

F = TypeVar("F", bound=Callable[..., Any])

_OWNERS = {
    "family": "'m_estimate', 'huh_park' and the partially linear methods",
    "variance_fn": "'efficient_sls'",
    "start": "the M-estimators",
}


def sharing(source: Callable[..., Any]) -> Callable[[F], F]:
    """A decorator: an estimator's `**options` are the keywords of `source`, and no others."""
    shared = [p for p in inspect.signature(source).parameters.values() if p.kind is p.KEYWORD_ONLY]

    def decorate(estimator: F) -> F:
        signature = inspect.signature(estimator)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]

        @functools.wraps(estimator)
        def checked(*args: Any, **options: Any) -> Any:
            check_options(checked, options.keys() - {"x", "y"})
            return estimator(*args, **options)

        checked.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        return checked  # type: ignore[return-value]

    return decorate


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

"""Trace users' functions afresh in every call, but compile them only when they have changed.

`jit` remembers a function by its identity, so one that reads a variable of a loop would give the
first pass's results in every pass. Nobody who calls `batch` or `simulate` asked for that.
"""

import dataclasses
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun

from jaxsim.core.devices import Work


@dataclasses.dataclass(frozen=True)
class _Traced:
    """A traced function, equal to another that does the same. Its constants are arguments."""

    steps: tuple[Any, ...]
    results: Any  # Their tree structure.
    jaxpr: Any = dataclasses.field(compare=False)

    def __call__(self, member: Any, shared: tuple[Any, list[Any]]) -> Any:
        function = jaxpr_as_fun(ClosedJaxpr(self.jaxpr, shared[1]))
        return self.results.unflatten(function(*jax.tree.leaves((member, shared[0]))))


class Tracer:
    """Traces each function once for each shape; use a new one for each call by a user."""

    def __init__(self) -> None:
        self._seen: dict[Any, tuple[_Traced, list[Any]]] = {}

    def __call__(self, work: Work) -> Work:
        """The same work, by what its function does now."""
        member = jax.tree.map(lambda array: array[0], work.members)
        leaves, tree = jax.tree.flatten((member, work.shared))
        key = (work.function, tree, *map(jax.typeof, leaves))
        if key not in self._seen:
            trace = jax.make_jaxpr(lambda *arguments: work.function(*arguments), return_shape=True)
            closed, shapes = trace(member, work.shared)
            traced = _Traced(_steps(closed.jaxpr), jax.tree.structure(shapes), closed.jaxpr)
            self._seen[key] = traced, list(closed.consts)
        traced, constants = self._seen[key]
        return work._replace(function=traced, shared=(work.shared, constants))


def _steps(jaxpr: Any) -> tuple[Any, ...]:
    """What a program does, whatever its variables are called. Inner programs count by identity."""
    numbers: dict[Any, int] = {}

    def names(variables: list[Any]) -> tuple[Any, ...]:
        return tuple(
            (
                v.aval,
                np.asarray(v.val).tobytes()
                if isinstance(v, Literal)
                else numbers.setdefault(v, len(numbers)),
            )
            for v in variables
        )

    inputs = names([*jaxpr.constvars, *jaxpr.invars])
    steps = [
        (
            step.primitive,
            names(step.invars),
            tuple(sorted(step.params.items())),
            names(step.outvars),
        )
        for step in jaxpr.eqns
    ]
    return inputs, *steps, names(jaxpr.outvars)

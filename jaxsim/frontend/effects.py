"""The table of marginal effects, by variable."""

from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxsim.core.text import listing
from jaxsim.estimators.fits import IndexFit
from jaxsim.estimators.influence import CovarianceType
from jaxsim.formula.changes import changes
from jaxsim.formula.design import Design
from jaxsim.frontend.analysis import pad
from jaxsim.inference.effects import Effect, effect, gather
from jaxsim.inference.link import Undersmoothed, undersmooth
from jaxsim.reports.estimates import student_reach, student_tail


def effects_table(
    fit: IndexFit, design: Design, errors: CovarianceType, level: float
) -> tuple[pd.DataFrame, list[str]]:
    """One row for each of `changes`, and warnings."""
    concerned = defaultdict(list)
    x, found, described, plain = jax.device_put(pad(design.x)), {}, {}, {}
    link = undersmooth(fit, x, pad(design.y), errors)
    for name, description, caveat, columns, *ends in changes(design):
        concerned[caveat].append(name)
        described[name], move = description, (np.array(columns), *map(pad, ends))
        if len(columns) == 1:  # One call for all of these reuses its working memory.
            plain[name] = move
        else:
            found[name] = _effects(link, x, [move])[0]
    found |= dict(zip(plain, _effects(link, x, [*plain.values()]), strict=True)) if plain else {}
    stack = jax.tree.map(lambda *parts: np.stack(parts), *map(found.get, described))
    record = jax.device_get(gather(stack, errors))
    table = pd.DataFrame({"effect": record.value, "std_error": record.std_errors}, list(described))
    z_values, critical = table.effect / table.std_error, student_reach(level, record.df)
    table = table.assign(
        z=z_values,
        p=student_tail(z_values, record.df),
        lower=table.effect - critical * table.std_error,
        upper=table.effect + critical * table.std_error,
        extrapolated=record.extrapolated,
        change=list(described.values()),
    )
    if fit.spec.penalty is not None:
        table.loc[table.std_error.isna(), "change"] = "not selected"
    return table, [caveat.format(listing(names)) for caveat, names in concerned.items() if caveat]


@jax.jit
def _effects(link: Undersmoothed, x: Array, moves: list[tuple[Array, ...]]) -> list[Effect]:
    """Those of moving some columns of x, from their low values to their high ones."""

    def one(move: tuple[Array, ...]) -> Effect:
        columns, *ends, step = move
        is_own = jnp.arange(x.shape[1])[:, None] == columns
        spread = (end if len(columns) == 1 else end[:, is_own.argmax(1)] for end in ends)
        return effect(link, *(jnp.where(is_own.any(1), end, x) for end in spread), step)

    found = jax.lax.map(one, tuple(map(jnp.stack, zip(*moves, strict=True))))
    return [Effect(*parts) for parts in zip(*found, strict=True)]

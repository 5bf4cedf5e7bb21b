"""The table of marginal effects, by variable."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from jaxsim.frontend.analysis import pad
from jaxsim.frontend.changes import changes
from jaxsim.frontend.design import Design
from jaxsim.inference.distributions import two_sided
from jaxsim.inference.effects import Effect, effect, gather
from jaxsim.inference.link import FittedLink, fit_link
from jaxsim.records import Errors, Fit


def effects_table(fit: Fit, design: Design, errors: Errors, critical: float) -> pd.DataFrame:
    """One row for each of `changes`; intervals reach `critical` standard errors each way."""
    x, found, described = jax.device_put(pad(design.x)), [], {}
    link = fit_link(fit, x, pad(design.y), errors)
    for name, description, columns, high, low, step in changes(design):
        found.append(_effect(link, x, np.array(columns), pad(high), pad(low), pad(step)))
        described[name] = description
    record = jax.device_get(gather(jax.tree.map(lambda *parts: np.stack(parts), *found), errors))
    table = pd.DataFrame({"effect": record.value, "std_error": record.std_errors}, list(described))
    z_values = table.effect / table.std_error
    return table.assign(
        z=z_values,
        p=np.array(jax.jit(two_sided)(z_values.to_numpy(), errors.freedom)),
        lower=table.effect - critical * table.std_error,
        upper=table.effect + critical * table.std_error,
        extrapolated=record.extrapolated,
        change=list(described.values()),
    )


@jax.jit
def _effect(
    link: FittedLink, x: Array, columns: Array, high: Array, low: Array, step: Array
) -> Effect:
    """That of moving these columns of x from `low` to `high`."""
    is_own = jnp.arange(x.shape[1])[:, None] == columns
    ends = (end if len(columns) == 1 else end[:, is_own.argmax(1)] for end in (high, low))
    return effect(link, *(jnp.where(is_own.any(1), end, x) for end in ends), step)

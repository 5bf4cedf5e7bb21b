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
from jaxsim.inference.effects import effect, gather
from jaxsim.inference.link import fit_link
from jaxsim.records import Errors, Fit


def effects_table(fit: Fit, design: Design, errors: Errors, critical: float) -> pd.DataFrame:
    """One row for each of `changes`; intervals reach `critical` standard errors each way."""
    x, found, described = jax.device_put(pad(design.x)), [], {}
    link = fit_link(fit, x, pad(design.y), errors)
    for name, description, columns, high, low, step in changes(design):
        ends = (_replaced(x, np.array(columns), pad(values)) for values in (high, low))
        found.append(jax.device_get(effect(link, *ends, pad(step))))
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
def _replaced(x: Array, columns: Array, values: Array) -> Array:
    is_own = jnp.arange(x.shape[1])[:, None] == columns
    return jnp.where(is_own.any(1), values if len(columns) == 1 else values[:, is_own.argmax(1)], x)

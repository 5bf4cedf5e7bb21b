"""The table of marginal effects, by variable."""

import jax
import numpy as np
import pandas as pd

from jaxsim.frontend.analysis import pad
from jaxsim.frontend.changes import changes
from jaxsim.frontend.design import Design
from jaxsim.inference.distributions import two_sided
from jaxsim.inference.effects import effect, gather
from jaxsim.inference.link import fit_link
from jaxsim.records import Errors, Fit


def effects_table(fit: Fit, design: Design, errors: Errors, critical: float) -> pd.DataFrame:
    """One row for each of `changes`; intervals reach `critical` standard errors each way."""
    link, found, described = fit_link(fit, pad(design.x), pad(design.y), errors), [], {}
    for name, description, *arrays in changes(design):
        found.append(jax.device_get(effect(link, *map(pad, arrays))))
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

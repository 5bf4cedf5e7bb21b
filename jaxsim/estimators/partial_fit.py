"""The one fit behind the partially linear models, with or without selection."""

import dataclasses
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxsim.core.arrays import fill_absent, full_precision
from jaxsim.core.derivatives import as_root
from jaxsim.core.loops import search
from jaxsim.core.status import Status
from jaxsim.core.whitening import Sample
from jaxsim.estimators.criterion import Rows
from jaxsim.estimators.fits import Inputs, PartialFit, Path, Spec
from jaxsim.estimators.partial_criterion import OffsetSmoother
from jaxsim.estimators.pilot import adjust, needs_pilot
from jaxsim.estimators.problem import KernelProblem, kernel_floor, spline_width
from jaxsim.estimators.report import Smoothing, report
from jaxsim.model.objective import Model
from jaxsim.model.partial_index import PartialIndex, orthogonal
from jaxsim.model.setup import set_up
from jaxsim.solvers.evidence import chance
from jaxsim.solvers.implicit import equations
from jaxsim.solvers.multistart import Found, finish
from jaxsim.solvers.partial_starts import partial_starts
from jaxsim.solvers.regression import regress
from jaxsim.solvers.selection.path import lambdas
from jaxsim.solvers.selection.supports import Candidates, choose_support

_MISSED = 1e-3


@partial(jax.jit, static_argnums=5)
@full_precision
def fit_partial(
    x: Array, y: Array, inputs: Inputs, start: Any, key: Array | None, spec: Spec
) -> PartialFit:
    """As `fit_mean`, with a linear part beside the link, and any choice of the support."""
    setup = set_up(x, y, inputs, start, spec)
    width = spline_width(inputs, spec)
    linear = search(regress, setup.sample, setup.model.likelihood)
    finalists = search(partial(partial_starts, spec=spec), setup, linear, inputs.weights, key)
    adjusted, path = adjust(setup, x, inputs, spec, None), None
    if needs_pilot(inputs, spec):
        pilot = finish(adjusted.sample, adjusted.model, finalists, width, spec)
        adjusted = adjust(setup, x, inputs, spec, pilot.optimum)
    sample, model, index = adjusted.sample, adjusted.model, setup.model.indexer
    assert isinstance(index, PartialIndex)
    # Noise under this is rounding, or what the spline misses of a smooth link.
    least = (
        _MISSED * jnp.average(linear.scores**2, weights=setup.sample.weights)
        + 1e3 * jnp.finfo(x.dtype).eps ** 2
    )
    if spec.penalty is None:
        found = finish(sample, model, finalists, width, spec)
    else:
        trend = index.by_column(linear.slopes)
        chosen, path = search(
            partial(choose_support, spec=spec),
            sample,
            model,
            finalists,
            (trend, least),
            setup.cluster,
            width,
        )
        index, found = index.on(chosen.support), chosen.found
        model = model._replace(indexer=index)
        found = found._replace(
            optimum=as_root(equations, True, found.optimum, (sample, model, width))
        )
        setup = setup._replace(model=setup.model._replace(indexer=index))

    gain = model.gain(setup.prepared.scaling)
    linear_coef = index.coefficients(found.optimum.direction)[1] * gain
    offset = (fill_absent(x, inputs.weights) - setup.prepared.scaling.centre) @ linear_coef
    rows = Rows(y, inputs.weights, setup.cluster, None, setup.prepared.share, offset)
    floor = kernel_floor(sample.weights.sum(), found.optimum.unexplained, spec)
    problem = KernelProblem(
        setup.sample,
        index,
        rows,
        OffsetSmoother(spec.kernel, adjusted.family),
        floor,
        inputs.relative_bandwidth,
    )
    bandwidths, criterion = problem.choose_bandwidth(found.optimum.direction)

    assert spec.parts is not None
    is_plain = search(partial(_is_plain, spec=spec), sample, model, found, least)
    doubts = {
        Status.BAD_CHART: (spec.chart == "first") & ~index.support[0, spec.parts[0][0]],
        Status.LINEAR_LINK: spec.is_extended & is_plain & ~found.no_signal,
    }
    if model.likelihood is None:  # The sign follows the link's trend, not the linear part's.
        tame = setup.prepared.tame._replace(y=setup.sample.y - offset / gain)
        setup = setup._replace(prepared=setup.prepared._replace(tame=tame))
    smoothing = Smoothing(bandwidths[0], criterion)
    fit = report(
        setup, adjusted, found._replace(no_signal=is_plain), smoothing, inputs, spec, doubts
    )
    fields: dict[str, Any] = {
        field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)
    }
    linear_coef = jnp.where(fit.status >= Status.NONFINITE, jnp.nan, linear_coef)
    coefs = {"coef": fit.coef, "linear_coef": linear_coef[np.array(spec.parts[1], int)]}
    fields |= {name: jnp.where(a == 0, 0, a) for name, a in coefs.items()}  # Not -0.
    return PartialFit(
        **fields,
        support=index.support & (fit.status < Status.NONFINITE),
        path=None
        if path is None
        else _path(path, index, fit.full_coef, gain, sample.weights.sum()),
    )


def _is_plain(sample: Sample, model: Model, found: Found, least: Array, spec: Spec) -> Array:
    """Whether a linear model on the columns that may be linear would have done as well."""
    index, (null, saturated, _), count = model.indexer, model.no_link(sample), sample.weights.sum()
    assert isinstance(index, PartialIndex)
    assert spec.parts is not None
    used = index.support.any(0) if spec.is_extended else index.support[1]
    rival = regress(sample._replace(z=sample.z @ (index.columns * used)), model.likelihood)
    own = found.optimum.unexplained * null.rss / null.variance
    gain = (rival.loss - saturated - own) / (found.optimum.variance + least)
    if model.likelihood is None:
        gain = count * jnp.log1p(gain / count)
    searched = len(spec.parts[0])
    bar = chance(found.freedom, searched)
    if spec.penalty is not None:  # The index has paid for its columns, but for the first.
        bar = spec.bic_weight * jnp.log(count * searched) + 2 * (found.freedom - 2)
    # With few rows to spare, the best of many fits leaves little of any noise.
    return ~(gain * (1 - (index.support.sum() + 2 * found.freedom) / count) > bar) | (gain < 0)


def _path(path: Candidates, index: PartialIndex, coef: Array, gain: Array, count: Array) -> Path:
    """In the user's units, on the sphere, and with the sign of the final index."""
    coefs = jax.vmap(orthogonal)(path.points / index.sd, path.supports)
    signs = jnp.where(
        path.points[:, 0] @ (index.columns.T @ index.columns @ (coef * index.sd)) < 0, -1, 1
    )
    sizes, grid = signs * jnp.linalg.norm(coefs[:, 0], axis=1), lambdas(count)
    shape = (grid.size, grid.size, -1)
    return Path(
        lambdas=grid,
        coef=(coefs[:, 0] / sizes[:, None]).reshape(shape),
        linear_coef=(coefs[:, 1] * gain).reshape(shape),
        bic=path.bic.reshape(shape[:2]),
    )

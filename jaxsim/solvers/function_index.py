"""Descents that need a run-up: a user's own index, and a family on many rows."""

from functools import partial

from jaxtyping import Array

from jaxsim.core.loops import select
from jaxsim.core.whitening import Sample
from jaxsim.estimators.fits import Spec
from jaxsim.model.index import GeneralIndex
from jaxsim.model.objective import Model
from jaxsim.smoothers.spline import equivalent_penalty
from jaxsim.solvers.newton import LOOSE, MANY_ROWS, Descent, descend, step_tolerance

_WARM_ROWS = 2**15
_DECAY = 4.0  # As a prior, each parameter moves the index by about half its sd.
_FREE_STEPS = 40
_STRAIGHT_STEPS = 100


def straight_link_start(sample: Sample, model: Model, start: Array, spec: Spec) -> Array:
    """Fit a user's index with a straight link.

    From a poor start a flexible link bends to suit the index, and traps it there.
    """
    penalty = equivalent_penalty(model.basis, 3.0, sample.weights.sum())
    steps = min(spec.max_steps, _STRAIGHT_STEPS)
    found = descend(sample, model, start, penalty, max_steps=steps, tolerance=0.3, decay=_DECAY)
    return found.best.position.direction


def descend_in_stages(
    sample: Sample,
    model: Model,
    start: Array,
    penalty: Array,
    link: Array | None,
    is_reml: bool,
    spec: Spec,
) -> tuple[Descent, Array]:
    """One descent, in the stages that suit the model; and the decay that it ended with."""
    count = sample.weights.sum()
    descend_fn = partial(
        descend,
        max_steps=spec.max_steps,
        tolerance=step_tolerance(spec, count),
        penalty_steps=5 * is_reml,
    )
    if isinstance(model.indexer, GeneralIndex):
        # A network has no minimum until its parameters are held near their start. A model
        # that the data do identify soon converges once they are let go.
        loose = spec.tolerance or 10 * LOOSE
        held = descend_fn(sample, model, start, penalty, link=link, decay=_DECAY, tolerance=loose)
        (near, link), steps = held.best.position, min(spec.max_steps, _FREE_STEPS)
        free = descend_fn(sample, model, near, held.best.penalty, link=link, max_steps=steps)
        return select(free.converged, (free, 0 * count), (held, 0 * count + _DECAY))
    if model.likelihood is not None and link is None and sample.y.size > 4 * _WARM_ROWS:
        # Scoring takes several steps to find the link's rough shape, which few rows show.
        few = sample.thinned(_WARM_ROWS, sample.weights)
        warm = descend_fn(few, model, start, penalty, tolerance=0.1).best
        (start, link), penalty = warm.position, warm.penalty
    looks_ahead = spec.tolerance is None and count > MANY_ROWS
    return descend_fn(sample, model, start, penalty, link=link, looks_ahead=looks_ahead), 0 * count

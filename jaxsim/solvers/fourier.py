"""Starts for links that oscillate, which low moments cannot see.

If y depends on θ'z through a wave of frequency ω, then |Σ y·exp(i·k'z)|² peaks at k = ωθ.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim.core import tuning
from jaxsim.core.algebra import unit
from jaxsim.core.loops import repeat
from jaxsim.core.whitening import Sample


def random_frequencies(key: Array | None, rounds: int, p: int) -> Float[Array, "rounds c p"]:
    """Random directions, at lengths spread over the frequencies searched."""
    shape = (rounds, tuning.FOURIER_CLIMBERS, p)
    lengths = np.linspace(*tuning.FOURIER_RANGE, tuning.FOURIER_CLIMBERS, dtype=np.float32)[:, None]
    if key is None:  # Constants spare the default fit from compiling a generator.
        draws = jnp.asarray(np.random.default_rng(0).standard_normal(shape, np.float32))
    else:
        draws = jax.random.normal(key, shape, jnp.float32)
    if p <= tuning.FOURIER_COVARIATES:
        return unit(draws) * lengths
    # Among many covariates a random direction is near nothing. But often only a few matter, and a
    # slow wave in two of those leads to the rest. So every other round starts from pairs.
    pairs = jnp.sign(draws) * (jnp.abs(draws) >= lax.top_k(jnp.abs(draws), 2)[0][..., 1:])
    return jnp.where(np.arange(rounds)[:, None, None] % 2, unit(draws) * lengths, pairs)


def fourier_directions(sample: Sample, frequencies: Array, keep: int) -> Float[Array, "keep p"]:
    """Climb the periodogram from each frequency, and return the highest peaks' directions."""
    z = jnp.clip(sample.z, -1e4, 1e4).astype(jnp.float32)  # These are only starts.
    signal = (sample.weights * sample.y).astype(jnp.float32)
    columns = jnp.pad(z, ((0, 0), (1, 0)), constant_values=1) * signal[:, None]
    turns = z.T / (2 * np.pi)

    def climb(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        k = state[0]
        phase = k @ turns
        cos, sin = _wave(phase + 0.25) @ columns, _wave(phase) @ columns
        power = cos[:, 0] ** 2 + sin[:, 0] ** 2
        # Near a peak the log amplitude is -|k - ωθ|²/2, so its gradient leads straight there.
        step = (sin[:, :1] * cos[:, 1:] - cos[:, :1] * sin[:, 1:]) / (power[:, None] + 1e-20)
        length = jnp.sqrt(jnp.sum(step**2, axis=1, keepdims=True))
        return k + step / jnp.maximum(length, 1), power

    peaks, power = repeat(
        tuning.FOURIER_CLIMBS, climb, (frequencies, jnp.zeros_like(frequencies[:, 0]))
    )
    return unit(peaks[lax.top_k(power, keep)[1]].astype(sample.z.dtype))


def _wave(turns: Array) -> Array:
    """sin(2π·turns) to within 0.06, as two parabolas: several times faster."""
    part = turns - jnp.floor(turns + 0.5)
    return 8 * part * (1 - 2 * jnp.abs(part))

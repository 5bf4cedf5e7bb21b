"""The kernels, as functions of d = (difference in index) / bandwidth.

Each is written in the form the sweeps need: a Matérn part polynomial(|d|)·exp(-rate·|d|),
plus damped cosines or a polynomial window. For the Gaussian and Epanechnikov kernels the
Matérn part is a faint tail, of height `TAIL` and the kernel's own standard deviation,
through which a point with no neighbours is predicted by its nearest rows.
"""

import dataclasses
import math

import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, ArrayLike

TAIL = 1e-6

Waves = tuple[tuple[complex, complex], ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kernel:
    """A kernel; call it on d for its value.

    Example:
        >>> print(f"{jaxsim.kernels.matern(1.0):.2f}")
        0.86
    """

    sd: float  # Standard deviation, in bandwidths.
    height: float = TAIL  # Of the Matérn part.
    gaussian: bool = False
    window: tuple[float, ...] = ()  # Coefficients of 1, |d|, d², ... on |d| < 1.

    @property
    def rate(self) -> float:
        """How fast the Matérn part decays."""
        return math.sqrt(6) / self.sd

    @property
    def polynomial(self) -> tuple[float, float, float]:
        """The Matérn part's coefficients of 1, |d| and d²."""
        return (self.height, self.height * self.rate, self.height * self.rate**2 / 3)

    @property
    def integral(self) -> float:
        """The area under the kernel."""
        window = sum(2 * c / (k + 1) for k, c in enumerate(self.window))
        return self.height * 16 / (3 * self.rate) + self.gaussian * math.sqrt(math.tau) + window

    def waves(self, dtype: DTypeLike) -> Waves:
        """Pairs (a, c) such that Re Σ c·exp(-a·|d|) is the Gaussian part, if there is one."""
        if not self.gaussian:
            return ()
        return _GAUSSIAN_64 if dtype == jnp.float64 else _GAUSSIAN_32

    def __call__(self, d: ArrayLike) -> Array:
        """The kernel's value at d, tail included."""
        d = jnp.abs(d)
        tail = sum(c * d**k for k, c in enumerate(self.polynomial)) * jnp.exp(-self.rate * d)
        window = jnp.where(d < 1, sum(c * d**k for k, c in enumerate(self.window)), 0)
        return tail + window + self.gaussian * jnp.exp(-(d**2) / 2)


matern = Kernel(sd=math.sqrt(6), height=1.0)
gaussian = Kernel(sd=1.0, gaussian=True)
epanechnikov = Kernel(sd=math.sqrt(1 / 5), window=(1.0, 0.0, -1.0))

KERNELS = {"matern": matern, "gaussian": gaussian, "epanechnikov": epanechnikov}

# Both tables come from scripts/fit_gaussian_terms.py.
_GAUSSIAN_64: Waves = (
    (4.740449053286132 + 0.3065676224673564j, 3717.3467462768363 + 35222.12298755524j),
    (4.724931205734607 + 0.9231238322873212j, -7005.670469179324 - 21692.37469534443j),
    (4.69162519380876 + 1.5504958646581521j, 4498.3362756097595 + 8027.252019679875j),
    (4.633690711423365 + 2.198336130093223j, -1399.8552831861705 - 1674.5608157210793j),
    (4.527503711345946 + 2.8849704347823444j, 197.00421994299973 + 167.84685028447484j),
    (4.135068149529141 + 3.4506891472521373j, -1.7787643760227638 + 0.9219050326473734j),
    (4.4327153752372315 + 4.728146014394041j, -0.10272258465511186 + 0.16557613737586507j),
    (4.388123106327158 + 3.830409325884044j, -4.280002503547621 - 5.860079855928689j),
)
_GAUSSIAN_32: Waves = (
    (3.4169118513063195 + 0.22902072156379466j, 64.76863735059602 + 86.50638252577399j),
    (3.5084594167061147 + 1.0497764498513664j, -88.40351220847711 - 25.09307101181345j),
    (3.676656741637241 + 1.5588343334561559j, 89.98259986582526 - 93.03303602360263j),
    (3.7884218516857335 + 2.222997108164105j, -27.7787660295631 + 55.664696202361j),
    (3.8303476137715315 + 3.7726644850366613j, -0.31264828379333665 + 0.7658223179238277j),
    (3.4509439980062613 + 0.6125748217623218j, -41.087452283138305 + 109.83623368680898j),
    (3.835150177642954 + 2.9578294973686803j, 3.8311416485803136 - 11.464524892947253j),
)

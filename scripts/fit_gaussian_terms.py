"""Fit the damped cosines that stand for the Gaussian in `jaxsim/kernels.py`.

Finds exp(-d²/2) ≈ Re Σ c·exp(-a·d) on d ≥ 0, with its first two derivatives, by variable
projection. Errors are relative to the kernel plus its Matérn tail, which is what an
isolated point sees. Close fits need large coefficients that cancel, so float32 gets a
shorter sum, held to its tolerance near 0 and only to a few percent far out.
"""

import numpy as np
from scipy.optimize import least_squares

D = np.concatenate([np.linspace(0, 10, 801), np.linspace(10, 30, 101)])
GAUSSIAN = np.exp(-(D**2) / 2)
KERNEL = GAUSSIAN + 1e-6 * (1 + 6**0.5 * D + 2 * D**2) * np.exp(-(6**0.5) * D)
TARGET = np.concatenate([GAUSSIAN, -D * GAUSSIAN, (D**2 - 1) * GAUSSIAN])


def fit(terms: int, ridge: float, power: float) -> None:
    """Print `terms` pairs (a, c), with errors weighted by the kernel to the `power`."""
    scale = np.concatenate([KERNEL**power * (3 + D) ** k for k in range(3)])

    def solve(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rates = parts[:terms] + 1j * parts[terms:]
        basis = np.vstack([(-rates) ** k * np.exp(-np.outer(D, rates)) for k in range(3)])
        design = np.hstack([basis.real, -basis.imag]) / scale[:, None]
        design = np.vstack([design, ridge * np.eye(2 * terms)])
        target = np.append(TARGET / scale, np.zeros(2 * terms))
        coef = np.linalg.lstsq(design, target, rcond=1e-15)[0]
        return coef, design @ coef - target

    start = np.concatenate([np.full(terms, 4.5), 0.4 + 0.85 * np.arange(terms)])
    best = least_squares(lambda parts: 1e6 * solve(parts)[1], start, method="lm").x
    coef, errors = solve(best)
    for k in range(terms):
        print(f"({complex(best[k], best[terms + k])}, {complex(coef[k], coef[terms + k])}),")
    relative = np.abs(errors[: D.size] * scale[: D.size] / KERNEL)
    print(f"relative error: {relative[D < 2].max():.0e} within 2, {relative.max():.0e} overall")


if __name__ == "__main__":
    fit(8, ridge=1e-12, power=1.0)
    fit(7, ridge=1e-5, power=0.9)

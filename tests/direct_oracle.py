"""The direct estimators as plain loops over their formulas. They share no code with the library.

Each takes whitened z, a centred y and weights that sum to the effective n, and returns a direction
for z.
"""

import numpy as np
from scipy import integrate, linalg, optimize
from scipy.special import eval_genlaguerre


def standardise(x, y, weights):
    """Those three, and the matrix that takes a direction back to x."""
    w = weights * weights.sum() / (weights @ weights)
    back = linalg.inv(linalg.sqrtm(np.cov(x.T, aweights=w, bias=True)))
    return (x - w @ x / w.sum()) @ back, y - w @ y / w.sum(), w, back


def unit(v):
    return v / np.linalg.norm(v)


def top(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors[:, np.abs(values).argmax()]


def midranks(values, w):
    return np.array([w @ (values < v) + w @ (values == v) / 2 for v in values]) / w.sum()


def matern(d):
    """With standard deviation 1."""
    d = np.abs(d) * 6**0.5
    return (1 + d + d**2 / 3) * np.exp(-d)


def kernel(t, order):
    p, s = t.shape[-1], np.sum(t**2, axis=-1) / 2
    return np.exp(-s) * eval_genlaguerre(order // 2 - 1, p / 2, s) / (2 * np.pi) ** (p / 2)


def kernel_gradient(t, order):
    steps = 1e-5 * np.eye(t.shape[-1])
    return np.stack([kernel(t + e, order) - kernel(t - e, order) for e in steps], -1) / 2e-5


def dwade_pairs(z, y, h, order=4):
    """p_ij."""
    return np.array(
        [
            -kernel_gradient((z[i] - z) / h, order) * (y[i] - y)[:, None] / h ** (z.shape[1] + 1)
            for i in range(len(y))
        ]
    )


def over_pairs(terms, w):
    return np.einsum("i,j,ij...", w, w, terms) / (w.sum() ** 2 - w @ w)


def plug_in(z, y, w, instrumental=True, order=4):
    n, p = w.sum(), z.shape[1]
    power = 1 / (2 * order + p + 2)
    h = n**-power
    near, far = (dwade_pairs(z, y, width, order) for width in (h, 1.5 * h))
    q2 = over_pairs(np.sum(near**2, axis=2), w) * h ** (p + 2)
    change = over_pairs(far - near, w)
    if instrumental:
        change = (unit(dwade(z, y, w, 1.5 * h)) - unit(dwade(z, y, w, h))) * np.linalg.norm(
            over_pairs(near, w)
        )
    q3 = np.sum(change**2) / ((1.5 * h) ** order - h**order) ** 2
    return np.clip((q2 * (p + 2) / (order * q3)) ** power * n ** (-2 * power), h / 3, 3 * h)


def dwade(z, y, w, h=None):
    h = h or plug_in(z, y, w)
    sums = [over_pairs(dwade_pairs(z, column, h), w) for column in (y, *z.T)]
    return np.linalg.solve(np.transpose(sums[1:]), sums[0])


def uade_scores(z, w):
    """-∇f/f and f at each row, from the others, and which rows are kept."""
    h, scores, densities = w.sum() ** (-1 / (z.shape[1] + 6)), [], []
    for i in range(len(z)):
        t, others = np.delete(z[i] - z, i, 0) / h, np.delete(w, i)
        densities.append(others @ kernel(t, 2))
        scores.append(-others @ kernel_gradient(t, 2) / h / densities[-1])
    return np.array(scores), np.array(densities), midranks(np.array(densities), w) > 0.05


def uade(z, y, w):
    scores, _, kept = uade_scores(z, w)
    instruments, columns = (np.column_stack([np.ones(len(y)), a])[kept] for a in (scores, z))
    instruments *= w[kept, None]
    return np.linalg.solve(instruments.T @ columns, instruments.T @ y[kept])[1:]


def local_slope(columns, y, weights, ridge):
    covariance = np.cov(np.column_stack([columns, y]).T, aweights=weights, ddof=0)
    return np.linalg.solve(covariance[:-1, :-1] + ridge, covariance[:-1, -1])


def iade(z, y, w):
    (n, p), ratio, theta = z.shape, 1, np.zeros(z.shape[1])
    k = max(4 * (p + 1), int(np.ceil(n**0.5)))
    reach = np.array([np.sort(np.linalg.norm(z - row, axis=1))[k] for row in z])
    h = np.quantile(reach, 0.5, weights=w, method="inverted_cdf") * (1 + 1e-7)
    while True:
        metric = np.eye(p) + np.outer(theta, theta) / ratio
        windows = [np.maximum(1 - np.sum(((z - row) @ metric / h) ** 2, 1), 0) ** 2 for row in z]
        usable = [i for i in range(n) if np.count_nonzero(windows[i]) >= 2 * (p + 1)]
        if w[usable].sum() < w.sum() / 2:
            h *= 1.1
            continue
        ridge = 1e-4 * (ratio * h) ** 2 * np.eye(p)
        theta = unit(sum(w[i] * local_slope(z, y, w * windows[i], ridge) for i in usable))
        ratio, h = ratio * np.exp(-1 / 6), h * np.exp(1 / (2 * max(4, p)))
        if ratio < w.sum() ** (-1 / 3):
            return theta


def full_width(z, w):
    return 1.5 * w.sum() ** (-1 / (z.shape[1] + 6))


def opg_round(z, y, w, basis, h):
    total = 0
    for i, row in enumerate(z):
        window = np.exp(-np.sum(((z - row) @ basis / h) ** 2, 1) / 2)
        neighbours, across = np.minimum(window / 0.1, 1).sum(), np.eye(len(row)) - basis @ basis.T
        ridge = 1e-4 * h**2 * np.eye(len(row)) + 2 * across / (1 + neighbours)
        slope = local_slope(z, y, w * window, ridge)
        share = np.clip(neighbours - 2 * len(row) - 1, 0, 1)
        total += w[i] * share * np.outer(slope, slope)
    return top(total)


def narrowed(round_fn, z, y, w):
    h = full_width(z, w)
    theta = opg_round(z, y, w, np.eye(z.shape[1]), h)
    for _ in range(40):
        h = max(0.8 * h, 0.6 * w.sum() ** -0.2)
        theta = round_fn(theta, h)
    return theta


def opg(z, y, w):
    return narrowed(lambda theta, h: opg_round(z, y, w, theta[:, None], h), z, y, w)


def mave_round(z, y, w, theta, window_fn, ridge_fn):
    """Xia's alternation: a line about each row, then θ."""
    matrix, vector = 0, 0
    for i, row in enumerate(z):
        offsets, window = z - row, w * window_fn(z - row)
        b = local_slope(offsets @ theta[:, None], y, window, ridge_fn(window))[0]
        a, shares = np.average(y - b * offsets @ theta, weights=window), window / window.sum()
        matrix += w[i] * b**2 * (offsets.T * shares) @ offsets
        vector += w[i] * b * (shares * (y - a)) @ offsets
    return unit(np.linalg.solve(matrix, vector))


def mave(z, y, w):
    def one(theta, h):
        return mave_round(
            z, y, w, theta, lambda d: matern(d @ theta / h), lambda k: 1e-3 * h**2 / k.sum()
        )

    return narrowed(one, z, y, w)


def plain_mave(z, y, w):
    h = full_width(z, w)
    theta = opg_round(z, y, w, np.eye(z.shape[1]), h)
    for _ in range(40):
        theta = mave_round(
            z, y, w, theta, lambda d: np.exp(-np.sum(d**2, 1) / (2 * h**2)), lambda _: 1e-4 * h**2
        )
    return theta


def huh_park(z, y, w):
    """For 0/1 responses, with the ridge on slopes in units of the response's sd."""
    mean, h, slopes, masses = w @ y / w.sum(), full_width(z, w), [], []
    y, columns = y + 0.1 / w.sum() * (mean - y), np.column_stack([np.ones(len(y)), z])
    ridge = 1e-3 * mean * (1 - mean) * np.diag([0] + [1] * z.shape[1])
    for row in z:
        window, coef = w * np.exp(-np.sum((z - row) ** 2, 1) / (2 * h**2)), np.zeros(len(ridge))
        shares = window / window.sum()
        for _ in range(40):
            fitted = 1 / (1 + np.exp(-columns @ coef))
            hessian = (columns.T * shares * fitted * (1 - fitted)) @ columns + ridge
            coef += np.linalg.solve(hessian, (shares * (y - fitted)) @ columns - ridge @ coef)
        slopes.append(coef[1:])
        masses.append(window.sum())
    return (w * (midranks(np.array(masses), w) > 0.05)) @ np.array(slopes)


def horowitz_hardle(x, dummy, y, h):
    """In the units of x, with equal weights."""
    cells = [dummy == 0, dummy == 1]
    within = sum(np.cov(x[c].T, bias=True) * c.mean() for c in cells)
    back = linalg.inv(linalg.sqrtm(within))
    sums = [
        sum(
            c.mean() * over_pairs(dwade_pairs(x[c] @ back, v[c], h), np.ones(c.sum()))
            for c in cells
        )
        for v in (y, *(x @ back).T)
    ]
    theta = back @ np.linalg.solve(np.transpose(sums[1:]), sums[0])
    ends = [np.quantile(x[c] @ theta, [0.05, 0.95], method="inverted_cdf") for c in cells]
    grid, links = np.linspace(max(e[0] for e in ends), min(e[1] for e in ends), 201), []
    for c in cells:
        v = x[c] @ theta
        width = 0.5 * v.std() * len(v) ** -0.2
        links.append(
            [np.average(y[c], weights=np.exp(-(((v - g) / width) ** 2) / 2)) for g in grid]
        )
    low, high = max(link[0] for link in links), min(link[-1] for link in links)
    areas = [integrate.trapezoid(np.clip(link, low, high), grid) for link in links]
    return np.append(theta, (areas[1] - areas[0]) / (high - low))


def slice_means(z, y, w):
    number = np.floor(min(10, len(y) // 10) * midranks(y, w))
    return np.array([np.average(z[number == k], 0, w[number == k]) for k in number])


def sir(z, y, w):
    means = slice_means(z, y, w)
    return top((means.T * w) @ means)


def kernel_sir(z, y, w):
    ranks, h = midranks(y, w), 0.3 * w.sum() ** (-1 / 3)
    means = np.array([np.average(z, 0, w * matern((ranks - r) / h)) for r in ranks])
    return top((means.T * w) @ means)


def phd(z, y, w):
    residuals = y - z @ ((w * y) @ z / w.sum())
    return top(sum(w[i] * residuals[i] * np.outer(z[i], z[i]) for i in range(len(y))))


def pls(x, y, w, k):
    """In the units of x."""
    covariance = np.cov(np.column_stack([x, y]).T, aweights=w)
    sd = np.sqrt(np.diag(covariance))[:-1]
    matrix, s = covariance[:-1, :-1] / np.outer(sd, sd), covariance[:-1, -1] / sd
    basis = np.column_stack([np.linalg.matrix_power(matrix, j) @ s for j in range(k)])
    return basis @ np.linalg.solve(basis.T @ matrix @ basis, basis.T @ s) / sd


def rank_objective(z, w, contrasts):
    """Σ w_i·w_j·B_ij·F((u_i - u_j)/σ), as a function of the direction."""

    def objective(direction):
        u = z @ unit(direction) / (0.5 * w.sum() ** (-1 / 3))
        d = (u[:, None] - u) * 6**0.5
        cdf = np.sign(d) * (0.5 - (8 + 5 * np.abs(d) + d**2) * np.exp(-np.abs(d)) / 16)
        return w @ (contrasts * cdf) @ w

    return objective


def _maximise(z, y, w, contrasts):
    objective = rank_objective(z, w, contrasts)
    start = unit((w * (midranks(y, w) - 0.5)) @ z)
    free = linalg.null_space(start[None])
    found = optimize.minimize(
        lambda t: -objective(start + free @ t), 0 * free[0], method="Nelder-Mead", tol=1e-9
    )
    return start + free @ found.x


def max_rank_correlation(z, y, w):
    return _maximise(z, y, w, np.sign(y[:, None] - y))


def monotone_rank(z, y, w):
    ranks = midranks(y, w)
    return _maximise(z, y, w, ranks[:, None] - ranks)

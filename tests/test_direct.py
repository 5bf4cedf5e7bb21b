"""The direct estimators. Nearly every call has the one shape, so each method compiles once."""

from functools import partial

import direct_oracle as loops
import jax
import numpy as np
import pytest
from oracle import THETA, angle
from scipy import integrate, linalg

import jaxsim
from jaxsim import Status
from jaxsim.estimators.direct.names import DIRECT

pytestmark = pytest.mark.xdist_group("direct")

N, SMALL = 400, 83
FITS = {fit_fn.__name__: fit_fn for fit_fn in DIRECT}
del FITS["cylinder_estimate"]  # It is tested beside `cylinder_test`.
FITS["huh_park"] = partial(jaxsim.huh_park, family="bernoulli")
TRENDS = ["uade", "dwade", "horowitz_hardle", "iade", "huh_park", "pls", "monotone_rank"]


def sample(seed, name=None, link=lambda u: np.exp(u / 4), n=N):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    y = link(x @ THETA) + 0.2 * rng.normal(size=n)
    return x, 1.0 * (y + 0.3 * rng.normal(size=n) > 1) if name == "huh_park" else y


def fit(name, x, y, weights=None, **options):
    """Fit a sample of up to N rows, padded with rows that are absent and hold NaN."""
    weights = np.ones(len(y)) if weights is None else weights
    x, y, weights = (
        np.concatenate([a, np.full((N - len(a), *a.shape[1:]), fill)])
        for a, fill in ((x, np.nan), (y, np.nan), (weights, 0))
    )
    return FITS[name](x, y, weights=weights, **options), x, y


def small(name):
    x, y = sample(1, name, n=SMALL)
    return x, y.round(1), np.random.default_rng(2).uniform(1, 3, SMALL)  # With ties.


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"horowitz_hardle", "pls"}))
@pytest.mark.exhaustive
def test_equals_its_plain_loop(name):
    x, y, weights = small(name)
    z, centred, w, back = loops.standardise(x, y, weights)
    expected = back @ getattr(loops, name)(z, y if name == "huh_park" else centred, w)
    assert angle(fit(name, x, y, weights)[0].coef, expected) < 0.005


@pytest.mark.exhaustive
def test_plain_mave_and_plain_dwade_equal_their_loops():
    x, y, weights = small(None)
    *data, back = loops.standardise(x, y, weights)
    assert (
        angle(fit("mave", x, y, weights, refine=False)[0].coef, back @ loops.plain_mave(*data))
        < 0.005
    )
    plain, h = fit("dwade", x, y, weights, instrumental=False)[0], loops.plug_in(*data, False)
    assert float(plain.relative_bandwidth) == pytest.approx(h, rel=1e-6)
    assert (
        angle(plain.coef, back @ loops.over_pairs(loops.dwade_pairs(*data[:2], h), data[2])) < 1e-4
    )


@pytest.mark.parametrize("order", [2, 4, 6])
def test_the_kernel_has_its_order(order):
    def moment(k):  # Of the radius, in three dimensions.
        shell = lambda r: 4 * np.pi * r ** (k + 2) * loops.kernel(np.array([r, 0, 0]), order)  # noqa: E731
        return integrate.quad(shell, 0, 15)[0]

    np.testing.assert_allclose(
        [moment(k) for k in range(0, order, 2)], np.eye(order // 2)[0], atol=1e-8
    )
    assert abs(moment(order)) > 1


@pytest.mark.exhaustive
def test_horowitz_hardle_equals_its_loop_and_finds_the_dummy():
    x, _ = sample(0, n=151)
    x[:, 2] = x[:, 2] > 0.2
    y = np.tanh(x @ THETA / 3) + 0.05 * np.random.default_rng(1).normal(size=151)
    found = fit("horowitz_hardle", x, y)[0]
    expected = loops.horowitz_hardle(x[:, :2], x[:, 2], y, float(found.relative_bandwidth))
    assert found.status == Status.OK
    assert angle(found.coef, expected) < 1e-4
    assert angle(found.coef, THETA) < 3
    rare = np.where(
        np.arange(151)[:, None] < 5, x + np.array([0, 0, 2]), x
    )  # Their cells are left out.
    assert np.isfinite(jaxsim.covariance(*fit("horowitz_hardle", rare, y))).all()
    assert fit("horowitz_hardle", x, y + 9 * x[:, 2])[0].status == Status.BAD_CELLS
    for name in ("uade", "dwade", "iade", "huh_park"):
        refused = fit(name, x, 1.0 * (y > 0))[0]
        assert refused.status == Status.DISCRETE
        assert np.isnan(refused.coef).all()


@pytest.mark.exhaustive
def test_pls_equals_its_formula_and_takes_collinear_columns():
    x, y, weights = small(None)
    x[:, 1] += x[:, 0]
    chosen = fit("pls", x, y, weights)[0]
    assert angle(chosen.coef, loops.pls(x, y, weights, int(chosen.components))) < 1e-6
    assert (
        angle(fit("pls", x, y, weights, components=2)[0].coef, loops.pls(x, y, weights, 2)) < 1e-6
    )
    y = np.exp(x[:, :2] @ THETA[:2] / 4)
    x[:, 2] = x[:, 0] - x[:, 1]
    found = fit("pls", x, y)[0]
    assert found.status == Status.OK
    assert np.corrcoef(x @ found.coef, np.log(y))[0, 1] > 0.995


@pytest.mark.parametrize("name", FITS)
def test_units_order_and_wild_values_change_nothing(name):
    x, y = sample(3, name)
    base, units = fit(name, x, y)[0], np.array([1e-6, -1, 1e6])
    assert base.status == Status.OK
    assert base.coef @ THETA > 0  # The link rises.
    moved = (x * units + [0, 1e6, 0])[::-1, ::-1]
    other = fit(name, moved, y[::-1] * (1 if name == "huh_park" else 1e6), np.full(N, 100.0))[0]
    assert angle(other.coef[::-1] * units, base.coef) < 0.005
    without = fit(name, x[:-1], y[:-1])[0]
    x[-1, 1] = 1e6
    assert angle(fit(name, x, y)[0].coef, without.coef) < 0.1
    x[0, 0] = np.nan
    assert fit(name, x, y)[0].status == Status.NONFINITE
    if base.criterion is not None:
        assert base.bandwidth > 0


@pytest.mark.parametrize("name", sorted(FITS.keys() - {"kernel_sir", "max_rank_correlation"}))
@pytest.mark.exhaustive
def test_standard_errors_match_the_spread_of_the_estimates(name):
    truth, ratios = THETA / np.linalg.norm(THETA), []
    for seed in range(25):
        x, y = sample(seed, name)
        found, x, y = fit(name, x, y)
        ratios.append((found.coef - truth) / np.sqrt(np.diag(jaxsim.covariance(found, x, y))))
    assert 0.75 < np.sqrt(np.mean(np.square(ratios))) < 1.3


def test_sir_has_the_influence_rows_of_its_formula():
    x, y, _ = small(None)
    z, y, w, back = loops.standardise(x, y, np.ones(SMALL))
    means = loops.slice_means(z, y, w)
    values, vectors = np.linalg.eigh(means.T @ means / SMALL)
    found, *data = fit("sir", x, y)
    first = vectors[:, -1] * np.sign(back @ vectors[:, -1] @ found.coef)
    a, b = (z @ first)[:, None], (means @ first)[:, None]
    others = vectors[:, :-1] / (values[-1] - values[:-1]) @ vectors[:, :-1].T
    rows = (means * (a - b) + z * (b - values[-1] * a)) @ others @ back / SMALL
    rows /= 1 - (1 + np.sum(z**2, axis=1, keepdims=True)) / SMALL
    rows = (rows - np.outer(rows @ found.coef, found.coef)) / np.linalg.norm(back @ first)
    np.testing.assert_allclose(jaxsim.influence(found, *data)[:SMALL], rows, atol=1e-9)
    np.testing.assert_allclose(found.eigenvalues, values[::-1], atol=1e-10)


def test_each_reports_a_link_that_it_cannot_see():
    x, y = sample(0, link=lambda u: u**2 / 4)
    statuses = {
        name: fit(name, x, 1.0 * (y > 1) if name == "huh_park" else y)[0].status for name in FITS
    }
    expected = dict.fromkeys([*TRENDS, "max_rank_correlation"], Status.FLAT_SLOPE)
    expected |= dict.fromkeys(["sir", "kernel_sir"], Status.NO_GAP)
    assert statuses == dict.fromkeys(["phd", "opg", "mave"], Status.OK) | expected
    assert fit("phd", *sample(0, link=lambda u: u))[0].status == Status.NO_GAP
    assert (
        fit("monotone_rank", *sample(0, link=lambda u: u + 0.5 * u**2))[0].status
        == Status.NOT_MONOTONE
    )
    for name in ("opg", "mave"):
        assert fit(name, *sample(0, link=np.zeros_like))[0].status == Status.NO_SIGNAL


def test_only_the_order_of_y_matters_to_ranks_and_slices():
    x, y = sample(4)
    for name in ("sir", "kernel_sir", "max_rank_correlation", "monotone_rank"):
        assert angle(fit(name, x, y)[0].coef, fit(name, x, np.exp(30 * y))[0].coef) < 1e-3
    for binary in (1.0 * (y > 1), 1.0 * (y > np.quantile(y, 0.03))):
        slopes = np.linalg.lstsq(x - x.mean(0), binary)[0]
        assert angle(fit("sir", x, binary)[0].coef, slopes) < 0.05


def test_ties_and_heavy_tails_in_x():
    x, noise = sample(7, link=np.zeros_like)
    tied, heavy = x * (np.arange(N) >= 240)[:, None], x / sample(8)[0]
    for name, x in (("iade", tied), ("monotone_rank", heavy)):
        found = fit(name, x, np.tanh(x @ THETA / 2) + noise)[0]
        assert found.status == Status.OK
        assert angle(found.coef, THETA) < 8


def test_the_duan_li_bound_holds_where_sir_is_biased():
    x, _ = sample(5)
    x[:, 1] += (x[:, 0] ** 2 - 1) / 2
    y = np.exp(x[:, 0]) + 0.5 * np.random.default_rng(0).normal(size=N)
    found = fit("sir", x, y)[0]
    missed = 1 - np.corrcoef(x @ found.coef, x[:, 0])[0, 1] ** 2
    assert 0.01 < missed < found.duan_li_bound < 0.3


@pytest.mark.parametrize("name", ["opg", "mave"])
@pytest.mark.exhaustive
def test_two_directions_span_two_indices(name):
    x, y = sample(6, link=np.zeros_like)
    found = fit(name, x, y + (x[:, 0] + x[:, 1]) ** 2 / 2 + np.sin(2 * x[:, 2]), directions=2)[0]
    assert found.status == Status.OK
    assert (
        np.degrees(
            linalg.subspace_angles(found.directions.T, np.array([[1, 1, 0], [0, 0, 1]]).T)
        ).max()
        < 4
    )


@pytest.mark.exhaustive
def test_vmap_and_float32_agree_with_single_fits():
    samples = [sample(seed) for seed in range(2)]
    with jax.enable_x64(False):
        both = jax.jit(jax.vmap(lambda x, y: jaxsim.mave(x, y).coef))(
            *map(np.stack, zip(*samples, strict=True))
        )
    for coef, data in zip(both, samples, strict=True):
        assert angle(coef, fit("mave", *data)[0].coef) < 0.05


@pytest.mark.parametrize(
    ("name", "shape", "options", "message"),
    [
        ("dwade", (2**18 + 1, 2), {}, "at most 262,144. Use 'sls' or 'mave'"),
        ("opg", (300, 101), {}, "at most 100 covariates"),
        ("sir", (50, 2), {"directions": 3}, "`directions`"),
        ("sir", (50, 2), {"slices": 1}, "`slices`"),
        ("sir", (50, 2), {"slice": 5}, "Did you mean 'slices'"),
        ("uade", (50, 2), {"order": 3}, "`order`"),
        ("mave", (50, 2), {"refine": False, "kernel": "matern"}, "`kernel`"),
        ("horowitz_hardle", (50, 2), {"z": np.ones(49)}, "`z`"),
        ("sls", (50, 2), {"start": "sri"}, "`start` must be one of"),
    ],
)
def test_bad_calls_are_refused_at_once(name, shape, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        getattr(jaxsim, name)(np.ones(shape), np.ones(shape[0]), **options)

"""Over random formulas, types and subsets: predictions are the fit's, and effects their slopes."""

import numpy as np
import pandas as pd
import pytest

import jaxsim
from jaxsim import DataError
from jaxsim.formula.design import build_design

pytestmark = [
    pytest.mark.xdist_group("formulas"),
    pytest.mark.filterwarnings("ignore::jaxsim.FitWarning"),
]

N, WIDTH = 360, 12
LEVELS = [["low", "medium", "high"], [1, 2, 10], [0.5, 1.5, 2.25], ["01", "02", "1"]]
SMOOTH = ["{}", "log({} + 9)", "I({}**2)", "center({})", "scale({})", "exp10({} / 9)"]
SMOOTH += ["poly({}, 2)", "bs({}, df=3)", "cr({}, df=2)", "I({0} - {0}.mean())", "I({}.fillna(0))"]
OTHERS = ["I({0} > {0}.median())", "lag({})", "I({}.rank())", "I({}.cumsum() / 9)", "C({} > 0)"]


def random_case(seed):
    """A table with gaps and a shuffled index, and a formula with a term for each variable."""
    rng = np.random.default_rng(seed)

    def pick(choices):
        return choices[rng.integers(len(choices))]

    data = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("abc"))
    data = data.astype({name: pick(["float64", "float32", "Float64"]) for name in "abc"})
    levels, kind = pick(LEVELS), pick(["plain", "object", "category", "ordered"])
    data["g"] = pd.Categorical.from_codes(rng.integers(3, size=N), levels, kind == "ordered")
    if kind in ("plain", "object"):
        data["g"] = data.g.astype(object if kind == "object" else data.g.cat.categories.dtype)
    data["d"] = pd.Series(rng.random(N) < 0.5).astype(pick([bool, "boolean", int, object, str]))
    for name in "acg":
        data[name] = data[name].mask(rng.random(N) < pick([0, 0.03]))
    factor = ["C(g)", "C(g, Sum)", "C(g)*d", "C(g) + C(g):b"]
    factor += [f"I(g >= {levels[1]!r})"] * 3 * (kind == "ordered")
    terms = [
        pick(SMOOTH).format("a"),
        "b",
        pick(SMOOTH + OTHERS * 2).format("c"),
        pick(factor),
        "d",
    ]
    data["y"] = np.where(rng.random(N) < 0.03, np.nan, 0)
    return rng, data.set_axis(rng.permutation(N)), "y ~ " + " + ".join(terms)


def subsets(rng, data):
    """Some rows, in any order, with the factor in another type."""
    for rows in (
        data,
        data[: N // 2],
        data[data.c < 0],
        data.sample(40, random_state=rng),
        data[7:8],
    ):
        dtype = rng.choice(["object", "string", "category"])
        yield rows.astype({"g": object}).astype({"g": dtype}).iloc[:, ::-1]


def may_be_refused(formula, rows):
    return len(rows) < N and any(word in formula for word in ("lag", "rank", "cumsum"))


@pytest.mark.parametrize("seed", range(100))
def test_a_subset_is_encoded_as_in_the_fit(seed):
    rng, data, formula = random_case(seed)
    design = build_design(formula, data, {}, ())
    fitted = pd.DataFrame(design.x, design.index)
    for rows in subsets(rng, data):
        if may_be_refused(formula, rows):
            with pytest.raises(DataError, match="depends on other rows"):
                design.new_rows(rows)
            continue
        x, present, index, _ = design.new_rows(rows)
        shared = index.intersection(design.index)
        found = pd.DataFrame(x, index[present]).loc[shared]
        np.testing.assert_allclose(found, fitted.loc[shared], atol=1e-12)


@pytest.mark.parametrize("seed", range(100, 108))
@pytest.mark.exhaustive
def test_predictions_are_the_fits_and_effects_are_their_differences(seed):
    rng, data, formula = random_case(seed)
    # Further covariates give every case one width, and so one compiled fit.
    for k in range(WIDTH - len(build_design(formula, data, {}, ()).names)):
        data[f"z{k}"], formula = rng.normal(size=N), f"{formula} + z{k}"
    design = build_design(formula, data, {}, ())
    u = (design.x / design.x.std(0)) @ rng.choice([-1, 1], WIDTH)
    u = (u - u.mean()) / u.std()
    data.loc[design.index, "y"] = np.tanh(u) + 0.02 * rng.normal(size=len(u))
    results = jaxsim.fit(formula, data)
    fitted = results.predict()
    for rows in subsets(rng, data):
        if not may_be_refused(formula, rows):
            shared = rows.index.intersection(fitted.index)
            np.testing.assert_allclose(results.predict(rows)[shared], fitted[shared], atol=1e-9)

    def difference(name, high, low):
        means = [results.predict(data.assign(**{name: value})) for value in (high, low)]
        return (means[0] - means[1])[fitted.index].mean()

    effects, expected = results.marginal_effects().effect, {}
    for name, levels in results.variables.items():
        if levels is not None:
            expected |= {f"{name}[{k}]": difference(name, k, levels[0]) for k in levels[1:]}
        elif name == "d":
            expected[name] = difference(name, 1, 0)
        elif name == "c" and any(word in formula for word in (" > ", "rank", "cumsum")):
            expected[name] = np.nan
        elif name != "c" or "lag" not in formula:  # Changed lags cannot be predicted for.
            values = data[name].astype(float)
            expected[name] = difference(name, values + 0.1, values - 0.1) / 0.2
    assert effects[list(expected)].to_dict() == pytest.approx(
        expected, rel=0.03, abs=0.01, nan_ok=True
    )

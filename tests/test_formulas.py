"""A formula means what it says, in the fit, in predictions and in marginal effects."""

import pickle
import tracemalloc

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.interpolate import BSpline

import jaxsim
from jaxsim import DataError, FitWarning
from jaxsim.estimators.signatures import option_names
from jaxsim.formula.design import build_design

pytestmark = [
    pytest.mark.xdist_group("formulas"),
    pytest.mark.filterwarnings("ignore:Extrapolation. the index:jaxsim.FitWarning"),
]

N = 360
GRADES = ["low", "medium", "high"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(N, 4)), columns=["a", "b", "c", "e"])
    return table.assign(y=table.a - table.b + 0.1 * table.e, k=rng.integers(3, size=N))


def design_of(formula, data, **per_row):
    return build_design(formula, data, per_row, ())


def assert_same_fit(first, second):
    np.testing.assert_allclose(first.coef, second.coef, rtol=1e-6)
    np.testing.assert_allclose(first.std_errors, second.std_errors, rtol=1e-5)
    assert first.n == second.n


@pytest.mark.parametrize(
    ("column", "left"),
    [
        ("wind.speed", "log(wind.speed)"),
        ("y", "scale(y)"),
        ("Net Pay", "net_pay"),
        ("net_pay", "log(Net Pay)"),
        ("Net\nPay", "log(net pay)"),
        ("pay (€)", "I(`pay (€)` > 1)"),
        ("Y", "np.log(Q('y'))"),
        ("yield", "log(yield)"),
    ],
)
def test_a_dot_never_holds_the_response(data, column, left):
    table = data[["a", "b", "c"]].assign(**{column: np.exp(data.y)})
    assert design_of(f"{left} ~ .", table).names == ["a", "b", "c"]


def test_a_dot_leaves_out_columns_however_they_are_spelt(data):
    table = data[["a", "b", "c", "y"]].assign(**{"Sample Weight": 1.0})
    assert design_of("I(y - c) ~ .", table, weights="sample_weight").names == ["a", "b"]
    assert design_of("y ~ . - C - sample.weight", table).names == ["a", "b"]
    squared = design_of("y ~ . + I(A**2)", table.iloc[:, :4])
    assert (list(squared.levels), squared.encoding.columns_of["A"]) == (["A", "b", "c"], [0, 3])
    with pytest.raises(DataError, match="response among"):
        design_of("y ~ a + Y", table)


def test_columns_may_be_numbered(data):
    table = pd.DataFrame(data[["a", "b", "c", "e"]].to_numpy()).assign(y=data.y)
    design = design_of("y ~ .", table)
    assert design.names == ["0", "1", "2", "3"]
    np.testing.assert_array_equal(design.x, table[[0, 1, 2, 3]])
    np.testing.assert_array_equal(design.new_rows(table).x, design.x)
    assert design_of("`0` ~ `1`*`2`", table).names == ["1", "2", "1:2"]
    with pytest.raises(DataError, match="write `1` in backticks"):
        design_of("y ~ 1 + `2`", table)


@pytest.mark.parametrize(
    ("levels", "term", "spellings"),
    [
        (GRADES, "g >= 'medium'", [GRADES, ["Low", " MEDIUM", "high"]]),
        ([1, 2, 3], "g >= 2", [[1, 2, 3], [1.0, 2.0, 3.0], ["1", "02", "3.0"]]),
        (pd.interval_range(0, 3), "g.cat.codes > 0", [["(0, 1]", "(1, 2]", "(2, 3]"]]),
    ],
)
def test_an_ordered_factor_keeps_its_type_and_order(data, levels, term, spellings):
    data["g"] = pd.Categorical.from_codes(data.k, levels, ordered=True)
    results = jaxsim.fit(f"y ~ a + b + I({term})", data.assign(y=data.y + 2 * (data.k > 0)))
    effects = results.marginal_effects().iloc[2:]
    assert list(effects.index) == [f"g[{level}]" for level in levels[1:]]
    np.testing.assert_allclose(effects.effect, 2, atol=0.05)
    assert (effects.std_error > 0.005).all()
    backwards = data.g.cat.reorder_categories(levels[::-1], ordered=False)
    for g in [data.g, backwards, *(np.array(spelt)[data.k] for spelt in spellings)]:
        np.testing.assert_allclose(results.predict(data.assign(g=g)), results.predict())


def test_a_cut_column_is_a_factor(data):
    data["g"] = pd.cut(data.c, [-9, 0, 9])
    results = jaxsim.fit("y ~ a + b + g", data.assign(y=data.y + (data.c > 0)))
    assert results.marginal_effects().effect["g[(0, 9]]"] == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(results.predict(data.astype({"g": str})), results.predict())
    other_way = design_of("y ~ C(g, Treatment('(0, 9]'))", data.astype({"g": str}))
    np.testing.assert_array_equal(other_way.x[:, 0], data.c <= 0)


@pytest.mark.parametrize(
    "term",
    [
        "c > c.median()",
        "c - np.mean(c)",
        "c / c.max()",
        "c.clip(*c.quantile([0.1, 0.9]))",
        "c - k.map(c.groupby(k).mean()).astype(float)",
        "c - c.iloc[0]",
        "center(c) * center(c)",
    ],
)
def test_a_summary_of_the_rows_is_the_fits(data, term):
    design = pickle.loads(pickle.dumps(design_of(f"y ~ a + b + I({term})", data)))
    lower = (data.c < data.c.median()).to_numpy()
    np.testing.assert_allclose(design.new_rows(data[lower]).x, design.x[lower])


def test_a_threshold_at_the_median_predicts_the_fitted_values(data):
    high = data.c > data.c.median()
    results = jaxsim.fit("y ~ a + b + I(c > c.median())", data.assign(y=data.y + 2 * high))
    np.testing.assert_allclose(results.predict(data[~high]), results.predict()[~high])


@pytest.mark.parametrize(
    "term",
    [
        "lag(c)",
        "c.shift().fillna(0)",
        "c.rank() > 180",
        "c.cummax()",
        "c.groupby(k).transform('mean')",
        "c.rolling(3).mean()",
        "c.where(c < 2).ffill()",
        "np.arange(len(c))",
    ],
)
def test_other_terms_that_read_other_rows_predict_only_the_fits_table(data, term):
    design = design_of(f"y ~ a + b + I({term})", data)
    np.testing.assert_array_equal(design.new_rows(data).x, design.x)
    for rows in (data[::2], data[::-1], data[5:]):
        with pytest.raises(DataError, match="depends on other rows"):
            design.new_rows(rows)


def test_lags_are_taken_before_rows_are_dropped(data):
    data["y"] = (data.y + 0.5 * data.c.shift().fillna(0)).mask(data.index % 7 == 3)
    data.loc[20, "c"] = np.nan
    weights = (data.index != 40).astype(float)
    for term, column in [
        ("I(lag(c).fillna(0))", data.c.shift().fillna(0)),
        ("I(lag(c, 2) > 0)", (data.c > 0).astype(float).mask(data.c.isna()).shift(2)),
        ("lag(c > 0)", (data.c > 0).astype(float).mask(data.c.isna()).shift()),
        ("lag(c)", data.c.shift()),
    ]:
        results = jaxsim.fit(f"y ~ a + b + {term}", data, weights=weights)
        assert_same_fit(
            results, jaxsim.fit("y ~ a + b + z", data.assign(z=column), weights=weights)
        )
    assert "(y: 51, lag(c): 2)" in results.summary()
    assert results.marginal_effects().effect["c"] == pytest.approx(0.5, abs=0.03)
    later = pd.concat([data, pd.DataFrame({"a": 0, "b": 0, "c": 9}, [N])])
    assert results.predict(later)[N] == pytest.approx(0.5 * data.c[N - 1], abs=0.1)


def test_a_term_that_ranks_rows_has_no_marginal_effect(data):
    results = jaxsim.fit("y ~ a + b + I(c.rank())", data)
    with pytest.warns(FitWarning, match="no effect for 'c'"):
        assert results.marginal_effects().effect.isna().tolist() == [False, False, True]


def test_a_gap_drops_its_row_unless_the_term_fills_it(data):
    data = data.assign(c=data.c.mask(data.index < 9), g=np.array([None, "p", "q"])[data.k])
    for term in ("I(c > 0)", "np.where(c > 0, 1, 0)", "C(c > 0)", "scale(c)", "cr(c, df=3)"):
        design = design_of(f"y ~ a + {term}", data)
        assert design.missing == {"c": 9}
        np.testing.assert_allclose(design.x, design_of(f"y ~ a + {term}", data[9:]).x)
    filled = design_of("y ~ I(c.fillna(0)) + I(c.isna()) + I(g.fillna('r') == 'r')", data)
    np.testing.assert_array_equal(filled.x.T, [data.c.fillna(0), data.index < 9, data.k == 0])


def test_means_and_knots_come_from_the_rows_fitted(data):
    formula, weights = "y ~ scale(a) + bs(b, df=5) + poly(c, 2)", (data.b < 1).astype(float)
    gappy = data.assign(y=data.y.mask(data.a > 1), c=data.c.mask(weights == 0, np.inf))
    kept = data[(data.a <= 1) & (data.b < 1)]
    np.testing.assert_allclose(
        design_of(formula, gappy, weights=weights).x, design_of(formula, kept).x
    )


def test_a_number_is_a_factor_only_inside_c(data):
    data["year"] = 1 + data.k
    design = design_of("y ~ C(year) + year:a", data)
    assert design.names == ["C(year)[T.2]", "C(year)[T.3]", "year:a"]
    np.testing.assert_allclose(design.x.T, [data.year == 2, data.year == 3, data.year * data.a])
    y = (data.year == 2) + data.year * data.a + 0.1 * data.e
    effects = jaxsim.fit("y ~ C(year) + year:a", data.assign(y=y)).marginal_effects().effect
    expected = {"year[2]": 1 + data.a.mean(), "year[3]": 2 * data.a.mean(), "a": data.year.mean()}
    assert effects.to_dict() == pytest.approx(expected, abs=0.05)


def test_functions_are_what_their_names_say(data):
    data["g"] = np.array(GRADES)[data.k]
    design = design_of(
        "y ~ exp10(a) + exp2(a) + I(g.map({'low': 0, 'medium': 1, 'high': 5}))", data
    )
    np.testing.assert_allclose(design.x.T, [10**data.a, 2**data.a, np.array([0, 1, 5])[data.k]])


@pytest.mark.parametrize(
    "terms",
    [
        "g*h + a",
        "g:h",
        "a + g:a",
        "g/a + h",
        "(a + g + h)**2",
        "a %in% g",
        "2:a + b",
        "C(g, Sum)*a + C(h, contr.helmert) + C(k, contr.poly)",
        "C(g, Treatment('medium')) + C(k, levels=[2, 0, 1])",
        "poly(a, 3) + bs(b, df=4):h + scale(c)",
        "bs(a, df=5, include_intercept=True) + {b + c}",
    ],
)
def test_columns_and_names_are_formulaics(data, terms):

    data = data.assign(g=pd.Categorical(np.resize(GRADES, N)), h=pd.Categorical(data.e > 0))
    expected, design = formulaic.model_matrix(terms, data), design_of(f"y ~ {terms}", data)
    assert design.names == list(expected.columns[1:])
    np.testing.assert_allclose(design.x, expected.iloc[:, 1:], atol=1e-12)


def test_long_ids_stay_apart_or_are_refused(data):
    ids = [10**17 + row % 150 if row else None for row in range(N)]
    columns = {name: data[name].tolist() for name in ("y", "a")}
    for table, cluster in [
        (columns | {"id": ids}, "id"),
        (pl.DataFrame(columns | {"id": ids}), "id"),
        (data, ids),
        (data, pl.Series(ids)),
        (data, pd.Series(ids, dtype="Int64")),
    ]:
        assert len(set(design_of("y ~ a", table, cluster=cluster).per_row["cluster"])) == 150
    with pytest.raises(DataError, match=r"'id'.*floating-point.*as text"):
        design_of("y ~ a", data.assign(id=pd.Series(ids, dtype=float)), cluster="id")


def test_a_number_that_could_be_either_of_two_codes_is_refused(data):
    design = design_of("y ~ a + C(g)", data.assign(g=np.array(["1.1", "1.10", "2"])[data.k]))
    assert design.new_rows({"a": 0, "g": "1.10"}).x.tolist() == [[0, 1, 0]]
    assert design.new_rows({"a": 0, "g": 2.0}).x.tolist() == [[0, 0, 1]]
    with pytest.raises(DataError, match=r"never saw the level '1\.1'"):
        design.new_rows({"a": 0, "g": 1.1})


@pytest.mark.parametrize(
    "bands", [["<25", "25-35", ">35"], ["[0, 5)", "[5, 9)", "[9, 20)"], ["1", "2", "3+"]]
)
def test_bands_are_a_factor(data, bands):
    design = design_of("y ~ age", data.assign(age=np.array(bands)[data.k]))
    assert sorted(design.levels["age"]) == sorted(bands)


@pytest.mark.parametrize("dtype", [object, "boolean", "bool[pyarrow]"])
def test_true_false_and_missing(data, dtype):
    data["d"] = pd.Series(np.array([pd.NA, False, True])[data.k], dtype=dtype)
    for term in ("d", "C(d)"):
        design = design_of(f"y ~ {term}", data)
        np.testing.assert_array_equal(design.x[:, 0], data.k[data.k > 0] == 2)
        np.testing.assert_array_equal(design.new_rows(data).present, data.k > 0)


def test_columns_may_have_the_names_of_functions(data):
    table = data.rename(columns={"a": "I", "b": "EXP", "k": "C", "c": "np"})
    design = design_of("y ~ I + I(I**2) + C(C) + I(exp(exp)) + np.abs(np)", table)
    expected = [data.a, data.a**2, data.k == 1, data.k == 2, np.exp(data.b), data.c.abs()]
    np.testing.assert_allclose(design.x.T, expected)


def test_a_row_past_a_splines_range_is_predicted_and_named(data):
    results = jaxsim.fit("y ~ a + bs(b, df=3)", data)
    new = pd.DataFrame({"a": [0, 2], "b": [0, data.b.max() + 0.01]}, ["inside", "past"])
    with pytest.warns(FitWarning, match=r"'bs\(b, df=3\)' is beyond .* in row past\."):
        np.testing.assert_allclose(results.predict(new), new.a - new.b, atol=0.15)
    knots = np.repeat([data.b.min(), data.b.max()], 4)
    expected = BSpline(knots, np.eye(4), 3)(new.b)[:, 1:]
    np.testing.assert_allclose(design_of("y ~ bs(b, df=3)", data).new_rows(new).x, expected)


@pytest.mark.parametrize("spline", ["cr", "cc"])
def test_cubic_regression_splines_fit(data, spline):
    shape = np.cos(2 * np.pi * (data.b - data.b.min()) / np.ptp(data.b))
    results = jaxsim.fit(f"y ~ a + {spline}(b, df=3)", data.assign(y=data.a + shape + 0.1 * data.e))
    assert (len(results.coef), results.status) == (4, jaxsim.Status.OK)
    assert np.std(results.predict() - data.a - shape) < 0.2


@pytest.mark.parametrize("empty", [("p", 0), ("p", 1), ("q", 0), ("q", 1)])
@pytest.mark.parametrize("dtype", ["category", float])
def test_an_empty_cell_is_left_out(data, empty, dtype):
    data = data.assign(g=np.where(data.c > 0, "q", "p"), h=(data.k > 0).astype(int).astype(dtype))
    data["y"] += (data.g == "q") + 2 * (data.k > 0)
    is_empty = (data.g == empty[0]) & (data.h == empty[1])
    with pytest.warns(
        FitWarning, match=f"No row has g = {empty[0]} with h = {empty[1]}.*leaves out"
    ):
        results = jaxsim.fit("y ~ a + b + g*h", data[~is_empty])
    assert_same_fit(results, jaxsim.fit("y ~ a + b + g + h", data[~is_empty]))
    with pytest.warns(FitWarning, match="no prediction for rows"):
        np.testing.assert_array_equal(results.predict(data).isna(), is_empty)
    with pytest.warns(FitWarning, match="the mean is over the rows"):
        np.testing.assert_allclose(results.marginal_effects().effect, [1, -1, 1, 2], atol=0.08)


@pytest.mark.parametrize(
    "terms", ["x + a:b:c:d:e:f", "a*b*c + d*e*f", "C(x)", "(. - a - b - c - d - e - f)**9"]
)
def test_too_many_columns_are_refused_before_they_are_made(terms):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(2000, 30))).add_prefix("z")
    table = table.assign(x=table.z0, y=table.z1)
    table = table.assign(**{name: rng.choice(list("pqrstuvwxy"), 2000) for name in "abcdef"})
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="the limit is 1000"):
            jaxsim.fit(f"y ~ {terms}", table)
        assert tracemalloc.get_traced_memory()[1] < 10e6  # The columns would take 16 MB or more.
    finally:
        tracemalloc.stop()


def test_a_list_of_options_is_whole(data):
    with pytest.raises(TypeError, match="There are") as caught:
        jaxsim.fit("y ~ a + b", data, zzz=1)
    names = option_names(jaxsim.sls)
    assert [name for name in names if repr(name) not in str(caught.value)] == []


@pytest.fixture
def panel(data):
    firm = np.arange(N) // 10
    return data.assign(
        c=data.c.mask(data.index % 100 == 5),
        d=data.e > 0,
        id=10**17 + firm,
        code=np.array(["01", "02", "1"])[data.k],
        g=pd.Categorical.from_codes(data.k, GRADES, ordered=True),
    )


def positive(column):
    return (column > 0).astype(float).mask(column.isna())


@pytest.mark.parametrize(
    ("term", "meaning"),
    [
        ("np.clip(c, *np.percentile(c, [10, 90]))", lambda p: p.c.clip(*p.c.quantile([0.1, 0.9]))),
        ("c - np.median(c)", lambda p: p.c - p.c.median()),
        ("(c > 0).shift()", lambda p: positive(p.c).shift()),
        ("(c > 0).rolling(3).sum()", lambda p: positive(p.c).rolling(3).sum()),
        ("(c > 0).groupby([id]).shift()", lambda p: positive(p.c).groupby(p.id).shift()),
        ("c.groupby(by=id).transform(lambda s: s.diff())", lambda p: p.c.groupby(p.id).diff()),
        ("id == 100000000000000003", lambda p: p.id == 10**17 + 3),
        ("a - a[d].mean()", lambda p: p.a - p.a[p.d].mean()),
        ("~d & (a > 0)", lambda p: ~p.d & (p.a > 0)),
        ("a.where(d, 0)", lambda p: p.a * p.d),
        ("code == '01'", lambda p: p.k == 0),
        ("g.map({'low': 1, 'medium': 2, 'high': 5})", lambda p: p.k**2 + 1),
        ("np.where(c.isna(), 0, c)", lambda p: p.c.fillna(0)),
        ("c.where(c.notna())", lambda p: p.c),
    ],
)
def test_a_term_is_what_pandas_would_make_of_it_with_gaps_kept(panel, term, meaning):
    expected = meaning(panel).astype(float).dropna()
    design = design_of(f"y ~ I({term})", panel)
    np.testing.assert_array_equal(design.index, expected.index)
    np.testing.assert_allclose(design.x[:, 0], expected)


def test_a_panels_lag_has_the_effect_of_a_lasting_change(panel):
    panel["y"] += 0.5 * panel.a.groupby(panel.id).shift()
    effects = jaxsim.fit("y ~ a + b + I(a.groupby(id).shift())", panel).marginal_effects().effect
    assert effects.to_dict() == pytest.approx({"a": 1.5, "b": -1}, abs=0.05)


def test_a_level_that_only_dropped_rows_have_gets_no_prediction(data):
    data = data.assign(g=np.array(GRADES)[data.k], y=data.y.mask(data.k == 1))
    rows = design_of("y ~ a + g", data).new_rows(data)
    np.testing.assert_array_equal(rows.present, data.k != 1)
    assert "no fitted row has that level" in rows.warnings[0]

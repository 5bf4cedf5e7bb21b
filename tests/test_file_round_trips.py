"""Files through the command line: a fit, and then predictions for the same rows."""

import csv
import datetime
import json
from functools import partial

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pyarrow import parquet
from typer.testing import CliRunner

import jaxsim
from jaxsim.cli.app import app
from jaxsim.frontend.analysis import analyse

pytestmark = pytest.mark.xdist_group("formulas")

N = 360
FORMULA = "net_pay ~ a + b + C(g)"


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, N)).round(4)
    g = np.resize([1, 2, 10], N)
    pay = (2000 + 300 * (a - b + (g == 2) + 0.1 * noise)).round(2)
    return pd.DataFrame({"Net Pay": pay, "a": a, "b": np.where(a > 2, np.nan, b), "g": g})


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Fit a file and predict for it, or for another; return the JSON and the output's path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxsim.cli.fit_command.analyse_once", lambda _, *call: analyse(*call))

    def run(file, formula, *flags, new=None, output="out.csv"):
        flags += ("--predict", new or file, "--output", output, "--overwrite", "--no-cache")
        outcome = CliRunner().invoke(app, ["fit", file, formula, "--json", *flags])
        assert outcome.exit_code == 0, outcome.stderr
        return json.loads(outcome.stdout)

    return run


def assert_as_clean(output, table, formula=FORMULA, **options):
    expected = jaxsim.fit(formula, table, **options)
    assert output["n"] == expected.n
    np.testing.assert_allclose([*output["coef"].values()], expected.coef, rtol=1e-6)
    np.testing.assert_allclose([*output["std_errors"].values()], expected.std_errors, rtol=1e-5)
    predictions = pd.read_csv("out.csv").prediction
    np.testing.assert_allclose(predictions, expected.predict(table), rtol=1e-6)
    return expected


def with_thousands(table):
    return table.assign(**{"Net Pay": table["Net Pay"].map("{:,.2f}".format)})


CSV = {
    "plain": lambda t: t.to_csv(index=False),
    "row labels": lambda t: t.to_csv(),
    "decimal commas": lambda t: t.astype(float).to_csv(index=False, sep=";", decimal=","),
    "tabs": lambda t: t.to_csv(index=False, sep="\t", na_rep="NA"),
    "bars": lambda t: t.to_csv(index=False, sep="|", na_rep="."),
    "spaces": lambda t: t.to_csv(index=False, sep=" ", na_rep="n/a"),
    "padding": lambda t: t.to_csv(index=False).replace(",", " , "),
    "quoted": lambda t: t.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "windows": lambda t: "\ufeff" + t.to_csv(index=False, lineterminator="\r\n"),
    "old mac": lambda t: t.to_csv(lineterminator="\r"),
    "capitals": lambda t: t.rename(columns=str.upper).to_csv(index=False),
    "wrapped header": lambda t: t.rename(columns={"Net Pay": "Net\r\npay"}).to_csv(index=False),
    "title": lambda t: 'Net pay by a, b and g\n"Source: ""HR""",,,\n\n' + t.to_csv(index=False),
    "separator line": lambda t: "sep=;\n" + t.to_csv(index=False, sep=";"),
    "empty rows": lambda t: t.to_csv(index=False).replace("\n", "\n\n", 9) + ",,,\n,,,\n",
    "empty columns": lambda t: t.to_csv(index=False).replace("\n", ",,\n"),
    "thousands": lambda t: with_thousands(t).to_csv(index=False),
    "zero-padded codes": lambda t: t.assign(g=t.g.map("{:03}".format)).to_csv(index=False),
    "reordered": lambda t: t.iloc[:, ::-1].to_csv(index=False),
}


@pytest.mark.parametrize("way", CSV)
@pytest.mark.exhaustive
def test_a_csv_however_it_is_saved(run, table, tmp_path, way):
    (tmp_path / "data.csv").write_bytes(CSV[way](table).encode())
    output = run("data.csv", FORMULA)
    assert list(output["coef"]) == list(assert_as_clean(output, table).coef.index)


def titled(table, path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"a": ["A note"]}).to_excel(writer, sheet_name="notes")
        table.to_excel(writer, sheet_name="data", startrow=3, startcol=2, index=False)
        writer.sheets["data"]["A1"] = "Net pay by a, b and g"
        writer.sheets["data"].merge_cells("A1:F1")


WORKBOOKS = {
    "plain": lambda t, path: t.to_excel(path, index=False),
    "row labels": lambda t, path: t.to_excel(path, na_rep="#N/A"),
    "title and notes": titled,
    "wrapped header": lambda t, path: t.rename(columns={"Net Pay": "NET\nPAY "}).to_excel(path),
    "numbers as text": lambda t, path: t.astype(str).to_excel(path, index=False),
    "thousands as text": lambda t, path: with_thousands(t).to_excel(path),
    "some codes as text": lambda t, path: t.assign(
        g=[f"{g} " if row % 2 else g for row, g in enumerate(t.g)]
    ).to_excel(path),
    "empty rows": lambda t, path: t.reindex([-1, *range(9), -2, *range(9, N)]).to_excel(
        path, index=False
    ),
}


@pytest.mark.parametrize("way", WORKBOOKS)
def test_a_workbook_however_it_is_saved(run, table, way):
    WORKBOOKS[way](table, "data.xlsx")
    output = run("data.xlsx", FORMULA)
    assert list(output["coef"]) == list(assert_as_clean(output, table).coef.index)


@pytest.mark.parametrize(
    ("codes", "names"),
    [
        (["1.1", "1.10", "1.2"], ["1.10", "1.2"]),
        (["01", "02", "10"], ["2", "10"]),
        (["0.50", "1.00", "1.50"], ["1.0", "1.5"]),
        (["250.0", "250.00", "250.1"], ["250.00", "250.1"]),
        (["01", "1", "10"], ["1", "10"]),
        ([str(10**19 + k) for k in range(3)], [str(10**19 + k) for k in (1, 2)]),
    ],
)
def test_codes_stay_apart_and_a_fit_predicts_its_own_file(run, table, codes, names):
    coded = table.assign(g=np.resize(codes, N))
    coded.to_csv("data.csv", index=False)
    output = run("data.csv", FORMULA)
    assert list(output["coef"])[2:] == [f"C(g)[T.{name}]" for name in names]
    expected = assert_as_clean(output, table).predict(table[1::3])
    coded[1::3].to_csv("new.csv", index=False)
    run("data.csv", FORMULA, new="new.csv")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, expected)


@pytest.mark.exhaustive
def test_true_and_false_as_levels(run, table):
    table["g"] = table.g == 2
    table.assign(g=table.g.map({True: "true", False: "false"})).to_csv("data.csv", index=False)
    assert_as_clean(run("data.csv", FORMULA), table)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
@pytest.mark.exhaustive
def test_long_cluster_ids_with_a_gap(run, table, ending):
    firms = pd.Series(np.arange(N) % 150, dtype="Int64").mask(table.index == 0)
    saved = table.assign(firm=firms + 123456789012345000)
    if ending == "csv":
        saved.to_csv("data.csv", index=False)
    else:  # Without pandas' own notes, as other programs write it.
        saved.to_parquet("data.parquet")
        plain = parquet.read_table("data.parquet").replace_schema_metadata()
        parquet.write_table(plain, "data.parquet")
    output = run(f"data.{ending}", FORMULA, "--cluster", "firm")
    assert output["clusters"] == 150
    assert_as_clean(output, table, cluster=firms)


ANSWERS = {1: "Yes", 2: "Refused", 10: "Refused"}


@pytest.mark.parametrize(
    ("labels", "term", "names"),
    [
        (ANSWERS, "g", ["g[T.Refused (2)]", "g[T.Refused (10)]"]),
        (ANSWERS, "I(g > 1) + I(g > 2)", ["I(g > 1)", "I(g > 2)"]),
        (ANSWERS, "I(g.isin([2])) + I(-g < -9)", ["I(g.isin([2]))", "I(-g < -9)"]),
        ({2: "Two"}, "C(g)", ["C(g)[T.2]", "C(g)[T.10]"]),
        ({2: "Refused", 10: "Refused"}, "C(g)", ["C(g)[T.2]", "C(g)[T.10]"]),
    ],
)
def test_stata_value_labels(run, table, labels, term, names):
    table = table.rename(columns={"Net Pay": "net_pay"})
    write = partial(pd.DataFrame.to_stata, write_index=False, value_labels={"g": labels})
    write(table.assign(note="long"), "data.dta", version=118, convert_strl=["note"])
    output = run("data.dta", f"net_pay ~ a + b + {term}")
    assert list(output["coef"])[2:] == names
    expected = pd.read_csv("out.csv").prediction
    np.testing.assert_allclose(expected, jaxsim.fit(FORMULA, table).predict(table), rtol=1e-5)
    write(table[1::3], "new.dta")  # Here every value has a label.
    run("data.dta", f"net_pay ~ a + b + {term}", new="new.dta")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, expected[1::3])


def test_a_labelled_score_and_a_year_in_stata(run, table):
    score = pd.qcut(table.pop("Net Pay"), 5, labels=False) + 1
    table = table.assign(score=score, year=2000 + np.arange(N) % 7).drop(columns="g")
    labels = dict(enumerate(["Poor", "Fair", "Good", "Very good", "Excellent"], 1))
    table.assign(year=pd.to_datetime(table.year.astype(str), format="%Y")).to_stata(
        "data.dta", write_index=False, value_labels={"score": labels}, convert_dates={"year": "ty"}
    )
    assert_as_clean(run("data.dta", "score ~ ."), table, "score ~ .")
    assert pd.read_csv("out.csv").year.tolist() == table.year.tolist()


@pytest.mark.parametrize(("output", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
@pytest.mark.parametrize("new", ["new.csv", "new.parquet"])
def test_text_stays_one_text_cell(run, table, tmp_path, new, output, separator):
    table.to_csv("data.csv", index=False)
    cells = ["x;=1+1;", "x\r=1+1", "x\t=1", "x,=1", 'x"\n=1', " =1", "-1", "-x"]
    rows = table[: len(cells)].assign(**{"note;=2": pd.Categorical(cells)})
    rows.to_csv("new.csv", index=False, quoting=csv.QUOTE_ALL)
    rows.to_parquet("new.parquet")
    run("data.csv", FORMULA, new=new, output=output)
    text = (tmp_path / output).read_bytes().decode()
    for cell in ["note;=2", *cells[:4]]:
        assert f'{separator}"{cell}"{separator}' in text
    written = pd.read_csv(output, sep=separator)["note;=2"]
    assert written.tolist() == [*cells[:5], "' =1", "-1", "'-x"]


def test_a_workbooks_types_reach_parquet(run, table):
    table.to_csv("data.csv", index=False)
    book, day = openpyxl.Workbook(), datetime.datetime(2020, 1, 2)
    book.active.append(["a", "b", "g", "count", "day", "flag", "code", "mixed"])
    book.active.append([0.5, 1, 1, 3, day, True, "007", 1])
    book.active.append([1, "n/a", 2, None, None, False, "None", "x"])
    book.save("new.xlsx")
    run("data.csv", FORMULA, new="new.xlsx", output="out.parquet")
    written = parquet.read_table("out.parquet").drop_columns("prediction").to_pydict()
    assert repr(written) == repr(
        {"a": [0.5, 1.0], "b": [1, None], "g": [1, 2], "count": [3, None], "day": [day, None]}
        | {"flag": [True, False], "code": ["007", "None"], "mixed": ["1", "x"]}
    )
    run("data.csv", FORMULA, new="new.xlsx")
    assert pd.read_csv("out.csv", keep_default_na=False).b.tolist() == ["1", "n/a"]


def test_a_labelled_response_with_a_code_for_refusal_is_not_a_score(table, tmp_path):
    table = table.drop(columns="Net Pay")
    table.to_stata(path := tmp_path / "data.dta", value_labels={"g": ANSWERS})
    assert "two labels" in CliRunner().invoke(app, ["fit", str(path), "g ~ a + b"]).stderr


def test_a_covariate_that_is_also_the_cluster_stays_a_number(run, table):
    table["k"] = np.where(table.index % 50, table.index % 30, np.nan)
    table.assign(k=table.k.astype("Int64").astype("string").fillna("?")).to_csv("data.csv")
    formula = "net_pay ~ a + b + k + I(g == 2)"
    assert_as_clean(run("data.csv", formula, "--cluster", "k"), table, formula, cluster="k")


def test_a_lag_does_not_skip_a_line_of_missing_values(run, table):
    table.loc[50] = np.nan
    table.to_csv("data.csv", index=False, na_rep="NA")
    formula = "net_pay ~ a + b + lag(a) + g"
    assert_as_clean(run("data.csv", formula), table, formula)


def test_parquet_output_opens_in_pandas_with_its_types(run, table):
    table.assign(note=pd.Categorical(np.resize(["p", "q"], N))).to_parquet("data.parquet")
    run("data.parquet", FORMULA, output="out.parquet")
    written = pd.read_parquet("out.parquet").drop(columns="prediction")
    pd.testing.assert_frame_equal(written, pd.read_parquet("data.parquet"))

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxsim import DataError
from jaxsim.cli.files import read_table
from jaxsim.cli.header import Reading
from jaxsim.cli.outputs import write_predictions
from jaxsim.formula.design import build_design

FORMULA = "y ~ x + g"
CLEAN = "y,x,g\n1.5,2,None\n2.25,-1,some\n0.5,4,None\n"


def design_of(tmp_path, content, formula=FORMULA):
    path = tmp_path / "data.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return build_design(formula, read_table(path, Reading(formula)), {}, ())


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", "  ")),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("y,x,g", 'Y," X ",G'),
        CLEAN.rstrip(),
        CLEAN.replace("None", "N\u00e9", 1).replace("None", "Ne\u0301"),
        "\ufeff" + CLEAN,
        CLEAN + ",,\n  \n,,\n",
        'Effect of x and g on y\n"Source: a survey, 2020",,\n\n' + CLEAN,
        '"","y","x","g"\n"1",1.5,2,"None"\n"2",2.25,-1,"some"\n"3",0.5,4,"None"\n',
    ],
)
@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + g - 1"])
def test_files_as_people_save_them(tmp_path, content, formula):
    design = design_of(tmp_path, content, formula)
    np.testing.assert_array_equal(design.y, [1.5, 2.25, 0.5])
    np.testing.assert_array_equal(design.x, [[2, 0], [-1, 1], [4, 0]])
    assert design.dropped == 0


@pytest.mark.parametrize(
    "cells",
    [
        ["3,116.5", "12.25", "1,000"],
        ["3.116,5", "12,25", "1.000"],
        ["3\xa0116,5", "12,25", "1 000"],
        ["3'116.5", "\uff11\uff12.25", "1'000"],
    ],
)
def test_thousands_separators_that_can_be_nothing_else(tmp_path, cells):
    lines = ["y;Net Pay", *(f"{k};{cell}" for k, cell in enumerate([*cells, "#DIV/0!"]))]
    design = design_of(tmp_path, "\n".join(lines), "y ~ net_pay")
    assert (design.x.ravel().tolist(), design.dropped) == ([3116.5, 12.25, 1000], 1)


def test_one_column_or_the_fit_settles_the_marks_of_another(tmp_path):
    assert design_of(tmp_path, "y;x;v\n0,5;24.000;1.2\n2;9;1.3\n", "y ~ x").x[0] == 24000
    assert design_of(tmp_path, 'y,x\n0.5,"24,000"\n2,9\n', "y ~ x").x[0] == 24000
    (path := tmp_path / "new.csv").write_text("x;g\n5.000;01\n")
    levels = {"x": None, "g": pd.Index(["01"])}
    new = read_table(path, Reading(likely_decimal=",", levels=levels))
    assert new.to_numpy().tolist() == [["5000", "01"]]
    assert read_table(path, Reading(levels=levels, decimal=".")).x.item() == 5


def test_parquet_is_copied_exactly(tmp_path):
    table = pl.DataFrame({"id": [2**60 + 1, None], "tags": [[1], [2, 3]], "x": [1.5, 2]})
    table.write_parquet(path := tmp_path / "a.parquet")
    rows = read_table(path, Reading(verbatim=True))
    write_predictions(path, rows, pd.Series([0.5], [2]))
    assert pl.read_parquet(path).equals(table.with_columns(prediction=pl.Series([None, 0.5])))


def test_row_labels_stay_out_of_a_dot(tmp_path):
    assert design_of(tmp_path, ",y,x\n0,1.5,2\n1,2,3\n", "y ~ .").names == ["x"]
    assert design_of(tmp_path, "Y,x\n1.5,2\n2,3\n", "y ~ .").names == ["x"]


def test_missing_marks_in_numbers_and_labels(tmp_path):
    design = design_of(tmp_path, CLEAN + "1,.,some\n1,2,NA\n?,2,some\n")
    assert (design.dropped, design.missing) == (3, {"y": 1, "x": 1, "g": 1})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\n\n" + CLEAN.replace("-1", "12%"), "'x'.*line 5.*'12%'"),
        ("y;x;g\n1,500;2;a\n2,250;1;b\n", "'y'.*line 2.*'1,500'"),
        ("y;x;g\n1.5;2;a\n2.5;1,5;b\n", "'x'.*line 3.*'1,5'"),
        ("y;x;g\n1;950;a\n2;31.000;b\n", "'x'.*line 3.*'31.000'.*--decimal"),
        ("y\tx\tg\tz\n1\t1,234\ta\t1,2\n2\t950\tb\t1,3\n", "'x'.*line 2.*'1,234'"),
        (CLEAN.replace("some", "None."), "both 'None' and 'None.'"),
        (CLEAN.replace("2.25", "2,25"), "3 columns"),
        ("y,x,g\n1,1.5,2,a\n2,2.5,3,b\n", "3 columns"),
        ("y,x,x,g\n1,2,3,a\n", "2 columns are named 'x'"),
        (CLEAN.replace("y,x,g\n", ""), "no column 'y'"),
        ("y,x,g\n", "None of the 0 rows"),
        ("", "no header"),
        (CLEAN.replace("some", "été").encode("cp1252"), "--encoding"),
    ],
)
def test_ambiguous_files_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        design_of(tmp_path, content)


TABLE = pd.DataFrame({"y": [1.5, 2.25, 0.5], "x": [2, -1, 4], "g": ["None", "some", "None"]})


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, startrow=3, startcol=1)
            writer.sheets[name]["A1"] = "Effect of x and g on y"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", TABLE.to_parquet),
        ("a.PQ", TABLE.set_index("x").to_parquet),
        ("a.dta", partial(TABLE.to_stata, write_index=False)),
        (
            "a.dta",
            partial(TABLE.astype({"g": "category"}).to_stata, value_labels={"x": {4: "top"}}),
        ),
        ("a.xlsx", partial(TABLE.to_excel, index=False)),
        ("a.xlsx", partial(workbook, notes=TABLE[["g"]], data=TABLE.reindex([0, 1, 9, 2]))),
    ],
)
def test_other_formats(tmp_path, name, write):
    write(tmp_path / name)
    design = build_design(FORMULA, read_table(tmp_path / name, Reading(FORMULA)), {}, ())
    np.testing.assert_array_equal(design.y, TABLE.y)
    np.testing.assert_array_equal(design.x, [[2, 0], [-1, 1], [4, 0]])


def test_sheets_that_fit_alike_and_damaged_files_are_named(tmp_path):
    workbook(path := tmp_path / "a.xlsx", old=TABLE, new=TABLE.assign(x=[1, "12%", 3]))
    with pytest.raises(DataError, match=r"'old', 'new'.*--sheet"):
        read_table(path, Reading(FORMULA))
    with pytest.raises(DataError, match="row 6 has '12%'"):
        build_design(FORMULA, read_table(path, Reading(FORMULA, sheet="new")), {}, ())
    for ending in ("xlsx", "dta", "parquet"):
        (path := tmp_path / f"b.{ending}").write_text(CLEAN)
        with pytest.raises(DataError, match="cannot be read as"):
            read_table(path, Reading(FORMULA))

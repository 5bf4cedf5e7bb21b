"""Results as tables and pictures."""

import pickle
import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxsim
from jaxsim.reports import fit_figure

pytestmark = pytest.mark.xdist_group("frames")

FORMULA = "y ~ x1 + x2 + x3"
NASTY = r"<b>50% & $\input{x}_$"


@pytest.fixture
def nasty(frame):
    return jaxsim.fit("y ~ .", frame.rename(columns={"x3": NASTY}))


def test_tidy_and_side_by_side(frame):
    a, b = jaxsim.fit(FORMULA, frame), jaxsim.fit("y ~ x2 + x1 + I(x3**3)", frame)
    tidy = a.tidy(0.9).set_index("term")
    np.testing.assert_array_equal(tidy[["lower", "upper"]], a.conf_int(0.9))
    assert (tidy.coef.to_dict(), tidy.p.to_dict()) == (a.coef.to_dict(), a.p_values.to_dict())
    both = jaxsim.compare({"plain": a, "cubic": b})
    assert both.tidy().set_index(["fit", "term"]).coef["cubic", "x2"] == b.coef["x2"]
    rows = [line.split() for line in repr(both).splitlines()]
    assert rows[:2] == [["plain", "cubic"], ["x1", f"{a.coef.x1:#.4g}", f"{b.coef.x1:#.4g}"]]
    assert rows[2] == [f"({a.std_errors.x1:#.3g})", f"({b.std_errors.x1:#.3g})"]
    assert repr(jaxsim.compare(a, b)) == repr(jaxsim.compare([a, b]))
    with pytest.raises(TypeError, match="results of"):
        jaxsim.compare(a, frame)


def test_names_stay_text_in_html_and_latex(nasty):
    for shown in (nasty, nasty.summary(), jaxsim.compare({NASTY: nasty})):
        cells = [node.text for node in ElementTree.fromstring(shown._repr_html_()).iter()]
        assert {NASTY, f"{nasty.coef.x2:#.4g}"} <= set(cells)
    assert repr(pickle.loads(pickle.dumps(nasty.summary()))) == str(nasty)
    for latex, columns in ((nasty.to_latex(), 7), (jaxsim.compare(nasty, nasty).to_latex(), 3)):
        assert r"50\% \& \$\textbackslash{}input\{x\}\_\$" in latex
        rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
        assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {columns}


def test_the_picture_shows_the_fits_own_numbers(nasty, frame, monkeypatch):
    figure = nasty.plot()
    link, coefficients, residuals, criterion = figure.axes
    np.testing.assert_allclose(
        link.collections[0].get_offsets().T, [nasty.predict_index(), frame.y]
    )
    index, value = link.lines[-1].get_data()
    on_the_curve = frame.iloc[[0] * len(index), :3].set_axis(nasty.coef.index, axis=1) * 0.0
    on_the_curve.iloc[:, 0] = index / nasty.coef.iloc[0]
    np.testing.assert_allclose(value, nasty.predict(on_the_curve), atol=1e-9)
    np.testing.assert_allclose(
        residuals.collections[0].get_offsets()[:, 1], frame.y - nasty.predict()
    )
    scaled = nasty.coef.to_numpy() * frame.iloc[:, :3].std(ddof=0)
    np.testing.assert_allclose(coefficients.lines[0].get_xdata().astype(float), scaled)
    assert coefficients.get_yticklabels()[2].get_text() == NASTY
    bandwidths, losses = criterion.lines[0].get_data()
    assert (bandwidths[4], losses[4]) == pytest.approx((nasty.bandwidth, nasty.criterion))
    assert losses[-1] > 2 * losses[4]
    assert figure._repr_png_().startswith(b"\x89PNG")
    monkeypatch.setattr(fit_figure, "_MOST_POINTS", 100)
    shades = nasty.plot("link").axes[0].collections[0].get_array()
    assert np.exp(shades).sum() == pytest.approx(400)
    with pytest.raises(ValueError, match="'residuals'"):
        nasty.plot("residual")


def test_polars_frames_give_the_same(frame):
    data = frame.assign(x3=np.where(frame.x3 > 0, "a", "b")[::-1], w=1 + frame.x1**2)
    data.loc[3, "x1"] = np.nan
    other = pl.from_pandas(data).with_columns(pl.col("x3").cast(pl.Categorical))
    expected = jaxsim.fit(FORMULA, data, weights="w")
    for given in (other, other.lazy()):
        results = jaxsim.fit(FORMULA, given, weights=other["w"])
        assert results.summary() == expected.summary()
        pd.testing.assert_series_equal(results.predict(given), expected.predict(data))


def test_names_with_spaces_dots_and_accents_need_no_quoting(frame):
    names = {"y": "net pay", "x1": "wind.speed", "x2": "Gro\u0308ße cm", "x3": "wind"}
    formula = "net pay ~ I(2 * wind.speed) + größe cm + wind"
    results = jaxsim.fit(formula, frame.rename(columns=names))
    np.testing.assert_allclose(results.z_values, jaxsim.fit(FORMULA, frame).z_values, rtol=1e-5)


@pytest.mark.parametrize(
    "name", ["open('ran', 'w')", "{open('ran', 'w')}", "a`+open('ran','w')+`b"]
)
def test_headers_and_cells_are_never_run(name, frame, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = frame.drop(columns="x3").assign(**{name: np.where(frame.x3 > 0, name, "b")})
    results = jaxsim.fit("y ~ .", data)
    assert results.predict(data).notna().all()
    assert results.coef.index[2].startswith(name)
    assert not list(tmp_path.iterdir())

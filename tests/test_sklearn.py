import pickle

import chex
import numpy as np
import pytest
from oracle import THETA, angle
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import jaxsim
from jaxsim.estimators import pipeline as estimation
from jaxsim.sklearn import SingleIndexClassifier, SingleIndexRegressor

pytestmark = pytest.mark.xdist_group("sklearn")


@pytest.mark.exhaustive
@pytest.mark.filterwarnings("ignore::jaxsim.FitWarning")
@parametrize_with_checks([SingleIndexRegressor(), SingleIndexClassifier()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_search_compiles_once_and_its_best_is_the_cores_fit(xy, monkeypatch):
    monkeypatch.setattr(estimation, "set_up", chex.assert_max_traces(estimation.set_up, 1))
    x, y = xy[0][:380], xy[1][:380]
    pipeline = make_pipeline(StandardScaler(), SingleIndexRegressor(kernel="matern"))
    grid = {"singleindexregressor__relative_bandwidth": [0.03, 0.3, 1]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(x, y)
    assert search.best_index_ == 0
    assert search.score(xy[0][380:], xy[1][380:]) > LinearRegression().fit(x, y).score(x, y)
    best, index = search.best_estimator_[-1], search.best_estimator_[0].transform(x)
    index = index @ best.coef_
    assert (angle(best.coef_ / x.std(0), THETA) < 1, index.std()) == (True, pytest.approx(1))
    d = np.abs(index[:, None] - index) / 0.03
    kernel = (1 + d + d**2 / 3) * np.exp(-d)
    np.testing.assert_allclose(search.predict(x), kernel @ y / kernel.sum(1), atol=1e-8)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict(x), search.predict(x))


@pytest.mark.exhaustive
def test_redundant_columns_and_weightless_rows_change_nothing(frame):
    model, names = SingleIndexRegressor(relative_bandwidth=0.05), ["x1", "x2", "x3"]
    plain = clone(model).fit(frame[names][:380], frame.y[:380])
    more = FunctionTransformer(lambda d: d.assign(one=1, both=d.x1 - 1e6 * d.x2))
    pipeline = make_pipeline(make_column_transformer((more, names)), model)
    pipeline.fit(frame, frame.y, singleindexregressor__sample_weight=3.0 * (frame.index < 380))
    np.testing.assert_allclose(model.coef_, [*plain.coef_, 0, 0])
    np.testing.assert_allclose(pipeline.predict(frame), plain.predict(frame[names]))
    held = clone(model).fit(sparse.csr_array(frame[names][:380]), frame.y[:380])
    np.testing.assert_array_equal(held.coef_, plain.coef_)
    with pytest.warns(jaxsim.FitWarning, match="so it is a line"):
        assert model.fit(frame[names][:4], frame.y[:4]).score(frame[names][:4], frame.y[:4]) > 0.99
    with pytest.raises(TypeError, match="no option 'slices'"):
        SingleIndexRegressor(options={"slices": 3}).fit(frame[names], frame.y)


def test_the_classifier_follows_a_link_that_no_logit_can(xy):
    x, mean = xy[0][:380], 0.05 + 0.9 * np.exp(-((xy[0][:380] @ THETA) ** 2) / 4)
    labels = np.where(np.random.default_rng(1).random(380) < mean, "yes", "no")
    model = SingleIndexClassifier().fit(x, labels)
    assert list(model.classes_) == ["no", "yes"]
    assert np.abs(model.predict_proba(x)[:, 1] - mean).mean() < 0.07
    assert cross_val_score(model, x, labels, cv=3, scoring="roc_auc").min() > 0.75
    with pytest.raises(ValueError, match="OneVsRest"):
        model.fit(x, np.arange(380) % 3)


@pytest.mark.exhaustive
def test_options_with_one_value_a_row_follow_the_rows(xy):
    (x, y), weights = xy, (np.arange(400) % 40 > 0).astype(float)
    options = {"cluster": [f"firm {k % 25}" for k in range(400)], "trim": x[:, 0] > 2}
    model = SingleIndexRegressor(options=options).fit(x, y, weights)
    data = {"x1": x[:, 0], "x2": x[:, 1], "x3": x[:, 2], "y": y}
    expected = jaxsim.fit("y ~ .", data, weights=weights, **options)
    np.testing.assert_allclose(model.coef_, expected.coef)
    assert model.criterion_ == pytest.approx(expected.criterion)
    with pytest.raises(ValueError, match="each of the 300 rows"):
        model.fit(x[:300], y[:300])

import copy

import numpy as np
import pytest
from library_support import assert_keyed_apart, weight_of

from cachecore import memoize

pytest.importorskip("sklearn")
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X = np.random.default_rng(0).normal(size=(60, 3))
Y = X.sum(axis=1)


def test_class_and_parameters_count():
    assert_keyed_apart(lambda: [Ridge(), Ridge(alpha=2), SGDRegressor(), make_pipeline(Ridge())])


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), Ridge()),
        RandomForestRegressor(3, random_state=np.random.RandomState(0)),
        HistGradientBoostingRegressor(max_iter=3),
        GaussianProcessRegressor(),
        GridSearchCV(Ridge(), {"alpha": [1, 2]}, cv=2),
        KNeighborsRegressor(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_refitted_estimator_gives_its_new_result(model):
    predict = memoize(lambda model: model.predict(X))
    for target in Y, -Y:
        model.fit(X, target)
        assert predict(model).tolist() == predict(model).tolist() == model.predict(X).tolist()
    assert predict.stats().hits == 2
    # The compiled parts of these two go by identity.
    if not isinstance(model, KNeighborsRegressor | HistGradientBoostingRegressor):
        predict(copy.deepcopy(model))
        assert predict.stats().hits == 3


def test_a_step_in_place_is_seen():
    model, predict = SGDRegressor(), memoize(lambda model: model.predict(X))
    for _ in range(2):
        model.partial_fit(X, Y)
        assert predict(model).tolist() == model.predict(X).tolist()


def test_a_call_that_fits_its_argument_always_runs_and_one_that_fits_a_clone_is_stored():
    in_place = memoize(lambda model: model.fit(X, Y).score(X, Y))
    cloning = memoize(lambda model: clone(model).fit(X, Y))
    models = [Ridge(), Ridge()]
    assert cloning(models[0]) is cloning(models[1])
    assert in_place(models[0]) == in_place(models[1]) and hasattr(models[1], "coef_")


def test_the_trees_of_a_forest_are_weighed():
    data = np.random.default_rng(0).normal(size=(3000, 1))
    forest = RandomForestRegressor(3).fit(data, data[:, 0])
    nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    assert 60 * nodes < weight_of(forest) < 120 * nodes

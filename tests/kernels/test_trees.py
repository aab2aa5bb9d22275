from dataclasses import replace

import numpy as np
import pytest
import xgboost

from soilcube.models.methods.boosting import flatten
from soilcube.models.regressors.trees import Tree, TreeEnsemble


def train(**parameters):
    generator = np.random.default_rng(0)
    rows = generator.standard_normal((600, 5), np.float32)
    target = np.sin(3 * rows).sum(axis=1) + generator.standard_normal(len(rows))
    rows[generator.random(rows.shape) < 0.1] = np.nan
    return xgboost.train(parameters | {"nthread": 1}, xgboost.DMatrix(rows, target, nthread=1), 8)


@pytest.mark.parametrize("method", ["exact", "hist"])
@pytest.mark.parametrize("depth", range(1, 13))
def test_equals_xgboost_on_and_beside_thresholds(depth, method):
    booster, generator = train(max_depth=depth, tree_method=method), np.random.default_rng(1)
    trees = flatten(booster)
    assert trees._forest.depths.max() == depth
    trees.check(5)
    features = generator.standard_normal((5, 777), np.float32)
    for number, row in enumerate(features):
        on = trees.number[(trees.feature == number) & (trees.children[:, 0] >= 0)]
        beside = [np.nextafter(on, np.float32(side)) for side in (-np.inf, np.inf)]
        row[100:] = generator.choice(np.concatenate([on, on, *beside, row[:1]]), len(row) - 100)
    features[generator.random(features.shape) < 0.1] = np.nan
    expected = booster.inplace_predict(features.T.copy())
    assert np.array_equal(trees.predict(features), expected)
    assert np.array_equal(trees.predict(features[:, 300:303].copy()), expected[300:303])


def test_trees_with_no_split_equal_xgboost():
    booster, features = train(gamma=1e9), np.zeros((5, 3), np.float32)
    assert np.array_equal(flatten(booster).predict(features), booster.inplace_predict(features.T))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("children", np.int32([[0, 2], [-1, -1], [-1, -1]]), "form trees"),
        ("children", np.int32([[1, 1], [-1, -1], [-1, -1]]), "form trees"),
        ("children", np.int32([[1, 3], [-1, -1], [-1, -1]]), "form trees"),
        ("children", np.int32([[1, -1], [-1, -1], [-1, -1]]), "form trees"),
        ("children", np.int32([[1, 2], [-1, -1]]), "children"),
        ("roots", np.int32([3]), "form trees"),
        ("roots", np.int32([-1]), "form trees"),
        ("roots", np.int32([]), "roots"),
        ("feature", np.int32([2, 0, 0]), "feature"),
        ("feature", np.int32([-1, 0, 0]), "feature"),
        ("feature", np.int64([1, 0, 0]), "int64"),
        ("number", np.float32([np.nan, 1, 2]), "not finite"),
        ("missing_left", np.ones(2, bool), "missing_left"),
        ("base", np.float32([0, 0]), "base"),
    ],
)
def test_damaged_arrays_are_refused(name, value, message):
    stump = TreeEnsemble.of(0, [Tree([1, -1, -1], [2, -1, -1], [1, 0, 0], [0.5, 1, 2], [1, 0, 0])])
    stump.check(2)
    with pytest.raises(ValueError, match=message):
        replace(stump, **{name: value}).check(2)

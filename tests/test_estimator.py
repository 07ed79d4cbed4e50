import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ttita_sql import Imputer
from ttita_sql.options import options_of

QUICK = {"effort": "fast", "options": {"steps": 3}}
ROW = np.arange(120)
FRAME = pd.DataFrame(
    {"x": ROW % 7 * 1.0, "y": np.where(ROW % 10, ROW % 7 * 2.0, np.nan), "wood": np.where(ROW % 3, "oak", "elm")}
)


@pytest.fixture(scope="module")
def fitted():
    return Imputer(**QUICK).fit(FRAME.astype({"wood": "category"}))


@parametrize_with_checks([Imputer(**QUICK)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_the_parameters_are_the_sql_options():
    assert {option.name for option in options_of("evaluate")} < set(Imputer().get_params())
    assert clone(Imputer(kinds={"x": "category"})).set_params(seed=3).get_params()["kinds"] == {"x": "category"}
    with pytest.raises(ValueError, match="Did you mean 'effort'"):
        Imputer(efort="fast")


def test_cross_validation_fills_gaps_that_only_the_test_fold_has():
    X = FRAME[["x", "y"]].to_numpy(copy=True)
    X[3, 0] = np.nan
    scores = cross_val_score(make_pipeline(Imputer(**QUICK), LinearRegression()), X, ROW % 7, cv=2, error_score="raise")
    assert scores.min() > 0.7


def test_a_fill_does_not_depend_on_the_other_rows_being_filled(fitted):
    later = pd.DataFrame({"x": 50.0, "y": [np.nan, *[777.0] * 9], "wood": "oak"})
    assert fitted.transform(later).y[0] == fitted.transform(later[:1]).y[0] != 777


@pytest.mark.parametrize("wood", [[np.nan], [None], pd.Categorical([None], ["ash"])])
def test_a_single_row_is_filled_whatever_its_gap_looks_like(fitted, wood):
    assert fitted.transform(pd.DataFrame({"x": [1.0], "y": [2.0], "wood": wood})).wood[0] in ("oak", "elm")


def test_it_survives_pickling(fitted):
    assert pickle.loads(pickle.dumps(fitted)).transform(FRAME).equals(fitted.transform(FRAME))


def test_the_output_follows_the_input_or_set_output(fitted):
    assert fitted.transform(pa.table(FRAME))["y"].to_pylist() == fitted.transform(FRAME).y.tolist()
    imputer = Imputer(**QUICK).fit(FRAME.to_numpy())
    assert imputer.transform([[1.0, None, "oak"]]).dtype == object
    filled = imputer.set_output(transform="pandas").transform(FRAME.to_numpy())
    assert list(filled.columns) == ["x0", "x1", "x2"] and not filled.isna().any().any()

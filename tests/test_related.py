"""Groups of related numbers, and the default that large tables without text get."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import noise, one, pick, rows
from threadpoolctl import threadpool_info

from ttita_sql.predictors.related import MAX_GROUP, find_related
from ttita_sql.table.column import Column
from ttita_sql.table.scale import Scale
from ttita_sql.table.table import Table
from ttita_sql.threads import one_blas_thread

RANDOM = np.random.default_rng(0)
ROWS = np.arange(2_000)


def groups_of(numbers, relevance=None):
    table = Table({name: pa.array(values, from_pandas=True) for name, values in numbers.items()})
    columns = {name: Column(name, "number", scale=Scale.fit(values)) for name, values in numbers.items()}
    return find_related(table, columns, relevance or {}, ROWS)


@pytest.fixture(scope="module")
def boxes():
    """A weight is close to a product, a length is measured twice, and a fifth of the cells is missing."""
    length, width = np.exp(RANDOM.normal(1, 0.5, (2, len(ROWS))))
    errors = np.exp(RANDOM.normal(0, 0.01, (2, len(ROWS))))
    numbers = {"length": length, "again": length * errors[0], "width": width, "weight": length * width * errors[1]}
    (group,) = groups_of({name: np.where(RANDOM.random(len(ROWS)) < 0.2, np.nan, x) for name, x in numbers.items()})
    return group


def expected_last(group, *cells):
    levels = np.array([[axis.levels(np.array(cell)) for axis, cell in zip(group.axes, cells, strict=True)]])
    explained = group.explain(levels)
    return group.axes[-1].numbers(explained.expected[:, -1], explained.variances[:, -1])[0]


@pytest.mark.parametrize("length, again", [(4, 4), (np.nan, 4), (4, np.nan)])
def test_a_product_is_expected_under_any_pattern_of_gaps(boxes, length, again):
    assert expected_last(boxes, length, again, 2, np.nan) == pytest.approx(8, rel=0.03)


def test_a_slip_in_one_cell_does_not_spread():
    size = np.exp(RANDOM.normal(1, 0.5, len(ROWS)))
    (group,) = groups_of({name: size * np.exp(RANDOM.normal(0, 0.01, len(ROWS))) for name in "abcde"})
    assert expected_last(group, 2, 2, 9, 2, np.nan) == pytest.approx(2, rel=0.03)


def test_a_wide_table_groups_the_columns_that_say_something_of_each_other():
    numbers = {f"x{i}": RANDOM.normal(size=len(ROWS)) for i in range(2 * MAX_GROUP)}
    groups = groups_of(numbers, {"x3": {"x17": 0.9}, "x17": {"x5": 0.4}})
    assert [group.names for group in groups] == [["x3", "x17", "x5"]]


@pytest.mark.parametrize(
    "cells, target",
    [
        (f"{noise('a')} AS a, {noise('b')} AS b, sin(6 * a) * b + {noise('e')} / 20", "number"),
        (f"{pick('a', 'p', 'q', 'r')} AS a, {pick('b', 'p', 'q', 'r')} AS b, if(a = b, 'same', 'other')", "label"),
    ],
)
def test_a_table_of_numbers_or_labels_alone_is_left_to_the_autoencoder_and_trees(con, cells, target):
    rows(con, f"CREATE TABLE truth AS SELECT i, {cells} AS y FROM range(1500) r(i)")
    rows(con, "CREATE TABLE gappy AS SELECT a, b, if(i % 10 = 0, NULL, y) AS y FROM truth")
    rows(con, "CALL ttita_train('gappy', options := {find_rules: false})")
    assert "transformer" not in one(con, "SELECT predictors FROM ttita_models()")
    error = "abs(filled.y - truth.y)" if target == "number" else "(filled.y <> truth.y)::INT"
    assert (
        one(con, f"SELECT avg({error}) FROM ttita_impute('gappy') filled POSITIONAL JOIN truth WHERE i % 10 = 0") < 0.04
    )


@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMP_NS"])
def test_a_wild_input_does_not_put_a_time_beyond_its_type(con, sql_type):
    due = f"(DATE '2020-01-01' + (3 * i + 2 * {noise('d')})::INT)::{sql_type}"
    rows(con, f"CREATE TABLE plan AS SELECT i::DOUBLE AS x, if(i % 10 = 5, NULL, {due}) AS due FROM range(200) r(i)")
    rows(con, "CALL ttita_train('plan', 'due'); INSERT INTO plan VALUES (1e9, NULL), (-1e15, NULL)")
    query = "SELECT isfinite(due), due_confidence < 0.1 FROM ttita_impute('plan', details := true) WHERE abs(x) > 999"
    assert rows(con, query) == [(True, True)] * 2


def test_the_callers_blas_threads_come_back():
    def threads():
        return {each["filepath"]: each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before = threads()
    with one_blas_thread():
        with one_blas_thread():
            pass
        assert 1 in threads().values()
    assert threads() == before

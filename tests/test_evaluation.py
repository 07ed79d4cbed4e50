import numpy as np
import pyarrow as pa
import pytest
from helpers import SMALL, UNTRAINED, make_line, noise, rows

from ttita_sql.evaluation.comparison import choose_hidden
from ttita_sql.imputer.selection import select_columns
from ttita_sql.options import TrainOptions
from ttita_sql.predictors.transformer.schedule import Schedule
from ttita_sql.table.metrics import category_scores, number_scores, text_scores


def test_metrics_match_worked_examples():
    text = text_scores(pa.array(["Great car", "白日"]), pa.array(["a great, great car!", "白山"]))
    assert text["rouge1"].value == pytest.approx((2 / 3 + 1 / 2) / 2)
    assert text["bleu1"].value == pytest.approx((np.exp(-1) + 1 / 2) / 2)
    numbers = number_scores(pa.array([1.0, 5.0]), pa.array([4.0, 1.0]))
    assert (numbers["rmse"].value, numbers["mae"].value) == pytest.approx((12.5**0.5, 3.5))
    labels = category_scores(pa.array(list("aaab")), pa.array(list("aabb")))
    assert (labels["accuracy"].value, labels["macro_f1"].value) == pytest.approx((0.75, (0.8 + 2 / 3) / 2))


def test_every_kind_is_scored_beside_its_baselines_losses_included(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT {noise("x")} AS x, 10 * x + {noise("e")} AS y, if(x > 0.5, 'hi', 'lo') AS label,
                  'Rated ' || y::INT || ' by reader ' || i AS note FROM range(400) r(i)""",
    )
    rows(con, f"CREATE TABLE scores AS FROM ttita_evaluate('t', ['y', 'label', 'note'], {UNTRAINED})")
    assert rows(
        con,
        "SELECT target, list(DISTINCT method ORDER BY method), list(DISTINCT metric ORDER BY metric) FROM scores GROUP BY 1 ORDER BY 1",
    ) == [
        ("label", ["gradient_boosting", "knn", "linear", "mode", "ttita"], ["accuracy", "macro_f1"]),
        ("note", ["mode", "nearest", "ttita"], ["bleu1", "distinct", "garbled", "rouge1"]),
        ("y", ["gradient_boosting", "knn", "linear", "mean", "median", "ttita"], ["mae", "rmse"]),
    ]
    errors = dict(rows(con, "SELECT method, score FROM scores WHERE metric = 'rmse'"))
    assert errors["gradient_boosting"] < errors["ttita"] / 3 and rows(con, "FROM ttita_models()") == []


def test_cells_are_hidden_in_the_patterns_of_real_gaps():
    i = np.arange(2000)
    table = pa.table(
        {"a": pa.array(i, mask=i % 9 == 0), "b": pa.array(i, mask=i % 9 == 0), "c": pa.array(i, mask=i % 9 == 1)}
    )
    hidden = choose_hidden(
        select_columns(table, {}, TrainOptions()), np.random.default_rng(0).permutation(i).astype(np.uint64)
    )
    assert (
        hidden["a"].sum() > 200 and np.mean(hidden["b"][hidden["a"]]) > 0.95 and not (hidden["a"] & hidden["c"]).any()
    )


def test_duplicates_do_not_inflate_the_held_out_score(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT 'k' || i AS code, if(i % 10 = 0, NULL, if({noise("y")} < 0.5, 'a', 'b')) AS y
                  FROM range(400) r(i), range(15)""",
    )
    trained = "FROM ttita_train('t', options := {steps: 150, width: 32, encoder_layers: 1, learning_rate: 0.02})"
    assert rows(con, f"SELECT score < 0.7 {trained}") == [(True,)]
    assert rows(
        con, f"SELECT score < 0.7 FROM ttita_evaluate('t', {SMALL}) WHERE metric = 'accuracy' AND method = 'ttita'"
    ) == [(True,)]


def test_importance_ranks_the_real_causes(line, shops, panel):
    assert rows(line, "SELECT column_name FROM ttita_importance('line') WHERE importance > 1") == [("x",), ("grp",)]
    text = dict(rows(shops, "SELECT column_name, importance FROM ttita_importance('shops')"))
    assert min(text["city"], text["shop"]) > 0.05 > text["opened"]
    assert rows(panel, "SELECT column_name FROM ttita_importance('survey', 'hours')")[0] == ("hours",)


def test_importance_does_not_depend_on_what_was_learned_from_the_held_out_rows(con, monkeypatch):
    network_alone = SMALL.replace("{", "{fallback: false, ")
    make_line(con, network_alone)
    finishing = Schedule.finishing
    monkeypatch.setattr(Schedule, "finishing", lambda schedule, steps: finishing(schedule, 3 * steps))
    rows(con, f"CALL ttita_train('line', 'y', model := 'longer', {network_alone})")
    for function, same in (("ttita_impute", False), ("ttita_importance", True)):
        assert (
            rows(con, f"FROM {function}('line')") == rows(con, f"FROM {function}('line', model := 'longer')")
        ) == same

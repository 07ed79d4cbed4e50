"""Each target ends with the predictors that held-out cells favour, and says so."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from helpers import noise, one, pick, python, rows

from ttita_sql.imputer import choosing, training
from ttita_sql.imputer.contest import Contest


def chosen(con):
    summary = json.loads(one(con, "SELECT summary FROM _ttita.models ORDER BY version DESC"))
    return {row["target"]: row["predictors"] for row in summary["targets"]}


def test_each_target_gets_the_predictor_that_fits_its_shape(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT {noise("a")} AS a, {noise("b")} AS b, {noise("c")} AS c,
                a - 2 * b + c + 0.3 * {noise("e")} AS line, 5 * ((a > 0.3) != (b > 0.6))::INT + {noise("f")} AS steps
            FROM range(900) r(i);
            CALL ttita_train('t', ['line', 'steps'])""",
    )
    assert {target: max(weights, key=weights.get) for target, weights in chosen(con).items()} == {
        "line": "linear",
        "steps": "trees",
    }


def test_a_label_that_the_text_gives_away(con):
    brand = "substr(md5((i % 60)::VARCHAR), 1, 6).translate('0123456789', 'ghijklmnop')"
    rows(
        con,
        f"""CREATE TABLE t AS SELECT {pick("a", "New", "Used", "Boxed")} || ' ' || {brand} || ' router, type ' || i AS name,
                upper({brand}) AS truth, if({noise("m")} < 0.1, NULL, truth) AS maker FROM range(500) r(i);
            CALL ttita_train('t', exclude := 'truth', options := {{steps: 3, width: 16}})""",
    )
    assert (
        one(con, "SELECT avg((maker = truth)::INT) FROM ttita_impute('t', details := true) WHERE maker_imputed") > 0.95
    )


def test_the_test_cells_choose_nothing(con, monkeypatch):
    """Predictors that are shown other values in the test cells are chosen, and score, just the same."""
    rows(con, f"CREATE TABLE t AS SELECT {noise('a')} AS x, sin(9 * x) + {noise('e')} AS y FROM range(600) r(i)")
    compete, outcomes = training.compete, []

    def garbled(task, *others):
        table = task.table.replacing(
            {"y": pc.if_else(task.split.test, pc.add(task.table["y"], shift), task.table["y"])}
        )
        outcomes.append((yield from compete(replace(task, table=table), *others)))
        return outcomes[-1]

    monkeypatch.setattr(training, "compete", garbled)
    for shift in (0.0, 5.0):  # noqa: B007 (`garbled` reads it)
        rows(con, "CALL ttita_train('t', 'y', retrain := 'always')")
    assert outcomes[0].choices == outcomes[1].choices
    assert one(con, "SELECT count(DISTINCT score) FROM ttita_models()") == 1


@pytest.mark.parametrize("known", [5, 15])
def test_a_target_with_few_known_values_is_filled_and_drawn(con, known):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT i AS age, if(i % 25 < {known}, 20 + i + 3 * {noise("e")}, NULL) AS bmi,
                if(i * 7 % 25 < {known}, if(i > 9, 'yes', 'no'), NULL) AS ill FROM range(25) r(i);
            CALL ttita_train('t')""",
    )
    assert rows(con, "SELECT count(bmi), count(ill) FROM ttita_impute('t', details := true)") == [(25, 25)]
    assert one(con, "SELECT count(DISTINCT bmi) FROM ttita_impute('t', draws := 10) WHERE age = 24") > 2


def test_draws_of_a_small_table_are_as_wide_as_its_noise(con):
    random = np.random.default_rng(0)
    x = random.normal(size=150)
    con.register(
        "t", pd.DataFrame({"x": x, "y": pd.Series(3 * x + random.normal(size=150)).mask(np.arange(150) % 4 == 0)})
    )
    rows(con, "CALL ttita_train('t')")
    spread = one(con, "SELECT stddev(y - 3 * x) FROM ttita_impute('t', draws := 20, details := true) WHERE y_imputed")
    assert 0.85 < spread < 1.35


def test_confidence_falls_and_intervals_widen_beyond_the_training_range(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT 10 * {noise("x")} AS x, 50 + 40 * sin(x / 2) + {noise("e")} AS y FROM range(800) r(i);
            CREATE TABLE fresh AS SELECT unnest([5.0, 16.0])::DOUBLE AS x, NULL::DOUBLE AS y; CALL ttita_train('t', 'y')""",
    )
    inside, outside = rows(
        con, "SELECT y_confidence, y_high - y_low FROM ttita_impute('fresh', model := 't', details := true)"
    )
    assert inside[0] > 0.9 and outside[0] < 0.2 and outside[1] > 10 * inside[1]


def test_intervals_cover_the_small_and_the_large_values_of_a_skewed_column(con):
    random = np.random.default_rng(1)
    size = random.lognormal(3, 1.5, 6_000)
    truth = size**0.8 * random.lognormal(0, 0.3, 6_000)
    con.register(
        "t", pd.DataFrame({"size": size, "truth": truth, "cost": pd.Series(truth).mask(np.arange(6_000) % 3 == 0)})
    )
    rows(con, "CALL ttita_train('t', exclude := 'truth', effort := 'fast')")
    thirds = (
        "SELECT *, ntile(3) OVER (ORDER BY cost) AS third FROM ttita_impute('t', details := true) WHERE cost_imputed"
    )
    coverages = rows(con, f"SELECT avg((truth BETWEEN cost_low AND cost_high)::INT) FROM ({thirds}) GROUP BY third")
    assert all(0.85 < coverage < 0.96 for (coverage,) in coverages)


def test_a_small_table_without_text_needs_no_pytorch():
    code = """
import sys, ttita_sql
con = ttita_sql.connect()
con.execute("CREATE TABLE t AS SELECT i % 17 AS x, if(i % 5 = 0, NULL, x + hash(i) % 7) AS y FROM range(1000) r(i)")
con.execute("CALL ttita_train('t'); FROM ttita_impute('t', details := true)").fetchall()
print("torch" in sys.modules)"""
    assert python(code).stdout.split()[-1] == "False"


def test_a_declared_rule_makes_a_group_applicable(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT 1 + {noise("l")} AS lod, i % 3 > 0 AS detected, if(detected, 2 + 9 * {noise("a")}, NULL) AS amount
            FROM range(300) r(i); CALL ttita_train('t', rules := ['detected OR amount BETWEEN 0 AND lod'])""",
    )
    assert one(con, "SELECT count(*) FROM ttita_impute('t') WHERE NOT detected AND amount BETWEEN 0 AND lod") == 100


def test_an_entity_may_grow_past_the_level_of_another(con):
    rows(
        con,
        f"""CREATE TABLE every AS SELECT 'abc'[1 + i % 3] AS shop, i // 3 AS week, 100 * (i % 3) + week + {noise("e")} AS truth,
                if(i % 11 = 0, NULL, truth) AS sales FROM range(450) r(i);
            CREATE TABLE t AS FROM every WHERE week < 80;
            CALL ttita_train('t', entity := 'shop', period := 'week', exclude := 'truth')""",
    )
    assert one(con, "SELECT max(abs(sales - truth)) FROM ttita_impute('every', model := 't')") < 3


@pytest.mark.parametrize(("network_variance", "joins"), [(0.14, True), (0.4, False)])
def test_a_small_gain_lets_a_network_join_an_anchor_only_if_that_leads_narrowly(network_variance, joins):
    """Both share most of their error, so the best blend gains under 5%. The anchor's weight is about 0.6 or 0.8."""
    shared, anchored, network, constant = np.random.default_rng(0).normal(size=(4, 20_000))
    errors = np.array([shared + 0.1**0.5 * anchored, shared + network_variance**0.5 * network, 2 * constant])[..., None]
    products = np.einsum("pco,qco->cpq", errors, errors)
    names = ["anchored_trees", "transformer", "constant"]
    contest = Contest(names, "transformer", errors, np.ones(len(shared)), products, None, None)
    assert ("transformer" in choosing._fit_weights(contest, names[:2])) == joins

"""Rules at work, through the SQL functions."""

import numpy as np
import pandas as pd
import pytest
from helpers import error_of, noise, one, pick, rows

import ttita_sql
from ttita_sql.imputer import calibration

FORMS = ["", ", draws := 2"]


def train(con, frame, gappy_columns, options="", share=0.25):
    rng = np.random.default_rng(9)
    con.register("truth", frame)
    gappy = frame.convert_dtypes()
    con.register(
        "gappy", gappy.assign(**{name: gappy[name].mask(rng.random(len(frame)) < share) for name in gappy_columns})
    )
    rows(con, f"CREATE TABLE t AS FROM gappy; CALL ttita_train('t', effort := 'fast'{options})")


def breaking(con, rule, options=""):
    return one(con, f"SELECT count(*) FROM ttita_impute('t'{options}) WHERE ({rule}) IS NOT TRUE")


@pytest.fixture(scope="module")
def shop():
    rng, count = np.random.default_rng(0), 1200
    customer, product = rng.integers(0, 100, count), rng.integers(0, 30, count)
    frame = pd.DataFrame({"customer_id": 500 + customer, "email": [f"u{each}@example.com" for each in customer]})
    frame["product"], frame["price"] = [f"item {each}" for each in product], rng.lognormal(3, 1, 30).round(2)[product]
    frame["quantity"] = rng.integers(1, 7, count)
    frame["total"] = (frame.quantity * frame.price).round(2)
    with ttita_sql.connect() as con:
        train(con, frame, ["email", "price", "quantity", "total"])
        yield con


def test_derived_cells_are_exact_and_say_where_they_came_from(shop):
    sql = """SELECT bool_and(f.email = truth.email AND f.price = truth.price),
                    bool_and(f.total = truth.total) FILTER (total_method = 'formula'),
                    list_sort(list(DISTINCT total_method) FILTER (total_imputed)), min(price_confidence) > 0.99
             FROM ttita_impute('t', details := true) f POSITIONAL JOIN truth"""
    assert rows(shop, sql) == [(True, True, ["formula", "model"], True)]


def test_the_rules_are_listed(shop):
    assert set(rows(shop, "SELECT target, kind, rule, holds FROM ttita_rules('t')")) >= {
        ("total", "formula", "total = price * quantity", 1),
        ("email", "lookup", "email = mode(email) OVER (PARTITION BY customer_id)", 1),
    }


@pytest.mark.parametrize("name", ["email", "price", "quantity", "total"])
def test_the_scalar_form_agrees_with_the_table_form(shop, name):
    table_form = rows(shop, f"SELECT {name} FROM ttita_impute('t')")
    assert rows(shop, f"SELECT ttita_impute('t', '{name}', r) FROM t r") == table_form


def test_the_table_form_learns_new_keys_from_the_source_and_guesses_no_address(shop):
    rows(
        shop,
        """CREATE TABLE later AS FROM t LIMIT 0;
           INSERT INTO later VALUES (1, 'new@example.com', 'novelty', 7.25, 1, 7.25), (1, NULL, 'novelty', NULL, 4, NULL),
                                    (2, NULL, 'item 3', NULL, 1, NULL)""",
    )
    _, sibling, stranger = rows(shop, "SELECT email, price, total FROM ttita_impute('later', model := 't')")
    assert sibling == ("new@example.com", 7.25, 29) and stranger[0] is None


@pytest.mark.parametrize("options", FORMS)
def test_a_product_holds_whichever_cells_are_missing(con, options):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"quantity": rng.integers(1, 9, 700), "price": rng.lognormal(3, 0.7, 700).round(2)})
    train(con, frame.assign(total=(frame.quantity * frame.price).round(2)), ["quantity", "price", "total"], share=0.35)
    assert breaking(con, "abs(total - quantity * price) < 1e-6 AND quantity >= 1", options) == 0


@pytest.mark.parametrize("options", FORMS)
def test_orders_forced_values_and_bands_hold(con, options):
    rng, count = np.random.default_rng(2), 900
    age, ordered = (
        rng.integers(16, 90, count),
        pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, count), "D"),
    )
    frame = pd.DataFrame({"age": age, "band": np.array(["young", "middle", "old"])[np.digitize(age, [30, 60])]})
    frame["job"] = rng.choice(["none", "clerk", "nurse"], count)
    frame["hours"] = np.where(frame.job == "none", 0, rng.integers(0, 50, count))
    frame["ordered"], frame["shipped"] = ordered, ordered + pd.to_timedelta(rng.geometric(0.1, count) - 1, "D")
    train(con, frame, list(frame))
    assert breaking(con, "shipped >= ordered", options) == 0
    assert breaking(con, "job <> 'none' OR hours = 0", options) == 0
    assert breaking(con, "band = if(age < 30, 'young', if(age < 60, 'middle', 'old'))", options) == 0


@pytest.mark.parametrize("options", FORMS)
def test_a_filled_city_lies_in_its_state(con, options):
    rng = np.random.default_rng(3)
    city = rng.integers(0, 24, 900)
    frame = pd.DataFrame({"city": [f"city {each}" for each in city], "state": [f"state {each % 6}" for each in city]})
    train(con, frame.assign(size=rng.normal(size=900)), ["city", "state"])
    assert breaking(con, "(city, state) IN (SELECT (city, state) FROM truth)", options) == 0


def test_declared_rules_hold_without_the_search(con):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"net": rng.integers(100, 900, 200) / 1.0, "rate": rng.choice([0.07, 0.19], 200)})
    frame["gross"] = (frame.net + frame.net * frame.rate).round(2)
    train(con, frame, ["net"], ", rules := ['gross = net + net * rate'], options := {find_rules: false}")
    assert rows(con, "SELECT rule, declared FROM ttita_rules('t')") == [("gross = net + net * rate", True)]
    assert rows(con, "SELECT net FROM ttita_impute('t')") == rows(con, "SELECT net FROM truth")
    assert "'gross < net' is broken by" in error_of(con, "CALL ttita_train('t', rules := ['gross < net'])")


def test_intervals_and_draws_reach_a_bound_that_many_cells_lie_on(con):
    upstairs = f"if({noise('u')} < 0.55, 0, round(200 + 600 * {noise('v')}))"
    houses = f"SELECT i, round(600 + 1200 * {noise('g')}) AS ground, ground + {upstairs} AS truth FROM range(1000) r(i)"
    rows(con, f"CREATE TABLE houses AS {houses}")
    rows(con, f"CREATE TABLE t AS SELECT i, ground, if({noise('m')} < 0.3, NULL, truth) AS living FROM houses")
    rows(con, "CALL ttita_train('t', exclude := ['i'])")
    gaps = "JOIN houses USING (i, ground) WHERE i IN (SELECT i FROM t WHERE living IS NULL)"
    covered = "avg((truth BETWEEN living_low AND living_high)::INT)"
    assert one(con, f"SELECT {covered} FROM ttita_impute('t', details := true) {gaps}") > 0.85
    assert one(con, f"SELECT avg((living = ground)::INT) FROM ttita_impute('t', draws := 1) {gaps}") > 0.15


def test_a_derived_cell_does_not_hide_what_its_gap_says_of_the_row(con):
    """Widths were measured only from 2000 on, so a row without one is early, even though a rule fills it."""
    width = "if(year < 2000, NULL, CASE kind WHEN 'a' THEN 3 WHEN 'b' THEN 8 ELSE 20 END)"
    storms = (
        f"SELECT i, 1980 + floor(40 * {noise('y')}) AS year, {pick('k', 'a', 'b', 'c')} AS kind FROM range(1000) r(i)"
    )
    gappy = (
        f"SELECT kind, {width} AS width, if(i % 5 = 0, NULL, year) AS seen, {noise('p')} AS pressure FROM ({storms})"
    )
    rows(con, f"CREATE TABLE t AS {gappy}; CALL ttita_train('t')")
    early = "SELECT max(seen), min(width_method) FROM ttita_impute('t', details := true) WHERE seen_imputed AND width_imputed"
    ((latest, method),) = rows(con, early)
    assert method == "lookup" and latest < 2000


def test_a_new_keys_confidence_owes_nothing_to_the_keys_that_were_learned_by_heart(con, monkeypatch):
    """Those can make a calibration raise every confidence."""
    monkeypatch.setattr(calibration, "fit_confidence", lambda *_: [0.5, 5.0])
    price = f"round(100 * {noise('p', 'product_id')}, 2)"
    sales = f"SELECT 'P' || i % 80 AS product_id, {noise('x')} AS x, if(i % 11 = 0, NULL, {price}) AS price"
    rows(con, f"CREATE TABLE t AS {sales} FROM range(900) r(i); CALL ttita_train('t')")
    new = "WITH new AS (SELECT 'other' AS product_id, 0.5 AS x, NULL::DOUBLE AS price)"
    filled = "ttita_impute('new', model := 't', details := true)"
    ((confidence, width),) = rows(con, f"{new} SELECT price_confidence, price_high - price_low FROM {filled}")
    assert confidence < 0.3 and width > 75

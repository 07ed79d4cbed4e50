"""Rules that the user declares."""

from datetime import date, datetime, time, timedelta

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from rule_helpers import derived, make_table, orders, rules_of

from ttita_sql.errors import TtitaError

INF = np.inf
DAY = 86_400
EPOCH = date(1970, 1, 1)


def unknown(count=1):
    return pa.nulls(count, pa.float64())


def one_row(**cells):
    """A row whose `x` is missing, and of which no rule can be tested."""
    return make_table(x=unknown(), **{name: [value] for name, value in cells.items()})


@pytest.mark.parametrize(
    ("rule", "cells", "expected"),
    [
        ("x BETWEEN 0 AND lod", {"lod": 2.5}, (0, 2.5)),
        ("detected OR x <= lod", {"detected": False, "lod": 2.5}, (-INF, 2.5)),
        ("detected OR x <= lod", {"detected": True, "lod": 2.5}, (-INF, INF)),
        ("NOT flag OR x >= 1", {"flag": 1}, (1, INF)),
        ("NOT (kind = 'a' AND x < 5)", {"kind": "a"}, (5, INF)),
        ("kind IN ('a', 'b') OR x <= -1", {"kind": "c"}, (-INF, -1)),
        ("kind NOT IN ('a', 'b') OR x <= -1", {"kind": "c"}, (-INF, INF)),
        ("age < 18 OR x >= 100", {"age": 18}, (100, INF)),
        ("age <= 18 OR x >= 100", {"age": 18}, (-INF, INF)),
        ("code <> 3 OR x >= 100", {"code": 3}, (100, INF)),
        ("2 * x + 1 <= y - x", {"y": 10}, (-INF, 3)),
        ("x * y >= 6", {"y": -2}, (-INF, -3)),
        ("y - x / 4 >= 1 AND -x <= 2", {"y": 3}, (-2, 8)),
        ('"Odd name" >= X -- a comment', {"odd name": 4}, (-INF, 4)),
        ("day < '2020-01-01' OR x >= 7", {"day": date(2020, 1, 1)}, (7, INF)),
        ("opens >= TIME '09:00:00' OR x >= 7", {"opens": time(8, 59)}, (7, INF)),
        ("x <= stop - start", {"start": date(2020, 1, 1), "stop": date(2020, 1, 4)}, (-INF, 3)),
    ],
)
def test_a_declared_bound_needs_no_known_row(rule, cells, expected):
    table = one_row(**cells)
    rules = rules_of(table, ["x"], [rule])
    assert np.concatenate(rules.bounds(table, "x", np.arange(1))).tolist() == pytest.approx(expected)
    assert rules.listing() == [
        {"target": "x", "kind": "bound", "rule": rule, "support": 0, "holds": None, "declared": True}
    ]


@pytest.mark.parametrize(
    ("rule", "cells", "expected"),
    [
        ("total = x + x * rate", {"total": 120.0, "rate": 0.2}, 100),
        ("margin = (x - cost) / x", {"margin": 0.25, "cost": 75.0}, 100),
        ("a / (b - x) = 2", {"a": 8.0, "b": 5.0}, 1),
        ("employed OR x = 0", {"employed": False}, 0),
        ("employed OR x = 0", {"employed": True}, None),
        ("epoch(stop) = epoch(start) + 60 * x", {"start": datetime(2020, 1, 1), "stop": datetime(2020, 1, 1, 2)}, 120),
    ],
)
def test_a_declared_formula_is_solved(rule, cells, expected):
    table = one_row(**cells)
    rules = rules_of(table, ["x"], [rule])
    assert derived(rules, "x", **table.columns) == [pytest.approx(expected)]


@pytest.mark.parametrize("rule", ["due = sent + 30", "due - sent = 30", "sent = due - INTERVAL 30 DAY"])
def test_dates_count_days_as_in_sql(rule):
    sent = [EPOCH + timedelta(day) for day in range(5)]
    table = make_table(sent=sent, due=[None, *(day + timedelta(30) for day in sent[1:])])
    rules = rules_of(table, ["due"], [rule])
    assert derived(rules, "due", **table.columns)[0] == EPOCH + timedelta(30)
    assert (rules.listing()[0]["support"], rules.listing()[0]["holds"]) == (4, 1)


def test_a_declared_rule_excludes_labels():
    table = make_table(status=["paid", "open", None, None], balance=[0, 5, 0, 9])
    rules = rules_of(table, ["status"], ["status <> 'paid' OR balance <= 0"])
    allowed = rules.allowed(table, "status", np.array([2, 3]), pa.array(["paid", "open"]))
    assert allowed.tolist() == [[True, True], [False, True]]


def test_a_declared_formula_is_listed_once_and_the_search_can_be_left_out():
    rule = "total = price * quantity"
    listing = rules_of(orders(), declared=[rule]).listing()
    assert [each["declared"] for each in listing if each["kind"] == "formula"] == [True]
    assert [each["rule"] for each in rules_of(orders(), declared=[rule], search=False).listing()] == [rule]


def test_found_rules_are_sql_and_can_be_declared():
    rng = np.random.default_rng(0)
    days, kind = rng.integers(1, 30, 800), rng.choice(["it's free", "paid", "gift"], 800)
    sent = np.datetime64("2024-01-01") + rng.integers(0, 400, 800).astype("timedelta64[D]")
    fee = np.where(kind == "it's free", 0, rng.lognormal(2, 1, 800).round(2))
    columns = {
        "order": kind,
        "sent on": sent,
        "days": days,
        "due": sent + days.astype("timedelta64[D]"),
        "fee": fee,
        "code": np.char.upper(kind),
    }
    table = make_table(**columns, cap=(fee + rng.exponential(3, 800)).round(2))
    listing = rules_of(table).listing()
    assert {each["kind"] for each in listing} == {"lookup", "formula", "bound"}
    relation = duckdb.connect().from_arrow(pa.table(dict(table.columns)))
    for each in listing:
        assert set(relation.project(each["rule"]).fetchall()) == {(True,)}, each["rule"]
    restated = [each["rule"] for each in listing if each["kind"] != "lookup"]
    assert {each["holds"] for each in rules_of(table, declared=restated, search=False).listing()} == {1}


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("total < price", r"broken by 1500 of the 1500 known rows"),
        ("total = quantity * price + 1", r"broken by 1500 of the 1500 known rows"),
        ("quantity > 1 OR total > 1e6", r"broken by (\d+) of the \1 known rows"),
        ("totl >= 0", r"Did you mean 'total'"),
        ("total >= 0; DROP TABLE t", "not one SQL expression"),
        ("total >= 0) OR (true", "not one SQL expression"),
        ("total >= 'x", "not one SQL expression"),
        ("", "not one SQL expression"),
        ("(" * 900 + "total >= 0" + ")" * 900, "not one SQL expression"),
        ("total >= (SELECT min(total) FROM read_csv('other.csv'))", "not such arithmetic"),
        ("abs(total) >= 0", "not such arithmetic"),
        ("total IS NULL", "not a comparison"),
        ("total + 1", "not a comparison"),
        ("SELECT 1", "not a comparison"),
        ("1 = 1", "names no column"),
        ("total <= 1e999", "not a finite number"),
        ("email >= 0", "holds no numbers"),
        ("email OR total >= 0", "not a value of the column"),
        ("quantity IN ('many') OR total >= 0", "cannot hold"),
        ("total >= DATE '2020-01-01'", "compares a number with a date"),
        (" OR ".join(["total BETWEEN 0 AND 1"] * 6), "more than 32 cases"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_rule_is_quoted_with_its_cause(rule, cause):
    with pytest.raises(TtitaError, match=cause) as caught:
        rules_of(orders(), declared=[rule], search=False)
    assert repr(rule) in str(caught.value)


def test_an_endless_rule_is_refused():
    with pytest.raises(TtitaError, match="longer than 2000 characters"):
        rules_of(orders(), declared=["total >= " + "1 + " * 10**6 + "1"])

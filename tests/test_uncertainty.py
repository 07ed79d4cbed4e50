import math

import pytest
from helpers import UNTRAINED, error_of, noise, one, rows

import ttita_sql


@pytest.fixture(scope="module")
def noisy():
    """a and b share their noise, income is zero for a third, and the label is right four times in five."""
    with ttita_sql.connect() as con:
        rows(
            con,
            f"""CREATE TABLE truth AS SELECT i, (i % 4)::DOUBLE AS x, 10 * x + 4 * {noise("e")} AS a, a + 0.3 * {noise("f")} AS b,
                      if({noise("z")} < 1 / 3, 0, 1000 + 500 * {noise("i")}) AS income,
                      if((x < 2) = ({noise("l")} < if(x = 0, 0.99, 0.7)), 'low', 'high') AS label FROM range(3000) r(i);
                      CREATE TABLE t AS SELECT i, x, if({noise("m")} < 0.3, NULL, COLUMNS(* EXCLUDE (i, x))) AS '\\0' FROM truth""",
        )
        rows(con, "CALL ttita_train('t', exclude := 'i', options := {steps: 350, encoder_layers: 2})")
        yield con


def test_intervals_cover_and_confidence_is_the_chance_of_being_right(noisy):
    coverage, confidence, accuracy = rows(
        noisy,
        """
        SELECT avg((truth.a BETWEEN a_low AND a_high)::INT), avg(label_confidence), avg((f.label = truth.label)::INT)
        FROM ttita_impute('t', details := true) f JOIN truth USING (i) WHERE a_imputed""",
    )[0]
    assert 0.85 < coverage < 0.96 and confidence == pytest.approx(accuracy, abs=0.06)
    assert (
        one(
            noisy,
            "SELECT count(coalesce(a_low, a_high, a_confidence)) FROM ttita_impute('t', details := true) WHERE NOT a_imputed",
        )
        == 0
    )


def test_min_confidence_keeps_the_sure_cells(noisy):
    sure = (
        "SELECT DISTINCT x FROM ttita_impute('t', 'label', min_confidence := 0.88, details := true) WHERE label_imputed"
    )
    assert rows(noisy, sure) == [(0,)]


def test_draws_keep_spread_correlation_and_point_masses(noisy):
    spread, correlation, zeros = rows(
        noisy,
        """SELECT stddev(a - 10 * x), corr(a - 10 * x, b - 10 * x), avg((income = 0)::INT)
                                                FROM ttita_impute('t', draws := 3, details := true) WHERE a_imputed""",
    )[0]
    assert 1 < spread < 1.5 and correlation > 0.75 and zeros == pytest.approx(1 / 3, abs=0.06)


def test_draws_repeat_in_any_row_order_and_differ_between_identical_rows(noisy):
    sql = (
        "WITH s AS (FROM t ORDER BY {}) SELECT draw, i, a FROM ttita_impute('s', model := 't', draws := 2) ORDER BY ALL"
    )
    drawn = rows(noisy, sql.format("i"))
    assert [a for *_, a in drawn] == pytest.approx([a for *_, a in rows(noisy, sql.format("i DESC"))], abs=1e-3)
    assert (
        one(
            noisy,
            "SELECT count(DISTINCT a) / count(*) FROM ttita_impute('t', draws := 2, details := true, rounded := false) WHERE a_imputed",
        )
        > 0.95
    )


def test_text_has_confidence_and_draws(shops):
    assert one(shops, "SELECT avg(sign_confidence) FROM ttita_impute('shops', details := true)") > 0.8
    assert rows(shops, "SELECT draw, count(sign) FROM ttita_impute('shops', draws := 2) GROUP BY ALL ORDER BY ALL") == [
        (1, 600),
        (2, 600),
    ]


def test_rubins_rules(con):
    draws = "(VALUES (1.0, 0.5), (2.0, 0.5), (3.0, 0.5)) v(q, u)"
    pooled, small = rows(con, f"SELECT ttita_pool(q, u), ttita_pool(q, u, df := 10) FROM {draws}")[0]
    total, share = 0.5 + 4 / 3, 8 / 11
    assert (pooled["estimate"], pooled["std_error"], pooled["df"]) == pytest.approx((2, math.sqrt(total), 2 / share**2))
    assert pooled["high"] - 2 == pytest.approx(2.841 * math.sqrt(total), abs=0.01)
    assert small["df"] == pytest.approx(1 / (share**2 / 2 + 1 / (11 / 13 * 10 * (1 - share))))


def test_pooling_edge_cases(con):
    same = one(con, "SELECT ttita_pool(5, 4) FROM range(3)")
    assert (same["df"], same["missing_information"], same["low"]) == (
        math.inf,
        0,
        pytest.approx(5 - 1.96 * 2, abs=1e-3),
    )
    assert one(con, "SELECT ttita_pool(nullif(i, 1), 1) FROM range(3) r(i)") is None
    assert "two or more draws" in error_of(con, "SELECT ttita_pool(1, 1) FROM range(1)")


def test_rows_that_differ_only_in_a_column_that_the_model_ignores_draw_independently(con):
    rows(
        con,
        f"CREATE TABLE t AS SELECT i AS id, 1 AS x, if(i < 200, NULL, {noise('a')}) AS a, a AS b FROM range(500) r(i)",
    )
    rows(con, f"CALL ttita_train('t', 'a', exclude := 'b', {UNTRAINED}); CALL ttita_train('t', 'b', {UNTRAINED})")
    assert (
        one(con, "SELECT least(count(DISTINCT a), count(DISTINCT b)) FROM ttita_impute('t', draws := 1) WHERE id < 200")
        > 190
    )
    assert (
        one(con, "WITH s AS (SELECT * EXCLUDE (id) FROM t) SELECT count(a) FROM ttita_impute('s', model := 't')") == 500
    )

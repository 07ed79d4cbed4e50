import pytest
from helpers import PANEL, SMALL, UNTRAINED, error_of, noise, one, rows


def test_gaps_are_filled_from_the_same_entity_in_the_sources_order(panel):
    assert rows(panel, "SELECT person, month FROM ttita_impute('survey')") == rows(
        panel, "SELECT person, month FROM survey"
    )
    sql = f"""SELECT avg(abs(s.hours - level)) FILTER (hours_imputed),
                     avg((s.job = if({noise("j", "person")} < 0.5, 'clerk', 'nurse'))::INT) FILTER (job_imputed)
              FROM ttita_impute('survey', details := true) s JOIN truth USING (person, month)"""
    error, accuracy = rows(panel, sql)[0]
    assert error < 2 and accuracy > 0.95


def test_a_fill_reads_only_its_own_entitys_rows(panel):
    few = "WITH t AS (FROM survey WHERE person < 9) SELECT hours FROM ttita_impute('t', model := 'survey')"
    assert [h for (h,) in rows(panel, few)] == pytest.approx(
        [h for (h,) in rows(panel, "SELECT hours FROM ttita_impute('survey') WHERE person < 9")]
    )


def test_an_entity_with_nothing_known(panel):
    sql = "WITH t AS (SELECT 9999 person, 3 AS month, NULL::DOUBLE AS hours, NULL::VARCHAR AS job) FROM ttita_impute('t', model := 'survey')"
    _, _, hours, job = rows(panel, sql)[0]
    assert 25 < hours < 55 and job in ("clerk", "nurse")


def test_periods_appends_the_waves_that_are_absent(panel):
    rows(panel, "CREATE OR REPLACE TEMP TABLE full_panel AS FROM ttita_impute('survey', periods := range(1, 17))")
    assert rows(panel, "SELECT count(*), count(hours), count(DISTINCT (person, month)) FROM full_panel") == [
        (4800,) * 3
    ]
    given = rows(panel, "SELECT person, month FROM survey")
    assert rows(panel, "SELECT person, month FROM full_panel")[: len(given)] == given
    levels = "(SELECT DISTINCT person, level FROM truth)"
    assert (
        one(
            panel,
            f"SELECT avg(abs(hours - level)) FROM full_panel JOIN {levels} USING (person) WHERE month BETWEEN 5 AND 12",
        )
        < 3
    )


def test_an_entitys_gaps_are_drawn_jointly(panel):
    blank = (
        "SELECT person, month, NULL::DOUBLE AS hours, 'clerk' AS job FROM range(300) p(person), range(1, 3) m(month)"
    )
    pairs = f"""WITH t AS ({blank}) SELECT first(hours ORDER BY month) a, last(hours ORDER BY month) b
                FROM ttita_impute('t', model := 'survey', draws := 2) GROUP BY person, draw"""
    assert one(panel, f"SELECT corr(a, b) FROM ({pairs})") > 0.7


@pytest.mark.parametrize(
    "change, example",
    [
        ("FROM survey UNION ALL SELECT 7, 99, 1, NULL FROM range(2)", "person = 7, month = 99"),
        ("FROM survey UNION ALL SELECT NULL, 5, 1, NULL", "person = NULL, month = 5"),
    ],
)
def test_a_broken_index_is_refused_with_an_example(panel, change, example):
    assert example in error_of(panel, f"WITH t AS ({change}) FROM ttita_impute('t', model := 'survey')")
    assert example in error_of(
        panel, f"WITH t AS ({change}) FROM ttita_train('t', entity := 'person', period := 'month')"
    )


def test_the_scalar_form_points_to_the_table_form(panel):
    assert "table form" in error_of(panel, "SELECT ttita_impute('survey', 'hours', s) FROM survey s")


def test_long_uneven_series_of_dates(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT 's' || s AS station, DATE '2000-01-01' + (2 * i + i % 2)::INT AS day,
                  sin(i / 30 + s) AS wave, if({noise("m")} < 0.1, NULL, wave) AS y FROM range(5000) r(i), range(2) q(s)""",
    )
    rows(con, f"CALL ttita_train('t', entity := 'station', period := 'day', exclude := 'wave', {SMALL})")
    assert one(con, "SELECT avg(abs(y - wave)) FROM ttita_impute('t', details := true) WHERE y_imputed") < 0.15
    assert one(con, "SELECT count(y) FROM ttita_impute('t', periods := [DATE '2000-01-02'])") == 10_002


def test_the_wave_in_the_same_job_tells_the_hours(con):
    rows(
        con,
        f"""CREATE TABLE jobs AS SELECT person, month, 'job ' || (hash(person, month) % 3 + person % 40) AS job,
                (hash(person, job) % 40)::INT AS truth, if({noise("gap", "(person * 8 + month)")} < 0.1, NULL, truth) AS hours
            FROM range(500) p(person), range(8) m(month);
        CALL ttita_train('jobs', 'hours', exclude := ['truth'], entity := 'person', period := 'month', options := {{steps: 250}})""",
    )
    error = "SELECT median(abs(hours - truth)) FROM ttita_impute('jobs', details := true) WHERE hours_imputed"
    assert one(con, error) < 3  # the person's mean is off by about 7


def test_text_in_a_panel(con):
    rows(con, f"CREATE TABLE t AS SELECT person, month, 'Worked ' || hours::INT || ' hours' AS note FROM ({PANEL})")
    rows(con, f"CALL ttita_train('t', entity := 'person', period := 'month', kinds := {{note: 'text'}}, {UNTRAINED})")
    assert one(con, "SELECT count(*) - count(note) FROM ttita_impute('t')") == 0


def test_the_published_encoder_beats_the_mean(panel):
    sizes = "{encoder_layers: 2, width: 32, epochs: 6, learning_rate: 0.005}"
    sql = f"FROM ttita_evaluate('survey', 'hours', entity := 'person', period := 'month', preset := 'paper', options := {sizes})"
    scores = dict(rows(panel, f"SELECT method, score {sql} WHERE metric = 'rmse'"))
    assert scores["ttita"] < scores["mean"] / 2
    assert (
        max(scores[name] for name in ("entity_mean", "entity_median", "hot_deck", "knn9", "interpolation"))
        < scores["mean"] / 3
    )

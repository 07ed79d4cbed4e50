"""Writes the second fixture of format 1, which pins what the first leaves open.

It holds fallbacks, missing-value codes, a not-applicable group, two versions of a model, both published models, and
text whose fills depend on the decoder's constants. Only release 0.1.0 writes format 1, so run it on that, with DuckDB 1.5.
"""

import gzip
import tempfile
from pathlib import Path

from helpers import PANEL, noise, pick, rows

import ttita_sql

TINY = "width: 16, feed_forward: 16, encoder_layers: 1, decoder_layers: 1"
LEARNS = f"{TINY}, learning_rate: 0.02, fallback: false"
# Several ways to say one thing, so that the choice among candidates matters. Some repeat a word, as a stutter does.
REMARK = f"""{pick("a", "A", "One", "This", "That")} || ' ' || {pick("b", "very", "very very", "so so", "quite", "rather")}
    || ' ' || {pick("c", "good", "fine", "poor", "heavy", "light", "plain", "dear")} || ' ' || wood || ' ' || thing
    || {pick("d", ".", "!", " (used).", ", thank you.", " for the hall.", " for the price, I think.")}"""
SETUP = f"""
    CREATE TABLE remarks AS SELECT i, wood, thing, 'Order of a ' || thing || ' in ' || wood || ', lot ' || i % 90 AS request,
        if(i % 5 = 0, NULL, {REMARK}) AS remark
    FROM (SELECT i, {pick("w", "oak", "pine", "teak")} AS wood, {pick("t", "desk", "chair", "shelf")} AS thing FROM range(400) r(i));
    CALL ttita_train('remarks', kinds := {{remark: 'text', request: 'text'}}, options := {{steps: 150, {LEARNS}}});
    CALL ttita_train('remarks', model := 'published', kinds := {{remark: 'text', request: 'text'}}, preset := 'paper',
                     features := ['request'], options := {{steps: 200, text_size: 32, {LEARNS}}});

    CREATE TABLE chance AS SELECT round({noise("x")}, 3) AS x, if(i % 11 = 0, NULL, round(100 * {noise("y")}, 2)) AS amount,
        if(i % 12 = 0, NULL, {pick("l", "red", "green", "blue")}) AS colour,
        if(i % 13 = 0, NULL, {pick("n", *["Nothing to report here"] * 4, "Call back later", "Left a message")}) AS note
    FROM range(300) r(i);
    CALL ttita_train('chance', seed := 1, kinds := {{note: 'text'}}, options := {{steps: 20, learning_rate: 0.3, {TINY}}});

    CREATE TABLE tickets AS SELECT status, size, if(i % 14 = 0, NULL, if(size < 15, 'small', 'large')) AS band,
        if(status = 'open' OR i % 9 = 0, NULL, 2.5 * size + {noise("h")}) AS hours,
        CASE i % 17 WHEN 0 THEN 999 WHEN 1 THEN -1 WHEN 2 THEN NULL ELSE 100 - size END AS score
    FROM (SELECT i, {pick("s", "open", "closed", "closed", "paid")} AS status, i % 30 AS size FROM range(400) r(i));
    CALL ttita_train('tickets', missing_values := {{score: [999, -1]}}, options := {{steps: 80, {LEARNS}}});
    CALL ttita_train('tickets', 'band', seed := 1, features := ['status'], options := {{steps: 20, {LEARNS}}});

    CREATE TABLE waves AS SELECT * EXCLUDE (level) FROM ({PANEL}) WHERE person < 40;
    CALL ttita_train('waves', entity := 'person', period := 'month', preset := 'paper', options := {{steps: 100, {LEARNS}}});"""
QUERIES = {
    "remark_fills": "FROM ttita_impute('remarks', details := true)",
    "remark_fast_fills": "FROM ttita_impute('remarks', effort := 'fast', details := true)",
    "remark_best_fills": "FROM ttita_impute('remarks', effort := 'best', seed := 7)",
    "remark_draws": "FROM ttita_impute('remarks', draws := 2)",
    "remark_scalar_fills": "SELECT ttita_impute('remarks', 'remark', r) AS remark FROM remarks r",
    "published_fills": "FROM ttita_impute('remarks', model := 'published')",
    "fallback_fills": "FROM ttita_impute('chance', details := true)",
    "fallback_draws": "FROM ttita_impute('chance', draws := 2, details := true)",
    "newest_fills": "FROM ttita_impute('tickets', details := true)",
    "first_version_fills": "FROM ttita_impute('tickets', version := 1, details := true)",
    "ticket_draws": "FROM ttita_impute('tickets', draws := 1)",
    "published_panel_fills": "FROM ttita_impute('waves')",
    "listed_models": "SELECT model, version, target, kind, train_rows, score FROM ttita_models() ORDER BY ALL",
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fixture.duckdb")
        with ttita_sql.connect(path) as con:
            rows(con, f"{SETUP} CREATE TABLE queries (name VARCHAR, sql VARCHAR)")
            assert rows(con, "SELECT count(note) FROM ttita_models() WHERE model = 'chance'") == [(3,)], "no fallback"
            for name, sql in QUERIES.items():
                rows(con, f"CREATE TABLE {name} AS {sql}; INSERT INTO queries VALUES (?, ?)", name, sql)
        with gzip.open(Path(__file__).parent / "fixtures/format_1b.duckdb.gz", "xb") as fixture:
            fixture.write(path.read_bytes())

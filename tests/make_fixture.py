"""Writes the fixture of the current stored format. Run it on the oldest DuckDB supported, so that all can open it."""

import gzip
import tempfile
from pathlib import Path

from helpers import LINE, PANEL, make_shops, noise, rows

import ttita_sql
from ttita_sql.store.envelope import FORMAT

TINY = "width: 16, feed_forward: 16, encoder_layers: 1, decoder_layers: 1, learning_rate: 0.02, fallback: false"
WORD = "substr(md5(i::VARCHAR), {}, 5).translate('0123456789', 'ghijklmnop')"
SETUP = f"""
    CREATE TABLE mixed AS SELECT x, if({noise("g", "x")} < 0.1, NULL, grp) AS grp, y, [grp] AS tags, x / 7 AS ratio,
        if(x % 9 = 0, NULL, TIMESTAMPTZ '2020-01-01 00:00:00+00' + to_hours(x)) AS seen FROM ({LINE});
    CREATE TABLE panel AS SELECT * EXCLUDE (level), person % 7 AS region FROM ({PANEL}) WHERE person < 60;
    CREATE TABLE catalogue AS SELECT shop || ' ' || {WORD.format(1)} AS listing,
        if(shop = 'b' AND i % 20 = 0, NULL, {WORD.format(9)}) AS title FROM range(200) r(i), unnest(['a', 'b']) s(shop);
    CALL ttita_train('shops', kinds := {{sign: 'text'}}, options := {{steps: 400, {TINY}}});
    CALL ttita_train('shops', model := 'published', kinds := {{sign: 'text'}}, preset := 'paper',
                     options := {{steps: 150, number_size: 4, category_size: 8, {TINY}}});
    CALL ttita_train('catalogue', kinds := {{title: 'text'}}, options := {{steps: 400, {TINY}}});
    CALL ttita_train('mixed', options := {{steps: 150, {TINY}}});
    CALL ttita_train('panel', entity := 'person', period := 'month', options := {{steps: 150, {TINY}}});
    CALL ttita_materialize('mixed', details := true);
    CALL ttita_materialize('panel');"""
QUERIES = {
    "text_fills": "FROM ttita_impute('shops', details := true)",
    "published_fills": "FROM ttita_impute('shops', model := 'published')",
    "catalogue_fills": "FROM ttita_impute('catalogue', effort := 'fast')",
    "mixed_fills": "SELECT * REPLACE (epoch(seen) - 1577836800 AS seen) FROM ttita_impute('mixed')",
    "mixed_draws": "SELECT * EXCLUDE (seen, seen_low, seen_high) FROM ttita_impute('mixed', draws := 1, details := true)",
    "panel_fills": "FROM ttita_impute('panel', periods := [8], details := true)",
    "mixed_view": "SELECT x, grp, y, y_low, epoch(seen) FROM mixed_imputed ORDER BY ALL",
    "panel_view": "FROM panel_imputed ORDER BY ALL",
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "fixture.duckdb")
        with ttita_sql.connect(path) as con:
            make_shops(con)
            rows(con, f"{SETUP} CREATE TABLE queries (name VARCHAR, sql VARCHAR)")
            for name, sql in QUERIES.items():
                rows(con, f"CREATE TABLE {name} AS {sql}; INSERT INTO queries VALUES (?, ?)", name, sql)
        with gzip.open(Path(__file__).parent / f"fixtures/format_{FORMAT}.duckdb.gz", "xb") as fixture:
            fixture.write(path.read_bytes())

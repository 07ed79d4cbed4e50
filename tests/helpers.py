"""Generated tables and shorthands for the tests."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parent.parent
# Enough to exercise the machinery, and enough to learn a simple rule.
UNTRAINED = "options := {steps: 3, width: 16, feed_forward: 16, encoder_layers: 1, decoder_layers: 1, fallback: false}"
SMALL = "options := {steps: 120, width: 32, feed_forward: 64, encoder_layers: 1, batch_size: 64, learning_rate: 0.01}"
SMALL_FLAGS = ["--option=steps=40", "--option=width=16", "--option=encoder_layers=1", "--option=learning_rate=0.02"]


def rows(con, sql, *parameters):
    return con.execute(sql, parameters).fetchall()


def one(con, sql, *parameters):
    return rows(con, sql, *parameters)[0][0]


def noise(tag, of="i"):
    return f"(md5_number_lower({of}::VARCHAR || '{tag}') % 10000 / 10000)"


def pick(tag, *choices):
    return f"{list(choices)}[1 + floor({len(choices)} * {noise(tag)})::INT]"


def error_of(con, sql):
    """The message without the echo of the query, which would contain any name that a test looks for."""
    with pytest.raises(duckdb.Error) as caught:
        rows(con, sql)
    return str(caught.value).split("\nLINE ")[0].split("\nAt:")[0]


def python(code, *arguments, **settings):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **settings)


SHOPS = f"""
    SELECT i, {pick("c", "Zürich", "Москва", "東京", "McAllen", "USA")} AS city, {pick("s", "bakery", "florist", "café")} AS shop,
           1 + i % 4 AS floor, DATE '2020-01-01' + i::INT AS opened,
           'The ' || shop || ' in ' || city || ', floor ' || floor || '!' AS truth
    FROM range(600) t(i)"""

LINE = f"""
    SELECT i % 50 AS x, {pick("g", "a", "b", "c")} AS grp,
           if(i % 10 = 0, NULL, 2 * x + 10 * (grp = 'b')::INT + {noise("e")}) AS y
    FROM range(500) t(i)"""

PANEL = f"""
    SELECT person, month, 20 + 40 * {noise("l", "person")} AS level,
           if({noise("m")} < 0.15, NULL, level + 2 * {noise("e")} - 1) AS hours,
           if({noise("n")} < 0.15, NULL, if({noise("j", "person")} < 0.5, 'clerk', 'nurse')) AS job
    FROM (SELECT *, person * 100 + month AS i FROM range(300) p(person), unnest([1, 2, 3, 4, 13, 14, 15, 16]) m(month))
    WHERE {noise("d")} > 0.1 ORDER BY {noise("o")}"""


def make_shops(con):
    rows(
        con,
        f"CREATE TABLE shops AS SELECT city, shop, floor, opened, if(i % 10 = 0, NULL, truth) AS sign FROM ({SHOPS})",
    )


def make_line(con, options=SMALL):
    rows(con, f"CREATE TABLE line AS {LINE}")
    rows(con, f"CALL ttita_train('line', 'y', {options})")

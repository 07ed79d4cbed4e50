"""Decoding keeps to a column's wording, however little the network has learned."""

import re

import numpy as np
import pyarrow as pa
import pytest
from helpers import UNTRAINED, noise, one, pick, rows

import ttita_sql
from ttita_sql.predictors.transformer.text.subwords import Subwords
from ttita_sql.predictors.transformer.text.tokens import Tokens
from ttita_sql.table.garbling import open_brackets, spelled_words
from ttita_sql.table.values import TEXT

LETTERS = "substr(md5(i::VARCHAR), {}, {}).translate('0123456789', 'ghijklmnop')"
WAYS = ["effort := 'fast'", "effort := 'normal'", "draws := 2"]


@pytest.fixture(scope="module")
def untrained():
    """Left to itself, this network writes random pieces."""
    with ttita_sql.connect() as con:
        rows(
            con,
            f"""CREATE TABLE t AS SELECT {LETTERS.format(1, 7)} AS maker, 'qx-' || (100 + i) || 'z' AS model,
                if(i % 8 = 0, NULL, {pick("a", "Sturdy", "Élégant", "Прочный", "मज़बूत")} || ' ' || maker || ' ' || model
                || {pick("b", " (walnut)", " «chestnut»", " 书桌", " for the office")}) AS title FROM range(400) r(i)""",
        )
        sizes = UNTRAINED.replace("{", "{lookalikes: false, vocabulary: 1, ")
        rows(con, f"CALL ttita_train('t', kinds := {{title: 'text', maker: 'text', model: 'text'}}, {sizes})")
        yield con


@pytest.mark.parametrize("way", WAYS)
def test_fills_have_whole_words_of_the_column_or_the_row_and_closed_brackets(untrained, way):
    stock = set(spelled_words("sturdy élégant прочный मज़बूत walnut chestnut 书桌 for the office qx"))
    fills = rows(
        untrained, f"SELECT maker, model, title FROM ttita_impute('t', details := true, {way}) WHERE title_imputed"
    )
    assert len({title for *_, title in fills}) > 5
    for maker, model, title in fills:
        assert set(spelled_words(title)) <= stock | set(spelled_words(f"{maker} {model}"))
        assert len(re.findall(r"\d+z", title.lower())) == title.lower().count(model)
        assert open_brackets(title, "(«") == ""


def test_a_span_is_a_word_or_a_code_but_not_a_whole_date():
    text = "(KX-TG67b), 3.5 on 2020-03-05 well-made. 白日"
    tokenizer = Subwords.fit(pa.array(["abcdefghijklmnopqrstuvwxyz 0 1 2 3 5 6 7 ( ) , . - 白 日"], TEXT), 1)
    tokens = tokenizer.encode(pa.array([text], TEXT), 100)
    starts = np.flatnonzero(tokenizer.outlines.span_starts(tokens.pieces))
    spans = tokenizer.decode(Tokens(tokens.flat, np.diff(starts, append=len(tokens.flat)))).to_pylist()
    words = [span for span in spans if spelled_words(span)]
    assert words == ["KX-TG67b", "3.5", "on", "2020", "03", "05", "well", "made", "白", "日"]


def test_texts_that_coin_words_from_the_row_are_not_held_to_a_lexicon(con):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT 'size ' || (10 + i) AS spec, 'Disk of ' || (10 + i) || 'gb' AS truth,
                  if({noise("m")} < 0.1, NULL, truth) AS title FROM range(900) r(i)""",
    )
    sizes = "{steps: 150, width: 48, decoder_layers: 1, batch_size: 32, vocabulary: 1, lookalikes: false}"
    rows(
        con, f"CALL ttita_train('t', exclude := 'truth', kinds := {{title: 'text', spec: 'text'}}, options := {sizes})"
    )
    assert (
        one(con, "SELECT avg((title = truth)::INT) FROM ttita_impute('t', details := true) WHERE title_imputed") > 0.7
    )


@pytest.mark.parametrize("way", WAYS[:2])
def test_a_lookalike_carries_the_rows_own_model_number(con, way):
    rows(
        con,
        f"""CREATE TABLE t AS SELECT family, model, family || ' ' || model || ' ' || traits AS truth,
                  if({noise("m", "model")} < 0.1, NULL, truth) AS title
            FROM (SELECT i, {LETTERS.format(1, 6)} AS family, {LETTERS.format(7, 5)} || ' ' || {LETTERS.format(12, 5)} AS traits
                  FROM range(50) r(i)), (SELECT 'M' || (hash(i, k) % 9000 + 1000) AS model FROM range(6) s(k))""",
    )
    kinds = "{title: 'text', family: 'text', model: 'text'}"
    rows(con, f"CALL ttita_train('t', exclude := 'truth', kinds := {kinds}, {UNTRAINED})")
    query = f"SELECT avg((title = truth)::INT) FROM ttita_impute('t', details := true, {way}) WHERE title_imputed"
    assert one(con, query) > 0.9

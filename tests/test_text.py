import re

import numpy as np
import pyarrow as pa
import pytest
from helpers import SHOPS, SMALL, UNTRAINED, error_of, make_shops, noise, one, pick, rows

from ttita_sql.imputer import filling
from ttita_sql.predictors.transformer.text.subwords import Subwords
from ttita_sql.table.privacy import Privacy
from ttita_sql.table.values import TEXT

TEXTS = [
    "Great car!  My iPhone and McDonald's SUVs, I think",
    "ÉCOLE Élan straße İstanbul ΟΔΟΣ Москва",
    "白日依山盡，黃河入海流。",
    "שלום مرحبا 👩‍👩‍👧 tab\there\nnew line \0 nul",
]


@pytest.fixture(scope="module")
def tokenizer():
    return Subwords.fit(pa.array([*TEXTS[:2] * 5, "oak Oak OAK"], TEXT), 500)


@pytest.mark.parametrize("text", TEXTS)
def test_tokens_round_trip_in_seen_and_unseen_scripts(tokenizer, text):
    assert tokenizer.decode(tokenizer.encode(pa.array([text], TEXT), 500)).to_pylist() == [text]


def test_case_does_not_change_the_pieces(tokenizer):
    tokens = tokenizer.encode(pa.array(["great", "Great", "GREAT"], TEXT), 10)
    assert len(set(tokens.flat // 3)) == 1 and len(set(tokens.flat)) == 3


@pytest.mark.parametrize("effort", ["fast", "normal", "best"])
def test_fills_keep_case_script_and_punctuation(shops, effort):
    fills = rows(shops, "SELECT sign FROM ttita_impute('shops', effort := ?)", effort)
    truth = rows(shops, f"SELECT truth FROM ({SHOPS})")
    assert np.mean([fill == true for fill, true in zip(fills[::10], truth[::10], strict=True)]) > 0.9
    assert [fill for i, fill in enumerate(fills) if i % 10] == [true for i, true in enumerate(truth) if i % 10]


def test_a_fill_depends_on_its_row_alone(con):
    make_shops(con)
    only_sampled = UNTRAINED.replace("{", "{lookalikes: false, ")  # so that the seed matters
    rows(con, f"CALL ttita_train('shops', 'sign', kinds := {{sign: 'text'}}, {only_sampled})")
    table = rows(con, "SELECT sign FROM ttita_impute('shops')")
    assert rows(con, "SELECT ttita_impute('shops', 'sign', r) FROM shops r") == table
    some = "WITH s AS (FROM shops WHERE sign IS NULL ORDER BY opened DESC LIMIT 7) SELECT sign FROM ttita_impute('s', model := 'shops')"
    assert rows(con, some) == table[::10][::-1][:7]
    assert rows(con, "SELECT sign FROM ttita_impute('shops', seed := 1)") != table
    for (fill,) in table:
        runs = list(zip(*(fill.split()[i:] for i in range(3)), strict=False))
        assert fill.strip() and "\ufffd" not in fill and len(set(runs)) == len(runs)


def test_rare_gaps_reach_the_model_in_full_batches(line, monkeypatch):
    sizes, fill = [], filling.fill
    monkeypatch.setattr(
        filling, "fill", lambda parts, table, request: sizes.append(len(table)) or fill(parts, table, request)
    )
    big = "SELECT i % 50 AS x, 'a' AS grp, if(i % 100 = 0, NULL, 1.0::DOUBLE) AS y FROM range(400000) t(i)"
    assert one(line, f"WITH big AS ({big}) SELECT count(y) FROM ttita_impute('big', model := 'line')") == 400_000
    assert sum(sizes) == 4_000 and len(sizes) <= 3


def test_words_never_seen_in_training_are_copied(con):
    code = "substr(md5(i::VARCHAR), 1, 5).translate('0123456789', 'ghijklmnop')"
    rows(
        con,
        f"CREATE TABLE t AS SELECT 'item ' || {code} AS note, if(i % 20 = 0, NULL, 'Buy ' || {code}) AS ad FROM range(2000) r(i)",
    )
    rows(
        con,
        "CALL ttita_train('t', 'ad', options := {steps: 250, width: 48, decoder_layers: 1, batch_size: 32, vocabulary: 1})",
    )
    assert (
        one(con, "SELECT avg((ad = 'Buy ' || note[6:])::INT) FROM ttita_impute('t', details := true) WHERE ad_imputed")
        > 0.8
    )


def test_one_customers_details_never_reach_another_row(con):
    planted = "['ann.lee@corp.example', 'https://corp.example/u/ann', '+1 (415) 555-0199', '4111111111111111', '12 Elm Street'][1 + i % 5]"
    rows(
        con,
        f"""CREATE TABLE t AS SELECT i % 5 AS topic, {pick("a", "Hello", "Hi", "Dear team")} AS greeting,
                  if({noise("m")} < 0.2, NULL, greeting || ', please reach me at ' || {planted} || ' soon') AS message FROM range(600) r(i)""",
    )
    rows(con, f"CALL ttita_train('t', {SMALL})")
    for options in ("effort := 'fast'", "effort := 'normal'", "draws := 3"):
        fills = rows(con, f"SELECT message FROM ttita_impute('t', details := true, {options}) WHERE message_imputed")
        assert fills and not [fill for (fill,) in fills if re.search("corp|555|4111|Elm", fill)]


@pytest.mark.parametrize(
    "text, own, kept",
    [
        ("Mail ann@x.org today", "ann@x.org", "Mail ann@x.org today"),
        ("Mail ann@x.org today", "joann@x.org", "Mail today"),
        ("Call 020 7946 0958.", "", "Call."),
        ("Order 12345678 is late", "12345678", "Order 12345678 is late"),
        ("请访问www.example.cn/a", "", "请访问"),
        ("2004 V6, 100,000 miles, 3.5 stars", "", "2004 V6, 100,000 miles, 3.5 stars"),
    ],
)
def test_only_a_rows_own_details_stay(text, own, kept):
    assert Privacy().keep_own_details(pa.array([text], TEXT), [pa.array([own], TEXT)]).to_pylist() == [kept]


def test_texts_too_long_to_write_whole_are_refused(con):
    rows(
        con,
        "CREATE TABLE t AS SELECT i, if(i > 0, repeat('word ' || i || ' ', 400), NULL) AS essay FROM range(40) r(i)",
    )
    assert "512 tokens" in error_of(con, "CALL ttita_train('t')")


def test_the_published_model_writes_lower_case_point_fills(con):
    make_shops(con)
    sizes = "{number_size: 8, category_size: 12, text_size: 16, decoder_layers: 1, feed_forward: 64, learning_rate: 0.01, epochs: 20}"
    rows(
        con,
        f"CALL ttita_train('shops', ['sign', 'shop'], kinds := {{sign: 'text'}}, preset := 'paper', options := {sizes})",
    )
    fills = rows(con, "SELECT city, sign FROM ttita_impute('shops')")[::10]
    assert np.mean([f"in {city.lower()}," in sign for city, sign in fills]) > 0.9
    assert "point fills" in error_of(con, "FROM ttita_impute('shops', draws := 2)")


def test_a_product_listed_twice_borrows_its_other_listings_words(con):
    word = "substr(md5(i::VARCHAR), {}, 6).translate('0123456789', 'ghijklmnop')"
    rows(
        con,
        f"""CREATE TABLE t AS SELECT shop, shop || ' ' || {word.format(1)} AS listing, {word.format(9)} AS truth,
                  if(shop = 'b' AND i % 10 = 0, NULL, truth) AS title FROM range(500) r(i), unnest(['a', 'b']) s(shop)""",
    )
    settings = "exclude := 'truth', kinds := {title: 'text'}, options := {steps: 200, width: 48, decoder_layers: 1, batch_size: 32}"
    rows(con, f"CALL ttita_train('t', {settings})")
    assert (
        one(con, "SELECT avg((title = truth)::INT) FROM ttita_impute('t', details := true) WHERE title_imputed") > 0.7
    )
    assert rows(con, "SELECT column_name FROM ttita_importance('t') WHERE importance > 0.5") == [("listing",)]


def test_a_catalogue_borrows_by_columns_that_have_gaps_too(con):
    word = "substr(md5(i::VARCHAR), {}, 6).translate('0123456789', 'ghijklmnop')"
    rows(
        con,
        f"""CREATE TABLE t AS SELECT shop, if(shop = 'a' AND i % 50 = 1, NULL, shop || ' ' || {word.format(1)}) AS listing,
                  {word.format(9)} AS truth, if(shop = 'b' AND i % 10 = 0, NULL, truth) AS title
            FROM range(500) r(i), unnest(['a', 'b']) s(shop)""",
    )
    rows(con, f"CALL ttita_train('t', exclude := 'truth', kinds := {{title: 'text', listing: 'text'}}, {SMALL})")
    assert (
        one(con, "SELECT avg((title = truth)::INT) FROM ttita_impute('t', details := true) WHERE title_imputed") > 0.7
    )

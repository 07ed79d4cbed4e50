"""Formulaic texts that are composed of known sentences, and the word model that finds them."""

import numpy as np
import pyarrow as pa
import pytest
from helpers import UNTRAINED, noise, one, pick, rows
from hypothesis import given, settings
from hypothesis import strategies as st

from ttita_sql.predictors.wording import Phrasebook, Wording, WordModel
from ttita_sql.predictors.wording.occurrences import Occurrences
from ttita_sql.predictors.wording.templates import filled, slots_of, template, templates_of
from ttita_sql.table.garbling import spelled_words
from ttita_sql.table.values import TEXT

INNS = f"""
    SELECT 'Inn ' || substr(md5(i::VARCHAR), 1, 6).translate('0123456789', 'ghijklmnop') AS name,
        {pick("a", "St. Ives", "Old Town", "Riverside")} AS area, {pick("d", "yes", "no")} AS dogs,
        name || {pick("v", " is a quiet house in ", " is a friendly house in ", " has ten rooms in ")} || area || '. '
            || if(dogs = 'yes', 'Guests may bring their dogs.', 'Pets have to stay at home.')
            || {pick("e", " Breakfast is served until ten.", " The garden is open all day.", " We take no cards here.")}
            AS truth,
        if({noise("m")} < 0.1, NULL, truth) AS blurb
    FROM range(400) r(i)"""


def strings(*values):
    return pa.array(values, TEXT)


@settings(deadline=None)
@given(st.lists(st.text("aB3 .,'-_(é白\n\u00a0")))
def test_words_in_bulk_are_those_of_each_text(texts):
    found = Occurrences.of_words(strings(*texts))
    in_bulk = zip(found.rows.tolist(), found.items.take(found.ids).to_pylist(), strict=True)
    assert sorted(in_bulk) == sorted((row, word) for row, text in enumerate(texts) for word in spelled_words(text))


def test_a_cells_outer_marks_are_not_written_twice():
    slots = slots_of([strings("£30"), strings("7%")], 1)[0]
    assert filled(template("From £20, or 5% off.", ["£20", "5%"]), slots) == "From £30, or 7% off."


def test_the_word_model_expects_a_rows_name_that_it_has_never_seen():
    names = [f"{first}{second}ton" for first in "bcdfghjklm" for second in "aeiouy"]
    model = WordModel.fit(strings(*(f"Visit {name}" for name in names)), {"name": strings(*names)})
    own, other = model.expect({"name": strings("Zed")}, 1).overlaps(["Visit Zed", "Visit Baton"], np.zeros(2, int))
    assert own > 0.9 > 0.6 > other


def composer(texts, cells, slots):
    quoted = {name: cells[name] for name in slots}
    book = Phrasebook.fit(templates_of(texts, list(quoted.values())), quoted, Wording.fit(texts, cells))
    model = WordModel.fit(texts, cells)

    def candidates(**row):
        own = {name: strings(row[name]) for name in cells}
        return book.compose(own, model.expect(own, 1))[1]

    return candidates


@pytest.fixture
def compose(con):
    known = con.sql(f"SELECT name, area, dogs, truth FROM ({INNS})").to_arrow_table()
    cells = {name: known[name].combine_chunks().cast(TEXT) for name in known.column_names}
    return composer(cells.pop("truth"), cells, ["name", "area"])


def test_a_composed_text_has_its_rows_cells_and_facts(compose):
    best = compose(name="the Swan", area="St. Ives", dogs="no")[0]
    assert best.startswith("The Swan is a") and "in St. Ives. Pets have to stay at home." in best


def test_no_sentence_is_offered_whose_cell_the_row_lacks(compose):
    assert compose(name="Swan", area=None, dogs="no") == []


def test_a_label_stands_only_beside_words_that_it_goes_with_and_a_slip_is_not_copied():
    usual = [("French", "It is a French pub for all."), ("English", "It is an English pub for all.")] * 40
    slips = [("English", "It is a English pub for all."), ("French", "It is a French Pub for all.")] * 3
    foods, texts = (strings(*each) for each in zip(*usual, *slips, strict=True))
    compose = composer(texts, {"food": foods}, ["food"])
    assert compose(food="English") == ["It is an English pub for all."]
    assert compose(food="French") == ["It is a French pub for all."]
    assert len(compose(food="Thai")) == 2


def test_texts_that_seldom_quote_their_rows_get_no_phrasebook():
    texts = ["It rained all day long."] * 50
    assert Phrasebook.fit(texts, {"town": strings(*["Bath"] * 50)}, Wording.fit(strings(*texts), {})) is None


def test_even_an_untrained_network_publishes_whole_sentences(con):
    rows(con, f"CREATE TABLE inns AS {INNS}")
    rows(con, f"CALL ttita_train('inns', 'blurb', exclude := 'truth', {UNTRAINED})")
    is_right = (
        "starts_with(blurb, name) AND contains(blurb, area) AND contains(blurb, if(dogs = 'yes', 'bring', 'stay'))"
    )
    assert (
        one(con, f"SELECT avg(({is_right})::INT) FROM ttita_impute('inns', details := true) WHERE blurb_imputed") > 0.9
    )


def test_without_lookalikes_no_known_sentence_is_stored(con):
    rows(con, f"CREATE TABLE inns AS {INNS}")
    without = UNTRAINED.replace("}", ", lookalikes: false}")
    for model, options in {"lends": UNTRAINED, "keeps": without}.items():
        rows(con, f"CALL ttita_train('inns', 'blurb', exclude := 'truth', model := '{model}', {options})")
    # The commonest text is stored in any case, and it has only one of these two.
    storing = "SELECT model FROM _ttita.models WHERE spec LIKE '%bring their dogs%' AND spec LIKE '%stay at home%'"
    assert rows(con, storing) == [("lends",)]

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from ttita_sql.table.labels import Labels
from ttita_sql.table.values import TEXT


def texts(*cells):
    return pa.array(cells, TEXT)


def test_spaces_case_and_unicode_form_do_not_split_a_label():
    labels = Labels.fit(texts("Café", "Café", "cafe\u0301", " CAFÉ", "Bar", "Bar", "Bar", None))
    assert labels.spellings.to_pylist() == ["Café", "Bar"] and labels.counts.tolist() == [4, 3]
    assert labels.encode(texts("ＢＡＲ", None, "café ", "cafe")).tolist() == [1, -1, 0, -1]
    assert labels.decode(np.array([1, -1]), TEXT).to_pylist() == ["Bar", None]


def test_spellings_stay_apart_only_where_another_column_tells_them_apart():
    rng = np.random.default_rng(0)
    units = rng.choice(["M", "m", "k"], 300, p=[0.5, 0.3, 0.2])
    size = pa.array(rng.normal(np.where(units == "M", 6, 0)))
    unrelated = [pa.array(rng.normal(size=300)), texts(*rng.choice(list("abc"), 300)), pa.nulls(300)]
    assert Labels.fit(texts(*units), unrelated).spellings.to_pylist() == ["M", "k"]
    labels = Labels.fit(texts(*units), [*unrelated, size])
    assert labels.encode(texts("M", "m ", "K")).tolist() == [0, 1, 2]


def test_a_column_in_which_only_the_case_varies_keeps_it():
    assert len(Labels.fit(texts(*["AA", "Aa", "aa"] * 10))) == 3
    assert len(Labels.fit(texts(*["é", "e\u0301"] * 10))) == 1


@pytest.mark.parametrize("trained", [pa.int64(), pa.float64(), pa.decimal128(30, 2)])
@pytest.mark.parametrize("asked", [pa.int64(), pa.float64(), pa.decimal128(30, 2)])
def test_a_number_is_one_label_in_every_type(trained, asked):
    codes = pa.array([10**10, 10**10, 0, 10**10 + 7919])
    labels = Labels.fit(codes.cast(trained))
    indexes = labels.encode(codes.cast(asked))
    assert indexes.tolist() == [0, 0, 1, 2]
    assert labels.decode(indexes, asked).equals(codes.cast(asked))


def test_long_integers_are_not_confused():
    labels = Labels.fit(pa.array([2**60, 2**60 + 1]))
    assert labels.encode(pa.array([Decimal(2**60 + 1), Decimal(2**60 + 2)], pa.decimal128(30, 2))).tolist() == [1, -1]


def test_by_default_only_spaces_are_ignored():
    labels = Labels(texts("oak ", "Oak"), np.array([2, 1]))
    assert labels.encode(texts(" oak", "Oak", "OAK")).tolist() == [0, 1, -1]


def test_a_column_with_no_label():
    assert Labels.fit(texts(None, None)).encode(texts("a", None)).tolist() == [-1, -1]

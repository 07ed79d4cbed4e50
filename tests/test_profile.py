import numpy as np
import pyarrow as pa
import pytest

from ttita_sql.table.profile import inapplicable_groups, profile_table

ROW = np.arange(2000)


def profile(**columns):
    return profile_table(pa.table(columns), {}, {}, {})


def groups(never, other_gaps=ROW % 13 == 1, **columns):
    profiles = profile(days=pa.array(ROW % 23, mask=never | other_gaps), **columns)
    return inapplicable_groups(profiles["days"], profiles)


def test_a_rare_label_marks_rows_to_which_a_column_does_not_apply():
    status = np.where(ROW < 35, np.where(ROW < 3, "Cancelled", "cancelled "), "shipped")
    assert groups(ROW < 35, status=status) == {"status": ["Cancelled", "cancelled"]}


@pytest.mark.parametrize("values", [ROW % 2, ROW % 2 * 1.0, ROW % 4, np.where(ROW % 2, ROW % 40, 0)])
def test_a_flag_or_a_count_of_zero_marks_them_too(values):
    assert groups(values == 0, flag=values) == {"flag": ["0"]}


def test_a_group_within_a_larger_one_adds_no_rule():
    status, reason = np.where(ROW < 200, "cancelled", "shipped"), np.where(ROW < 40, "fraud", "other")
    assert groups(ROW < 200, reason=reason, status=status) == {"status": ["cancelled"]}


def test_gaps_of_one_product_year_or_vague_label_are_ordinary_gaps():
    product = [f"product {row % 100}" for row in ROW]
    assert groups(ROW % 100 == 0, product=product) == {}
    assert groups(ROW % 4 == 0, year=2020 + ROW % 4) == {}
    assert groups(ROW < 100, source=np.where(ROW < 100, "Unknown", "web")) == {}


@pytest.mark.parametrize("gap_share", [0.1, 0.6, 0.9, 0.98])
def test_chance_marks_no_group(gap_share):
    rng = np.random.default_rng(0)
    shares = 0.7 ** np.arange(20)
    columns = {f"c{n}": rng.choice(list("abcdefghijklmnopqrst"), len(ROW), p=shares / shares.sum()) for n in range(40)}
    assert groups(rng.random(len(ROW)) < gap_share, **columns) == {}


@pytest.mark.parametrize(
    "values, codes",
    [
        (np.where(ROW % 9, ROW % 50 - 2.5, -200), ["-200"]),
        (np.where(ROW % 9, ROW % 50, -99.9), ["-99.9"]),
        (np.where(ROW % 9, ROW % 50, 997 + ROW % 2), ["997", "998"]),
        (np.where(ROW > 0, ROW % 50, 999), ["999"]),
        (ROW % 401 - 200, []),
        (ROW % 21 - 10, []),
        (ROW % 100, []),
        (ROW % 9 * 100 - 400, []),
    ],
)
def test_missing_value_codes_are_suspected(values, codes):
    assert profile(reading=values)["reading"].suspected_codes() == codes

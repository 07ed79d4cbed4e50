"""A wrong known cell does not mislead the fills of its row."""

import pytest
from helpers import noise, one, rows

import ttita_sql

# One row in fifty breaks the formula of the volume, as in a real table.
BOXES = f"""
    SELECT round(size * (1 + {noise("w")} / 25), 2) AS width, round(size * (1 + {noise("l")} / 25), 2) AS length,
        round(40 + 20 * {noise("d")}, 1) AS depth,
        round(width * length * depth * if(i % 50 = 7, 1.1, 1), 1) AS volume,
        round(size * size * (1 + {noise("m")} / 25), 1) AS mass
    FROM (SELECT i, 4 + 5 * {noise("s")} AS size FROM range(1000) r(i))"""
TARGETS = "['width', 'volume', 'mass']"


@pytest.fixture(scope="module")
def boxes():
    with ttita_sql.connect() as con:
        rows(con, f"CREATE TABLE boxes AS {BOXES}; CALL ttita_train('boxes', {TARGETS})")
        yield con


def fill(con, selected, model="boxes", **cells):
    row = ", ".join(
        f"{cells.get(name, 'NULL')}::DOUBLE AS {name}" for name in ["width", "length", "depth", "volume", "mass"]
    )
    filled = f"ttita_impute('box', model := '{model}', details := true)"
    return rows(con, f"WITH box AS (SELECT {row}) SELECT {selected} FROM {filled}")[0]


@pytest.mark.parametrize("length", [58.9, 0.589])
def test_a_misplaced_point_stays_but_is_not_read(boxes, length):
    kept, volume, mass = fill(boxes, "length, volume, mass", width=5.9, length=length, depth=50)
    assert kept == length
    assert (volume, mass) == pytest.approx((1740, 34.1), rel=0.1)


def test_a_row_that_is_large_throughout_is_believed(boxes):
    assert fill(boxes, "volume, volume_method", width=60, length=60, depth=50) == (180_000, "formula")


def test_a_declared_rule_holds_for_a_slip_too(boxes):
    rule = "rules := ['volume = width * length * depth']"
    rows(boxes, f"CALL ttita_train('boxes', {TARGETS}, model := 'declared', {rule})")
    assert fill(boxes, "volume", "declared", width=6, length=60, depth=50) == (18_000,)


def test_a_formula_with_exceptions_gives_way_to_a_precise_estimate(boxes):
    # With the depth in whole units, the formula leaves the width a range.
    rows(boxes, "CREATE TABLE rough AS SELECT * REPLACE (round(depth) AS depth) FROM boxes")
    rows(boxes, f"CALL ttita_train('rough', {TARGETS})")
    assert one(boxes, "SELECT holds FROM ttita_rules('rough') WHERE kind = 'formula'") < 1
    # The length and the mass say 6. With the wrong volume, the formula says 10.
    width, confidence = fill(boxes, "width, width_confidence", "rough", length=6, depth=50, volume=3000, mass=35.3)
    assert width < 8
    assert confidence < 0.2

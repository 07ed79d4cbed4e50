"""Close rows correct a guess where the predictors cannot tell them from the rest."""

from unittest import mock

import numpy as np
import pytest
from helpers import noise, one, rows

import ttita_sql
from ttita_sql.predictors.vicinity import Vicinity
from ttita_sql.store.envelope import StoredModel
from ttita_sql.store.serializing import load_model

# Each village has its own rent and soil, and there are too many villages for trees or a network to learn.
VILLAGES = f"""
    SELECT i, round({noise("x", "village")} + {noise("dx")} / 500, 4) AS east,
        round({noise("y", "village")} + {noise("dy")} / 500, 4) AS north, round(10 * {noise("z")}, 1) AS size,
        size + 10 * {noise("r", "village")} + {noise("e")} AS true_rent,
        if(size / 20 + {noise("s", "village")} > 0.75, 'clay', 'sand') AS true_soil,
        size + 10 * {noise("n")} AS true_age
    FROM (SELECT i, i // 6 AS village FROM range(4200) r(i))"""


@pytest.fixture(scope="module")
def villages():
    with ttita_sql.connect() as con:
        hidden = ", ".join(f"if({noise(name)} < 0.1, NULL, true_{name}) AS {name}" for name in ("rent", "soil", "age"))
        rows(
            con, f"CREATE TABLE truth AS {VILLAGES}; CREATE TABLE t AS SELECT i, east, north, size, {hidden} FROM truth"
        )
        rows(con, "CALL ttita_train('t', exclude := ['i'], kinds := {size: 'number'})")
        rows(
            con,
            "CREATE TABLE filled AS FROM ttita_impute('t', details := true) JOIN truth USING (i, east, north, size)",
        )
        yield con


def test_a_number_and_a_label_follow_their_village(villages):
    # Without the village, the rent is off by 2.9 and the soil is right in 63% of the rows.
    assert one(villages, "SELECT sqrt(avg((rent - true_rent) ** 2)) FROM filled WHERE rent_imputed") < 1.2
    assert one(villages, "SELECT avg((soil = true_soil)::INT) FROM filled WHERE soil_imputed") > 0.8


def test_only_the_targets_that_gain_are_corrected(villages):
    stored = rows(villages, "SELECT format, spec, weights, checksum FROM _ttita.models")[0]
    targets = load_model(StoredModel(*stored), "t").targets
    places = {name: target.vicinity and target.vicinity.by for name, target in targets.items()}
    assert places == {"rent": ["east", "north"], "soil": ["east", "north"], "age": None}


def test_the_reported_score_does_not_rest_on_the_test_rows_own_values(villages):
    actual = one(villages, "SELECT sqrt(avg((rent - true_rent) ** 2)) FROM filled WHERE rent_imputed")
    assert 0.9 * actual < one(villages, "SELECT score FROM ttita_models() WHERE target = 'rent'") < 2 * actual


def test_intervals_and_confidence_stay_honest(villages):
    covered = one(
        villages, "SELECT avg((true_rent BETWEEN rent_low AND rent_high)::INT) FROM filled WHERE rent_imputed"
    )
    assert 0.85 < covered < 0.97
    excess = one(villages, "SELECT avg(soil_confidence - (soil = true_soil)::INT) FROM filled WHERE soil_imputed")
    assert abs(excess) < 0.08


def test_a_row_is_corrected_alike_in_the_scalar_form(villages):
    scalar = rows(villages, "SELECT ttita_impute('t', 'rent', t) FROM t WHERE rent IS NULL ORDER BY i LIMIT 20")
    table = rows(villages, "SELECT rent FROM filled WHERE rent_imputed ORDER BY i LIMIT 20")
    assert np.ravel(scalar) == pytest.approx(np.ravel(table), abs=1e-3)


@pytest.mark.parametrize("east", ["NULL", "50"])
def test_a_row_without_a_known_place_keeps_its_guess(villages, east):
    source = f"WITH lost AS (SELECT * REPLACE ({east}::DOUBLE AS east, NULL::DOUBLE AS rent) FROM t LIMIT 200)"
    filled = "SELECT rent FROM ttita_impute('lost', 'rent', model := 't')"
    with mock.patch.object(Vicinity, "corrected", lambda self, estimate, *_: estimate):
        uncorrected = rows(villages, f"{source} {filled}")
    assert rows(villages, f"{source} {filled}") == uncorrected

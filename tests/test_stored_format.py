"""What users stored must open with the same fills. The fixtures were written by DuckDB 1.5, in another time zone."""

import json
from collections import defaultdict
from pkgutil import resolve_name

import duckdb
import msgspec
import pytest
from helpers import one, rows
from stored_fixtures import FIXTURES, changed_fills, opened, unpacked
from test_schema import WRITTEN

import ttita_sql
from ttita_sql.imputer.blending import members
from ttita_sql.predictors import PREDICTORS
from ttita_sql.rules.expressions import OPERATIONS
from ttita_sql.store.envelope import StoredModel
from ttita_sql.store.serializing import load_model
from ttita_sql.table.kinds import FILLABLE

FORMAT_2 = FIXTURES / "format_2.duckdb.gz"


@pytest.mark.parametrize("fixture", sorted(path.name for path in FIXTURES.glob("format_*.duckdb.gz")))
def test_stored_models_and_views_give_the_same_fills(fixture, tmp_path):
    changed = {}
    with opened(FIXTURES / fixture, tmp_path) as con:
        for name, sql in rows(con, "FROM queries"):
            changed |= changed_fills(con, name, sql)
    assert not changed


def test_stored_views_open_without_the_package_and_refresh_without_predicting(tmp_path):
    stored = unpacked(FIXTURES / "format_1.duckdb.gz", tmp_path)
    with duckdb.connect(stored) as reader:
        assert (
            one(reader, "SET TimeZone = 'America/Lima'; SELECT count(*) - count(y + epoch(seen)) FROM mixed_imputed")
            == 0
        )
    with ttita_sql.connect(stored) as con:
        for call in ("ttita_materialize('mixed', details := true)", "ttita_materialize('panel')"):
            assert rows(con, f"SELECT sum(filled), sum(left_null), min(reused) > 0 FROM {call}") == [(0, 0, True)]


def test_views_of_format_2_open_without_the_package(tmp_path):
    with duckdb.connect(unpacked(FORMAT_2, tmp_path), read_only=True) as reader:
        views = rows(reader, "SET TimeZone = 'America/Lima'; FROM queries WHERE name LIKE '%_view'")
        assert views
        for name, sql in views:
            assert not changed_fills(reader, name, sql)


def test_views_of_format_2_refresh_without_predicting(tmp_path):
    with opened(FORMAT_2, tmp_path, read_only=False) as con:
        refreshed = {
            view: rows(con, f"SELECT sum(filled), sum(reused) > 0 FROM {call}")
            for view, call in rows(con, "FROM refreshes")
        }
    assert refreshed and refreshed == {view: [(0, True)] for view in refreshed}


def test_constants_that_the_fixtures_are_too_small_to_show_stay_as_they_are():
    """Each can change a stored model's fills, but only in a large table, a long text or a near tie.

    To change one, make it a stored field whose default is the value here.
    """
    frozen = {
        "imputer.calibration:COVERAGE": 0.9,
        "imputer.calibration:MARGIN": 0.004,
        "imputer.settling:MISLEADING_SHARE": 0.2,
        "imputer.settling:MISLEADING_WIDTHS": 2,
        "predictors.anchors.clues:GAP_LENGTHS": (2.5, 4.5, 12, 60),
        "predictors.anchors.peers:LEAST_DENSITY": 0.1,
        "predictors.anchors.peers:MAX_GRID_CELLS": 4_000_000,
        "predictors.anchors.regression:MOST_LOG_SPREAD": 7,
        "predictors.anchors.slots:LEAST_PROBABILITY": 1e-4,
        "predictors.histogram:LAST_RESORT_MASS": 1e-9,
        "predictors.language_model.searching:LEAST_CHANCE": 1e-12,
        "predictors.language_model.spelling:MAX_BROKEN_BYTES": 3,
        "predictors.language_model.spelling:MAX_WORD_CHARACTERS": 100,
        "predictors.language_model.writing:SEARCHES": {
            "fast": (48, 2, 6, 0.3),
            "normal": (160, 4, 14, 0.06),
            "draw": (0, 2, 2, 0.02),
        },
        "predictors.language_model.writing:SECOND_SEARCH": (8, 0.02),
        "predictors.linear:LEAST_PROBABILITY": 0.02,
        "predictors.neighbours:MAX_DONORS": 2**14,
        "predictors.related:LEVEL_STEPS": 2**20,
        "predictors.transformer.cells:MAX_TRAIT_DEVIATIONS": 3,
        "predictors.transformer.network.layers:BLOCKED": -30000.0,
        "predictors.transformer.text.choosing:REVIEWED": 8,
        "predictors.transformer.text.codec:MAX_WRITTEN_TOKENS": 512,
        "predictors.transformer.text.lookalikes:LIKENESS_LEVELS": (35, 60),
        "predictors.transformer.text.repetition:LEAST_WEIGHT": 1e-12,
        "predictors.transformer.text.repetition:MAX_REPEATED_RUN": 24,
        "predictors.transformer.text.sampling:DRAW": (1, 0.01, False),
        "predictors.transformer.text.sampling:MAX_CHOICES": 2048,
        "predictors.transformer.text.similarity:MAX_TERM_DONORS": 300,
        "predictors.transformer.text.similarity:TIE_BREAK": 1e-13,
        "predictors.transformer.text.subwords:BLANK": 3,
        "predictors.transformer.text.subwords:MAX_PIECE_LENGTH": 16,
        "predictors.transformer.text.subwords:OTHER": 4,
        "predictors.transformer.text.whole_words:UNKNOWN": 2,
        "predictors.transformer.text.writing:CANDIDATES": {"normal": 22, "best": 96},
        "predictors.transformer.text.writing:FLOOR_RANGE": (0.02, 0.08),
        "predictors.vicinity:LEAST_SIZE": 1e-4,
        "predictors.wording.phrasebook:IMPOSSIBLE": -1000000.0,
        "predictors.wording.wording:CELL_CHARACTERS": 2_000,
        "predictors.wording.wording:DOUBT_COST": 0.05,
        "predictors.wording.wording:FAULT_COST": 1.0,
        "predictors.wording.wording:MIN_OVERLAP": 0.01,
        "predictors.wording.wording:RECOVERY_WEIGHT": 0.003,
        "predictors.wording.wording:REPEATED_WORD": 2,
        "rules.nudging:REACHES": (4, 64, 1024),
        "rules.precision:ARITHMETIC_NOISE": 2**-50,
        "rules.precision:MOST_STEPS_IN_A_FLOAT": 2**43,
        "rules.solving:NOISE_GROWTH": 100,
        "table.lattices:LARGEST_EXACT": 2**53,
        "table.names:UNSPACED_NAME_LENGTHS": (5, 4, 3, 2),
    }
    assert {name: resolve_name(f"ttita_sql.{name}") for name in frozen} == frozen


def records_in(value):
    if isinstance(value, msgspec.Struct):
        yield value
        value = msgspec.structs.astuple(value)
    elif isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for each in value:
            yield from records_in(each)


@pytest.fixture(scope="module")
def stored_records(tmp_path_factory):
    """By class name, the records of format 2's fixtures. What a later release adds needs a fixture beside the first."""
    records = defaultdict(list)
    for fixture in {FORMAT_2, *FIXTURES.glob("format_2*.duckdb.gz")}:
        with duckdb.connect(unpacked(fixture, tmp_path_factory.mktemp("fixture")), read_only=True) as reader:
            for name, *stored in rows(reader, "SELECT model, format, spec, weights, checksum FROM _ttita.models"):
                for record in records_in(load_model(StoredModel(*stored), name)):
                    records[type(record).__name__].append(record)
    return dict(records)


def test_every_predictor_fills_some_stored_target(stored_records):
    assert {name for blend in stored_records["Blend"] for name in members(blend)} == set(PREDICTORS)


def test_every_record_of_the_schema_is_stored(stored_records):
    # The parameter of a generic record, as in Learned[TreeLearner], is listed by itself too.
    assert set(stored_records) == {name.partition("[")[0] for name in json.loads(WRITTEN.read_text())["records"]}


def test_every_kind_of_column_and_measure_is_stored(stored_records):
    targets = {model.columns[name].kind for model in stored_records["Model"] for name in model.targets}
    assert targets == {*FILLABLE, "key"}
    assert {measure.kind for measure in stored_records["Measure"]} == {"difference", "ratio", "angle"}
    # There are four kinds of date, a month, a week and two kinds of clock time.
    assert len({(each.cycles, each.has_date) for each in stored_records["Notation"]}) == 8


def test_every_kind_of_rule_is_stored(stored_records):
    kinds = {(rule.kind, rule.declared) for rule in stored_records["Constraint"]}
    assert kinds == {(kind, declared) for kind in ("formula", "bound") for declared in (False, True)}
    assert {each.operation for each in stored_records["Expression"]} == {"column", "number", *OPERATIONS}
    lookups = {(len(lookup.by), lookup.is_private) for lookup in stored_records["Lookup"]}
    assert lookups >= {(1, False), (2, False), (1, True)}
    assert {series.declared for series in stored_records["Series"]} == {False, True}


@pytest.mark.parametrize(
    "field",
    [
        "Column.missing_values",
        "EncodedColumn.lookalikes",
        "Grid.latest",
        "Grid.levels",
        "Grid.origin",
        "Labels.folds_case",
        "Model.telling_gaps",
        "OffsetLearner.forest",
        "Privacy.names",
        "Privacy.shared",
        "Series.constants",
        "Series.subperiod",
        "Series.totals",
        "Target.drift",
        "Target.rests_on_bounds",
        "Target.inapplicable",
        "Template.lookalikes",
        "TextCodec.grammar",
        "TextCodec.phrasebook",
        "TextCodec.steering",
        "TreeLearner.spread_forest",
        "Vicinity.is_relative",
        "Vicinity.pull",
        "WordModel.quoted_shares",
    ],
)
def test_what_only_some_tables_bring_about_is_stored(stored_records, field):
    """Training decides on these by itself, so a change to it could leave them out of a new fixture unnoticed."""
    record, name = field.split(".")
    values = [getattr(each, name) for each in stored_records[record]]
    assert any(len(value) if hasattr(value, "__len__") else value for value in values)

import json

import pytest
from helpers import UNTRAINED, make_line, one, rows

from ttita_sql.errors import TtitaError
from ttita_sql.options import FillOptions, TrainOptions
from ttita_sql.store.envelope import checksum

TRAINING = "features exclude kinds missing_values entity period effort preset options max_seconds seed device"
FILLING = "version details min_confidence fill_where effort seed device"
RELEASED = {
    ("ttita_train", "table_macro"): f"source target model {TRAINING} retrain prune",
    ("ttita_train", "macro"): f"source target model {TRAINING} retrain prune",
    ("ttita_evaluate", "table_macro"): f"source target {TRAINING}",
    ("ttita_missing", "table_macro"): "source kinds missing_values",
    ("ttita_importance", "table_macro"): "source target model version device",
    ("ttita_impute", "table_macro"): f"source target model {FILLING} draws periods",
    ("ttita_impute", "macro"): "model target r version min_confidence effort seed device",
    ("ttita_materialize", "table_macro"): f"source target model {FILLING} view_name",
}


def test_released_parameters_keep_their_positions(con):
    listed = {
        (name, form): parameters
        for name, form, parameters in rows(
            con, "SELECT function_name, function_type, parameters FROM duckdb_functions()"
        )
    }
    for function, names in RELEASED.items():
        assert listed[function][: len(names.split())] == names.split()


def test_every_way_to_write_a_value_gives_the_same_options():
    loose = {"TARGET": "y", "seed": 3.0, "effort": "FAST", "kinds": {"a": "Text"}, "missing_values": {"y": -1}}
    exact = {"target": ["y"], "seed": 3, "effort": "fast", "kinds": {"a": "text"}, "missing_values": {"y": ["-1"]}}
    assert TrainOptions.parse(loose | {"period": None}).changed() == exact


@pytest.mark.parametrize(
    "options, given, message",
    [
        (TrainOptions, {"sead": 1}, "Did you mean 'seed'"),
        (TrainOptions, {"seed": True}, "seed must be a whole number"),
        (TrainOptions, {"seed": 1.5}, "not 1.5"),
        (TrainOptions, {"target": []}, "at least one"),
        (TrainOptions, {"max_seconds": float("inf")}, "a number of at least 0"),
        (TrainOptions, {"kinds": "zip"}, "a struct such as"),
        (TrainOptions, {"missing_values": {"y": [[1]]}}, "a list of values"),
        (TrainOptions, {"rules": [1]}, "rules must be a string or a list"),
        (FillOptions, {"min_confidence": float("nan")}, "from 0 to 1"),
        (FillOptions, {"rounded": "no"}, "true or false"),
        (FillOptions, {"device": "cude"}, "Did you mean 'cuda'"),
    ],
)
def test_a_bad_value_is_named(options, given, message):
    with pytest.raises(TtitaError, match=message):
        options.parse(given)


def test_a_model_stored_with_another_releases_defaults_is_kept(con):
    make_line(con, UNTRAINED)
    summary = json.loads(one(con, "SELECT summary FROM _ttita.models"))
    options, *rest = json.loads(summary["setup"])
    packed = json.dumps(summary | {"setup": json.dumps([options | {"seed": 0, "kinds": {}, "entity": None}, *rest])})
    rows(con, "UPDATE _ttita.models SET summary = ?, summary_checksum = ?", packed, checksum(packed))
    assert one(con, f"SELECT version FROM ttita_train('line', 'y', rules := [], prune := true, {UNTRAINED})") == 1

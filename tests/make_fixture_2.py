"""Writes the fixture of format 2: models of every predictor and kind of rule, and views, beside their fills.

Run it with DuckDB 1.5, so that every supported version can open the file. It refuses to replace a fixture, because a
frozen one must never change.
"""

import gzip
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import duckdb
import msgspec
import numpy as np
import safetensors.torch
from fixture_2_tables import GRID_TABLES, SOURCES
from helpers import one, rows
from stored_fixtures import FIXTURES, as_on_any_machine
from tiny_models import make_tiny_model

import ttita_sql
from ttita_sql.imputer import competing
from ttita_sql.imputer import training as imputer_training
from ttita_sql.predictors import predictor_class
from ttita_sql.predictors.language_model import predictor as language_model
from ttita_sql.predictors.transformer.predictor import Transformer
from ttita_sql.store.envelope import FORMAT
from ttita_sql.store.schema import Blend

FIXTURE = FIXTURES / "format_2.duckdb.gz"
BASES = {"tiny_t5": "t5", "tiny_gpt2": "gpt2"}  # by folder: an encoder-decoder, and a decoder alone
TINY = "width: 16, feed_forward: 16, encoder_layers: 1, decoder_layers: 1, batch_size: 32, learning_rate: 0.02"


class Training(NamedTuple):
    source: str  # a key of `SOURCES`
    predictors: list[str]  # each target is filled by those of them that suit it
    arguments: str = ""  # of `ttita_train`, beside the source's own
    options: str = "find_rules: false"  # a rule would fill the cells that are meant for the predictors
    effort: str = "fast"


def network(source, steps, arguments="", options=""):
    return Training(source, ["transformer"], arguments, f"find_rules: false, steps: {steps}, {TINY}, {options}")


def tuned(source, base):
    return Training(source, ["language_model"], f"language_model := './{base}'")


# By the model's name. Each predictor fills alone somewhere,
# since a blend takes intervals and draws from only one member.
TRAININGS = {
    "mixed_constant": Training("mixed", ["constant"]),
    "mixed_linear": Training("mixed", ["linear"]),
    "mixed_trees": Training("mixed", ["trees"]),
    "mixed_ngrams": Training("mixed", ["ngrams"]),
    "mixed_neighbours": Training("mixed", ["neighbours"]),
    "mixed_transformer": network("mixed", 80, options="vocabulary: 128, read_tokens: 16"),
    "parcels_trees": Training("parcels", ["trees"]),
    "parcels_autoencoder": Training("parcels", ["autoencoder"], effort="normal"),
    "plots": Training("plots", ["trees"], options="find_rules: true", effort="normal"),
    "many_labels_neighbours": Training("many_labels", ["neighbours"]),
    "many_labels_transformer": network("many_labels", 40),
    "wide": network("wide", 10),
    **{name: Training(name, ["linear"]) for name in GRID_TABLES},
    "orders": Training("orders", ["linear"], options="find_rules: true"),
    "formulas": Training("formulas", ["linear"], options="find_rules: true"),
    "roundings": Training("roundings", ["constant"]),
    "bounds": Training("bounds", ["linear", "constant"], options="find_rules: true"),
    "sensor_interpolation": Training("sensor", ["interpolation"]),
    "sensor": Training("sensor", ["anchored_trees"], "target := ['warmth', 'bearing']"),
    "towns": Training("towns", ["anchored_trees"]),
    "diary": Training("diary", ["interpolation"]),
    "survey": network("survey", 60),
    "survey_published": network("survey", 30, "preset := 'paper'"),
    "sheet": Training("sheet", ["anchored_trees", "interpolation", "linear"]),
    "remarks": network("remarks", 60),
    "remarks_published": network("remarks", 60, "preset := 'paper'", "number_size: 4, category_size: 4, text_size: 16"),
    "signs": tuned("signs", "tiny_t5"),
    "stories": network("stories", 50),
    "stories_constant": Training("stories", ["constant"]),
    "catalogue": network("catalogue", 80),
    "catalogue_language_model": tuned("catalogue", "tiny_gpt2"),
    "inns": network("inns", 40),
    "letters": network("letters", 70),
}
# By the name of a source that has a model of that name, further arguments of `ttita_materialize`.
VIEWS = {"orders": "details := true", "grids_4": "", "survey": "", "towns": "rounded := false", "letters": ""}
OTHER_QUERIES = {
    "added_waves": "FROM ttita_impute('survey', periods := [8, 20], details := true) WHERE month IN (8, 20)",
    "confident_fills": "SELECT id, price, total, hours FROM ttita_impute('orders', min_confidence := 0.5)",
    # The table form asks the source's own rows first, so only the scalar form is sure to read a stored lookup.
    "stored_lookups": """SELECT id, ttita_impute('orders', 'email', r) AS email, ttita_impute('orders', 'price', r) AS price,
        ttita_impute('orders', 'distance', r) AS distance FROM orders r ORDER BY id""",
    "inapplicable_fills": "SELECT id, hours FROM ttita_impute('orders', 'hours') WHERE status = 'cancelled'",
}


def listed(*parts):
    return ", ".join(filter(None, parts))


@contextmanager
def blending_only(names):
    """Takes the contest out of training, so that what the fixture covers does not hang on who wins it."""
    entrants, choose = competing.entrants, competing.choose

    def named_entrants(*arguments):
        return {name: targets for name, targets in entrants(*arguments).items() if name in (*names, "constant")}

    def named_blends(task, trials):
        return {
            # With all of the variance unexplained, a costly predictor is always worth trying.
            target: choice._replace(blend=blend_of(names, task.columns[target], trials[target]), unexplained=1)
            for target, choice in choose(task, trials).items()
        }

    with mock.patch.multiple(competing, entrants=named_entrants, choose=named_blends):
        yield


def blend_of(names, column, trial):
    """The first member leads and gives the spread, and each later one weighs half as much as the one before."""
    members = [name for name in names if name in trial.predictors] or ["constant"]
    weights = {name: 0.5**place / (2 - 0.5 ** (len(members) - 1)) for place, name in enumerate(members)}
    blends_probabilities = column.kind == "category" and "constant" not in members
    reliable = [name for name in members if not predictor_class(name).extrapolates]
    fallback = reliable[0] if 0 < len(reliable) < len(members) else "constant"
    return Blend(weights, None if blends_probabilities else members[0], fallback)


def storing_compactly():
    """Halves the fixture's size, and leaves the form of what is stored as it is.

    A model also keeps its predictors as they were scored, which no fill reads, so here they are the finished ones again.
    A network's weights lose their lower 16 bits, which would not compress.
    """
    finish_chosen = imputer_training.finish_chosen

    def finish_as_scored(task, outcome):
        finished = yield from finish_chosen(task, outcome)
        for weights in (each.weights for each in finished.values() if isinstance(each, Transformer)):
            for name, array in weights.items():
                if array.dtype == np.float32:
                    weights[name] = (array.view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
        outcome.predictors.update(finished)
        return finished

    return mock.patch.object(imputer_training, "finish_chosen", finish_as_scored)


def naming_bases_relatively():
    """Training would store a base's absolute path, which no other machine has."""
    find = language_model.find_checkpoint
    return mock.patch.object(
        language_model, "find_checkpoint", lambda name, *rest: msgspec.structs.replace(find(name, *rest), name=name)
    )


def store_bases(con):
    """A model checks its base's bytes, and another release of transformers would write other ones. So they are kept."""
    rows(con, "CREATE TABLE base_files (name VARCHAR, content BLOB)")
    for folder, architecture in BASES.items():
        weights = Path(make_tiny_model(folder, architecture), "model.safetensors")
        halved = {name: tensor.half() for name, tensor in safetensors.torch.load(weights.read_bytes()).items()}
        weights.write_bytes(safetensors.torch.save(halved, {"format": "pt"}))
        for path in sorted(Path(folder).iterdir()):
            rows(con, "INSERT INTO base_files VALUES (?, ?)", path.as_posix(), path.read_bytes())


def train(con, model, training):
    arguments = listed(
        f"'{training.source}', model := '{model}', effort := '{training.effort}', device := 'cpu'",
        SOURCES[training.source].arguments,
        training.arguments,
        f"options := {{{training.options}}}",
    )
    with blending_only(training.predictors), storing_compactly(), naming_bases_relatively():
        rows(con, f"CALL ttita_train({arguments})")
    used = one(con, "SELECT flatten(list(map_keys(predictors))) FROM ttita_models() WHERE model = ?", model)
    unused = set(training.predictors) - set(used)
    assert not unused, f"{unused} filled nothing in {model}. Give it a source, an effort or options that it suits."


def queries_of(con, model, training):
    """Every way of filling with one model. Only the targets of the rows with gaps are kept."""
    kinds = dict(rows(con, "SELECT target, kind FROM ttita_models() WHERE model = ? AND kind IS NOT NULL", model))
    source, is_published = training.source, "'paper'" in training.arguments
    has_gap = " OR ".join(f"{target} IS NULL" for target in kinds)

    def table_form(arguments):
        columns = f"COLUMNS('^(id|draw|({'|'.join(kinds)})(_imputed|_low|_high|_method)?)$')"
        if "details" in arguments:
            # In percent, because the comparison allows any number to be off by 0.01, which is much for a confidence.
            columns = listed(columns, *(f"100 * {target}_confidence AS {target}_percent" for target in kinds))
        filled = f"ttita_impute('{source}', {listed(f'model := {model!r}', arguments)}, device := 'cpu')"
        wanted = f"SELECT id FROM {source} WHERE {has_gap}"
        order = "id, draw" if "draws" in arguments else "id"
        return f"SELECT {columns} FROM {filled} WHERE id IN ({wanted}) ORDER BY {order}"

    if is_published:
        return {f"{model}_fills": table_form("")}
    queries = {"fills": table_form("details := true"), "draws": table_form("draws := 2, seed := 3")}
    if {"number", "time"} & set(kinds.values()):
        queries["unrounded_fills"] = table_form("rounded := false")
    if "text" in kinds.values():
        queries["fast_fills"] = table_form("effort := 'fast', details := true")
        queries["best_fills"] = table_form("effort := 'best', seed := 7")
    if "period :=" not in SOURCES[source].arguments:  # the scalar form refuses a declared series
        target = next(iter(kinds))
        gaps = f"FROM {source} WHERE {target} IS NULL ORDER BY id LIMIT 8"
        cell = f"ttita_impute('{model}', '{target}', r, device := 'cpu')"
        queries["scalar_fills"] = f"SELECT id, {cell} AS fill FROM ({gaps}) r ORDER BY id"
    return {f"{model}_{name}": sql for name, sql in queries.items()}


def record(con, queries):
    for name, sql in queries.items():
        rows(con, f"CREATE TABLE {name} AS {sql}; INSERT INTO queries VALUES (?, ?)", name, sql)
        assert one(con, f"SELECT count(*) FROM {name}"), f"{name} has no rows."


def add_source(con, source):
    """The table with its models, its view and their fills."""
    trainings = {model: training for model, training in TRAININGS.items() if training.source == source}
    rows(con, f"CREATE TABLE {source} AS {SOURCES[source].rows} ORDER BY id")
    for model, training in trainings.items():
        train(con, model, training)
    if SOURCES[source].afterwards:
        rows(con, SOURCES[source].afterwards)
    for model, training in trainings.items():
        record(con, queries_of(con, model, training))
    if source in VIEWS:
        call = f"ttita_materialize({listed(repr(source), VIEWS[source])}, device := 'cpu')"
        rows(con, f"CALL {call}; INSERT INTO refreshes VALUES (?, ?)", f"{source}_imputed", call)
        record(con, {f"{source}_view": f"FROM {source}_imputed ORDER BY id"})


def start(con):
    # Readers will be in other time zones than the writer, so it is in an unusual one.
    rows(con, "SET TimeZone = 'Asia/Kathmandu'")
    rows(con, "CREATE TABLE queries (name VARCHAR, sql VARCHAR); CREATE TABLE refreshes (view VARCHAR, call VARCHAR)")
    store_bases(con)


def main():
    assert FORMAT == 2 and duckdb.__version__.startswith("1.5."), "This needs a release of format 2, and DuckDB 1.5."
    assert not FIXTURE.exists(), f"{FIXTURE.name} is frozen. Write what is new to a fixture of another name."
    with tempfile.TemporaryDirectory() as folder, as_on_any_machine(folder):
        with ttita_sql.connect("fixture.duckdb") as con:
            start(con)
            for source in SOURCES:
                add_source(con, source)
            record(con, OTHER_QUERIES)
        content = Path("fixture.duckdb").read_bytes()
        assert Path(folder).name.encode() not in content, "The fixture holds a path of this machine."
    FIXTURE.write_bytes(gzip.compress(content))


if __name__ == "__main__":
    main()

"""The contract that every predictor keeps, for every kind of target that it takes."""

from dataclasses import replace
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
import pytest
from helpers import noise, pick
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from tiny_models import make_tiny_model

from ttita_sql.imputer.describing import describe_columns, without_private_details
from ttita_sql.imputer.sampling import draw_sample, shuffle_keys, split_rows
from ttita_sql.imputer.selection import select_columns
from ttita_sql.options import TrainOptions
from ttita_sql.predictors import PREDICTORS, predictor_class
from ttita_sql.predictors.base import Query, Task
from ttita_sql.predictors.estimates import LabelEstimate, NumberEstimate
from ttita_sql.predictors.forest import Forest
from ttita_sql.predictors.relevance import measure_relevance
from ttita_sql.steps import finish
from ttita_sql.store.schema import Model
from ttita_sql.store.serializing import load_model, store_model
from ttita_sql.table.hashing import mix, uniform
from ttita_sql.table.series_study import study_series
from ttita_sql.table.table import Table

# Each target follows from the row's other cells, and from its neighbours in the series too.
SHOPS = f"""
    SELECT 's' || i // 40 AS shop, i % 40 AS week, 3 * sin(week / 5 + i // 40) + 0.2 * {noise("x")} AS x,
           50 + 10 * x + {noise("n")} AS amount, TIMESTAMP '2024-01-01' + to_hours((200 * x + 9 * {noise("t")})::INT) AS seen,
           CASE WHEN x < -1 THEN 'cold' WHEN x < 1 THEN 'mild' ELSE 'warm' END AS climate,
           {pick("g", "A", "One", "Another")} || ' ' || climate || ' day, number ' || i AS remark,
           'It was ' || climate || ' outside' AS summary
    FROM range({{rows}}) r(i)"""
TARGETS = {"number": "amount", "time": "seen", "category": "climate", "text": "summary"}
KINDS_TAKEN = {
    "constant": ["number", "time", "category", "text"],
    "interpolation": ["number", "time", "category", "text"],
    "linear": ["number", "time", "category"],
    "trees": ["number", "time", "category"],
    "anchored_trees": ["number", "time", "category"],
    "ngrams": ["category"],
    "neighbours": ["number", "time", "category"],
    "autoencoder": ["number", "time", "category"],
    "transformer": ["number", "time", "category", "text"],
    "language_model": ["text"],
}
NETWORK = {"steps": 150, "width": 32, "encoder_layers": 1, "decoder_layers": 1, "batch_size": 32, "learning_rate": 0.01}


def make_task(language_model="none"):
    kinds = {"remark": "text", "summary": "text"}
    index = {"entity": "shop", "period": "week"}
    models = {"options": NETWORK, "language_model": language_model}
    return task_of(SHOPS.format(rows=480), {"target": list(TARGETS.values()), "kinds": kinds} | models | index)


def make_plain_task():
    """The autoencoder leaves texts and series to the transformer, and needs more rows."""
    query = f"SELECT x, amount, seen, climate FROM ({SHOPS.format(rows=1_280)})"
    return task_of(query, {"target": ["amount", "seen", "climate"]})


def task_of(query, given):
    options = TrainOptions.parse(given)
    selection = select_columns(duckdb.sql(query).to_arrow_table(), {}, options)
    columns, targets = describe_columns(selection), selection.targets
    source = Table({name: profile.known for name, profile in selection.profiles.items()})
    sample = draw_sample(source, targets, selection.series, shuffle_keys(selection, 0)[0], 2_000)
    kinds = {name: column.kind for name, column in columns.items()}
    series = selection.series and study_series(selection.series, sample.of(source, selection.series), kinds, targets)
    table = without_private_details(sample.of(source, series), columns, targets)
    split = split_rows(table, targets, sample.keys, 150)
    return Task(
        table, columns, targets, split, options, series, {}, measure_relevance(table, columns, targets, ~split.test)
    )


@pytest.fixture(scope="module")
def task_for(tmp_path_factory):
    task, plain = make_task(make_tiny_model(tmp_path_factory.mktemp("language_model"))), make_plain_task()
    return lambda name: plain if name == "autoencoder" else task


class Fitted:
    def __init__(self, name, task):
        targets = [TARGETS[kind] for kind in KINDS_TAKEN[name] if TARGETS[kind] in task.targets]
        self.name, self.task = name, replace(task, targets=targets)
        self.scored = finish(predictor_class(name).fit(self.task))
        self.finished = finish(self.scored.finish(self.task))
        self.rows = np.flatnonzero(task.split.test)

    def estimate(self, target, predictor=None, rows=None, **settings):
        table = self.task.table.hiding({target: self.task.split.test})
        query = Query(table, self.task.columns, {target: self.rows if rows is None else rows}, **settings)
        return finish((predictor or self.finished).predict(query))[target]


@pytest.fixture(scope="module")
def fitted(task_for):
    """`beside` names the predictor whose task it is to share."""
    fit = cache(lambda name, beside: Fitted(name, task_for(beside)))
    return lambda name, beside=None: fit(name, beside if beside == "autoencoder" else name)


every_pair = pytest.mark.parametrize(
    "name, kind", [(name, kind) for name, kinds in KINDS_TAKEN.items() for kind in kinds]
)


def points(estimate):
    return np.array(estimate.point())


def test_every_predictor_is_under_the_contract():
    assert set(KINDS_TAKEN) == set(PREDICTORS)


@pytest.mark.parametrize("name", KINDS_TAKEN)
def test_it_says_which_kinds_it_takes(task_for, name):
    task, suits = task_for(name), predictor_class(name).suits
    assert [kind for kind, target in TARGETS.items() if target in task.targets and suits(task, target)] == KINDS_TAKEN[
        name
    ]


@every_pair
def test_it_beats_the_constant_on_rows_that_it_has_not_seen(fitted, name, kind):
    own, target = fitted(name), TARGETS[kind]
    column, table = own.task.columns[target], own.task.table

    def error(each):
        estimate = each.estimate(target, each.scored)
        answered = estimate.answered()
        assert answered.mean() > 0.5
        if column.is_numeric:
            return np.abs(points(estimate) - column.numbers(table)[own.rows])[answered].mean()
        truth = np.array(table[target]) if kind == "text" else column.indexes(table)
        return (points(estimate) != truth[own.rows])[answered].mean()

    assert error(own) <= error(fitted("constant", beside=name)) * (1 if name == "constant" else 0.5)


@every_pair
def test_a_cell_does_not_depend_on_the_others_that_are_asked_for(fitted, name, kind):
    own = fitted(name)
    whole, few = (points(own.estimate(TARGETS[kind], rows=rows)) for rows in (own.rows, own.rows[3:6]))
    assert few.tolist() == whole[3:6].tolist()


@every_pair
def test_it_is_stored_without_loss(fitted, name, kind):
    own = fitted(name)
    model = Model(dict(own.task.columns), {}, {name: own.finished}, {}, held_out=150)
    loaded = load_model(store_model(model), "copy").predictors[name]
    assert points(own.estimate(TARGETS[kind], loaded)).tolist() == points(own.estimate(TARGETS[kind])).tolist()


@every_pair
def test_it_gives_confidence_and_repeatable_draws(fitted, name, kind):
    own, key = fitted(name), mix(np.ones(1, np.uint64))
    keys = mix(np.arange(len(own.task.table), dtype=np.uint64))
    first, again = (own.estimate(TARGETS[kind], draw_keys=keys) for _ in range(2))
    draws = [np.array(each.draw(uniform(keys[own.rows]), key)).tolist() for each in (first, again)]
    assert draws[0] == draws[1] and len(draws[0]) == len(own.rows)
    if isinstance(first, NumberEstimate):
        confidence = first.confidence(first.point(), np.ones(len(own.rows)))
        assert len(set(draws[0])) > len(own.rows) / 2
    else:
        confidence = first.confidence(first.point()) if isinstance(first, LabelEstimate) else first.confidence()
    assert confidence.shape == own.rows.shape and ((confidence >= 0) & (confidence <= 1 + 1e-6)).all()


@every_pair
def test_intervals_cover_and_bounds_cut_the_distribution(fitted, name, kind):
    own, target = fitted(name), TARGETS[kind]
    estimate, key = own.estimate(target, own.scored), mix(np.ones(1, np.uint64))
    levels = uniform(mix(own.rows.astype(np.uint64)))
    if isinstance(estimate, NumberEstimate):
        truth = own.task.columns[target].numbers(own.task.table)[own.rows]
        low, high = estimate.interval(np.full(len(truth), 0.9))
        assert ((low <= truth) & (truth <= high)).mean() > 0.6  # of some thirty cells
        cut = estimate.within(estimate.point(), np.full(len(truth), np.inf))
        assert (cut.point() >= estimate.point()).all() and (cut.draw(levels, key) >= estimate.point()).all()
    elif isinstance(estimate, LabelEstimate):
        cut = estimate.within(np.arange(3) != estimate.point()[:, None])
        assert (cut.point() != estimate.point()).all() and (cut.draw(levels, key) != estimate.point()).all()
    else:
        assert estimate.point().type == pa.large_string()


@pytest.mark.parametrize("booster", [HistGradientBoostingRegressor, HistGradientBoostingClassifier])
def test_a_stored_forest_predicts_what_scikit_learn_does(booster):
    random = np.random.default_rng(0)
    features = random.normal(size=(2_000, 4)).round(1)
    truth = features[:, 0] * features[:, 1] + features[:, 2]
    features[:, :3][random.random((2_000, 3)) < 0.2] = np.nan
    features[1_500:, 3] = np.nan  # training never met this gap
    is_number = booster is HistGradientBoostingRegressor
    grown = booster(max_iter=8).fit(features[:1_500], (truth if is_number else np.digitize(truth, [-1, 1]))[:1_500])
    forest = Forest.of(grown, 8)
    if is_number:
        assert forest.predict(features)[:, 0] == pytest.approx(grown.predict(features), abs=1e-5)
    else:
        assert forest.probabilities(features) == pytest.approx(grown.predict_proba(features), abs=1e-5)

"""`ttita_evaluate`: hides known cells, trains without them, and scores every method on the same ones."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import TtitaError
from ..imputer.filling import Part, Request, fill
from ..imputer.sampling import shuffle_keys
from ..imputer.scoring import comparable
from ..imputer.selection import Selection, select_columns
from ..imputer.training import plan_training, train
from ..options import FillOptions, TrainOptions
from ..steps import Progress, Steps, part_of
from ..table.garbling import garbled
from ..table.hashing import mix, uniform
from ..table.metrics import SCORERS, mean_score
from ..table.table import Table
from ..table.values import to_mask
from .baselines import predictor_fills, reference_fills
from .panel_baselines import panel_fills

HIDDEN_SHARE = 0.15  # of each target's known cells
MAX_CELLS = {"text": 1_000}
MAX_OTHER_CELLS = 4_000


def choose_hidden(selection: Selection, keys: np.ndarray) -> dict[str, np.ndarray]:
    """Masks by column. A chosen row loses one target, and whatever else a real row that lacks that target lacks."""
    names, order = list(selection.profiles), np.argsort(keys)
    gaps = np.column_stack([profile.gaps for profile in selection.profiles.values()])[order]
    known = np.column_stack([to_mask(profile.known.is_valid()) for profile in selection.profiles.values()])[order]
    targets = [names.index(name) for name in selection.targets]
    limits = [MAX_CELLS.get(selection.profiles[name].kind, MAX_OTHER_CELLS) for name in selection.targets]
    quotas = np.minimum(np.ceil(HIDDEN_SHARE * known[:, targets].sum(0)), limits)
    hidden = np.zeros_like(known)
    untouched = np.ones(len(keys), bool)
    # The rarest target picks first. Choices hang on the rows' keys, so that repeated rows lose the same cells.
    for slot in np.argsort(known[:, targets].sum(0), kind="stable"):
        column, free = targets[slot], known[:, targets[slot]] & untouched
        share = free.sum() // max(1, len(targets) // 2) if len(targets) > 6 else len(keys)
        rows = np.flatnonzero(free)[
            : int(max(1, min(quotas[slot] - hidden[:, column].sum(), max(share, quotas[slot] // 4))))
        ]
        rows = np.flatnonzero(free & np.isin(keys[order], keys[order[rows]]))
        if len(donors := np.flatnonzero(gaps[:, column])):
            pattern = gaps[donors[(uniform(mix(keys[order[rows]])) * len(donors)).astype(int)]] & known[rows]
            # No column gives up more than a third of its values.
            hidden[rows] = pattern & (hidden.sum(0) + pattern.cumsum(0) <= known.sum(0) / 3)
        hidden[rows, column], untouched[rows] = True, False
    return dict(zip(names, hidden[np.argsort(order)].T, strict=True))


def without(selection: Selection, hidden: Mapping[str, np.ndarray]) -> Selection:
    profiles = {}
    for name, profile in selection.profiles.items():
        known = pc.if_else(pa.array(hidden[name]), None, profile.known)
        profiles[name] = replace(profile, known=known, gaps=profile.gaps | hidden[name])
    return replace(selection, profiles=profiles, inapplicable={}, keys=[])


def compare_methods(
    table: pa.Table, sql_types: Mapping[str, str], options: TrainOptions, may_download: bool = True
) -> Steps[list[dict[str, Any]]]:
    whole = select_columns(table, sql_types, options)
    if not whole.targets:
        raise TtitaError("Only keys have gaps here, and no method to compare with guesses a key. Name a target.")
    keys = mix(shuffle_keys(whole, options.seed)[0])  # not the order in which training holds rows out
    hidden = choose_hidden(whole, keys)
    selection = without(whole, hidden)
    trained = yield from part_of(train(plan_training(selection, options, may_download)), "Training", 0, 0.7)
    model, targets = trained.model, trained.task.targets
    known = Table({name: selection.profiles[name].known for name in model.columns})
    gappy = pa.table(known.columns)
    # Unrounded, as the methods are compared by their squared errors.
    filling = FillOptions(effort=options.effort, seed=options.seed, device=options.device, rounded=False)
    request = Request(filling, hidden, may_download=may_download)
    ours = yield from part_of(fill([Part(model, targets)], gappy, request), "Imputing", 0.7, 0.75)
    theirs = yield from part_of(predictor_fills(model, trained.task, gappy, request), "Scoring baselines", 0.75, 0.9)
    timeline = model.series.sort(known) if model.series else None
    results, by_key = [], np.argsort(keys)
    for done, name in enumerate(targets):
        rows, column = by_key[hidden[name][by_key]], model.columns[name]
        if not len(rows):
            continue
        fills = {method: values.take(rows) for method, values in ({"ttita": ours[name].value} | theirs[name]).items()}
        references = [reference_fills(known.take(by_key), model.columns, name, np.argsort(by_key)[rows])]
        if timeline is not None and column.kind != "text":
            references.append(panel_fills(column, known[name], timeline, rows))
        for method, values in chain(*references):
            fills[method] = values
            yield Progress("Scoring baselines", 0.9 + 0.1 * done / len(targets))
        truth = whole.profiles[name].known.take(rows)
        for method, values in fills.items():
            scores = SCORERS[column.answer](*comparable(column, values, truth))
            if column.kind == "text":
                every_cell = [profile.known for profile in whole.profiles.values()]
                scores["garbled"] = mean_score(
                    garbled(values.fill_null(""), known[name].drop_null(), every_cell).astype(float)
                )
            for metric, score in scores.items():
                facts = {"target": name, "method": method, "metric": metric, "cells": len(rows)}
                results.append(facts | {"score": score.value, "std_error": score.std_error})
    return results

"""Asks each target's chosen predictors, and joins their estimates into one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..predictors.base import Predictor, Query
from ..predictors.estimates import Estimate, LabelEstimate, NumberEstimate, TextEstimate
from ..steps import Steps
from ..store.schema import Blend
from ..table.values import without_blanks

Estimates = dict[str, Any]  # of one target, by predictor. They are all of one class.


def ask(predictor: Predictor, query: Query) -> Steps[dict[str, Estimate]]:
    """Every text leaves a predictor through here, and loses the private details that its row does not explain."""
    estimates = yield from predictor.predict(query)
    for target, estimate in estimates.items():
        if isinstance(estimate, TextEstimate) and (privacy := query.columns[target].privacy) is not None:
            own_cells = [array.take(query.rows[target]) for array in query.table.columns.values()]
            estimates[target] = replace(
                estimate, texts=without_blanks(privacy.keep_own_details(estimate.texts, own_cells))
            )
    return estimates


def estimate_blends(
    predictors: Mapping[str, Predictor], blends: Mapping[str, Blend], query: Query
) -> Steps[dict[str, Any]]:
    """An estimate for each target of the query."""
    found: dict[str, Estimates] = {target: {} for target in query.rows}

    def gather(wanted: Mapping[str, list[str]]) -> Steps[None]:
        for name, predictor in predictors.items():
            rows = {t: query.rows[t] for t, names in wanted.items() if name in names and name not in found[t]}
            if rows:
                for target, estimate in (yield from ask(predictor, replace(query, rows=rows))).items():
                    found[target][name] = estimate

    blends = {target: _for_query(blends[target], query, target) for target in query.rows}
    yield from gather({target: members(blend) for target, blend in blends.items()})
    unanswered = [
        t for t, blend in blends.items() if not all(is_complete(found[t].get(name)) for name in members(blend))
    ]
    yield from gather({target: [blends[target].fallback, "constant"] for target in unanswered})
    return {target: combine(blend, found[target]) for target, blend in blends.items()}


def _for_query(blend: Blend, query: Query, target: str) -> Blend:
    """A text has one writer, and it is not worth asking another."""
    if query.columns[target].kind != "text":
        return blend
    writer = blend.spread if query.draw_keys is not None and blend.spread else next(iter(blend.weights))
    return Blend({writer: 1.0}, writer, blend.fallback)


def members(blend: Blend) -> list[str]:
    return list(dict.fromkeys([*blend.weights, *([blend.spread] if blend.spread else [])]))


def is_complete(estimate: Estimate | None) -> bool:
    return estimate is not None and bool(estimate.answered().all())


def completed(name: str, fallback: str, found: Estimates) -> Any:
    """One predictor's estimate, with the fallback's answers where it abstains, or else the mean or mode."""
    estimate = found.get(name)
    for other in (found.get(fallback), found.get("constant")):
        if other is not None and not is_complete(estimate):
            estimate = other if estimate is None else estimate.or_else(other)
    return estimate


def combine(blend: Blend, found: Estimates) -> Any:
    parts = {name: completed(name, blend.fallback, found) for name in members(blend)}
    first = next(iter(parts.values()))
    if len(parts) == 1 or isinstance(first, TextEstimate):
        return first

    def weighted(values: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.sum([weight * values[name] for name, weight in blend.weights.items()], 0)

    if isinstance(first, NumberEstimate):
        assert blend.spread is not None
        means = np.array([parts[name].means for name in blend.weights])
        # Clipped, so that guesses that agree give exactly that number.
        mean = weighted(dict(zip(blend.weights, means, strict=True))).clip(means.min(0), means.max(0))
        return NumberEstimate(mean, parts[blend.spread].distribute)
    scores = weighted({name: part.scores for name, part in parts.items()})
    if blend.spread is not None:
        return LabelEstimate(scores, parts[blend.spread].distribute)
    return LabelEstimate(scores, lambda key: weighted({name: part.distribute(key) for name, part in parts.items()}))

"""Tries predictors on the validation cells, and keeps what each one said."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..predictors.base import Predictor, Query, Task
from ..steps import Steps
from ..store.schema import Blend
from .blending import Estimates, ask, combine, is_complete
from .rehearsing import rehearse


@dataclass
class Trial:
    """One target's validation cells, in a part for each fold."""

    rows: list[np.ndarray] = field(default_factory=list)  # in the training table
    found: list[Estimates] = field(default_factory=list)

    @property
    def all_rows(self) -> np.ndarray:
        return np.concatenate(self.rows)

    @property
    def predictors(self) -> list[str]:
        """Those that answered any cell."""
        answers = (name for found in self.found for name, estimate in found.items() if estimate.answered().any())
        return list(dict.fromkeys(answers))

    def is_complete(self, name: str) -> bool:
        return all(is_complete(found.get(name)) for found in self.found)

    def blended(self, blend: Blend) -> list[Any]:
        """The blend's estimate of each part."""
        return [combine(blend, found) for found in self.found]

    def alone(self, name: str, fallback: str) -> list[Any]:
        return self.blended(Blend({name: 1.0}, name, fallback))


class Trials:
    def __init__(self, task: Task) -> None:
        self.by_target = {target: Trial() for target in task.targets}
        self.queries: list[tuple[Query, dict[str, Estimates]]] = []
        options = task.options
        for fold, held_out in enumerate(task.split.folds):
            # Only costly predictors write texts, and they are tried on the first fold alone.
            targets = [target for target in task.targets if fold == 0 or task.columns[target].kind != "text"]
            for rehearsal in rehearse(replace(task, targets=targets), held_out):
                found: dict[str, Estimates] = {target: {} for target in rehearsal.rows}
                for target in rehearsal.rows:
                    self.by_target[target].rows.append(rehearsal.originals(target))
                    self.by_target[target].found.append(found[target])
                table = rehearsal.stage(task.table)
                query = Query(
                    table,
                    task.columns,
                    rehearsal.rows,
                    seed=options.seed,
                    device=options.device,
                    may_download=task.may_download,
                    fold=fold,
                )
                self.queries.append((query, found))

    def run(self, name: str, predictor: Predictor, targets: list[str]) -> Steps[None]:
        for query, found in self.queries:
            if rows := {target: own for target, own in query.rows.items() if target in targets}:
                for target, estimate in (yield from ask(predictor, replace(query, rows=rows))).items():
                    found[target][name] = estimate

"""Scores, times, interval coverage and calibration on the real tables of tables.toml."""

import argparse
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import ttita_sql
from ttita_sql.database.calls import call
from ttita_sql.table.metrics import SCORERS
from ttita_sql.table.values import as_numbers, is_number, plain, to_mask

from .tasks import Task, read_tasks, show, timed


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Over ten bins of equal width."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(bins))


def score_fills(task: Task, truth: pa.Table, gappy: pa.Table, filled: pa.Table) -> dict[str, float]:
    """Each figure is the mean over the targets that it applies to."""
    found = defaultdict(list)
    for name in task.targets:
        rows = np.flatnonzero(to_mask(plain(gappy[name]).is_null()) & to_mask(plain(truth[name]).is_valid()))
        true, fills = plain(truth[name]).take(rows), plain(filled[name]).take(rows)
        details = {
            part: as_numbers(plain(filled[f"{name}_{part}"]))[rows]
            for part in ("confidence", "low", "high")
            if f"{name}_{part}" in filled.column_names
        }
        head = "text" if task.writes_text else "number" if is_number(true.type) else "category"
        scores = SCORERS[head](fills, true)
        metric, score = next(iter(scores.items()))
        if head == "number" and task.job == "mixed":
            found["nrmse"].append(score.value / np.nanstd(as_numbers(plain(truth[name])), ddof=1))
        else:
            found[metric].append(score.value)
        if head == "text":
            found["distinct"].append(scores["distinct"].value)
        if details and head == "text":
            found["top_fifth_ratio"].append(
                score.cells[np.argsort(-details["confidence"])[: len(rows) // 5]].mean() / score.value
            )
        elif details and head == "category":
            found["calibration_error"].append(calibration_error(details["confidence"], score.cells))
        elif details:
            found["coverage"].append(
                np.mean((details["low"] <= as_numbers(true)) & (as_numbers(true) <= details["high"]))
            )
    return {metric: float(np.mean(values)) for metric, values in found.items()}


def run(task: Task, folder: Path, training: dict[str, Any], efforts: list[str]) -> None:
    with ttita_sql.connect() as con:
        task.load(con, folder)
        _, seconds = timed(lambda: task.train(con, **training))
        truth, gappy = (con.table(name).to_arrow_table() for name in ("truth", "gappy"))
        for effort in efforts if task.writes_text else efforts[:1]:
            options = {"model": task.name, "effort": effort, "details": training["preset"] == "auto"}
            options["rounded"] = False  # as the peers' fills are not
            filled, taken = timed(con.sql(f"FROM {call('ttita_impute', 'gappy', options)}").to_arrow_table)
            rate = round(sum(gappy[name].null_count for name in task.targets) / taken)
            show(
                f"{task.name} {effort}",
                **score_fills(task, truth, gappy, filled),
                train_s=round(seconds),
                fills_per_s=rate,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the Parquet files")
    parser.add_argument("names", nargs="*", help="tasks or jobs; all by default")
    parser.add_argument("--effort", default="normal", help="of training")
    parser.add_argument("--fill-effort", nargs="+", default=["normal", "fast"])
    parser.add_argument("--preset", default="auto")
    arguments = parser.parse_args()
    for task in read_tasks().values():
        if not arguments.names or {task.name, task.job} & set(arguments.names):
            run(task, arguments.folder, {"effort": arguments.effort, "preset": arguments.preset}, arguments.fill_effort)


if __name__ == "__main__":
    main()

"""Real tables with known cells hidden, and the small tools that the benchmarks share."""

import json
import time
import tomllib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from ttita_sql.database.calls import call
from ttita_sql.database.names import literal, quote

HIDDEN_PERCENT = {"text": 10, "small": 30, "mixed": 20, "panel": 12}


@dataclass
class Task:
    name: str
    job: str
    file: str | None = None
    targets: list[str] = field(default_factory=list)
    inputs: list[str] | None = None
    hide: str | None = None
    rows: int | None = None  # a sample of those in which the first target is known
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def writes_text(self) -> bool:
        return self.job in ("text", "small")

    def load(self, con: duckdb.DuckDBPyConnection, folder: Path) -> None:
        """Creates `truth`, and `gappy` with some cells hidden, in the same row order."""
        source = con.read_parquet(str(folder / f"{self.file or self.name}.parquet"))
        if self.rows:
            known = source.filter(f"{quote(self.targets[0])} IS NOT NULL")
            source = known.order("md5_number_lower(row_id::VARCHAR)").limit(self.rows)
        source = source.order("row_id")
        types = {name: str(kind) for name, kind in zip(source.columns, source.types, strict=True) if name != "row_id"}
        self.targets = self.targets or list(types)
        true, gappy = [], []
        for name in types if self.inputs is None else self.inputs + self.targets:
            # Fills of a DOUBLE are not rounded, and nor are the peers'.
            value = quote(name) + "::DOUBLE" * (name in self.targets and "INT" in types[name])
            hidden = (
                self.hide or f"md5_number_lower(row_id || {literal(':' + name)}) % 100 < {HIDDEN_PERCENT[self.job]}"
            )
            true.append(f"{value} AS {quote(name)}")
            gappy.append(f"if({hidden}, NULL, {value}) AS {quote(name)}" if name in self.targets else true[-1])
        source.select(", ".join(true)).create("truth")
        source.select(", ".join(gappy)).create("gappy")

    def train(self, con: duckdb.DuckDBPyConnection, source: str = "gappy", **options: Any) -> None:
        con.execute(
            f"CALL {call('ttita_train', source, {'target': self.targets, 'model': self.name} | self.options | options)}"
        ).fetchall()


def read_tasks() -> dict[str, Task]:
    entries = tomllib.loads(Path(__file__).with_name("tables.toml").read_text())
    return {name: Task(name, **entry) for name, entry in entries.items()}


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def show(name: str, **figures: object) -> None:
    print(
        f"{name:28}",
        *(f"{key} {value:.5g} " if isinstance(value, float) else f"{key} {value} " for key, value in figures.items()),
        flush=True,
    )


def saved(folder: Path, name: str, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result of an earlier run if there is one, so that a long benchmark can resume."""
    path = folder / f"{name}.json"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(work(), indent=1, ensure_ascii=False))
        partial.replace(path)
    result: dict[str, Any] = json.loads(path.read_text())
    show(name, **{key: value for key, value in result.items() if isinstance(value, int | float)})
    return result

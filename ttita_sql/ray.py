"""Applies a stored model to a Parquet data set with Ray Data. Needs the extra `ttita-sql[ray]`."""

from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import ray
from ray.data.datasource import Partitioning, PartitionStyle

from . import connect
from .database.calls import call
from .database.sessions import find_session, open_session
from .database.transfer import ModelCopy
from .files import atomic_output
from .imputer.reading import bind
from .table.hashing import hash_rows
from .table.values import plain

BUCKET = "__ttita_bucket"
ROWS_PER_BATCH = 65_536


class Worker:
    """Runs the query of a local run on each batch, and loads the model once."""

    def __init__(self, model: ModelCopy, query: str) -> None:
        self.connection, self.query = connect(config={"threads": 1}), query
        model.install(self.connection)
        # Lookups from a batch's own rows would make a fill depend on which rows happen to share its batch.
        find_session(open_session(self.connection)).has_whole_source = False

    def __call__(self, batch: pa.Table) -> pa.Table:
        self.connection.register("batch", batch.select([name for name in batch.column_names if name != BUCKET]))
        return self.connection.sql(self.query).to_arrow_table()


def add_bucket(batch: pa.Table, columns: list[str], buckets: int) -> pa.Table:
    keys = hash_rows((plain(bind(batch, name)) for name in columns), len(batch))
    return batch.append_column(BUCKET, pa.array(keys % buckets).cast(pa.int32()))


def impute_dataset(
    dataset: ray.data.Dataset,
    connection: duckdb.DuckDBPyConnection,
    model: str,
    workers: int | None = None,
    **options: Any,
) -> ray.data.Dataset:
    """The rows of `dataset` with their gaps filled, in no particular order. `options` are those of `ttita_impute`."""
    stored = ModelCopy.read(connection, model, options)
    query = "FROM " + call("ttita_impute", "batch", {"model": stored.name, **options})
    resources = ray.cluster_resources()
    on_gpu = resources.get("GPU", 0) > 0 and options.get("device") != "cpu"
    # Some cores stay free for reading and writing.
    workers = workers or max(1, int(resources["GPU"] if on_gpu else resources["CPU"] * 0.75))
    placement: dict[str, Any] = {
        "fn_constructor_args": (stored, query),
        "batch_format": "pyarrow",
        "compute": ray.data.ActorPoolStrategy(size=workers),
        "num_cpus": min(1, max(0.1, resources["CPU"] - 1) / workers),
        "num_gpus": int(on_gpu),
    }
    # A series must reach one worker whole. So must identical rows, which draws tell apart by counting.
    if stored.series:
        together = [stored.series.entity] if stored.series.entity else []
    elif options.get("draws"):
        together = stored.columns
    else:
        return dataset.map_batches(Worker, batch_size=ROWS_PER_BATCH, **placement)
    buckets = max(workers, dataset.count() // ROWS_PER_BATCH)
    bucketed = dataset.map_batches(
        partial(add_bucket, columns=together, buckets=buckets), batch_format="pyarrow", batch_size=None
    )
    return bucketed.groupby(BUCKET, num_partitions=workers).map_groups(Worker, **placement)


def impute_parquet(
    source: str,
    output: str,
    connection: duckdb.DuckDBPyConnection,
    model: str,
    workers: int | None = None,
    **options: Any,
) -> None:
    """Writes the filled rows of a Parquet file or folder to the new folder `output`, which all nodes must reach."""
    # Only the folders below the source name columns, as in g=1/. One above it must not overwrite a column.
    partitioning = None if Path(source).is_file() else Partitioning(PartitionStyle.HIVE, base_dir=source)
    filled = impute_dataset(
        ray.data.read_parquet(source, partitioning=partitioning), connection, model, workers, **options
    )
    if "://" in output:  # an object store cannot rename a folder
        filled.write_parquet(output, mode=ray.data.SaveMode.ERROR)
        return
    with atomic_output(Path(output), [Path(source)], folder=True) as unfinished:
        filled.write_parquet(str(unfinished))

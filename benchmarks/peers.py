"""The product's speed beside its peers', in one run: T5-small under CTranslate2, LightGBM and miceforest."""

import argparse
import statistics
import tempfile
from pathlib import Path

import duckdb
import pyarrow as pa

import ttita_sql
from ttita_sql.database.names import quote

from .quality import score_fills
from .tasks import Task, read_tasks, show, timed

T5 = "google-t5/t5-small"
T5_ROWS = 640


def time_sql(con: duckdb.DuckDBPyConnection, name: str, sql: str, fills: int) -> None:
    seconds = timed(con.sql(sql).to_arrow_table)[1]
    show(name, fills_per_s=round(fills / seconds), seconds=round(seconds, 2))


def time_product(con: duckdb.DuckDBPyConnection, task: Task, efforts: list[str], copies: int) -> None:
    """Every row lacks the first target. Then 1% do, in both forms."""
    target, model = task.targets[0], f"'{task.name}'"
    cell = quote(target)
    changes = [f"if(false, {cell}, NULL) AS {cell}"]
    if task.job == "text":  # so that no copy repeats another's inputs
        text = quote(task.inputs[-1])
        changes.append(f"if(copy = 0, {text}, copy || ' ' || {text}) AS {text}")
    con.execute(f"""CREATE TABLE blank AS SELECT * EXCLUDE (copy) REPLACE ({", ".join(changes)})
                    FROM range({copies}) AS copies(copy), truth;
                    CREATE TABLE sparse AS SELECT * EXCLUDE (copy) REPLACE (if(hash(truth.rowid, copy) % 100 = 0, NULL, {cell}) AS {cell})
                    FROM range(10) AS copies(copy), truth WHERE {cell} IS NOT NULL""")
    blank, sparse = (
        con.execute(f"SELECT count(*) - count({cell}) FROM {name}").fetchall()[0][0] for name in ("blank", "sparse")
    )
    for effort in efforts:
        table = f"SELECT {cell} FROM ttita_impute('{{}}', '{target}', model := {model}, effort := '{effort}')"
        scalar = f"SELECT ttita_impute({model}, '{target}', r, effort := '{effort}') FROM {{}} r"
        one_row = scalar.format("(FROM blank LIMIT 1 OFFSET {})")
        times = [timed(con.sql(one_row.format(row)).fetchall)[1] for row in range(21)]
        show(f"{task.name} {effort} one row", milliseconds=round(1000 * statistics.median(times), 1))
        time_sql(con, f"{task.name} {effort}", table.format("blank"), blank)
        time_sql(con, f"{task.name} {effort} 1% table", table.format("sparse"), sparse)
        time_sql(con, f"{task.name} {effort} 1% scalar", scalar.format("sparse"), sparse)


def time_t5(con: duckdb.DuckDBPyConnection, task: Task) -> None:
    """Speed only, so the weights are not fine-tuned: batches of 32, inputs cut at 128 tokens, 6 new tokens."""
    import ctranslate2
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(T5)
    rows = con.table("truth").limit(T5_ROWS).to_arrow_table().to_pylist()
    prompts = [" | ".join(f"{name}: {row[name]}" for name in task.inputs) for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(T5).convert(folder, quantization="int8", force=True)
        translator = ctranslate2.Translator(folder, compute_type="int8")

        def translate() -> None:
            tokens = [
                tokenizer.convert_ids_to_tokens(ids)
                for ids in tokenizer(prompts, truncation=True, max_length=128).input_ids
            ]
            translator.translate_batch(
                tokens, max_batch_size=32, beam_size=1, min_decoding_length=6, max_decoding_length=6
            )

        show(f"{task.name} t5 ctranslate2", fills_per_s=round(len(rows) / timed(translate)[1]))


def time_trees(con: duckdb.DuckDBPyConnection, task: Task) -> None:
    import lightgbm
    import miceforest

    truth, gappy = (con.table(name).to_arrow_table() for name in ("truth", "gappy"))
    frame = gappy.to_pandas(strings_to_categorical=True)
    cells, blank = (
        int(frame.isna().sum().sum()),
        truth.to_pandas(strings_to_categorical=True).assign(**{task.targets[0]: float("nan")}),
    )

    def fit(name: str) -> lightgbm.LGBMModel:
        known, kind = (
            frame[frame[name].notna()],
            lightgbm.LGBMClassifier if frame[name].dtype == "category" else lightgbm.LGBMRegressor,
        )
        return kind(verbose=-1).fit(known.drop(columns=name), known[name])

    def predict(name: str) -> object:
        filled = frame[name].copy()
        filled[frame[name].isna()] = models[name].predict(frame[frame[name].isna()].drop(columns=name))
        return filled

    models, training = timed(lambda: {name: fit(name) for name in task.targets})
    columns, filling = timed(lambda: {name: predict(name) for name in task.targets})
    single = timed(lambda: models[task.targets[0]].predict(blank.drop(columns=task.targets[0])))[1]
    scores = score_fills(task, truth, gappy, pa.table(columns))
    show(
        f"{task.name} lightgbm",
        **scores,
        train_s=round(training, 1),
        fills_per_s=round(cells / filling),
        one_column_per_s=round(len(blank) / single),
    )
    kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
    training = timed(lambda: kernel.mice(2))[1]
    scores = score_fills(task, truth, gappy, pa.Table.from_pandas(kernel.complete_data()))
    show(f"{task.name} miceforest", **scores, train_and_fill_s=round(training, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["cars", "california"])
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--copies", type=int, default=1, help="of the table, to keep a GPU busy")
    arguments = parser.parse_args()
    for task in (read_tasks()[name] for name in arguments.names):
        with ttita_sql.connect() as con:
            task.load(con, arguments.folder)
            show(f"{task.name} train", seconds=round(timed(lambda task=task: task.train(con))[1], 1))
            time_product(con, task, ["normal", "fast"] if task.job == "text" else ["normal"], arguments.copies)
            cells = sum(con.table("gappy").to_arrow_table()[name].null_count for name in task.targets)
            time_sql(con, f"{task.name} all gaps", f"FROM ttita_impute('gappy', model := '{task.name}')", cells)
            if not arguments.no_peers:
                (time_t5 if task.job == "text" else time_trees)(con, task)


if __name__ == "__main__":
    main()

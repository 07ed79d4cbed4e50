"""The experiments of "Table Transformers for Imputing Textual Attributes" (Wei et al. 2024), on a table of yours.

Each result is saved in --out as it finishes, so a run can resume. The tables go to tables.md, beside the plots.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import matplotlib.pyplot as plt
import numpy as np
import pyarrow as pa
from nltk.translate.meteor_score import single_meteor_score
from torch import nn

from ttita_sql.database.names import literal, quote
from ttita_sql.evaluation.baselines import MAX_DONORS, nearest_texts
from ttita_sql.table.metrics import mean_score, text_scores
from ttita_sql.table.values import most_common, plain
from ttita_sql.table.words import words

from .comparison_networks import recurrent, without_context
from .experiments import Outcome, markdown, train_and_fill
from .tasks import saved, timed

# The paper's Figure 4, with its chosen size in the middle or second.
SIZES = {
    "number_size": [50, 75, 100, 125, 150],
    "category_size": [5, 10, 15, 20, 25],
    "text_size": [32, 64, 128, 256, 512],
}
CHOSEN = {"number_size": 100, "category_size": 10, "text_size": 128}
METRICS = ("meteor", "rouge1", "bleu1")
PROMPTED_ROWS = 300


class NoSynonyms:
    """Stands in for WordNet, which nltk would have to download: METEOR then matches words and stems only."""

    def synsets(self, word: str) -> list[Any]:
        return []


class Study:
    """One target of one table, with a tenth of the rows set aside for testing."""

    def __init__(self, arguments: argparse.Namespace, target: str, inputs: list[str], rows: int | None) -> None:
        self.arguments, self.target, self.inputs = arguments, target, inputs
        columns = ", ".join(map(quote, [*inputs, target, *arguments.also]))
        table = duckdb.sql(f"""SELECT {columns} FROM {literal(arguments.table)} AS t WHERE trim({quote(target)}) != ''
                               ORDER BY md5(t::VARCHAR)""").to_arrow_table()
        test, self.training = table[: min(len(table) // 10, arguments.test_rows)], table[len(table) // 10 :][:rows]
        self.truth = plain(test[target])
        self.test = test.set_column(test.column_names.index(target), target, pa.nulls(len(test), pa.string()))
        self.kinds = dict(pair.split("=") for pair in arguments.kind) | {target: "text"}

    def network(
        self,
        also: tuple[str, ...] = (),
        without: str = "",
        preset: str = "paper",
        sizes: dict[str, int] | None = None,
        **more: Any,
    ) -> Outcome:
        features = [name for name in self.inputs if name != without]
        kinds = {name: kind for name, kind in self.kinds.items() if name in self.training.column_names}
        options = json.loads(self.arguments.options) | (sizes or {})
        return train_and_fill(
            self.training,
            self.test,
            target=[self.target, *also],
            features=features,
            kinds=kinds,
            preset=preset,
            options=options,
            **more,
        )

    def baseline(self, method: str) -> Outcome:
        both = pa.concat_tables([self.test, self.training])
        texts, tested = plain(both[self.target]), len(self.test)

        def fills() -> pa.Array:
            if method == "mode":
                return pa.repeat(most_common(texts)[0][0], tested)
            donors = np.arange(tested, len(both))[:MAX_DONORS]
            return nearest_texts([plain(both[name]) for name in self.inputs], texts, np.arange(tested), donors)

        values, seconds = timed(fills)
        return Outcome(values, {"rows_per_s": tested / seconds})

    def prompted(self) -> Outcome:
        from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

        name, subject = self.arguments.language_model, self.arguments.subject
        tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModelForSeq2SeqLM.from_pretrained(name)
        target, prompts = self.target.replace("_", " "), []
        for row in self.test[:PROMPTED_ROWS].to_pylist():
            *values, last = (f"a {column.replace('_', ' ')} of {str(row[column])[:600]}" for column in self.inputs)
            listed = ", ".join([*values, f"and {last}" if values else last])
            prompts.append(
                f"Give me the {target} for a {subject} with the following values: A{listed[1:]}. Please output the {target} and nothing else."
            )

        def answers() -> Iterator[str]:
            for start in range(0, len(prompts), 32):
                batch = tokenizer(prompts[start : start + 32], return_tensors="pt", padding=True)
                limit = 2 * int(np.mean([len(words(text)) for text in self.truth.to_pylist()])) + 8
                yield from tokenizer.batch_decode(
                    model.generate(**batch, max_new_tokens=min(limit, 128)), skip_special_tokens=True
                )

        texts, seconds = timed(lambda: list(answers()))
        return Outcome(pa.array(texts), {"rows_per_s": len(texts) / seconds, "parameters": model.num_parameters()})

    def methods(self) -> dict[str, Callable[[], Outcome]]:
        methods = {
            "mode": partial(self.baseline, "mode"),
            "nearest": partial(self.baseline, "nearest"),
            "lstm": partial(self.network, build=recurrent(nn.LSTM)),
            "gru": partial(self.network, build=recurrent(nn.GRU)),
            "no_context": partial(self.network, build=without_context),
            "prompted": self.prompted,
            "ttita": self.network,
            "ttita_multi_task": partial(self.network, also=tuple(self.arguments.also)),
            "default": partial(self.network, preset="auto"),
        }
        return {name: run for name, run in methods.items() if name not in self.arguments.skip}

    def result(self, name: str, run: Callable[[], Outcome]) -> dict[str, Any]:
        def score() -> dict[str, Any]:
            fills, facts = run()
            truth, texts = self.truth[: len(fills)], fills.fill_null("").to_pylist()
            meteors = [
                single_meteor_score(words(a), words(b), wordnet=NoSynonyms())
                for a, b in zip(truth.to_pylist(), texts, strict=True)
            ]
            scores = text_scores(fills, truth) | {"meteor": mean_score(np.array(meteors))}
            figures = {
                key + suffix: getattr(scores[key], part)
                for key in METRICS
                for suffix, part in (("", "value"), ("_error", "std_error"))
            }
            return figures | facts | {"distinct": scores["distinct"].value, "examples": texts[:4]}

        return saved(self.arguments.out, f"{self.target}-{name}", score)

    def table(self, title: str, results: dict[str, dict[str, Any]]) -> str:
        rows = [
            [name, *(f"{r[key]:.3f} ± {r[key + '_error']:.3f}" for key in METRICS), f"{r['distinct']:.2f}"]
            for name, r in results.items()
        ]
        heading = f"## {title}: {self.target}, {len(self.training):,} training and {len(self.test):,} test rows\n\n"
        return heading + markdown(["Method", "METEOR", "ROUGE-1", "BLEU-1", "Distinct"], rows)


def plot_speed(results: dict[str, dict[str, Any]], path: Path) -> None:
    figure, axes = plt.subplots(figsize=(6.4, 3.6), layout="constrained")
    for name, result in results.items():
        if "parameters" in result:
            axes.scatter(result["parameters"], result["rows_per_s"], label=f"{name} ({result['rouge1']:.3f})")
    axes.set(xscale="log", yscale="log", xlabel="Parameters", ylabel="Rows filled per second")
    figure.legend(loc="outside right upper", title="Method (ROUGE-1)", frameon=False)
    figure.savefig(path, dpi=110)


def plot_sizes(results: dict[str, dict[int, dict[str, Any]]], path: Path) -> None:
    figure, panels = plt.subplots(1, 3, figsize=(8, 2.6), sharey=True, layout="constrained")
    for axes, (option, by_size) in zip(panels, results.items(), strict=True):
        axes.errorbar(
            list(map(str, by_size)),
            *([result[key] for result in by_size.values()] for key in ("rouge1", "rouge1_error")),
            fmt="o-",
        )
        axes.set_xlabel(option)
    panels[0].set_ylabel("ROUGE-1")
    figure.savefig(path, dpi=110)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="a Parquet, CSV or JSON file")
    parser.add_argument("--short", required=True, help="the short text target, such as a title")
    parser.add_argument("--long", required=True, help="the long one; each is an input for the other")
    parser.add_argument("--inputs", nargs="+", required=True, help="the other input columns")
    parser.add_argument("--also", nargs="+", required=True, help="the extra targets of multi-task training")
    parser.add_argument("--kind", nargs="*", default=[], metavar="COLUMN=KIND")
    parser.add_argument("--subject", default="review", help="what the prompt calls a row")
    parser.add_argument("--language-model", default="google/flan-t5-small")
    parser.add_argument("--rows", type=int, help="train on a subsample")
    parser.add_argument("--long-rows", type=int, help="the same for the long target")
    parser.add_argument("--test-rows", type=int, default=2_000)
    parser.add_argument("--parts", nargs="+", default=["short", "long", "columns", "sizes"])
    parser.add_argument("--skip", nargs="*", default=[], help="methods to leave out")
    parser.add_argument("--options", default="{}", help="JSON of hyperparameters for every network")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args(argv)

    short, sections = Study(arguments, arguments.short, [*arguments.inputs, arguments.long], arguments.rows), []
    if "short" in arguments.parts:
        results = {name: short.result(name, run) for name, run in short.methods().items()}
        examples = [[name, *result["examples"]] for name, result in results.items()]
        sections += [short.table("Table 2", results), markdown(["True text", *short.truth[:4].to_pylist()], examples)]
        plot_speed(results, arguments.out / "speed.png")
    if "columns" in arguments.parts:
        results = {
            f"without {name}": short.result(f"without-{name}", partial(short.network, without=name))
            for name in short.inputs
        }
        sections.append(short.table("Table 4", results))
    if "sizes" in arguments.parts:
        swept = {
            option: {
                n: short.result(
                    "ttita" if n == CHOSEN[option] else f"{option}-{n}", partial(short.network, sizes={option: n})
                )
                for n in sizes
            }
            for option, sizes in SIZES.items()
        }
        plot_sizes(swept, arguments.out / "sizes.png")
    if "long" in arguments.parts:
        long = Study(
            arguments, arguments.long, [*arguments.inputs, arguments.short], arguments.long_rows or arguments.rows
        )
        sections.append(long.table("Table 3", {name: long.result(name, run) for name, run in long.methods().items()}))
    (arguments.out / "tables.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main()

"""For each old format, a pure function that gives the same model in the next one.

They work on plain JSON and arrays, and spell out every field, so that no later change of a class alters them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

Json = dict[str, Any]
Arrays = dict[str, np.ndarray]


def arrow_bytes(array: pa.Array) -> np.ndarray:
    """An Arrow array in Arrow's own stream format, which is how it lies among the tensors."""
    batch, sink = pa.record_batch([array], ["values"]), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return np.frombuffer(sink.getvalue(), np.uint8)


def upgrade_format_1(spec: Json, tensors: Arrays) -> tuple[Json, Arrays]:
    """Format 1 was a network alone, with a flag for each target that had fallen back to its mean or mode."""
    arrays, layout = dict(tensors), spec["layout"]

    def keep(array: np.ndarray) -> str:
        name = f"upgraded/{len(arrays)}"
        arrays[name] = array
        return name

    columns = {old["name"]: _column(old, keep) for old in layout["columns"]}
    targets = [old for old in layout["columns"] if old["target"]]
    calibrations, panel = spec["calibrations"], layout["panel"]
    if panel and panel["entity"] not in columns:
        columns[panel["entity"]] = {"name": panel["entity"], "kind": "key"}
    constant = {"folds": [{old["name"]: _constant(old, calibrations[old["name"]], keep) for old in targets}]}
    transformer = _transformer(spec, tensors, columns, keep)
    scored = transformer | {"weights": _group(tensors, "scored") or transformer["weights"]}
    model = {
        "columns": columns,
        "targets": {
            old["name"]: _target(old, calibrations[old["name"]], spec["inapplicable"].get(old["name"], {}))
            for old in targets
        },
        "predictors": {"constant": constant, "transformer": transformer},
        "scored_predictors": {"constant": constant, "transformer": scored},
        "held_out": 150,
        "series": panel and {"entity": panel["entity"], "period": panel["period"], "declared": True},
        "has_distributions": spec["architecture"]["distributions"],
        "joint": spec["joint"],
    }
    return model, arrays


Keep = Callable[[np.ndarray], str]


def _group(tensors: Arrays, group: str) -> dict[str, str]:
    return {name.removeprefix(f"{group}/"): name for name in tensors if name.startswith(f"{group}/")}


def _column(old: Json, keep: Keep) -> Json:
    column, codec = {key: old[key] for key in ("name", "kind", "missing_values")}, old["codec"]
    if old["kind"] == "text":
        return column | {"privacy": {} if old["target"] else None}
    if old["kind"] == "category":
        spellings = arrow_bytes(pa.array(codec["labels"], pa.large_string()))
        return column | {"labels": {"spellings": keep(spellings), "counts": keep(np.array(codec["counts"], np.int64))}}
    low, high = codec["quantiles"][0][0], codec["quantiles"][-1][-1]
    scale = {"unit": codec["unit"], "mean": codec["mean"], "deviation": codec["spread"], "low": low, "high": high}
    return column | {"grid": {}, "scale": scale}


def _constant(old: Json, calibration: Json, keep: Keep) -> Json:
    codec = old["codec"]
    if old["kind"] == "text":
        overlap = float(1 / (1 + np.exp(-calibration["confidence"][0][-1]))) if calibration["trivial"] else 0.0
        return {"type": "text", "text": codec["commonest"] or None, "expected_overlap": overlap}
    if old["kind"] == "category":
        return {"type": "label", "counts": keep(np.array(codec["counts"], np.float64))}
    ends = np.array([codec["quantiles"][0][0], codec["quantiles"][-1][-1]])
    mean = float(np.clip(codec["mean"], *ends) * codec["unit"])
    return {"type": "number", "mean": mean, "edges": keep(ends * codec["unit"]), "count": 1}


def _target(old: Json, calibration: Json, inapplicable: Json) -> Json:
    blend = {"weights": {"constant" if calibration["trivial"] else "transformer": 1.0}, "spread": "transformer"}
    target = {"blend": blend, "inapplicable": inapplicable}
    if old["kind"] == "text":
        return target
    fitted = {"confidence": calibration["confidence"][0], "margin": 1e-4}
    if old["kind"] != "category":
        near = 0.25 * old["codec"]["spread"] * old["codec"]["unit"]
        tolerance = {"relative": 0.0, "absolute": near, "least": near, "most": near}
        fitted |= {"tolerance": tolerance, "interval_knots": [0.0], "interval_levels": [calibration["interval_level"]]}
    return target | {"calibration": fitted}


def _transformer(spec: Json, tensors: Arrays, columns: Json, keep: Keep) -> Json:
    layout, calibrations = spec["layout"], spec["calibrations"]
    posteriors = {}
    for index, name in _group(tensors, "posterior").items():
        old, stacked = layout["columns"][int(index)], tensors[name]
        counts = np.array(old["codec"].get("counts", [1]))
        eigenvalues, eigenvectors, means = np.split(stacked, [1, 1 + stacked.shape[1]])
        parts = {
            "eigenvalues": eigenvalues[0],
            "eigenvectors": eigenvectors,
            "means": means,
            "information": counts / counts.sum(),
        }
        posteriors[old["name"]] = {key: keep(array) for key, array in parts.items()}
    texts = [old["name"] for old in layout["columns"] if old["target"] and old["kind"] == "text"]
    worded = [old["name"] for old in layout["columns"] if old["read_tokens"] and not old["target"]]
    return {
        "layout": {
            "columns": [_encoded_column(old, columns[old["name"]], worded, keep) for old in layout["columns"]],
            "tokenizer": layout["tokenizer"] and layout["tokenizer"] | {"type": layout["tokenizer_name"]},
            "panel": layout["panel"],
        },
        "architecture": spec["architecture"],
        "joint": spec["joint"],
        "weights": _group(tensors, "network"),
        "sharpness": {name: each["sharpness"] for name, each in calibrations.items() if name not in texts},
        "text_confidence": {name: calibrations[name]["confidence"] for name in texts},
        "posteriors": posteriors,
    }


def _encoded_column(old: Json, column: Json, worded: list[str], keep: Keep) -> Json:
    if old["kind"] == "text":
        codec = {"type": "text"} | {key: value for key, value in old["codec"].items() if key != "commonest"}
    elif old["kind"] == "category":
        codec = {"type": "category", "labels": column["labels"], "embedded": old["codec"]["embedded"]}
    else:
        codec = {"type": "number"} | old["codec"]
    if lookalikes := old["lookalikes"]:
        view = {"columns": worded} | {key: keep(np.array(lookalikes[key], np.int32)) for key in ("terms", "starts")}
        lookalikes = {"templates": lookalikes["texts"], "similarity": {"word_views": [view], "number_views": []}}
    encoded = {key: old[key] for key in ("name", "kind", "target", "read_tokens")}
    return encoded | {"codec": codec, "lookalikes": lookalikes}


UPGRADES = {1: upgrade_format_1}

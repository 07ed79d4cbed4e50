"""Writes a model as JSON and safetensors, and reads it back. Neither format can hold code."""

import json
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import safetensors.numpy

from ..predictors import predictor_class
from .envelope import FORMAT, StoredModel, checksum, require_intact
from .schema import Model
from .upgrades import UPGRADES, Arrays, arrow_bytes


def store_model(model: Model) -> StoredModel:
    arrays: Arrays = {}
    names: dict[int, str] = {}  # by identity, so that an array that two records share is stored once

    def name_array(array: np.ndarray | pa.Array) -> str:
        if id(array) not in names:
            name = names[id(array)] = str(len(arrays))
            arrays[name] = np.ascontiguousarray(array) if isinstance(array, np.ndarray) else arrow_bytes(array)
        return names[id(array)]

    def encode(value: Any) -> Any:
        return value.item() if isinstance(value, np.generic) else name_array(value)

    spec = json.dumps(msgspec.to_builtins(model, enc_hook=encode))
    weights = safetensors.numpy.save(arrays)
    return StoredModel(FORMAT, spec, weights, checksum(spec, weights))


def load_model(stored: StoredModel, name: str) -> Model:
    require_intact(stored, name)
    spec, arrays = json.loads(stored.spec), safetensors.numpy.load(stored.weights)
    for older in range(stored.format, FORMAT):
        spec, arrays = UPGRADES[older](spec, arrays)
    decode = _array_decoder(arrays)
    model = msgspec.convert(spec, Model, dec_hook=decode)
    for predictors in (model.predictors, model.scored_predictors):
        for each, state in predictors.items():
            predictors[each] = msgspec.convert(state, predictor_class(each), dec_hook=decode)
    return model


def _array_decoder(arrays: Arrays) -> Callable[[type, str], Any]:
    def decode(wanted: type, name: str) -> np.ndarray | pa.Array:
        if wanted is np.ndarray:
            return arrays[name]
        return pa.ipc.open_stream(pa.py_buffer(arrays[name])).read_next_batch().column(0)

    return decode

"""A trained model."""

import json
import threading
from dataclasses import asdict, dataclass, field, replace
from typing import Self

import numpy as np
import safetensors.torch
import torch

from ..predictors.transformer.layout import Layout
from ..predictors.transformer.network.model import Network
from ..predictors.transformer.network.shapes import Architecture
from ..store.envelope import FORMAT, StoredModel, checksum, require_intact

_random_state_lock = threading.Lock()  # first weights come from the process's one generator


@dataclass
class Calibration:
    """What held-out rows showed about one target."""

    trivial: bool = False  # the network did no better than the mean or the mode, which is filled in its place
    # A logistic model of the confidence, its intercept last. Text has a second one, for greedy decoding.
    confidence: list[list[float]] = field(default_factory=list)
    sharpness: float = 1.0  # the power of the predicted probabilities that fitted best
    interval_level: float = 0.9  # the nominal level that covered 90%

    def sharpened(self, probabilities: np.ndarray) -> np.ndarray:
        powers = probabilities**self.sharpness
        return powers / powers.sum(-1, keepdims=True)

    def calibrated(self, signals: np.ndarray, greedy: bool = False) -> np.ndarray:
        """From [rows, signals], of which the first is the log-odds of the network's own confidence."""
        *weights, intercept = self.confidence[greedy]
        return 1 / (1 + np.exp(-(signals @ weights + intercept)))


def log_odds(probability: np.ndarray) -> np.ndarray:
    clipped = probability.astype(np.float64).clip(1e-4, 1 - 1e-4)
    return np.asarray(np.log(clipped / (1 - clipped)))


def build_network(layout: Layout, architecture: Architecture, seed: int = 0) -> Network:
    with _random_state_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        vocabulary = layout.tokenizer.size if layout.tokenizer else 0
        return Network(layout.shapes, architecture, vocabulary, layout.panel is not None).eval()


@dataclass
class Model:
    layout: Layout
    architecture: Architecture
    joint: bool  # targets are inputs for each other
    inapplicable: dict[str, dict[str, list[str]]]
    weights: dict[str, torch.Tensor]
    calibrations: dict[str, Calibration] = field(default_factory=dict)
    posteriors: dict[str, torch.Tensor] = field(default_factory=dict)  # by column index: see `posterior.py`
    # In half precision, the weights from before it learned from the held-out rows, if it did.
    scored_weights: dict[str, torch.Tensor] = field(default_factory=dict)
    networks: dict[torch.device, Network] = field(default_factory=dict)

    def network(self, device: torch.device) -> Network:
        if device not in self.networks:
            network = build_network(self.layout, self.architecture)
            network.load_state_dict(self.weights)
            self.networks[device] = network.to(device).requires_grad_(False)
        return self.networks[device]

    def as_scored(self) -> Self:
        """The model for which the held-out rows are still new."""
        return replace(self, weights=self.scored_weights, networks={}) if self.scored_weights else self

    def store(self) -> StoredModel:
        parts = {
            "layout": self.layout.to_json(),
            "architecture": asdict(self.architecture),
            "joint": self.joint,
            "inapplicable": self.inapplicable,
            "calibrations": {name: asdict(calibration) for name, calibration in self.calibrations.items()},
        }
        groups = {"network": self.weights, "posterior": self.posteriors, "scored": self.scored_weights}
        tensors = {
            f"{group}/{name}": tensor.contiguous() for group, named in groups.items() for name, tensor in named.items()
        }
        spec, weights = json.dumps(parts), safetensors.torch.save(tensors)
        return StoredModel(FORMAT, spec, weights, checksum(spec, weights))

    @classmethod
    def load(cls, stored: StoredModel, name: str) -> Self:
        require_intact(stored, name)
        spec = json.loads(stored.spec)
        groups: dict[str, dict[str, torch.Tensor]] = {"network": {}, "posterior": {}, "scored": {}}
        for key, tensor in safetensors.torch.load(stored.weights).items():
            group, tensor_name = key.split("/")
            groups[group][tensor_name] = tensor
        calibrations = {target: Calibration(**saved) for target, saved in spec["calibrations"].items()}
        layout, architecture = Layout.from_json(spec["layout"]), Architecture(**spec["architecture"])
        return cls(
            layout,
            architecture,
            spec["joint"],
            spec["inapplicable"],
            groups["network"],
            calibrations,
            groups["posterior"],
            groups["scored"],
        )

"""Makes the PyTorch network of a layout, untrained or with stored weights."""

import threading

import numpy as np
import torch

from .layout import Layout
from .network.model import Network
from .network.shapes import Architecture
from .predictor import Transformer

_random_state_lock = threading.Lock()  # first weights come from the process's one generator


def build_network(layout: Layout, architecture: Architecture, seed: int = 0) -> Network:
    with _random_state_lock, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        vocabulary = layout.tokenizer.size if layout.tokenizer else 0
        return Network(layout.shapes, architecture, vocabulary, layout.panel is not None).eval()


def weights_of(network: Network) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def restore_network(transformer: Transformer, device: torch.device) -> Network:
    """A network of its own, which may be trained further."""
    network = build_network(transformer.layout, transformer.architecture)
    network.load_state_dict({name: torch.tensor(array) for name, array in transformer.weights.items()})
    return network.to(device)


def shared_network(transformer: Transformer, device: torch.device) -> Network:
    """The network that all predictions on this device share."""
    if device not in transformer.networks:
        transformer.networks[device] = restore_network(transformer, device).requires_grad_(False)
    return transformer.networks[device]

"""The networks that the two papers compare against. They go through the product's own training loop and decoding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ttita_sql.predictors.transformer.building import build_network
from ttita_sql.predictors.transformer.layout import Layout
from ttita_sql.predictors.transformer.network.decoder import Decoder, Memory
from ttita_sql.predictors.transformer.network.layers import Packing
from ttita_sql.predictors.transformer.network.model import Network
from ttita_sql.predictors.transformer.network.shapes import Architecture, Batch, Encoding, Words

Build = Callable[[Layout, Architecture, int], Network]


class RecurrentDecoder(Decoder):
    """An LSTM or GRU whose state starts as the context vector."""

    def __init__(self, architecture: Architecture, width: int, vocabulary: int, cell: type[nn.LSTM | nn.GRU]) -> None:
        super().__init__(architecture, width, vocabulary)
        self.blocks = nn.ModuleList([cell(width, width, batch_first=True)])
        self.projections = nn.ModuleList()

    def remember(self, encoding: Encoding, words: Words | None, column: int) -> Memory:
        return Memory(encoding.vectors[:, column], [], None)

    def forward(
        self, inputs: Tensor, positions: Tensor, memory: Memory, packing: Packing, cache: Tensor | None = None
    ) -> Tensor:
        cell = self.blocks[0]
        with torch.autocast(inputs.device.type, enabled=False):
            if cache is None:
                state, sequence = memory.condition.expand(2, -1, -1), packing.unpack(inputs)
            elif cache.shape[-2] == 1:
                state, sequence = (
                    packing.pack(memory.condition[:, None].expand(-1, packing.length, -1)).expand(2, -1, -1),
                    inputs[:, None],
                )
            else:  # the cache's keys and values hold the hidden and the cell state
                state, sequence = cache[0, :, :, :, -2].flatten(2), inputs[:, None]
            hidden, extra = state.float().contiguous().split(1)
            output, after = cell(sequence, (hidden, extra) if isinstance(cell, nn.LSTM) else hidden)
        if cache is None:
            return packing.pack(output)
        cache[0, :, :, :, -1] = (torch.cat(after) if isinstance(cell, nn.LSTM) else after).unflatten(
            2, (self.heads, -1)
        )
        return output[:, 0]


def recurrent(cell: type[nn.LSTM | nn.GRU]) -> Build:
    def build(layout: Layout, architecture: Architecture, seed: int = 0) -> Network:
        network = build_network(layout, architecture, seed)
        torch.manual_seed(seed)
        network.decoder = RecurrentDecoder(architecture, network.encoder.width, len(network.embedding), cell)
        return network

    return build


def blinded(change: Callable[[Batch], Batch]) -> Build:
    """The published network, with something taken out of all that it reads."""

    def build(layout: Layout, architecture: Architecture, seed: int = 0) -> Network:
        network = build_network(layout, architecture, seed)
        network.encoder.register_forward_pre_hook(lambda _, given: (change(given[0]), *given[1:]))
        return network

    return build


without_context = blinded(lambda batch: batch._replace(visible=torch.zeros_like(batch.visible)))
without_positions = blinded(lambda batch: batch._replace(waves=batch.waves._replace(steps=0 * batch.waves.steps)))

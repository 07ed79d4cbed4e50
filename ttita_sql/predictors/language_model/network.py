"""One column's copy of a pretrained model, with the same calls for encoder-decoder and decoder-only ones."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

from ..transformer.devices import batch_scale
from .adapters import Projection, linear_layers, merged
from .attention import Seats

PROMPT_BLOCK = 16  # prompts are padded to a multiple of this many tokens
ENCODED_TOKENS = 768  # at a time, so that the states stay in a CPU's cache


class Parts(NamedTuple):
    encoder: nn.Module | None
    decoder: nn.Module
    head: Tensor  # [tokens, width] turns the decoder's states into logits
    head_scale: float
    start: int  # the token that comes before a text's first

    @property
    def stacks(self) -> nn.ModuleDict:
        encoder = {} if self.encoder is None else {"encoder": self.encoder}
        return nn.ModuleDict({**encoder, "decoder": self.decoder})


@dataclass
class Context:
    """What the model has read of a batch's prompts, and of each branch's text so far."""

    mask: Tensor  # [rows, prompt tokens] false for padding
    encoded: Tensor | None  # [rows, prompt tokens, width] None without an encoder
    cache: Any
    branches_per_row: int
    written: int = 0


def padded_length(prompt: Sequence[int]) -> int:
    return len(prompt) + -len(prompt) % PROMPT_BLOCK


class Network:
    """Shares the pretrained model's embeddings, and has linear layers of its own."""

    def __init__(
        self,
        parts: Parts,
        device: torch.device,
        precision: torch.dtype,
        adapters: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.parts, self.device, self.precision, stacks = parts, device, precision, parts.stacks
        self.projections: dict[str, Projection] = {}
        replacements: dict[int, Any] = {}  # by the identity of the original, as `deepcopy` takes them
        for name, weight, bias in linear_layers(stacks):
            weight = merged(weight, adapters[name]) if adapters and name in adapters else weight
            projection = Projection(weight.to(device), None if bias is None else bias.to(device), precision)
            self.projections[name] = replacements[id(stacks.get_submodule(name))] = projection
        for module in stacks.modules():
            if isinstance(module, NewGELUActivation):  # the same function in one operation instead of eight
                replacements[id(module)] = nn.GELU("tanh")
            if id(module) not in replacements:
                for tensor in module.parameters(recurse=False):
                    replacements.setdefault(id(tensor), nn.Parameter(tensor.to(device), requires_grad=False))
        self.stacks = copy.deepcopy(stacks, replacements).to(device)

    def tensor(self, values: Any) -> Tensor:
        return torch.tensor(values).to(self.device)

    def head(self, tokens: Sequence[int] | np.ndarray) -> Tensor:
        """[tokens, width]. A column needs few of the model's tokens, and the others would cost as much as the decoder."""
        return (self.parts.head[torch.tensor(tokens)] * self.parts.head_scale).to(self.device)

    @torch.no_grad()
    def encode(self, prompts: Sequence[list[int]]) -> list[Tensor]:
        """The encoder's states [tokens, width] of each prompt."""
        encoded = self._encode(*self._padded(prompts))
        return [states[: len(prompt)] for states, prompt in zip(encoded, prompts, strict=True)]

    def read_texts(
        self, prompts: Sequence[list[int]], texts: Sequence[list[int]], encoded: list[Tensor] | None
    ) -> Tensor:
        """The states [texts' tokens, width] from which each token of the texts is to be predicted."""
        before, decoder = [[self.parts.start, *text[:-1]] for text in texts], self.stacks["decoder"]
        if encoded is None:
            # Padding comes last, where no token looks.
            tokens, is_real = self._padded([prompt + text for prompt, text in zip(prompts, before, strict=True)])
            is_prompt = self._padded(prompts, tokens.shape[1])[1]
            return decoder(input_ids=tokens, use_cache=False).last_hidden_state[is_real & ~is_prompt]
        tokens, is_real = self._padded(before)
        states, mask = nn.utils.rnn.pad_sequence(encoded, batch_first=True), self._padded(prompts)[1]
        decoded = decoder(input_ids=tokens, encoder_hidden_states=states, encoder_attention_mask=mask, use_cache=False)
        return decoded.last_hidden_state[is_real]

    def begin(self, prompts: Sequence[list[int]], branches_per_row: int) -> tuple[Context, Tensor]:
        """Reads prompts of one padded length. Also returns the states [rows, width] for the texts' first tokens."""
        tokens, mask = self._padded(prompts, padded_length(prompts[0]))
        if self.parts.encoder is None:
            encoded, cache = None, self.stacks["decoder"](input_ids=tokens, use_cache=True).cache
        else:
            rows_at_once = max(1, ENCODED_TOKENS * batch_scale(self.device) // tokens.shape[1])
            groups = zip(tokens.split(rows_at_once), mask.split(rows_at_once), strict=True)
            encoded, cache = torch.cat([self._encode(*group) for group in groups]), None
        context, rows = Context(mask, encoded, cache, branches_per_row), list(range(len(prompts)))
        seats = [row * branches_per_row for row in rows]
        return context, self.extend(context, rows, [self.parts.start] * len(rows), seats)

    def extend(self, context: Context, parents: list[int], tokens: list[int], seats: list[int]) -> Tensor:
        """New branches, each of which adds a token to one of the last step's. Returns their states [branches, width].

        A branch's seat is a number of its own, which divided by `branches_per_row` gives its row.
        """
        parent_places, new_tokens, seat_numbers = self.tensor([parents, tokens, seats])
        if context.encoded is None:
            context.cache.reorder_cache(parent_places)
            mask = context.mask[seat_numbers // context.branches_per_row]
            inputs: dict[str, Any] = {
                "attention_mask": nn.functional.pad(mask, (0, context.written + 1), value=True),
                "position_ids": mask.sum(1, keepdim=True) + context.written,
            }
        else:
            if context.cache is not None:
                context.cache.self_attention_cache.reorder_cache(parent_places)
            inputs = {
                "encoder_hidden_states": context.encoded,
                "encoder_attention_mask": torch.where(context.mask, 0.0, -torch.inf)[:, None, None],
                "seats": Seats(seat_numbers, context.branches_per_row),
            }
        decoded = self.stacks["decoder"](input_ids=new_tokens[:, None], cache=context.cache, use_cache=True, **inputs)
        context.cache, context.written = decoded.cache, context.written + 1
        return decoded.last_hidden_state[:, 0]

    def _encode(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.stacks["encoder"](input_ids=tokens, attention_mask=mask).last_hidden_state

    def _padded(self, sequences: Sequence[list[int]], length: int | None = None) -> tuple[Tensor, Tensor]:
        """The tokens [sequences, length], and which of them are not padding."""
        lengths = np.array([len(sequence) for sequence in sequences])
        is_real = np.arange(length or lengths.max()) < lengths[:, None]
        tokens = np.zeros(is_real.shape, np.int64)
        tokens[is_real] = [token for sequence in sequences for token in sequence]
        return self.tensor(tokens), self.tensor(is_real)

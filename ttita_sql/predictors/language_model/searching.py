"""Samples several candidate texts for each row of a batch.

Candidates that agree so far share a branch, which the model computes once. The random numbers follow from each row's key.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...table.hashing import mix, uniform
from .network import Network
from .pieces import Pieces
from .spelling import Speller

FIRST_OPTIONS = 24  # the likeliest tokens. The others are looked at only if none of these spells a word.
LOOP_TOKENS = 6  # a text never has a run of this many tokens twice
LEAST_CHANCE = 1e-12


class Search(NamedTuple):
    candidates: int
    floor: float  # only a token's probability above this share of the likeliest token's is sampled


class Row(NamedTuple):
    prompt: list[int]
    speller: Speller
    key: int


@dataclass
class Branch:
    row: int
    members: list[int]  # the numbers of the row's candidates that took this path, in rising order
    tokens: tuple[int, ...] = ()
    text: str = ""
    log_chance: float = 0.0
    has_ended: bool = False  # of its own accord, and not at the limit


class Found(NamedTuple):
    """Of one row."""

    branches: list[Branch]  # by their first members
    word_counts: dict[str, float]  # by word of one token, how often the model expects it in the true text


class Option(NamedTuple):
    token: int
    chance: float
    text: str


class Searcher(NamedTuple):
    network: Network
    pieces: Pieces
    vocabulary: np.ndarray  # the tokens of the column's known texts. A row may also use those of its prompt.
    max_tokens: int

    @torch.no_grad()
    def search(self, rows: Sequence[Row], search: Search) -> list[Found]:
        """The rows' prompts must have one padded length."""
        network, prompts = self.network, [row.prompt for row in rows]
        tokens = np.union1d(self.vocabulary, np.concatenate(prompts))
        is_foreign = np.tile(~np.isin(tokens, self.vocabulary), (len(rows), 1))
        for place, prompt in enumerate(prompts):
            is_foreign[place, np.searchsorted(tokens, prompt)] = False
        head, barred = network.head(tokens).T, network.tensor(is_foreign)
        keys = mix(np.array([row.key for row in rows], np.uint64)[:, None], np.arange(search.candidates))

        counts, finished = np.zeros(is_foreign.shape), defaultdict(list)
        branches = [Branch(place, list(range(search.candidates))) for place in range(len(rows))]
        context, states = network.begin(prompts, search.candidates)
        for step in range(self.max_tokens):
            owners = np.array([branch.row for branch in branches])
            chances = (states @ head).masked_fill_(barred[network.tensor(owners)], -torch.inf).softmax(-1).cpu()
            top_chances, top_places = (part.numpy() for part in chances.topk(min(FIRST_OPTIONS, len(tokens))))
            shares = np.array([len(branch.members) / search.candidates for branch in branches])
            np.add.at(counts, (owners[:, None], top_places), shares[:, None] * top_chances)

            levels, parents, children = uniform(mix(keys, step)).tolist(), [], []
            likeliest = zip(tokens[top_places].tolist(), top_chances.tolist(), strict=True)
            for place, (branch, top) in enumerate(zip(branches, likeliest, strict=True)):
                speller = rows[branch.row].speller
                options = self._options(branch, speller, zip(*top, strict=True), search.floor)
                options = options or self._options(branch, speller, _by_chance(tokens, chances[place]), 1)
                for child in self._grow(branch, options, search.floor, levels[branch.row][branch.members[0]]):
                    if child.has_ended or child is branch or step + 1 == self.max_tokens:
                        finished[child.row].append(child)
                    else:
                        parents.append(place)
                        children.append(child)
            if not (branches := children):
                break
            seats = [branch.row * search.candidates + branch.members[0] for branch in branches]
            states = network.extend(context, parents, [branch.tokens[-1] for branch in branches], seats)
        return [
            Found(sorted(finished[place], key=lambda branch: branch.members[0]), self._by_word(tokens, own))
            for place, own in enumerate(counts)
        ]

    def _by_word(self, tokens: np.ndarray, counts: np.ndarray) -> dict[str, float]:
        by_word: dict[str, float] = defaultdict(float)
        for token, count in zip(tokens[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True):
            if (spelling := self.pieces.spelling(token)).startswith(" "):
                by_word[spelling.strip().lower()] += count
        return by_word

    def _options(
        self, branch: Branch, speller: Speller, by_chance: Iterator[tuple[int, float]], floor: float
    ) -> list[Option]:
        """The tokens that may come next, down to the floor."""
        options: list[Option] = []
        looping = _looping_tokens(branch.tokens)
        for token, chance in by_chance:
            if chance == 0 or (options and chance <= floor * options[0].chance):
                break
            if token == self.pieces.end:
                if speller.may_end(branch.text):
                    options.append(Option(token, chance, branch.text))
            elif token not in looping and self.pieces.spelling(token):
                text = self.pieces.extended(branch.text, branch.tokens, token)
                if speller.allows(branch.text, text):
                    options.append(Option(token, chance, text))
        return options

    def _grow(self, branch: Branch, options: list[Option], floor: float, level: float) -> list[Branch]:
        """Deals the members out among the options. With no option the branch stays as it is.

        Their levels are evenly spaced, which varies less than independent ones would. Each alone is still uniform.
        """
        if not options:
            return [branch]
        weights = [option.chance - floor * options[0].chance for option in options]
        dealt, total = defaultdict(list), sum(weights)
        for turn, member in enumerate(branch.members):
            place, left = 0, (level + turn / len(branch.members)) % 1 * total
            while place + 1 < len(options) and left > weights[place]:
                place, left = place + 1, left - weights[place]
            dealt[options[place]].append(member)
        return [
            Branch(
                branch.row,
                members,
                (*branch.tokens, option.token),
                option.text,
                branch.log_chance + log(max(option.chance, LEAST_CHANCE)),
                has_ended=option.token == self.pieces.end,
            )
            for option, members in dealt.items()
        ]


def _by_chance(tokens: np.ndarray, chances: Tensor) -> Iterator[tuple[int, float]]:
    ordered, places = chances.sort(descending=True, stable=True)
    return zip(tokens[places.numpy()].tolist(), ordered.tolist(), strict=True)


def _looping_tokens(tokens: tuple[int, ...]) -> set[int]:
    """Those that would complete a run which the text already has."""
    run = LOOP_TOKENS - 1
    ending = tokens[-run:]
    return {tokens[end] for end in range(run, len(tokens)) if tokens[end - run : end] == ending}

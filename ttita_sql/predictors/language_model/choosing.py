"""Keeps the candidate with the most expected word overlap among those that read well: minimum Bayes risk decoding."""

from collections import defaultdict
from collections.abc import Sequence
from math import log1p
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ...table.garbling import spelled_words
from ...table.values import TEXT
from ..confidence import log_odds
from ..transformer.text.lookalikes import OVERLAP_DIGITS, SAME_THING, Ballot
from ..wording import Wording
from ..wording.word_model import Use, uses_of
from ..wording.wording import row_texts
from .prompts import Prompts
from .searching import Found
from .spelling import BROKEN_CHARACTER
from .writer import Writer

MODEL_VOTE = 0.5  # against the lookalikes', where a column has them
PROBABILITY_VOTE = 0.6  # against the samples'. The overlap on review titles is flat from 0.5 to 1.
# Of the word model against all those, on the words that it knows. Three tables did best, or no worse, from 0.6 to 0.9.
LINEAR_VOTE = 0.8
MAX_COUNTED_USES = 4
SIGNALS = 4


class Sources(NamedTuple):
    """What each row's text may draw on."""

    cells: dict[str, pa.Array]
    ballots: list[Ballot]  # its lookalikes' texts, if any
    row_texts: list[str]  # both as one string

    @classmethod
    def of(cls, prompts: Prompts, wording: Wording) -> Self:
        """A lookalike loses its donor's codes, unless the nearest donor lists the same thing and has them too."""
        held, borrowed = row_texts(list(prompts.cells.values()), len(prompts.tokens)), prompts.borrowed
        if borrowed is None:
            return cls(prompts.cells, [[] for _ in held], held)
        ballots = []
        for own, likeness, ballot in zip(held, borrowed.likeness, borrowed.ballots, strict=True):
            supported = set(spelled_words(f"{own} {ballot[0][0]}" if likeness >= SAME_THING else own))
            ballots.append([(wording.without_codes(text, supported), share) for text, share in ballot])
        return cls(prompts.cells, ballots, [f"{own}\n{_joined(each)}" for own, each in zip(held, ballots, strict=True)])

    def take(self, rows: np.ndarray) -> "Sources":
        cells = {name: values.take(rows) for name, values in self.cells.items()}
        return Sources(cells, [self.ballots[row] for row in rows], [self.row_texts[row] for row in rows])


class Candidate(NamedTuple):
    row: int
    text: str
    has_ended: bool
    overlap: float  # as expected with the true text


class Choice(NamedTuple):
    text: str
    faults: int
    signals: list[float]  # what confidence is fitted to, with the log-odds of the expected overlap first


def choose(found: Sequence[Found], sources: Sources, writer: Writer, is_draw: bool) -> list[Choice]:
    """A draw takes the first candidate with the fewest faults, since ranking them would narrow its spread."""
    wording, chances = writer.wording, writer.word_model.expect(sources.cells, len(found)).by_use()
    pool = [each for row, own in enumerate(found) for each in _candidates(row, own, sources.ballots[row], chances[row])]
    owners, texts, has_ended, overlaps = (np.array(values, object) for values in zip(*pool, strict=True))
    owners, overlaps = owners.astype(np.int64), overlaps.astype(float).round(OVERLAP_DIGITS)
    review = wording.review(texts.tolist(), owners, sources.cells, pa.array(map(_joined, sources.ballots), TEXT))
    lengths = np.array([len(spelled_words(text)) for text in texts])
    review = review._replace(faults=review.faults + np.where(has_ended, 0, 1))
    order = np.lexsort((review.faults if is_draw else -review.score(overlaps), owners))
    kept, odds = order[np.searchsorted(owners, np.arange(len(found)))], log_odds(overlaps, 1e-2)
    return [
        Choice(
            texts[place],
            int(review.faults[place]),
            [
                odds[place],
                _mean_log_chance(own),
                log1p(lengths[place]),
                log1p(review.oddities[place]),
            ],
        )
        for place, own in zip(kept, found, strict=True)
    ]


def _joined(ballot: Ballot) -> str:
    return "\n".join(text for text, _ in ballot)


def _votes(ballot: Ballot) -> dict[Use, float]:
    votes: dict[Use, float] = defaultdict(float)
    for text, share in ballot:
        for use in uses_of(text):
            votes[use] += share
    return votes


def _candidates(row: int, found: Found, borrowed: Ballot, chances: dict[Use, float]) -> list[Candidate]:
    """The model's texts and then the lookalikes'. All of them vote on the words of the true text."""
    members, model_vote = sum(len(branch.members) for branch in found.branches), MODEL_VOTE if borrowed else 1
    sampled = [
        (branch.text.rstrip(BROKEN_CHARACTER).strip(), len(branch.members) / members) for branch in found.branches
    ]
    ours, theirs = _votes(sampled), _votes(borrowed)
    length = model_vote * sum(ours.values()) + (1 - model_vote) * sum(theirs.values())
    # A few samples overrate their own words. The probabilities along their paths also tell of the paths not taken.
    for word, count in found.word_counts.items():
        repeats = sum(ours.get((word, earlier), 0) for earlier in range(1, MAX_COUNTED_USES))
        ours[word, 0] += PROBABILITY_VOTE * (min(1, max(0, count - repeats)) - ours[word, 0])

    def expected_overlap(text: str) -> float:
        uses = uses_of(text)
        votes = [model_vote * ours[use] + (1 - model_vote) * theirs[use] for use in uses]
        matches = sum(
            vote + LINEAR_VOTE * (chances.get(use, vote) - vote) for use, vote in zip(uses, votes, strict=True)
        )
        return 2 * matches / max(1, len(uses) + length)

    endings = [branch.has_ended for branch in found.branches] + [True] * len(borrowed)
    texts = [text for text, _ in sampled + borrowed]
    return [Candidate(row, text, ended, expected_overlap(text)) for text, ended in zip(texts, endings, strict=True)]


def _mean_log_chance(found: Found) -> float:
    """Of a token: how sure the model was of this row."""
    return sum(branch.log_chance for branch in found.branches) / max(
        1, sum(len(each.tokens) for each in found.branches)
    )

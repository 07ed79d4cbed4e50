"""Chooses one of each row's candidates, by its expected overlap and by the review of its wording."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....table.garbling import spelled_words
from ....table.hashing import mix, rank_among_equals, uniform
from ....table.values import TEXT
from ...confidence import log_odds
from ...wording import Expectation
from ...wording.wording import Review, Wording, highest_score, row_texts
from ..cells import Cells
from ..network.shapes import BOUNDARY, CASES
from .codec import TextCodec
from .lookalikes import OVERLAP_DIGITS, SAME_THING, Ballot, Borrowed, voted_overlaps
from .similarity import Columns
from .tokens import Tokenizer, Tokens

REVIEWED = 8  # of a row's distinct candidates, those with the most overlap
WORD_MODEL_VOTE = 0.65  # against the network's. On three tables the overlap was best between 0.5 and 0.75.
NETWORK_VOTE = 0.4  # against the lookalikes'. The overlap on product titles is flat from 0.3 to 0.5.


class Drafts(NamedTuple):
    """A batch's `Candidates.tokens` and `Ranked`, by row and candidate."""

    tokens: np.ndarray
    overlaps: np.ndarray
    ended: np.ndarray
    signals: np.ndarray


class Choice(NamedTuple):
    texts: np.ndarray  # [rows] of strings
    signals: np.ndarray  # those of `Ranked`, and for a reviewed text two opinions of its overlap, and its oddities
    faults: np.ndarray

    def improved(self, places: np.ndarray, second: "Choice") -> "Choice":
        """With a second choice for the rows at these places, where that has fewer faults."""
        is_better, merged = second.faults < self.faults[places], Choice(*(part.copy() for part in self))
        for part, replacement in zip(merged, second, strict=True):
            part[places[is_better]] = replacement[is_better]
        return merged


class Pool(NamedTuple):
    """The candidates of a batch that may be reviewed. The network's come in the order of their rows."""

    owners: np.ndarray  # each one's row of the batch
    texts: np.ndarray
    overlaps: np.ndarray
    shares: np.ndarray  # its chance to be drawn
    ended: np.ndarray
    signals: np.ndarray


def choose(
    drafts: Drafts,
    cells: Cells,
    column: int,
    rows: np.ndarray,
    expected: Expectation | None,
    draw_keys: np.ndarray | None,
) -> Choice:
    """Reviews the most promising candidates, and the others too where all of those have a fault."""
    count = REVIEWED if expected is None else drafts.tokens.shape[1]  # the network's order then says less
    choice = _choose_among(count, drafts, cells, column, rows, expected, draw_keys)
    faulty, candidates = np.flatnonzero(choice.faults), drafts.tokens.shape[1]
    if not len(faulty) or candidates <= count:
        return choice
    again, keys = Drafts(*(part[faulty] for part in drafts)), None if draw_keys is None else draw_keys[faulty]
    return choice.improved(faulty, _choose_among(candidates, again, cells, column, rows[faulty], None, keys))


def _choose_among(
    count: int,
    drafts: Drafts,
    cells: Cells,
    column: int,
    rows: np.ndarray,
    expected: Expectation | None,
    draw_keys: np.ndarray | None,
) -> Choice:
    """A draw takes any candidate with the fewest faults, since ranking them would narrow its spread."""
    tokenizer, codec = cells.layout.tokenizer, cells.layout.text_codec(column)
    assert tokenizer is not None
    if (wording := codec.wording) is None:
        pool = _network_pool(drafts, tokenizer, 1)
        return Choice(pool.texts, pool.signals, np.zeros(len(rows), np.int64))
    pool, others, examples = _network_pool(drafts, tokenizer, count), cells.others(column, rows), None
    if (borrowed := cells.words.borrowed.get(column)) is not None:
        ballots = _usable_ballots(borrowed, rows, wording, others)
        examples = pa.array(["\n".join(text for text, _ in ballot) for ballot in ballots], TEXT)
        pool = _with_lookalikes(pool, ballots)
    second_opinion = pool.overlaps
    sampled = len(pool.texts)  # the phrasebook's candidates come after these
    if expected is not None:
        pool, second_opinion = _with_word_model(pool, expected, codec, others)

    def review(places: np.ndarray) -> Review:
        found = wording.review(pool.texts[places].tolist(), pool.owners[places], others, examples)
        oddities = np.where(places < sampled, found.oddities, 0)  # the phrasebook has checked its own runs of words
        return found._replace(faults=found.faults + np.where(pool.ended[places], 0, 1), oddities=oddities)

    if draw_keys is None:
        reviewed, verdicts = _review_contenders(pool, review)
        best = _first_of_each_row(pool.owners[reviewed], -verdicts.score(pool.overlaps[reviewed]), reviewed)
    else:
        reviewed = np.arange(len(pool.texts))
        verdicts, luck = review(reviewed), uniform(mix(draw_keys[pool.owners], rank_among_equals(pool.owners)))
        best = _first_of_each_row(pool.owners, verdicts.faults, -np.log(luck) / pool.shares)
    kept = reviewed[best]
    opinions = [log_odds(each[kept], 1e-2) for each in (pool.overlaps, second_opinion)]
    signals = np.column_stack([pool.signals[kept], *opinions, np.log1p(verdicts.oddities[best])])
    return Choice(pool.texts[kept], signals, verdicts.faults[best])


def _review_contenders(pool: Pool, review: Callable[[np.ndarray], Review]) -> tuple[np.ndarray, Review]:
    """The places and verdicts of each row's favourite, and of the candidates that could still outscore it."""
    favourites = _first_of_each_row(pool.owners, -pool.overlaps)
    verdicts = review(favourites)
    is_rival = highest_score(pool.overlaps) >= verdicts.score(pool.overlaps[favourites])[pool.owners]
    is_rival[favourites] = False
    if not len(rivals := np.flatnonzero(is_rival)):
        return favourites, verdicts
    return np.r_[favourites, rivals], Review(*map(np.concatenate, zip(verdicts, review(rivals), strict=True)))


def _first_of_each_row(owners: np.ndarray, *sort_keys: np.ndarray) -> np.ndarray:
    order = np.lexsort((*reversed(sort_keys), owners))
    return order[np.diff(owners[order], prepend=-1) != 0]


def _network_pool(drafts: Drafts, tokenizer: Tokenizer, count: int) -> Pool:
    """Each row's `count` best distinct candidates, with the texts that ended before those that were cut off."""
    overlaps = drafts.overlaps.round(OVERLAP_DIGITS)
    order = np.lexsort((-overlaps, ~drafts.ended))
    ordered = np.take_along_axis(drafts.tokens, order[..., None], 1)
    is_new = np.pad((ordered[:, 1:] != ordered[:, :-1]).any(-1), ((0, 0), (1, 0)), constant_values=True)
    owners, ranks = np.nonzero(is_new & (is_new.cumsum(1) <= count))
    listed = owners, order[owners, ranks]
    tokens = drafts.tokens[listed]
    is_written = tokens // CASES > BOUNDARY
    texts = np.array(tokenizer.decode(Tokens(tokens[is_written], is_written.sum(1))).to_pylist(), object)
    shares = 1 / np.bincount(owners)[owners]
    return Pool(owners, texts, overlaps[listed], shares, drafts.ended[listed], drafts.signals[listed])


def _with_word_model(pool: Pool, expected: Expectation, codec: TextCodec, cells: Columns) -> tuple[Pool, np.ndarray]:
    """The pool with the word model's vote and the phrasebook's candidates, and the word model's own overlaps."""
    opinions = expected.overlaps(pool.texts.tolist(), pool.owners)
    # A word model steers only where it beat the network. In formulaic texts it then judges best alone.
    vote = 1 if codec.phrasebook is not None and codec.steering else WORD_MODEL_VOTE
    pool = pool._replace(overlaps=pool.overlaps + vote * (opinions - pool.overlaps))
    if codec.phrasebook is not None:
        owners, texts = codec.phrasebook.compose(cells, expected)
        composed_opinions = expected.overlaps(texts, owners)
        # The network has not scored these. It is taken to differ from the word model as it does on the row's own.
        differences = np.bincount(pool.owners, pool.overlaps - opinions) / np.bincount(pool.owners)
        overlaps = (composed_opinions + differences[owners]).clip(0, 1)
        firsts, ended = np.searchsorted(pool.owners, owners), np.ones(len(texts), bool)
        composed = Pool(owners, np.array(texts, object), overlaps, np.zeros(len(texts)), ended, pool.signals[firsts])
        pool, opinions = (
            Pool(*map(np.concatenate, zip(pool, composed, strict=True))),
            np.r_[opinions, composed_opinions],
        )
    return pool._replace(overlaps=pool.overlaps.round(OVERLAP_DIGITS)), opinions


def _usable_ballots(borrowed: Borrowed, rows: np.ndarray, wording: Wording, cells: Columns) -> list[Ballot]:
    """The rows' lookalikes without their donors' codes, but for the nearest if it lists the same thing."""
    ballots = []
    for row, own in zip(rows.tolist(), row_texts(list(cells.values()), len(rows)), strict=True):
        ballot = borrowed.ballots[row]
        supported = set(spelled_words(own))
        if borrowed.likeness[row] >= SAME_THING:
            supported.update(spelled_words(ballot[0][0]))
        ballots.append([(wording.without_codes(text, supported), share) for text, share in ballot])
    return ballots


def _with_lookalikes(pool: Pool, ballots: list[Ballot]) -> Pool:
    """Adds each row's lookalikes to its candidates, and lets all of them vote on the words of the true text."""
    starts, parts = np.searchsorted(pool.owners, np.arange(len(ballots) + 1)), []
    for row, ballot in enumerate(ballots):
        own = np.arange(starts[row], starts[row + 1])
        texts = [*pool.texts[own], *(text for text, _ in ballot)]
        shares = [*(NETWORK_VOTE * pool.shares[own]).tolist(), *((1 - NETWORK_VOTE) * share for _, share in ballot)]
        overlaps = voted_overlaps(texts, list(zip(texts, shares, strict=True)))
        # A lookalike takes the signals of the network's best candidate, which tell how hard the row is.
        places = [*own, *[own[0]] * len(ballot)]
        ended = [*pool.ended[own], *[True] * len(ballot)]
        parts.append((pool.owners[places], np.array(texts, object), overlaps, shares, ended, pool.signals[places]))
    return Pool(*map(np.concatenate, zip(*parts, strict=True)))

"""Keeps a text from looping, stuttering and running on."""

from torch import Tensor, where

from ..network.shapes import BOUNDARY
from .codec import TextCodec
from .vocabulary import Vocabulary

MAX_REPEATED_RUN = 24  # tokens that may repeat, such as digits, still loop if the repeat is this long
# A small model stutters ('for for') far more than people do. Only a near-certain repeat survives this factor.
STUTTER_FACTOR = 0.03
LEAST_WEIGHT = 1e-12  # keeps a token possible when the network gave it nothing
FINAL_END_FACTOR = 1e15  # by the last step, an end of the least weight outweighs every other token


def extend_repeats(repeats: Tensor, pieces: Tensor) -> Tensor:
    """Updates `repeats` [N, 1 + limit] for the latest of the pieces [N, 1 + step], and returns its part [N, step].

    At position j it counts how many pieces up to there equal the latest ones. The piece after j would extend them.
    """
    step = pieces.shape[1] - 1
    repeats[:, 1 : step + 1] = (repeats[:, :step] + 1) * (pieces[:, :-1] == pieces[:, -1:])
    return repeats[:, 1 : step + 1]


def block_loops(weights: Tensor, pieces: Tensor, repeats: Tensor, vocabulary: Vocabulary, codec: TextCodec) -> None:
    """Rules out a run of tokens that the text already holds, if real texts hardly ever repeat one as long."""
    followers = pieces[:, 1:]
    loops = (repeats >= codec.loop_tokens - 1) & ~vocabulary.may_repeat[followers]
    loops |= repeats >= max(MAX_REPEATED_RUN, codec.loop_tokens)
    weights.scatter_(1, followers.masked_fill(~loops, 0), 0)  # piece 0 is padding, which is never written


def damp_stutter(weights: Tensor, latest: Tensor, vocabulary: Vocabulary) -> None:
    """`latest` is [N, 1]."""
    starts_word = vocabulary.is_word[latest] & ~vocabulary.joins[latest]
    weights.scatter_(1, latest, weights.gather(1, latest) * where(starts_word, STUTTER_FACTOR, 1))


def steer_to_end(weights: Tensor, step: int, codec: TextCodec) -> None:
    """Makes the end ever likelier once a text is longer than nearly all real ones."""
    overrun = max(0, step - codec.long_tokens) / (codec.token_limit - codec.long_tokens)
    weights[:, BOUNDARY].add_(LEAST_WEIGHT).mul_(FINAL_END_FACTOR**overrun)

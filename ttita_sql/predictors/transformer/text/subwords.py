"""The default tokenizer: SentencePiece over case-folded text, with case as a factor of each token.

'Oak', 'OAK' and 'oak' share their pieces, so a copy matches across case and the text still round-trips.
"""

import base64
import io
from functools import cache, cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece

from ....table.privacy import Privacy
from ....table.values import most_common
from ..network.shapes import BOUNDARY, CASES, PADDING
from .tokens import SPECIAL_TOKENS, Tokenizer, Tokens, sum_runs

LOWER, TITLE, UPPER, BLANK, OTHER = range(CASES + 2)
CASED_POINTS = 0x2000  # the alphabets with capitals lie below this
CUT = "\ufdd0"  # a Unicode noncharacter that keeps pieces from spanning a change of case
SPACE = "\u2581"  # SentencePiece's spelling of a space
MAX_ALPHABET = 4_000  # rarer characters are spelled in bytes
MAX_PIECE_LENGTH = 16
# A piece must be seen often enough to be learned, so their number grows with the square root of the text's length.
PIECES_PER_ROOT_CHARACTER = 3
MIN_OTHER_PIECES = 400  # beside the alphabet: the 256 bytes, the special tokens and some merges
FITTED_WORDS, MAX_WORD_LENGTH = 100_000, 200


@cache
def case_pairs() -> dict[int, int]:
    """Capitals and their small letters, where the mapping can be undone: not 'İ' or the Kelvin sign."""
    pairs = ((letter, letter.lower()) for letter in map(chr, range(CASED_POINTS)))
    return {
        ord(big): ord(small)
        for big, small in pairs
        if len(small) == 1 and small != big == small.upper() and ord(small) < CASED_POINTS
    }


def code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


@cache
def letter_cases() -> np.ndarray:
    """By code point, LOWER or UPPER for the letters of `case_pairs`, BLANK for white space, and else OTHER."""
    cases = np.full(CASED_POINTS + 1, OTHER, np.uint8)
    cases[list(case_pairs())], cases[list(case_pairs().values())] = UPPER, LOWER
    cases[code_points(" \t\n\f\r")] = BLANK
    return cases


def cut_at_case_changes(points: np.ndarray) -> np.ndarray:
    """'iPhone' and 'SUVs' become 'i|Phone' and 'SUV|s', so that each piece has one of the three cases."""
    cases = letter_cases().take(points, mode="clip")
    capital = cases == UPPER
    cuts = capital[1:] & ~capital[:-1] & (cases[:-1] != BLANK)
    cuts[1:] |= (cases[2:] == LOWER) & capital[1:-1] & capital[:-2]
    return np.insert(points, 1 + np.flatnonzero(cuts), ord(CUT))


class Subwords(Tokenizer, tag="subwords"):
    model: str  # SentencePiece's serialized model, in base64

    @classmethod
    def fit(cls, texts: pa.Array, size: int) -> "Subwords":
        """With at most `size` pieces, and fewer for little text, but always with one for each common character."""
        size = min(size, round(PIECES_PER_ROOT_CHARACTER * pc.sum(pc.utf8_length(texts)).as_py() ** 0.5))
        words, counts = most_common(pc.utf8_slice_codeunits(pc.split_pattern(texts, " ").flatten(), 0, MAX_WORD_LENGTH))
        words, counts = words[:FITTED_WORDS], counts[:FITTED_WORDS]
        spelled = [word.translate(case_pairs()) for word in Privacy().keep_own_details(words, []).to_pylist()]
        frequency = np.bincount(code_points("".join(spelled)), np.repeat(counts, [len(word) for word in spelled]), 128)
        frequency[[0, ord("\t"), ord("\r")]] = 0  # the trainer's own separators
        ranked = np.argsort(-frequency, kind="stable")[: np.count_nonzero(frequency)]
        rare = dict.fromkeys([0, ord("\t"), ord("\r"), *ranked[MAX_ALPHABET:].tolist()], CUT)
        lines = [f" {word.translate(rare)}\t{count}" for word, count in zip(spelled, counts, strict=True)]
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([" a\t1", *lines]),
            input_format="tsv",
            model_writer=model,
            model_type="bpe",
            vocab_size=max(size, min(len(ranked), MAX_ALPHABET) + MIN_OTHER_PIECES),
            hard_vocab_limit=False,
            character_coverage=1.0,
            byte_fallback=True,
            max_sentencepiece_length=MAX_PIECE_LENGTH,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            add_dummy_prefix=False,
            user_defined_symbols=[CUT],
            pad_id=PADDING,
            eos_id=BOUNDARY,
            unk_id=2,
            bos_id=-1,
            num_threads=1,
            minloglevel=2,
        )
        return cls(base64.b64encode(model.getvalue()).decode())

    @cached_property
    def processor(self) -> sentencepiece.SentencePieceProcessor:
        return sentencepiece.SentencePieceProcessor(model_proto=base64.b64decode(self.model))

    def spellings(self) -> list[bytes]:
        capitals = {small: capital for capital, small in case_pairs().items()}
        spellings = [b""] * (SPECIAL_TOKENS * CASES)
        for i in range(SPECIAL_TOKENS, self.processor.get_piece_size()):
            piece = self.processor.id_to_piece(i)
            if self.processor.is_byte(i):
                spellings += [bytes.fromhex(piece[3:5])] * CASES
            else:
                piece = piece.replace(SPACE, " ").replace(CUT, "")
                first = 1 + piece.startswith(" ")
                title = piece[:first].translate(capitals) + piece[first:]
                spellings += [piece.encode(), title.encode(), piece.translate(capitals).encode()]
        return spellings

    @cached_property
    def widths(self) -> np.ndarray:
        """How many characters start in each piece."""
        widths = np.array([sum(byte & 0xC0 != 0x80 for byte in piece) for piece in self.surfaces.to_pylist()[::CASES]])
        widths[self.processor.piece_to_id(CUT)] = 1
        return widths

    @cached_property
    def small_letters(self) -> np.ndarray:
        """By code point, what a capital folds to, and else zero. A letter that is spelled in bytes keeps its case."""
        folded = np.zeros(CASED_POINTS + 1, np.uint32)
        for big, small in case_pairs().items():
            folded[big] = small * (self.processor.piece_to_id(chr(small)) != self.processor.unk_id())
        return folded

    def encode(self, texts: pa.Array, limit: int) -> Tokens:
        prefixes = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(texts, 0, limit * MAX_PIECE_LENGTH))
        split = pc.list_slice(pc.split_pattern(prefixes, " ", max_splits=limit), 0, limit)
        words = split.flatten().dictionary_encode()  # each distinct word is tokenized once
        by_word = self._encode_words(words.dictionary).take(words.indices.to_numpy(), limit)
        lengths = sum_runs(by_word.lengths, pc.list_value_length(split).fill_null(0).to_numpy())
        return Tokens(by_word.flat, lengths).take(np.arange(len(texts)), limit)

    def _encode_words(self, words: pa.Array) -> Tokens:
        points = cut_at_case_changes(code_points(" ".join(["", *words.to_pylist()])))
        small = self.small_letters.take(points, mode="clip")
        folded = np.where(small, small, points).tobytes().decode("utf-32-le")
        encoded = self.processor.encode([" " + word for word in folded.split(" ")[1:]], num_threads=1)
        pieces = np.fromiter(chain.from_iterable(encoded), np.int32)
        capitals = sum_runs(small > 0, self.widths[pieces])
        cases = np.where(capitals > 1, UPPER, np.where(capitals == 1, TITLE, LOWER))
        kept = pieces != self.processor.piece_to_id(CUT)
        lengths = sum_runs(kept, np.fromiter(map(len, encoded), np.int64))
        return Tokens((pieces * CASES + cases)[kept].astype(np.int32), lengths)

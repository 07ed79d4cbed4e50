"""A pretrained model's tokenizer, reduced to what prompts and texts need."""

from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

from .spelling import BROKEN_CHARACTER


class Pieces:
    def __init__(self, tokenizer: Any, has_encoder: bool) -> None:
        """`tokenizer` is one of transformers'."""
        if tokenizer.eos_token_id is None:
            raise ValueError("its tokenizer has no token that ends a text")
        self.end: int = tokenizer.eos_token_id
        self._tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        self._tokenizer.encode_special_tokens = True  # a cell that holds '</s>' is only text
        added = self._tokenizer.get_added_tokens_decoder()
        self._special = {*tokenizer.all_special_ids, *(token for token in added if added[token].special)}
        # The tokens that the model expects around its input show around any word.
        framed = self._tokenizer.encode("a")
        first, last = framed.special_tokens_mask.index(0), framed.special_tokens_mask[::-1].index(0)
        self._opening = framed.ids[:first]
        self._closing = framed.ids[len(framed.ids) - last :] if has_encoder else []
        self._anchor = framed.ids[first : len(framed.ids) - last]
        self._spellings: dict[int, str] = {}

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Characters that the tokenizer lacks are left out. The space gives a first word the tokens that it has elsewhere."""
        encodings = (self._tokenizer.encode(f" {text}", add_special_tokens=False) for text in texts)
        return [[token for token in encoding.ids if token not in self._special] for encoding in encodings]

    def framed(self, prompt: list[int]) -> list[int]:
        return self._opening + prompt + self._closing

    def decode(self, tokens: Sequence[int]) -> str:
        """With any leading space, which a tokenizer drops unless a word comes before it."""
        return self._tokenizer.decode([*self._anchor, *tokens]).lstrip()[1:]

    def spelling(self, token: int) -> str:
        if token not in self._spellings:
            self._spellings[token] = self.decode([token])
        return self._spellings[token]

    def extended(self, text: str, tokens: Sequence[int], token: int) -> str:
        """The text of the tokens, with one more."""
        spelling = self.spelling(token)
        return self.decode([*tokens, token]) if BROKEN_CHARACTER in spelling else text + spelling

    def lost_share(self, texts: Sequence[str]) -> float:
        """Of the texts' characters other than spaces, those that the model cannot write."""
        given, written = ("".join("".join(each).split()) for each in (texts, map(self.decode, self.encode(texts))))
        return 1 - len(written) / max(1, len(given))

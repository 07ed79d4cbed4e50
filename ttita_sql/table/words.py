"""Splits text into words, in any script."""

import re

UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # in Japanese and Chinese each character counts as a word
WORD = re.compile(f"[{UNSPACED}]|[^\\W{UNSPACED}]+")


def words(text: str) -> list[str]:
    return WORD.findall(text.lower())

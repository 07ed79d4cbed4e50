"""Judges candidate texts for a row, whichever model wrote them: are they well formed, and true to the row?"""

from .word_model import WordModel
from .wording import Review, Wording

__all__ = ["Review", "WordModel", "Wording"]

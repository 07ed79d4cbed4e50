"""Judges candidate texts for a row, whichever model wrote them: are they well formed, and true to the row?"""

from .phrasebook import Phrasebook
from .word_model import Expectation, WordModel
from .wording import Review, Wording

__all__ = ["Expectation", "Phrasebook", "Review", "WordModel", "Wording"]

"""The ways of predicting a cell. To add one, write its file and give it a row in `PREDICTORS`."""

from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .base import Predictor


class Entry(NamedTuple):
    """Where a predictor's class is. It is imported only when needed, since some bring PyTorch with them."""

    module: str
    class_name: str
    is_costly: bool = False  # tried last, and only on the targets that the others leave room to improve


# Stored models and `ttita_models()` use these names. Where two do equally well, the earlier one is chosen.
PREDICTORS = {
    "constant": Entry("constant", "Constant"),
    "interpolation": Entry("interpolation", "Interpolation"),
    "linear": Entry("linear", "Linear"),
    "trees": Entry("trees", "Trees"),
    "anchored_trees": Entry("anchored_trees", "AnchoredTrees"),
    "ngrams": Entry("ngrams", "Ngrams"),
    "neighbours": Entry("neighbours", "Neighbours"),
    "autoencoder": Entry("transformer.predictor", "Autoencoder", is_costly=True),
    "transformer": Entry("transformer.predictor", "Transformer", is_costly=True),
    "language_model": Entry("language_model.predictor", "LanguageModel", is_costly=True),
}


def predictor_class(name: str) -> type["Predictor"]:
    entry = PREDICTORS[name]
    return getattr(import_module(f".{entry.module}", __package__), entry.class_name)

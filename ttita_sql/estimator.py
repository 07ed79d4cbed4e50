"""`ttita_sql.Imputer`: the SQL functions, as a scikit-learn transformer."""

from inspect import Parameter, Signature
from typing import Any, Self

import pandas
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .errors import TtitaError, find_name, require_name
from .frames.libraries import find_library
from .frames.session import Frame, as_sql_options, open_frame
from .options import FillOptions, TrainOptions, options_of
from .table.profile import MIN_KNOWN, profile_table

TRAINING = {option.name: option for option in options_of("evaluate")}
FILLING = {option.name: option for option in options_of("scalar") if option.name != "version"}
# scikit-learn forbids a list or a dict as a default, and None means the default in SQL too.
DEFAULTS = {
    name: None if isinstance(option.default, list | dict) else option.default
    for name, option in (TRAINING | FILLING).items()
}


class Imputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns from one frame or array, and fills the gaps of others. Its parameters are the SQL functions' options.

    A row's fills depend only on that row and on what `fit` saw. A frame comes back as a frame of the same library
    with the same dtypes, and anything else as a NumPy array.
    """

    def __init__(self, **options: Any) -> None:
        given = {require_name("option", name, DEFAULTS): value for name, value in options.items()}
        for name, value in (DEFAULTS | given).items():
            setattr(self, name, value)

    # scikit-learn, help() and editors all read the parameters from the signature.
    __init__.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter("self", Parameter.POSITIONAL_OR_KEYWORD),
            *(Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, default in DEFAULTS.items()),
        ]
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: a fill that knew the outcome would flatter the model that comes next."""
        frame = Frame.read(self._as_frame(X, reset=True))
        options = TrainOptions.parse(as_sql_options({name: getattr(self, name) for name in TRAINING}))
        self._filling_options()
        with open_frame(frame) as session:
            self.model_ = session.train(options.changed() | {"target": options.target or _targets(frame, options)})
        self.schema_ = frame.table.schema
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self)
        frame = Frame.read(self._as_frame(X, reset=False)).typed_like(self.schema_)
        with open_frame(frame, self.model_) as session:
            filled = session.fill_each_row(self._filling_options())
        return filled if find_library(X) else filled.to_numpy(copy=True)

    def _filling_options(self) -> dict[str, Any]:
        return FillOptions.parse(as_sql_options({name: getattr(self, name) for name in FILLING})).changed()

    def _as_frame(self, X: Any, reset: bool) -> Any:
        if find_library(X):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        cells = (
            pandas.DataFrame(X).to_numpy() if isinstance(X, list) else X
        )  # NumPy would turn numbers beside text into text
        smallest = MIN_KNOWN if reset else 1
        array = validate_data(
            self, cells, reset=reset, dtype=None, ensure_all_finite=False, ensure_min_samples=smallest
        )
        return pandas.DataFrame(array, columns=[f"x{place}" for place in range(array.shape[1])]).infer_objects()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _targets(frame: Frame, options: TrainOptions) -> list[str]:
    """Every column that can be filled, as a later fold may have gaps where this one has none. Text costs too much for that."""
    profiles = profile_table(frame.table, {}, options.kinds, options.missing_values)
    left_out = [name for name in (*(options.exclude or []), options.entity, options.period) if name]
    usable = [profile for name, profile in profiles.items() if not find_name(name, left_out)]
    targets = [p.name for p in usable if not p.why_not_filled() and (p.kind != "text" or p.gaps.any())]
    if not targets:
        reasons = "; ".join(f"{p.name!r} {p.why_not_filled() or 'is text without gaps'}" for p in usable[:10])
        raise TtitaError(f"No column can be filled: {reasons}.")
    return targets

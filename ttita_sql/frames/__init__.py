"""`ttita_sql.impute`: the SQL functions, for a data frame."""

from typing import Any

from ..errors import require_name
from ..options import FillOptions, TrainOptions, options_of
from ..table.values import gaps, plain
from .session import Frame, as_sql_options, open_frame

TRAINING_OPTIONS = [option.name for option in options_of("evaluate")]
# A frame's model is not stored, and its rows are the index's, so none can be added.
FILLING_OPTIONS = [option.name for option in options_of("impute") if option.name not in ("model", "version", "periods")]


def impute(frame: Any, target: str | list[str] | None = None, **options: Any) -> Any:
    """A copy of a pandas, Polars or Arrow frame with its gaps filled, and with the same index, columns and dtypes.

    The options are those of `ttita_train` and `ttita_impute`. With `draws`, the result is a list of that many frames.
    """
    offered = TRAINING_OPTIONS + FILLING_OPTIONS
    given = as_sql_options({require_name("option", name, offered): value for name, value in options.items()})
    # Both are checked now, so that a slip in a filling option does not cost a training.
    training = TrainOptions.parse(
        {name: given.get(name) for name in TRAINING_OPTIONS} | as_sql_options({"target": target})
    )
    filling = FillOptions.parse({name: given.get(name) for name in FILLING_OPTIONS})
    source = Frame.read(frame)
    has_gaps = any(gaps(name, plain(source.table[name])).any() for name in source.table.column_names)
    if has_gaps or training.missing_values or training.target:
        with open_frame(source) as session:
            session.train(training.changed())
            copies = session.fill_table(filling.changed())
    else:
        copies = [source.unchanged() for _ in range(filling.draws or 1)]
    return copies if filling.draws else copies[0]

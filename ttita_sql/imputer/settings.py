"""The keys of `options := {...}` that steer a training as a whole. The others are the network's."""

from typing import NamedTuple

from ..errors import require_name
from ..options import TrainOptions
from ..options.value_types import FLAG, whole_number
from ..predictors.transformer.recipe import HYPERPARAMETERS

MAX_ROWS = 500_000
MAX_ROWS_WITH_TEXT = 200_000
# The cells to hold out of a small table. Blends and intervals need several hundred. Text needs every row that it can get.
HELD_OUT, HELD_OUT_WITH_TEXT = 900, 150
SETTINGS = {"max_rows": whole_number(100), "fallback": FLAG, "find_rules": FLAG}


class Settings(NamedTuple):
    max_rows: int
    held_out: int
    fallback: bool  # false fills with the network, whatever held-out rows show
    find_rules: bool
    rivals: bool  # whether other predictors than the network and the mean or mode are tried

    @classmethod
    def of(cls, options: TrainOptions, writes_text: bool = False) -> "Settings":
        checks, given = HYPERPARAMETERS | SETTINGS, {}
        for key, value in options.options.items():
            name = require_name("key of options", key, checks)
            given[name] = checks[name].check(name, value)
        is_published, fallback = options.preset == "paper", given.get("fallback", True)
        max_rows = given.get("max_rows", MAX_ROWS_WITH_TEXT if writes_text else MAX_ROWS)
        held_out = HELD_OUT_WITH_TEXT if writes_text or is_published else HELD_OUT
        find_rules, rivals = given.get("find_rules", not is_published), fallback and not is_published
        return cls(max_rows, held_out, fallback, find_rules, rivals)


def require_device(name: str) -> None:
    """A device that is asked for must exist, even if no network turns out to need it."""
    if name not in ("auto", "cpu"):
        from ..predictors.transformer.devices import choose_device

        choose_device(name)

"""What a training is to do, settled before any costly work."""

import math
import time
from dataclasses import dataclass

import numpy as np

from ..options import TrainOptions
from .sampling import shuffle_keys
from .selection import Selection
from .settings import Settings, require_device

TRAINING_SHARE = 0.85  # the part of max_seconds that fitting may take. Scoring needs the rest.


@dataclass
class TrainingPlan:
    """Enough to tell whether an earlier model already is what training would give."""

    options: TrainOptions
    selection: Selection
    settings: Settings
    keys: np.ndarray  # a random one for each row
    digest: str  # of the source's rows, as a set
    started: float
    may_download: bool

    def deadline(self, share: float = 1) -> float:
        limit = self.options.max_seconds
        return math.inf if limit is None else self.started + share * TRAINING_SHARE * limit


def plan_training(selection: Selection, options: TrainOptions, may_download: bool = True) -> TrainingPlan:
    """Without `may_download`, no pretrained model is fetched or read from a folder."""
    started = time.monotonic()
    require_device(options.device)
    settings = Settings.of(options, any(selection.profiles[name].kind == "text" for name in selection.targets))
    return TrainingPlan(options, selection, settings, *shuffle_keys(selection, options.seed), started, may_download)

"""The pretrained language model as a predictor. PyTorch and transformers are imported only once it trains or predicts."""

from importlib.util import find_spec

from msgspec import field

from ...errors import TtitaError
from ...steps import Steps, in_parallel
from ..base import Predictor, Query, Task
from ..estimates import Estimate
from ..transformer.recipe import asks_for_transformer
from .budget import default_can_help
from .checkpoint import Checkpoint, find_checkpoint, unloadable
from .writer import Writer

# Apache 2.0. The revision is fixed so that a table trains the same on every machine.
DEFAULT_MODEL, DEFAULT_REVISION = "google/flan-t5-small", "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab"
INSTEAD = "The texts are written without a pretrained model."


class LanguageModel(Predictor):
    checkpoint: Checkpoint | None  # None if the default model could not be had
    writers: dict[str, Writer]  # by target
    reasons: dict[str, str] = field(default_factory=dict)  # by target that has no writer

    @classmethod
    def is_demanded(cls, task: Task, target: str) -> bool:
        return task.columns[target].kind == "text" and _choice(task) not in ("auto", "none")

    @classmethod
    def suits(cls, task: Task, target: str) -> bool:
        return cls.is_demanded(task, target) or (_wants_default(task, target) and not _obstacle(task.may_download))

    @classmethod
    def why_not(cls, task: Task, target: str) -> str | None:
        if (obstacle := _obstacle(task.may_download)) and _wants_default(task, target):
            return f"{unloadable(DEFAULT_MODEL, obstacle)} {INSTEAD}"
        return None

    @classmethod
    def fit(cls, task: Task) -> Steps["LanguageModel"]:
        is_named = _choice(task) != "auto"
        name, revision = (task.options.language_model, None) if is_named else (DEFAULT_MODEL, DEFAULT_REVISION)
        try:
            _require_access(name, task.may_download)
            [checkpoint] = yield from in_parallel("Downloading", [lambda: find_checkpoint(name, revision)])
            yield from _load(checkpoint)
        except TtitaError as error:
            if is_named:
                raise
            return cls(None, {}, dict.fromkeys(task.targets, f"{error} {INSTEAD}"))
        from ..transformer.workers import exclusively
        from .training import train_writers

        return cls(checkpoint, (yield from exclusively(train_writers(checkpoint, task), task.options.device)))

    def finish(self, task: Task) -> Steps["LanguageModel"]:
        from ..transformer.workers import exclusively
        from .training import finish_writers

        assert self.checkpoint is not None
        finishing = finish_writers(self.checkpoint, self.writers, task)
        return LanguageModel(self.checkpoint, (yield from exclusively(finishing, task.options.device)))

    @property
    def declined(self) -> dict[str, str]:
        return self.reasons

    @property
    def quoted_keys(self) -> list[str]:
        return [name for writer in self.writers.values() for name in writer.template.columns]

    def predict(self, query: Query) -> Steps[dict[str, Estimate]]:
        writers = {name: writer for name, writer in self.writers.items() if len(query.rows.get(name, ()))}
        if self.checkpoint is None or not writers or query.fold not in (None, 0):
            return {}
        _require_access(self.checkpoint.name, query.may_download)
        yield from _load(self.checkpoint)
        from ..transformer.workers import exclusively
        from .writing import estimate_texts

        return (yield from exclusively(estimate_texts(self.checkpoint, writers, query), query.device))


def _choice(task: Task) -> str:
    return task.options.language_model.lower()


def _wants_default(task: Task, target: str) -> bool:
    options = task.options
    is_tuning_ours = asks_for_transformer(options)
    if _choice(task) != "auto" or task.columns[target].kind != "text" or options.effort == "fast" or is_tuning_ours:
        return False
    # It takes minutes, which a table's stray text column is not worth unless the user asked for that column.
    return (options.target is not None or options.effort == "best") and default_can_help(task, target)


def _obstacle(may_download: bool) -> str | None:
    if not may_download:
        return "The database's enable_external_access is off, which forbids reading its files."
    if find_spec("transformers") is None:
        return "It needs the extra 'pretrained', so install this package with [pretrained]."
    return None


def _require_access(name: str, may_download: bool) -> None:
    if obstacle := _obstacle(may_download):
        raise unloadable(name, obstacle)


def _load(checkpoint: Checkpoint) -> Steps[None]:
    """On another thread, since importing, downloading and reading take seconds in which Ctrl-C must work."""

    def load() -> None:
        from . import pretrained

        pretrained.load(checkpoint)

    yield from in_parallel("Loading", [load])

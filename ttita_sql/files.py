"""Writes a file so that it appears whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from .errors import TtitaError

PREFIX, LOCK, WORK = ".ttita-", "lock", "work"


@contextmanager
def atomic_output(output: Path, inputs: Sequence[Path], folder: bool = False) -> Iterator[Path]:
    """Gives a path to write to, and moves it to `output` if the block succeeds."""
    target = output.resolve()
    for source in inputs:
        if source.exists() and (
            source.resolve() in (target, *target.parents) or (target.exists() and target.samefile(source))
        ):
            raise TtitaError(f"The output {output} would overwrite or add to the input {source}. Choose another name.")
    if target.is_dir() or (folder and target.exists()):
        raise TtitaError(
            f"The output {output} already exists{'' if folder else ' as a folder'}. Remove it, or choose another name."
        )
    if not target.parent.is_dir():
        raise TtitaError(f"The output's folder {output.parent} does not exist.")
    with _scratch_folder(target.parent) as scratch:
        partial = scratch / target.name
        yield partial
        if target.exists():
            partial.chmod(target.stat().st_mode)  # a private file stays private
        os.replace(partial, target)


@contextmanager
def _scratch_folder(parent: Path) -> Iterator[Path]:
    """A killed process cannot remove its folder, but it loses its lock, so the next run here can."""
    _remove_abandoned(parent)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as folder, FileLock(Path(folder, LOCK)):
        work = Path(folder, WORK)
        work.mkdir()  # only now, so that a folder without it is known to be still starting
        yield work


def _remove_abandoned(parent: Path) -> None:
    for work in list(parent.glob(f"{PREFIX}*/{WORK}")):
        with suppress(OSError):  # the folder is in use, or it is another user's
            with FileLock(work.with_name(LOCK), timeout=0):
                shutil.rmtree(work)
            shutil.rmtree(work.parent)

"""Writes a file so that it appears whole or not at all."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .errors import TtitaError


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
    with tempfile.TemporaryDirectory(prefix=".ttita-", dir=target.parent) as scratch:
        partial = Path(scratch, target.name)
        yield partial
        if target.exists():
            partial.chmod(target.stat().st_mode)  # a private file stays private
        os.replace(partial, target)

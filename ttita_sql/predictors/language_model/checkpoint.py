"""Finds a pretrained model's files, on a model hub or in a folder, and tells whether they are the ones that were tuned."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...errors import TtitaError
from ...stored import Stored

# Settings, tokenizer and weights. Neither code nor pickled weights are ever fetched.
FILE_PATTERNS = ["*.json", "*.safetensors", "*.model", "merges.txt", "vocab.txt"]
# A cached model with these counts as whole. For any other, such as one in shards, each training asks the hub again.
USUAL_FILES = ["config.json", "tokenizer.json", "model.safetensors"]


def unloadable(name: str, cause: str) -> TtitaError:
    return TtitaError(f"The language model {name!r} cannot be loaded. {cause}")


class Checkpoint(Stored):
    """Names the pretrained model that a stored one builds on."""

    name: str  # on the hub, or a folder's absolute path
    revision: str | None  # the hub's commit. A folder has none.
    checksum: str

    def __hash__(self) -> int:
        return hash(self.checksum)

    def folder(self) -> Path:
        """Downloads the same revision again if this machine lacks it."""
        folder = _existing(self.name) if self.revision is None else _from_hub(self.name, self.revision, self._is_in)
        if not self._is_in(folder):
            raise unloadable(
                self.name,
                f"Its files in {folder} are not the ones that were tuned. Restore them, or train the model again.",
            )
        return folder

    def _is_in(self, folder: Path) -> bool:
        return checksum(folder) == self.checksum


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """`name` is a folder if one of that name exists, or if no hub would accept it."""
    path = Path(name).expanduser()
    if revision is None and (path.is_dir() or path.is_absolute() or name.startswith(".") or name.count("/") > 1):
        folder = _existing(str(path.resolve()))
        name = str(folder)
    else:
        folder = _from_hub(name, revision, _has_usual_files)
        revision = folder.name
    if not any(folder.glob("*.safetensors")):
        raise unloadable(name, "It has no weights in the safetensors format. Convert them, or choose another model.")
    return Checkpoint(name, revision, checksum(folder))


def _existing(name: str) -> Path:
    if not Path(name).is_dir():
        raise unloadable(name, "There is no such folder. Put the model's files there, or train with another model.")
    return Path(name)


def _has_usual_files(folder: Path) -> bool:
    return all((folder / name).exists() for name in USUAL_FILES)


def _from_hub(name: str, revision: str | None, is_whole: Callable[[Path], bool]) -> Path:
    """The hub is asked only for what its cache on this machine lacks. Its client shows the progress.

    The cache may hold a part of the model, after an interrupted download or one of the tokenizer alone.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError

    def snapshot(local_files_only: bool) -> Path:
        return Path(
            snapshot_download(
                name,
                revision=revision,
                allow_patterns=FILE_PATTERNS,
                ignore_patterns="*/*",
                local_files_only=local_files_only,
            )
        )

    try:
        with suppress(LocalEntryNotFoundError):
            if is_whole(cached := snapshot(local_files_only=True)):
                return cached
        return snapshot(local_files_only=False)
    except Exception as error:  # the client passes on the errors of its HTTP library, which have no common base
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise unloadable(name, f"Its download failed ({cause}). Check its name and the network.") from error


def checksum(folder: Path) -> str:
    """SHA-256 over the names and contents of the files that loading may read."""
    digest = hashlib.sha256()
    for path in sorted(path for pattern in FILE_PATTERNS for path in folder.glob(pattern)):
        status = path.stat()
        digest.update(path.name.encode() + _file_digest(path, status.st_size, status.st_mtime_ns))
    return digest.hexdigest()


@cache
def _file_digest(path: Path, size: int, changed: int) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()

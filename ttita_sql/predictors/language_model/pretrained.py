"""Loads a pretrained model through transformers, and checks that it can be run a token at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers

from .attention import SHARED_PROMPTS
from .checkpoint import Checkpoint, unloadable
from .network import Network, Parts
from .pieces import Pieces

MIN_PROBE_COSINE = 0.98  # below 1, since some models squash or shift their logits
NO_REMOTE_CODE: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


class Pretrained(NamedTuple):
    """Shared by every column that builds on it, and never changed."""

    parts: Parts
    pieces: Pieces


@lru_cache(maxsize=2)
def load(checkpoint: Checkpoint) -> Pretrained:
    folder = checkpoint.folder()
    try:
        with _quietly(), torch.inference_mode(False):
            return _read(folder)
    except Exception as error:  # each kind of file and architecture fails in its own way
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise unloadable(
            checkpoint.name,
            f"Its files must be whole, and of an encoder-decoder or decoder-only model that needs no code of its own ({cause}).",
        ) from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Hides the library's loading bar and its advice to model authors."""
    logging = transformers.logging
    verbosity, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_bars:
            logging.enable_progress_bar()


def _read(folder: Path) -> Pretrained:
    config = transformers.AutoConfig.from_pretrained(folder, **NO_REMOTE_CODE)
    has_encoder = config.is_encoder_decoder
    loader: Any = transformers.AutoModelForSeq2SeqLM if has_encoder else transformers.AutoModelForCausalLM
    model, report = loader.from_pretrained(
        folder,
        use_safetensors=True,
        dtype=torch.float32,
        attn_implementation=SHARED_PROMPTS if has_encoder else "eager",
        output_loading_info=True,
        **NO_REMOTE_CODE,
    )
    if report["missing_keys"]:
        raise ValueError(f"its weights lack {min(report['missing_keys'])}")
    # It stays in evaluation mode even while it is tuned, because dropout would use the caller's random numbers.
    model.eval().requires_grad_(False)
    pieces = Pieces(transformers.AutoTokenizer.from_pretrained(folder, **NO_REMOTE_CODE), has_encoder)
    start = model.generation_config.decoder_start_token_id if has_encoder else pieces.encode([":"])[0][-1]
    head = model.get_output_embeddings().weight
    parts = Parts(model.get_encoder() if has_encoder else None, model.get_decoder(), head, 1.0, start)
    return Pretrained(parts._replace(head_scale=_head_scale(model, parts, pieces)), pieces)


@torch.no_grad()
def _head_scale(model: Any, parts: Parts, pieces: Pieces) -> float:
    """Some models scale their logits. This finds the factor, and fails if `Network` would misread the model."""
    prompt = pieces.framed(pieces.encode(["Write a title"])[0])
    if parts.encoder is None:
        theirs = model(input_ids=torch.tensor([[*prompt, parts.start]])).logits[0, -1]
    else:
        theirs = model(input_ids=torch.tensor([prompt]), decoder_input_ids=torch.tensor([[parts.start]])).logits[0, -1]
    network = Network(parts, torch.device("cpu"), torch.float32)
    ours = network.head(list(range(len(parts.head)))) @ network.begin([prompt], 2)[1][0]
    if not torch.cosine_similarity(ours, theirs, 0) >= MIN_PROBE_COSINE:
        raise ValueError(f"{type(model).__name__} does not write one token after another")
    return float(theirs @ ours / (ours @ ours))

"""Estimates of what training costs on two CPU cores. They come from sizes, not a clock, so that training repeats.

The coefficients were fitted to timings of the tables of benchmarks/tables.toml, for a network of BASE_WIDTH.
"""

import numpy as np

from .cells import Cells
from .network.shapes import Architecture

BASE_WIDTH = 64
STEP_SECONDS = 0.0095  # whatever the size of the batch
DENSE_ROW_SECONDS, DENSE_CELL_SECONDS = 3e-6, 0.25e-6
MEASURED_ROWS = 2_000


def seconds_per_step(width: int = BASE_WIDTH) -> float:
    return STEP_SECONDS * width / BASE_WIDTH


def written_tokens(cells: Cells) -> float:
    """About how many an example asks for. Several text targets are not all hidden at once."""
    lengths = [cells.layout.text_codec(index).mean_tokens for index in cells.layout.targets("text")]
    return float(sum(lengths) / max(1, len(lengths)) ** 0.5)


def seconds_per_row(cells: Cells, sizes: Architecture) -> float:
    layout, texts = cells.layout, cells.layout.targets("text")
    if layout.is_dense:
        return DENSE_ROW_SECONDS + DENSE_CELL_SECONDS * len(layout.columns)
    rows = np.arange(min(len(cells), MEASURED_ROWS))
    visible = cells.known[rows].copy()
    visible[:, texts[:1]] = False
    read, written = cells.words.read_lengths(rows, visible).sum(1).mean(), written_tokens(cells)
    columns, waves = len(layout.columns), layout.panel.waves if layout.panel else 0
    vocabulary = layout.tokenizer.size if layout.tokenizer else 0
    classes = sum(len(shape.shares) for shape in layout.shapes if shape.head)

    per_cell = sizes.encoder_layers * (0.65 + columns * sizes.heads / 500 + waves / 80) + 0.4
    per_written_token = sizes.decoder_layers * (2.2 + read / 100 + written / 100) + vocabulary / 450
    microseconds = {
        "cells": columns * per_cell,
        "waves": waves * (1.5 + columns / 30),
        "reading": 0.75 * read,
        "writing": (written + 1) * per_written_token if texts else 0,
        "heads": classes / 400,
    }
    return float(sum(microseconds.values()) * 1e-6 * sizes.width / BASE_WIDTH)

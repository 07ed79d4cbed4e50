"""One network for every job: an encoder, a head per number or category, and a decoder for text."""

import torch
from torch import Tensor, nn

from .decoder import Decoder
from .dense import DenseEncoder
from .encoder import RowEncoder, feature_starts
from .heads import CellHead
from .layers import EMBEDDING_GAIN, random_table
from .published import ContextEncoder, SurveyEncoder
from .shapes import Answer, Architecture, Asked, Batch, ColumnShape, Encoding, Words

ENCODERS: dict[str, type[RowEncoder | DenseEncoder | ContextEncoder | SurveyEncoder]] = {
    "row": RowEncoder,
    "dense": DenseEncoder,
    "context": ContextEncoder,
    "survey": SurveyEncoder,
}
# A column with more classes gets a head of its own, so that the others are not padded to its size.
SHARED_HEAD_CLASSES = 128


class Network(nn.Module):
    def __init__(self, columns: list[ColumnShape], architecture: Architecture, vocabulary: int, panel: bool) -> None:
        super().__init__()
        self.encoder = ENCODERS[architecture.encoder](columns, architecture, vocabulary > 0, panel)
        width = self.encoder.width
        self.embedding = random_table(vocabulary, width, scale=0.1)
        cells = {i: column for i, column in enumerate(columns) if column.head in ("number", "category")}
        small = {i: column for i, column in cells.items() if len(column.shares) <= SHARED_HEAD_CLASSES}
        groups = [small, *({i: column} for i, column in cells.items() if i not in small)]
        starts = feature_starts(columns)
        self.cell_heads = [CellHead(group, starts, width, architecture.distributions) for group in groups if group]
        self.heads = nn.ModuleList(self.cell_heads)
        writes = any(column.head == "text" for column in columns)
        self.decoder = Decoder(architecture, width, vocabulary) if writes else None

    def token_vectors(self) -> Tensor:
        return EMBEDDING_GAIN * self.embedding

    def forward(self, batch: Batch) -> Encoding:
        return self.encoder(batch, self.token_vectors())

    def losses(self, batch: Batch, asked: Asked, answers: list[Answer]) -> Tensor:
        """Summed losses and their counts, [2, 2]: for the asked cells, then for the answers' tokens."""
        embedding = self.token_vectors()
        encoding = self.encoder(batch, embedding)
        cell_loss = cell_count = text_loss = text_count = embedding.new_zeros(())
        for head in self.cell_heads:
            cell_loss = cell_loss + head.loss(encoding.vectors, batch, asked)
            cell_count = cell_count + asked.real[head.columns].sum()
        for answer in answers:
            assert self.decoder is not None
            part, words = encoding, batch.words
            if len(answer.rows) < len(batch.visible):
                part = Encoding(*(tensor.index_select(0, answer.rows) for tensor in encoding))
                words = None if words is None else Words(*(tensor[answer.rows] for tensor in words))
            loss, count = self.decoder.loss(self.decoder.remember(part, words, answer.column), answer, embedding)
            text_loss, text_count = text_loss + loss, text_count + count
        return torch.stack([cell_loss, text_loss, cell_count, text_count]).view(2, 2)

"""The words of many texts at once, as arrays. Python only meets the few that Arrow cannot split."""

import string
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from ...table.garbling import spelled_words
from ...table.hashing import rank_among_equals
from ...table.values import TEXT, to_mask

OUTER_MARKS = string.punctuation.replace("_", "")  # at either end of a chunk, these belong to no word


class Occurrences(NamedTuple):
    """Which items, such as words, occur in which rows."""

    items: pa.Array  # distinct strings
    ids: np.ndarray  # [occurrences] into the items
    rows: np.ndarray  # [occurrences]

    @classmethod
    def of_words(cls, texts: pa.Array) -> Self:
        """The `spelled_words` of each text, in no particular order."""
        split = pc.ascii_split_whitespace(pc.ascii_lower(texts))
        chunks = split.flatten().dictionary_encode()
        trimmed = pc.ascii_trim(chunks.dictionary, OUTER_MARKS)
        is_word = to_mask(pc.ascii_is_alnum(trimmed))
        spelled = pa.array(map(spelled_words, trimmed.filter(~is_word).to_pylist()), pa.list_(TEXT))
        words = pa.concat_arrays([trimmed.filter(is_word).cast(TEXT), spelled.flatten()]).dictionary_encode()

        # Each distinct chunk's words are a run of those just encoded, where the plain ones come first.
        lengths = np.r_[np.ones(is_word.sum(), np.int32), spelled.value_lengths().to_numpy()]
        runs = pa.LargeListArray.from_arrays(np.r_[0, lengths.cumsum()], words.indices)
        run_of_chunk = np.where(is_word, is_word.cumsum(), is_word.sum() + (~is_word).cumsum()) - 1
        in_order = runs.take(run_of_chunk[chunks.indices.to_numpy()])
        rows = pc.list_parent_indices(split).take(pc.list_parent_indices(in_order))
        return cls(words.dictionary, in_order.flatten().to_numpy(), rows.to_numpy())

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of parts that share no item."""
        starts = np.cumsum([0, *(len(part.items) for part in parts)])
        ids = [part.ids + start for part, start in zip(parts, starts, strict=False)]
        items, rows = pa.concat_arrays([part.items for part in parts]), [part.rows for part in parts]
        return cls(items, np.concatenate(ids), np.concatenate(rows))

    def prefixed(self, prefixes: pa.Array | str) -> Self:
        """Each item as 'prefix:item'."""
        prefixes = pa.scalar(prefixes, TEXT) if isinstance(prefixes, str) else prefixes
        return self._replace(items=pc.binary_join_element_wise(prefixes, self.items, pa.scalar(":", TEXT)))

    def numbered(self) -> "Occurrences":
        """Tells apart an item's occurrences in a row, as '0:item', '1:item' and so on."""
        count = max(1, len(self.items))
        pairs = np.sort(self.rows * count + self.ids)
        rows, ids = np.divmod(pairs, count)
        distinct, new_ids = np.unique(rank_among_equals(pairs) * count + ids, return_inverse=True)
        numbers, old_ids = np.divmod(distinct, count)
        return Occurrences(self.items.take(old_ids), new_ids, rows).prefixed(pa.array(numbers).cast(TEXT))

    def commonest(self, limit: int, least_rows: int) -> list[str]:
        rows_with_item = self.indicators(self.items, self.rows.max(initial=0) + 1).sum(0)
        order = np.argsort(-rows_with_item, kind="stable")[:limit]
        return self.items.take(order[rows_with_item[order] >= least_rows]).to_pylist()

    def indicators(self, items: pa.Array, rows: int) -> sparse.csr_array:
        """[rows, items]: 1 where the row has the item."""
        places = pc.index_in(self.items, items).fill_null(-1).to_numpy()[self.ids]
        is_listed = places >= 0
        held = np.ones(np.count_nonzero(is_listed), bool)  # repeats of True add up to True
        return sparse.csr_array((held, (self.rows[is_listed], places[is_listed])), (rows, len(items))).astype(
            np.float32
        )

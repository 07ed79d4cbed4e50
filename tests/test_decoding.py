"""The bookkeeping of decoding, apart from any network."""

import numpy as np
import pyarrow as pa
import torch

from ttita_sql.predictors.transformer.network.shapes import BOUNDARY
from ttita_sql.predictors.transformer.text.branching import Tree
from ttita_sql.predictors.transformer.text.steering import Steering
from ttita_sql.predictors.transformer.text.subwords import Subwords
from ttita_sql.predictors.wording import WordModel
from ttita_sql.table.values import TEXT

CPU = torch.device("cpu")


def test_each_candidate_keeps_its_own_text_and_row_as_branches_split_and_end():
    rows, per_row, steps, random = 7, 5, 12, np.random.default_rng(0)
    pieces = random.choice([BOUNDARY, 5, 6], (rows * per_row, steps), p=[0.15, 0.6, 0.25])
    pieces[:, -1] = BOUNDARY
    tree, memory, texts = Tree.start(rows, per_row), torch.arange(rows), torch.zeros(rows * per_row, steps).long()
    for step in range(steps):
        chosen = torch.from_numpy(pieces[tree.candidates, step])
        if (grown := tree.split(chosen, 8)) is None:
            break
        tree, split = grown
        split.branches.apply(texts)[:, step] = chosen[split.picks]
        memory = split.memory.apply(memory)
        assert texts[tree.branches, : step + 1].tolist() == pieces[tree.candidates, : step + 1].tolist()
        assert memory[tree.owners[tree.branches]].tolist() == (tree.candidates // per_row).tolist()
        assert len({(each // per_row, *pieces[each, : step + 1]) for each in tree.candidates}) == len(tree.leaders)
    assert step > 5


def test_steering_favours_a_rows_expected_words_until_they_are_written():
    texts = pa.array(["hot day", "icy day"] * 50, TEXT)
    tokenizer, model = Subwords.fit(texts, 300), WordModel.fit(texts, {"month": pa.array([7, 1] * 50)})
    hot, icy = tokenizer.encode(pa.array(["hot", "icy"], TEXT), 5).pieces.tolist()
    steering = Steering.of(model.expect({"month": pa.array([7])}, 1), tokenizer, 1.0, CPU)
    weights = torch.ones(2, tokenizer.size)
    steering.apply(weights, torch.tensor([[BOUNDARY], [hot]]), torch.zeros(2).long())
    assert weights[0, hot] > 1 > weights[0, icy]
    assert weights[1, hot] == weights[1, BOUNDARY] == 1

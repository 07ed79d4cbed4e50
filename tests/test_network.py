"""The shortcuts that make the network fast must not change what it computes."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from helpers import PANEL, SHOPS
from torch.nn import functional as F

from ttita_sql.imputer.selection import select_columns
from ttita_sql.imputer.training import plan_training, train
from ttita_sql.options import TrainOptions
from ttita_sql.predictors.transformer.building import build_network
from ttita_sql.predictors.transformer.design import design_layout
from ttita_sql.predictors.transformer.examples import Examples
from ttita_sql.predictors.transformer.network import kernels
from ttita_sql.predictors.transformer.presets import choose_recipe
from ttita_sql.predictors.transformer.training import encode_task
from ttita_sql.steps import finish

JOBS = {
    "text": (SHOPS, {"target": ["truth", "floor"], "kinds": {"truth": "text"}}),
    "panel": (PANEL, {"entity": "person", "period": "month"}),
}


def network_and_example(con, job, device):
    query, given = JOBS[job]
    options = TrainOptions.parse(given | {"options": {"steps": 1, "width": 32, "fallback": False}})
    task = finish(train(plan_training(select_columns(con.sql(query).to_arrow_table(), {}, options), options))).task
    recipe = choose_recipe(task, is_dense=False)
    cells = encode_task(task, design_layout(task, recipe), task.split.test)
    cells.device = torch.device(device)
    example = next(Examples(cells, recipe.reading, 0).endless(np.arange(len(cells)), 64))
    return build_network(cells.layout, recipe.architecture).to(device), example


@pytest.mark.parametrize("rows", [1, 33, 640])
def test_the_fast_product_and_norm_match_the_plain_ones(rows):
    x, weight, bias = torch.randn(rows, 48), torch.randn(24, 48), torch.randn(24)
    with torch.inference_mode():
        assert torch.allclose(kernels.linear(x[None], weight, bias), F.linear(x[None], weight, bias), atol=1e-4)
        assert torch.allclose(kernels.norm(x), F.rms_norm(x, [48]), atol=1e-4)
        assert kernels.norm(0 * x).isfinite().all()


@pytest.mark.parametrize("queries, keys", [(1, 5), (7, 7), (3, 40)])
def test_attention_matches_the_fused_kernel(queries, keys):
    query, key, value = (torch.randn(4, 2, length, 8) for length in (queries, keys, keys))
    bias = torch.randn(4, 1, 1, keys)
    expected = F.scaled_dot_product_attention(query, key, value, bias)
    assert torch.allclose(kernels.attend(query, key, value, bias), expected, atol=1e-5)


def test_finishing_only_the_needed_cells_gives_the_same_vectors(con):
    network, (batch, _, _) = network_and_example(con, "panel", "cpu")
    some, every = (network(each).vectors.flatten(0, 1) for each in (batch, batch._replace(needed=None)))
    assert len(batch.needed) < len(every)
    assert torch.allclose(some[batch.needed], every[batch.needed], atol=1e-4)


def test_the_network_makes_no_tensor_off_its_device(con, monkeypatch):
    """PyTorch's `meta` device takes the paths of a GPU, and like one refuses to mix with CPU tensors."""
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda device: False)  # autocast does not know that device
    monkeypatch.setattr(torch, "autocast", lambda *given, **settings: nullcontext())
    for job in JOBS:
        network, example = network_and_example(con, job, "meta")
        network.losses(*example).sum().backward()
        assert network.encoder.blocks[0].self_out.weight.grad.is_meta


def test_a_lookalike_never_gives_away_a_hidden_cell(con):
    listings = """SELECT if(i % 9 = 0, NULL, 'brand' || md5((i // 3)::VARCHAR)[:4]) AS brand,
        if(i % 7 = 0, NULL, brand || ' ' || md5((i // 3)::VARCHAR)[9:14] || ' ' || md5((i // 3)::VARCHAR)[20:25]) AS title
        FROM range(450) r(i)"""
    options = TrainOptions.parse({"kinds": {"title": "text", "brand": "text"}, "options": {"steps": 1, "width": 16}})
    task = finish(train(plan_training(select_columns(con.sql(listings).to_arrow_table(), {}, options), options))).task
    cells = encode_task(task, design_layout(task, choose_recipe(task, is_dense=False)), task.split.test)
    whole = np.flatnonzero(cells.known.all(1))
    with_brand, without = (np.tile([has_brand, False], (len(whole), 1)) for has_brand in (True, False))
    assert cells.words.read_lengths(whole, with_brand)[:, 1].any()
    assert not cells.words.read_lengths(whole, without).any()

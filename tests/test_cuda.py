"""These run only where PyTorch finds a CUDA device."""

import numpy as np
import pytest
import torch
from helpers import PANEL, SHOPS, make_shops, one, rows

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def test_text_trains_on_the_gpu_and_fills_on_either_device(con):
    """Two trainings are not compared: CUDA sums an embedding's gradient in no fixed order."""
    make_shops(con)
    assert one(con, "SELECT device FROM ttita_train('shops', kinds := {sign: 'text'})") == "cuda"
    truth = rows(con, f"SELECT truth FROM ({SHOPS})")[::10]
    for options in ("device := 'cuda'", "device := 'cpu'", "effort := 'fast'", "draws := 1"):
        fills = rows(con, f"SELECT sign FROM ttita_impute('shops', {options})")[::10]
        assert np.mean([fill == true for fill, true in zip(fills, truth, strict=True)]) > 0.85


@pytest.mark.parametrize("preset", ["auto", "paper"])
def test_a_panel_gives_the_same_numbers_on_both_devices(con, preset):
    rows(con, f"CREATE TABLE t AS SELECT * EXCLUDE (level) FROM ({PANEL})")
    rows(con, f"CALL ttita_train('t', entity := 'person', period := 'month', preset := '{preset}')")
    gpu, cpu = (
        [hours for (hours,) in rows(con, "SELECT hours FROM ttita_impute('t', device := ?)", d)]
        for d in ("cuda", "cpu")
    )
    assert gpu == pytest.approx(cpu, abs=0.01)

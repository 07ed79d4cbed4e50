"""What GPUs need, tested without one."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from ttita_sql.errors import TtitaError
from ttita_sql.predictors.transformer import devices
from ttita_sql.predictors.transformer.network import kernels
from ttita_sql.predictors.transformer.network.layers import Dropout, dropout_generator
from ttita_sql.predictors.transformer.workers import exclusively, run_batches, side_by_side

MPS = torch.device("mps")


@pytest.fixture
def undecided():
    devices._default_device.cache_clear()
    yield
    devices._default_device.cache_clear()


def test_a_card_that_cannot_run_a_kernel_is_probed_once_and_left_out(undecided, monkeypatch):
    probes = []

    def too_old(*shape, device):
        probes.append(device)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nSearch for it")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", too_old)
    assert [devices.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert len(probes) == 1
    with pytest.raises(TtitaError, match=r"no kernel image.*device := 'cpu'"):
        devices.choose_device("cuda")


def test_mps_is_used_only_when_asked_for(undecided, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_why_unusable", lambda device: None)
    assert devices.choose_device("auto").type == "cpu"
    assert devices.choose_device("mps") == MPS


def test_attention_off_the_cpu_avoids_the_fused_kernel(monkeypatch):
    monkeypatch.delattr(F, "scaled_dot_product_attention")
    query, key = (torch.empty(70_000, 2, length, 8, device="meta", dtype=torch.float16) for length in (1, 40))
    assert kernels.attend(query, key, key, None).shape == query.shape


def test_dropout_keeps_the_mean_and_draws_no_64_bit_integers_off_the_cpu(monkeypatch):
    dropout_generator.set(torch.Generator().manual_seed(0))
    dropped = Dropout(0.25)(torch.ones(100_000))
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    monkeypatch.setattr(torch.Tensor, "random_", None)
    assert Dropout(0.25)(torch.ones(10, device="meta")).is_meta


def test_work_for_mps_stays_on_the_calling_thread():
    threads = [*side_by_side([threading.get_ident], MPS), *run_batches(lambda _: threading.get_ident(), [[0]], MPS)]
    assert set(threads) == {threading.get_ident()}


def test_two_jobs_never_use_mps_at_once():
    inside, crowds = [], []

    def job():
        for _ in range(20):
            inside.append(1)
            time.sleep(0.001)
            crowds.append(len(inside))
            inside.pop()
            yield

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: list(exclusively(job(), "mps")), range(2)))
    assert crowds == [1] * 40


def test_a_batch_is_halved_when_mps_runs_out_of_memory_but_not_for_other_errors():
    def failing_with(message):
        def work(batch):
            if len(batch) > 2:
                raise RuntimeError(message)
            return batch.tolist()

        return list(run_batches(work, [np.arange(4)], MPS))

    assert failing_with("MPS backend out of memory (MPS allocated: 9.06 GB)") == [[0, 1], [2, 3]]
    with pytest.raises(RuntimeError, match="shapes"):
        failing_with("shapes cannot be multiplied")

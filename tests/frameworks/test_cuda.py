import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence

import feedline as fl
from feedline.torch import DataLoader

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
ROWS = np.arange(200, dtype=np.float32)[:, None].repeat(250_000, 1)


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_a_slow_consumer_on_its_own_stream_sees_each_batch_whole(executor):
    ds = fl.from_arrays(ROWS).batch(2).to("torch", "cuda")
    ends = []
    with torch.cuda.stream(torch.cuda.Stream()), ds.prefetch(executor=executor) if executor else ds as batches:
        for batch in batches:
            torch.cuda._sleep(10_000_000)  # the batch is dropped long before the GPU reads it
            ends.append(torch.stack([batch.min(), batch.max()]))
    torch.cuda.synchronize()
    assert torch.stack(ends).tolist() == [[first, first + 1] for first in range(0, 200, 2)]


def test_a_few_batches_are_pinned_however_many_workers_make_them_and_a_cache_is_not():
    def pinned_bytes():
        return torch.cuda.host_memory_stats().get("allocated_bytes.current", 0)

    rows = np.ones((192, 1 << 20), np.float32)
    ds = fl.from_arrays(rows).map(np.negative).cache().batch(2).to("torch", "cuda").prefetch(workers=64)
    before = pinned_bytes()
    most = max(pinned_bytes() for _ in range(2) for batch in ds if batch.is_cuda)
    assert 0 < most <= before + 4 * rows[:2].nbytes


def test_a_slow_consumer_sees_each_sparse_batch_whole():
    rows = [row.to_sparse() for row in torch.from_numpy(ROWS[:40] + 1)]
    ends = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for batch in fl.from_sequence(rows).batch(2, collate=torch.stack).to("torch", "cuda").prefetch():
            torch.cuda._sleep(100_000_000)
            ends.append(torch.stack([batch._values().min(), batch._values().max()]))
    torch.cuda.synchronize()
    assert torch.stack(ends).tolist() == [[first, first + 1] for first in range(1, 41, 2)]


def test_a_packed_sequence_feeds_an_rnn():
    (packed,) = DataLoader([torch.ones(3, 1), torch.ones(2, 1)], 2, collate_fn=pack_sequence, device="cuda")
    assert torch.nn.GRU(1, 4).cuda()(packed)[1].shape == (1, 2, 4)


def test_a_function_after_to_runs_on_the_gpu():
    ds = fl.from_arrays(ROWS).batch(2).to("torch", "cuda").map(torch.amax).prefetch()
    assert [(top.is_cuda, top.item()) for top in ds] == [(True, last) for last in range(1, 200, 2)]


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it takes two GPUs")
def test_the_gpu_is_chosen_when_an_epoch_starts():
    for batches in (DataLoader(range(4), 2, device="cuda"), fl.from_arrays(ROWS[:4]).batch(2).to("torch", "cuda")):
        for index in (1, 0):
            with torch.cuda.device(index):
                assert {batch.device.index for batch in batches} == {index}


def test_a_tensor_goes_there_and_back():
    there = fl.Tensor.from_array(ROWS[:3]).to_device("cuda")
    assert there.device.startswith("cuda")
    assert torch.from_dlpack(there)[2, 0].item() == 2
    assert np.array_equal(there.from_device(), ROWS[:3])

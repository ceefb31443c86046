import numpy as np
import pytest
import torch
from support import numbers, plain, run

import feedline as fl
from feedline._budget import TASK_BYTES


def check_memory(array):
    assert type(array) is np.ndarray
    assert array.flags.c_contiguous
    assert array.flags.writeable
    assert array.ctypes.data % 64 == 0


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_batches_are_aligned_never_overwritten_and_free_to_overwrite(chain, executor):
    reference = chain.build().batch(chain.batch_size)
    expected = [run(reference), run(reference)]
    dataset = chain.build().batch(chain.batch_size)
    with dataset.prefetch(workers=1, executor=executor) if executor else dataset as dataset:
        for epoch in expected:
            kept = list(dataset)
            for batch, values in zip(kept, epoch, strict=True):
                assert plain(batch) == values
                for array in batch.values():
                    check_memory(array)
                    array[...] = 77


@pytest.mark.parametrize(
    "finish",
    [
        lambda batches, _: batches.map(lambda batch: batch.T[::2]),
        lambda batches, _: batches.map(lambda batch: np.broadcast_to(batch, (2, *batch.shape))).prefetch(),
        lambda batches, _: batches.prefetch().map(lambda batch: batch[:, 1:]),
        lambda batches, _: batches.map(lambda batch: np.broadcast_to(batch, batch.shape)),  # only read-only
        lambda batches, _: batches.cache(),
        lambda batches, folder: batches.cache(folder / "cache"),
        lambda batches, _: batches.filter(len).shuffle(3).map(lambda batch: batch),
        lambda batches, _: batches.unbatch().batch(3, collate=lambda rows: np.array(rows)[:, 1:]),
    ],
)
def test_what_follows_batch_keeps_the_promise(finish, tmp_path):
    dataset = finish(fl.from_arrays(np.ones((40, 5), np.uint8)).batch(4), tmp_path)
    for batch in [*dataset, *dataset]:
        check_memory(batch)


def large_batches():
    return numbers(40).map(lambda number: np.full(1 << 16, number)).batch(1)


@pytest.mark.parametrize(
    "hold",
    [lambda batch: batch[0, 5:9], memoryview, torch.from_numpy, torch.from_dlpack, lambda batch: batch.reshape(-1).T],
)
def test_memory_is_not_reused_while_anything_refers_to_it(hold):
    held = [hold(batch) for batch in large_batches().prefetch()]
    assert [int(np.asarray(item).flat[3]) for item in held] == list(range(40))


def test_memory_is_reused_once_it_is_free():
    # Each batch fills a task. Smaller ones are made together, in blocks whose sizes depend on the machine's speed.
    batches = numbers(40).map(lambda number: np.full(TASK_BYTES, number, np.uint8)).batch(1)
    blocks = [batch.base.base._block for batch in batches]  # held, so that malloc cannot be what reuses them
    assert len(blocks) == 40
    assert len(set(map(id, blocks))) <= 4


@pytest.mark.parametrize("size", [1, 3, 16])
def test_batches_that_are_made_together_are_aligned_and_apart(size):
    count = 400 * size
    data = {"bytes": np.arange(count * 5).astype(np.uint8).reshape(count, 5), "wide": np.arange(count, dtype=">i4")}
    ds = fl.zip(fl.from_arrays(data), fl.from_sequence([number / 2 for number in range(count)]))
    ds = ds.map(lambda value: value, field=1).batch(size)
    for number, (fields, halves) in enumerate(list(ds)):
        rows = slice(number * size, (number + 1) * size)
        assert np.array_equal(halves, np.arange(count)[rows] / 2)
        assert all(np.array_equal(fields[name], data[name][rows]) for name in data)
        for array in (halves, *fields.values()):
            assert array.flags.c_contiguous
            assert array.ctypes.data % 64 == 0
            array[...] = 0


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
def test_so_are_batches_of_lanes(lane_chain, executor):
    test_batches_are_aligned_never_overwritten_and_free_to_overwrite(lane_chain, executor)

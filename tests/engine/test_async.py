import asyncio
import threading

import pytest
from support import counting, numbers, run

import feedline as fl


async def collect(dataset):
    return [batch.tolist() async for batch in dataset]


@pytest.mark.parametrize("executor", [None, "threads", "processes"])
@pytest.mark.parametrize("source", [numbers, counting])
def test_async_for_gives_the_same_epochs(source, executor):
    reference = source(50).shuffle(9).batch(4)
    dataset = source(50).shuffle(9).batch(4)
    with dataset.prefetch(executor=executor) if executor else dataset as dataset:
        assert [asyncio.run(collect(dataset)) for _ in range(2)] == [run(reference), run(reference)]


@pytest.mark.parametrize(
    "place", [lambda ds, f: ds.map(f), lambda ds, f: ds.map(f).prefetch(), lambda ds, f: ds.prefetch().map(f)]
)
def test_the_loop_runs_while_it_waits_and_a_cancelled_wait_loses_nothing(place):
    gate = threading.Event()
    dataset = place(numbers(3), lambda number: gate.wait(120) and number)

    async def main():
        iterator = aiter(dataset)
        for _ in range(2):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(iterator), 0.01)
        assert dataset.epoch == 0
        gate.set()
        return [number async for number in iterator]

    assert asyncio.run(main()) == [0, 1, 2]


def test_errors_and_break():
    async def leave(dataset):
        async for _ in dataset:
            break

    with pytest.raises(fl.DataError, match="record 0"):
        asyncio.run(collect(fl.from_sequence([b""]).map(fl.image.decode())))
    asyncio.run(leave(dataset := numbers(9).repeat().prefetch()))
    assert dataset.state_dict()["position"] == 1

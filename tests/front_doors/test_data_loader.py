import collections
import inspect
import json
import os
import random
import time

import numpy as np
import pytest
import torch
import torch.utils.data as data
from support import children, flat, notes, numbers, plain, run, run_script, start_script

import feedline as fl
from feedline.torch import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*use of fork")
Pair = collections.namedtuple("Pair", "left right")


class Records(data.Dataset):
    def __init__(self, count, make):
        self.count, self.make = count, make

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


class Shares(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        number, count = (info.id, info.num_workers) if info else (0, 1)
        return ({"n": n, "of": count} for n in range(100 * number, 100 * number + 11 - 7 * number))


def everything(index):
    return {
        "nested": {"array": np.full((2, 3), index, np.float32), "tensor": torch.tensor([index], dtype=torch.bfloat16)},
        "pair": Pair(index, f"text {index}"),
        "scalars": (index, index / 2, index % 2 == 0, np.uint8(index)),
        "list": [index, b"bytes"],
        "ordered": collections.OrderedDict(a=torch.ones(2, 2).T * index),
    }


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(theirs, torch.Tensor):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other)
    else:
        assert ours == theirs


def test_it_takes_torchs_arguments_in_torchs_order():
    ours, theirs = (list(inspect.signature(kind).parameters.values()) for kind in (DataLoader, data.DataLoader))
    assert [(p.name, p.kind, p.default) for p in ours[:-3]] == [(p.name, p.kind, p.default) for p in theirs]
    assert not issubclass(DataLoader, data.DataLoader)
    with pytest.raises(ValueError, match="mutually exclusive"):
        DataLoader([1], shuffle=True, sampler=[0])
    with pytest.raises(TypeError, match="a loader already"):
        DataLoader(numbers(3))


OPTIONS = {
    "defaults": lambda: {},
    "batches": lambda: {"batch_size": 4},
    "drop_last": lambda: {"batch_size": 4, "drop_last": True},
    "unbatched": lambda: {"batch_size": None},
    "list sampler": lambda: {"batch_size": 2, "sampler": [5, 5, 0]},
    "unbatched sampler": lambda: {"batch_size": None, "sampler": range(9, 0, -3)},
    "own generator": lambda: {
        "batch_size": 3,
        "sampler": data.RandomSampler(range(10), generator=torch.Generator().manual_seed(3)),
    },
    "distributed sampler": lambda: {"batch_size": 2, "sampler": data.DistributedSampler(range(10), 3, 1)},
    "batch_sampler": lambda: {"batch_sampler": [[1], [7, 2, 3]]},
    "collate_fn": lambda: {"batch_size": 3, "collate_fn": lambda records: (len(records), records[0]["pair"])},
}


@pytest.mark.parametrize(
    ("name", "workers"), [(name, 0) for name in OPTIONS] + [("batches", 2), ("unbatched", 1), ("own generator", 1)]
)
def test_results_are_torchs(name, workers):
    dataset = Records(10, everything)
    theirs = data.DataLoader(dataset, **OPTIONS[name]())
    with DataLoader(dataset, num_workers=workers, **OPTIONS[name]()) as ours:
        for _ in range(2):
            assert_same(list(ours), list(theirs))
        assert (len(ours), ours.batch_size, ours.dataset) == (len(theirs), theirs.batch_size, dataset)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 3},
        {"batch_size": None},
        {"batch_size": 3, "num_workers": 2},
        {"batch_size": 3, "num_workers": 2, "drop_last": True},
    ],
)
def test_iterable_data_sets_give_torchs_results_and_resume(options):
    expected = list(data.DataLoader(Shares(), **options))
    with DataLoader(Shares(), **options) as loader:
        steps = [(batch, loader.state_dict()) for batch in loader]
        assert_same([batch for batch, _ in steps], expected)
        for done, (_, state) in enumerate(steps, 1):
            loader.load_state_dict(state)
            assert_same(list(loader) if loader.epoch == 0 else [], expected[done:])
        assert loader.epoch == 1


def test_getitems_and_a_length_that_changes():
    class ByBatch(list):
        def __getitems__(self, indices):
            return [10 * index for index in indices]

    loader = DataLoader(items := ByBatch([0] * 2), batch_size=2)
    assert run(loader) == [[0, 10]]
    items.append(0)
    assert (run(loader), loader.epoch) == ([[0, 10], [20]], 2)


def test_shuffling_follows_the_seed_and_the_epoch_alone():
    def order(**options):
        torch.manual_seed(random.randrange(99))
        loader = DataLoader(range(30), 30, shuffle=True, **options)
        return list(loader.sampler), *run(loader), *run(loader)

    shown, first, second = order()
    assert shown == first != second
    assert sorted(second) == list(range(30))
    assert order(seed=0) == (shown, first, second) != order(seed=1) == order(generator=torch.Generator().manual_seed(1))


def test_old_augmentation_code_repeats_on_any_worker_count_and_after_a_resume():
    def build(workers):
        noisy = Records(12, lambda index: (index, random.random(), np.random.rand(), torch.rand(()).item()))
        return DataLoader(noisy, 3, shuffle=True, num_workers=workers, worker_init_fn=np.random.seed)

    with build(1) as one, build(2) as two:
        steps = [(plain(batch), json.dumps(one.state_dict())) for _ in range(2) for batch in one]
        batches = [batch for batch, _ in steps]
        assert run(two) + run(two) == batches
        assert len(set(flat(flat(batch[1:] for batch in batches)))) == 72
        for done, (_, state) in enumerate(steps, 1):
            two.load_state_dict(json.loads(state))
            assert [plain(batch) for _ in range(two.epoch, 2) for batch in two] == batches[done:]


class OwnCounter:
    passes = 0

    def __len__(self):
        return 9

    def __iter__(self):
        self.passes += 1
        return iter(np.roll(range(9), self.passes).tolist())


@pytest.mark.parametrize(
    "sampler",
    [
        lambda: data.WeightedRandomSampler([1] * 9, 9),
        lambda: data.RandomSampler(range(9), generator=torch.Generator().manual_seed(1)),
        lambda: data.DistributedSampler(range(9), 1, 0),
        OwnCounter,
        lambda: data.SubsetRandomSampler(np.arange(9)),
    ],
)
def test_any_sampler_resumes_at_every_step(sampler):
    def rest(loader):
        for epoch in range(loader.epoch, 3):
            loader.set_epoch(epoch)
            yield from ((batch.tolist(), loader.state_dict()) for batch in loader)

    before = torch.get_rng_state()
    steps = list(rest(DataLoader(range(9), 2, sampler=sampler())))
    assert torch.equal(torch.get_rng_state(), before)
    assert [batch for batch, _ in steps[:5]] != [batch for batch, _ in steps[5:10]]
    for done, (_, state) in enumerate(steps, 1):
        loader = DataLoader(range(9), 2, sampler=sampler())
        loader.load_state_dict(state)
        assert list(rest(loader)) == steps[done:]


def test_a_sampler_that_does_not_repeat_itself_is_caught():
    loader, other = DataLoader(range(9), sampler=[1, 2, 3]), DataLoader(range(9), sampler=[2, 1, 3])
    next(iter(loader))
    other.load_state_dict(loader.state_dict())
    with pytest.raises(fl.StateError, match="other indices"):
        list(other)


@pytest.mark.parametrize("context", ["fork", "spawn"])
@pytest.mark.parametrize("persistent", [False, True])
def test_workers_know_themselves_and_see_changes_unless_persistent(persistent, context):
    def init(number):
        data.get_worker_info().dataset.inits += [number]

    def describe(_):
        info = data.get_worker_info()
        return info.id, info.num_workers, info.dataset.inits, info.dataset.mark, os.getpid()

    dataset = Records(8, describe)
    dataset.inits, dataset.mark, dataset.close = [], "old", lambda: setattr(dataset, "mark", "closed")
    loader = DataLoader(
        dataset,
        None,
        num_workers=2,
        worker_init_fn=init,
        persistent_workers=persistent,
        multiprocessing_context=context,
    )
    first = run(loader)
    dataset.mark = "new"
    second = run(loader)
    assert {tuple(row[:2]) for row in first} == {(0, 2), (1, 2)}
    assert all(inits == [number] for number, _, inits, _, _ in first + second)
    assert {row[3] for row in second} == {"old" if persistent else "new"}
    assert len({row[4] for row in first + second}) == (4 if context == "fork" and not persistent else 2)
    next(iter(loader))
    assert len(children()) == 2 * persistent
    loader.close()
    assert (children(), dataset.mark) == ([], "closed")


def test_errors_name_the_index_and_a_timeout_ends_the_wait():
    received = []
    with pytest.raises(ZeroDivisionError) as caught:
        received.extend(DataLoader(Records(9, lambda index: 1 // (index - 5)), 2, num_workers=1))
    assert len(received) == 2
    assert "in dataset[5]" in notes(caught.value)
    with pytest.raises(RuntimeError, match=r"timed out after 0\.2 seconds"):
        list(DataLoader(Records(9, lambda _: time.sleep(1000)), num_workers=1, timeout=0.2))


def test_device_and_pin_memory():
    (batch,) = DataLoader(Records(2, everything), 2, device="meta")
    assert batch["nested"]["array"].is_meta
    assert batch["pair"].left.is_meta
    assert (type(batch["ordered"]), batch["pair"].right) == (collections.OrderedDict, ("text 0", "text 1"))
    if not torch.accelerator.is_available():
        with pytest.warns(UserWarning, match="no accelerator"):
            assert run(DataLoader([1], pin_memory=True)) == [[1]]
        with pytest.raises((AssertionError, RuntimeError), match="CUDA"):
            DataLoader([1], device="cuda")


def test_real_ranks_get_even_shares_and_one_state(tmp_path):
    source = """
        import json, torch, warnings
        from torch.utils.data import DistributedSampler
        from feedline.torch import DataLoader
        loader, chain = DataLoader(range(25), 4, shuffle=True), fl.from_sequence(range(25)).shuffle().shard().batch(4)
        torch.distributed.init_process_group("gloo", "file://" + sys.argv[1], rank=int(sys.argv[2]), world_size=3)
        steps = []
        for batch, same in zip(loader, chain, strict=True):
            assert batch.tolist() == same.tolist()
            torch.distributed.all_reduce(torch.ones(1))
            steps.append((batch.tolist(), loader.state_dict()))
        class OwnShare(torch.utils.data.IterableDataset):
            def __iter__(self):
                return iter([torch.distributed.get_rank()])
        assert list(DataLoader(OwnShare(), None, num_workers=1)) == [int(sys.argv[2])]
        undivided = DataLoader(range(4), sampler=range(4))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            list(undivided), list(undivided), list(DataLoader(range(4), sampler=DistributedSampler(range(4))))
        assert ["has no `rank`" in str(one.message) for one in caught] == [True]
        print(json.dumps([len(loader), steps]))
        torch.distributed.destroy_process_group()
    """
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [start_script(tmp_path, source, tmp_path / "store", rank, env=environment) for rank in range(3)]
    lengths, steps = zip(*(json.loads(rank.communicate()[0]) for rank in ranks), strict=True)
    assert lengths == tuple(map(len, steps)) == (3, 3, 3)
    assert sorted(flat(batch for batch, _ in flat(steps))) == list(range(25))
    assert all([state for _, state in rank] == [state for _, state in steps[0]] for rank in steps)
    alone = DataLoader(range(25), 5, shuffle=True)
    alone.load_state_dict(steps[0][0][1])
    assert sorted(flat(run(alone)) + flat(rank[0][0] for rank in steps)) == list(range(25))


class SharedShuffle(data.IterableDataset):
    def __iter__(self):
        info, order = data.get_worker_info(), random.sample(range(12), 12)
        yield from order[info.id :: info.num_workers] if info else order


@pytest.mark.parametrize("options", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_an_iterable_that_draws_from_the_global_generators_is_whole_and_resumes(options):
    def build():
        return DataLoader(SharedShuffle(), 2, worker_init_fn=lambda _: random.seed(7), **options)

    with build() as loader, build() as resumed:
        steps = [(batch.tolist(), loader.state_dict()) for _ in range(2) for batch in loader]
        batches = [batch for batch, _ in steps]
        assert sorted(flat(batches[:6])) == sorted(flat(batches[6:])) == list(range(12))
        resumed.load_state_dict(steps[7][1])
        assert run(resumed) == batches[8:]


def test_a_script_that_relies_on_fork_works_unchanged(tmp_path):
    source = """
        import collections, functools, threading, torch
        from feedline.torch import DataLoader
        torch.set_default_dtype(torch.float64)
        Row = collections.namedtuple("Row", "value")
        lock, epoch = threading.Lock(), torch.zeros(1).share_memory_()
        @functools.lru_cache
        def one():
            return torch.ones(1)
        class Rows(list):
            def __getitem__(self, index):
                with lock:
                    return Row(one() + epoch)
        loader = DataLoader(Rows([0]), None, num_workers=1, persistent_workers=True)
        for epoch[0] in (0, 5):
            (row,) = loader
            print(type(row) is Row, row.value.dtype, row.value.item())
    """
    assert run_script(tmp_path, source) == "True torch.float64 1.0\nTrue torch.float64 6.0\n"


def test_what_would_be_ignored_is_refused_or_followed():
    loader = DataLoader(range(8), 2, shuffle=True)
    with pytest.raises(ValueError, match="dataset cannot be set"):
        loader.dataset = range(8)
    with pytest.raises(TypeError, match="IterDataPipe"):
        DataLoader(data.datapipes.iter.IterableWrapper(range(3)))
    loader.batch_sampler.batch_size = 8
    assert len(loader) == len(run(loader)) == 1
    borrower = DataLoader(range(8), 8, sampler=loader.sampler)
    assert run(borrower) != run(borrower)
    by_array = DataLoader(range(8), 2, sampler=np.arange(4))
    by_array.load_state_dict(by_array.state_dict())
    assert run(by_array) == [[0, 1], [2, 3]]

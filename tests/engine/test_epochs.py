import copy
import threading

import numpy as np
import pytest
from support import counting, flat, numbers, run, run_script

import feedline as fl
from feedline import _host as host


def in_epoch(epoch):
    dataset = numbers(20).shuffle()
    dataset.set_epoch(epoch)
    return run(dataset)


def test_only_a_delivered_element_spends_an_epoch():
    dataset = numbers(20).shuffle().prefetch()
    iter(dataset), len(dataset), dataset.element_spec, repr(dataset), dataset.profile()
    assert dataset.epoch == 0
    assert dataset.peek() == dataset[0] == dataset[-20] == next(iter(dataset)) == in_epoch(0)[0]
    assert (dataset.epoch, dataset.state_dict()["epoch"], dataset.state_dict()["position"]) == (1, 0, 1)
    assert (dataset.peek(), run(dataset)) == (in_epoch(1)[0], in_epoch(1))


def test_take_alone_shares_the_counter():
    dataset = numbers(20).shuffle()
    assert [run(dataset.take(9).take(3)) for _ in range(2)] == [in_epoch(0)[:3], in_epoch(1)[:3]]
    assert run(dataset.skip(0)) == in_epoch(0)
    assert dataset.epoch == 2


@pytest.mark.parametrize("source", [numbers, counting])
def test_a_loop_over_take_can_be_saved_and_resumed_through_the_parent(source):
    dataset, resumed = (source(50).shuffle(9).batch(2).prefetch() for _ in range(2))
    steps = [(batch.tolist(), dataset.state_dict()) for batch in dataset.take(6)]
    resumed.load_state_dict(steps[1][1])
    assert run(resumed.take(6)) == [batch for batch, _ in steps[2:]]
    assert (steps[-1][1]["epoch"], steps[-1][1]["position"], resumed.epoch) == (1, 0, 1)


def test_set_epoch_keeps_a_loaded_position_only_for_its_own_epoch():
    dataset = numbers(20).shuffle()
    state = {**dataset.state_dict(), "epoch": 3, "position": 15}
    for epoch, expected in ((3, in_epoch(3)[15:]), (5, in_epoch(5))):
        dataset.load_state_dict(state)
        dataset.set_epoch(epoch)
        assert run(dataset) == expected
        assert dataset.epoch == epoch + 1


def test_set_epoch_between_iter_and_next_counts():
    iterator = iter(dataset := numbers(20).shuffle())
    dataset.set_epoch(7)
    assert list(iterator) == in_epoch(7)


def test_a_resumed_epoch_with_nothing_left_is_spent():
    dataset = numbers(10).batch(8, drop_remainder=True)
    dataset.load_state_dict({**dataset.state_dict(), "position": 4})
    assert (run(dataset), dataset.epoch, len(run(dataset))) == ([], 1, 1)


def test_two_iterators_are_two_epochs_and_a_copy_has_its_own_counter():
    dataset = numbers(20).shuffle()
    assert list(zip(dataset, dataset, strict=True)) == list(zip(in_epoch(0), in_epoch(1), strict=True))
    assert run(copy.deepcopy(dataset)) == run(dataset) == in_epoch(2)


@pytest.mark.parametrize("source", [numbers, counting])
def test_which_thread_runs_what(source):
    def here(_):
        return threading.get_ident() == consumer

    consumer = threading.get_ident()
    assert all(source(50).map(here).shuffle(4))
    assert not any(source(50).map(here).prefetch())
    assert all(source(50).prefetch().map(here).take(40))
    assert not any(flat(source(50).prefetch().map(here).batch(2).prefetch()))


def test_specs():
    source = fl.from_arrays({"x": np.zeros((9, 2), np.float32), "s": ["a"] * 9})
    assert source.element_spec == {"x": fl.TensorSpec((2,), "float32"), "s": fl.TensorSpec((), str)}
    assert (
        source.batch(4).output_shapes
        == source.filter(len).batch(4).map(dict).output_shapes
        == {"x": (None, 2), "s": (None,)}
    )
    assert source.batch(4, pad=True).output_shapes == {"x": (4, 2), "s": (4,), "valid": (4,)}
    assert source.batch(4).map(lambda batch: batch["x"].sum(1)).output_shapes == (None,)
    assert source.batch(4).unbatch().as_tuple("x").enumerate().output_types == (np.int64, (np.float32,))
    assert counting(9).map(lambda n: np.zeros((n, 3))).element_spec == fl.TensorSpec((None, 3), "float64")
    assert numbers(9).map(lambda n: 1 // (3 - int(n))).output_shapes == ()


def test_repr_shows_the_chain_and_its_tier():
    assert repr(fl.concat(numbers(3).map(abs), counting(2)).batch(2)).splitlines() == [
        "Dataset (resume: local)",
        "  concat()",
        "    - from_arrays(3 rows)",
        "      .map(abs)",
        "    - from_generator(<lambda>)",
        "  .batch(batch_size=2, drop_remainder=False)",
    ]


def test_the_default_worker_count_follows_affinity_and_quota(tmp_path):
    source = """
        import threading
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        iterator = iter(fl.from_sequence(range(9)).prefetch())
        next(iterator)
        print(threading.active_count() - 1)
    """
    assert run_script(tmp_path, source) == "1\n"
    files = {
        "pod/cpu.max": "250000 100000\n",
        "pod/job/cpu.max": "max 100000\n",
        "cpu/cpu.cfs_quota_us": "-1\n",
        "cpu/cpu.cfs_period_us": "100000\n",
        "cpu/old/cpu.cfs_quota_us": "50000\n",
        "cpu/old/cpu.cfs_period_us": "100000\n",
        "own": "0::/pod/job\n4:cpu,cpuacct:/old\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert sorted(host.cgroup_quotas(tmp_path / "own", tmp_path)) == [1, 3]


@pytest.mark.parametrize("source", [numbers, counting])
def test_stages_after_a_take_do_not_change_its_checkpoints(source):
    plain, longer = source(50).batch(2).take(5), source(50).batch(2).take(5).map(abs).prefetch()
    for saved, loaded in ((plain, longer), (longer, plain)):
        saved.set_epoch(9)
        next(iter(saved))
        loaded.load_state_dict(saved.state_dict())
        assert flat(run(loaded)) == list(range(2, 10))
    with pytest.raises(fl.StateError, match="final"):
        source(50).batch(2).take(5).cache().load_state_dict(plain.state_dict())


def test_a_look_inside_the_loop_does_not_derail_later_states():
    dataset = numbers(10).batch(2)
    iterator = iter(dataset)
    next(iterator), run(dataset.take(1)), next(iterator)
    assert (dataset.state_dict()["epoch"], dataset.state_dict()["position"]) == (0, 4)


def test_a_take_that_ends_before_a_loaded_position_does_not_discard_it():
    dataset = numbers(20).batch(2)
    dataset.load_state_dict({**dataset.state_dict(), "position": 10})
    with pytest.raises(fl.StateError, match=r"5 elements into its epoch, past take\(1\)"):
        run(dataset.take(1))
    assert flat(run(dataset)) == list(range(10, 20))


@pytest.mark.parametrize("source", [numbers, counting])
def test_a_finished_epoch_of_a_stream_does_not_come_again_in_a_loop_that_sets_each_epoch(source):
    def build():
        return source(20).shuffle(7).filter(lambda number: number % 10).batch(4)

    first = build()
    states = [first.state_dict() for _ in first]
    later = run(first) + run(first)
    (resumed := build()).load_state_dict(states[-1])
    assert resumed.epoch == 1
    assert [
        batch for epoch in range(states[-1]["epoch"], 3) for batch in resumed.set_epoch(epoch) or run(resumed)
    ] == later
    resumed.set_epoch(0)
    assert len(run(resumed)) == len(states)

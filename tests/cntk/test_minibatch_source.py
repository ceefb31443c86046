import json
import random

import numpy as np
import pytest
import scipy.sparse
from chains import THOROUGH
from support import flat, our_threads

import feedline as fl
import feedline.cntk as io


def ctf(folder, lengths, name="x", keys=None, sparse=False):
    """Each sample holds its sequence's key and its own step."""
    keys = range(len(lengths)) if keys is None else keys
    sample = "0:{} 1:{}" if sparse else "{} {}"
    lines = (
        f"{key} |{name} {sample.format(key, step)}\n"
        for key, length in zip(keys, lengths, strict=True)
        for step in range(length)
    )
    (folder / f"{name}.ctf").write_text("".join(lines))
    return io.CTFDeserializer(folder / f"{name}.ctf", io.StreamDefs(**{name: io.StreamDef(name, 2, sparse)}))


def samples(minibatch, name="x"):
    data = minibatch[name]
    return [tuple(map(int, row)) for one in data.as_sequences() for row in (one.toarray() if data.is_sparse else one)]


def drain(source, size, **options):
    return list(iter(lambda: source.next_minibatch(size, **options), {}))


def random_case(seed):
    rng = random.Random(seed)
    lengths = [rng.randint(1, rng.choice([1, 7])) for _ in range(rng.randint(1, 25))]
    options = {
        "max_sweeps": 3,
        "randomize": rng.random() < 0.7,
        "randomization_seed": seed,
        "truncation_length": rng.choice([0, 0, 2, 3]),
    }
    return rng, lengths, options, [(key, step) for key, length in enumerate(lengths) for step in range(length)]


@pytest.mark.parametrize("seed", range(40))
def test_partitions_share_every_sample_and_every_step(seed, tmp_path):
    rng, lengths, options, sweep = random_case(seed)
    deserializer, size, count = ctf(tmp_path, lengths, sparse=seed % 2), rng.randint(1, 12), rng.randint(2, 4)
    whole = drain(io.MinibatchSource(deserializer, **options), size)
    assert sorted(flat(map(samples, whole))) == sorted(sweep * 3)
    assert whole[-1]["x"].end_of_sweep
    shares = [
        drain(io.MinibatchSource(deserializer, **options), size, num_data_partitions=count, partition_index=index)
        for index in range(count)
    ]
    for minibatch, *parts in zip(whole, *shares, strict=True):
        assert sorted(flat(map(samples, parts))) == sorted(samples(minibatch))
        assert {part["x"].end_of_sweep for part in parts} == {minibatch["x"].end_of_sweep}


@pytest.mark.parametrize("seed", range(40 if THOROUGH else 15))
def test_a_checkpoint_at_every_step_resumes_exactly(seed, tmp_path):
    rng, lengths, options, _ = random_case(seed)
    deserializer, size = ctf(tmp_path, lengths), rng.randint(4, 12)
    source = io.MinibatchSource(deserializer, minibatch_size=size, **options)
    steps = [(samples(minibatch), json.dumps(source.get_checkpoint_state())) for minibatch in source]
    for done, (_, state) in enumerate(steps, 1):
        rest = [minibatch for minibatch, _ in steps[done:]]
        resumed = io.MinibatchSource(deserializer, multithreaded_deserializer=False, **options)
        resumed.restore_from_checkpoint(json.loads(state))
        assert list(map(samples, drain(resumed, size))) == rest
        if not options["truncation_length"]:
            resumed.current_position = {"minibatchSourcePosition": json.loads(state)["minibatchSourcePosition"]}
            assert flat(
                map(samples, iter(lambda source=resumed: source.next_minibatch(rng.randint(1, 3)), {}))
            ) == flat(rest)


def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path):
    state = io.MinibatchSource(ctf(tmp_path, [1] * 5)).get_checkpoint_state()
    order = {"sequences": 5, "samples": 5, "seed": 0, "window_in_chunks": 128, "window_in_samples": 0}
    assert state == {"minibatchSourcePosition": 0, "version": 1, "order": order}
    for other, problem in [(state, "another order"), ({**state, "version": 2}, "version 2"), ({}, "a checkpoint is")]:
        with pytest.raises(fl.StateError, match=problem):
            io.MinibatchSource(ctf(tmp_path, [1] * 5), randomization_seed=1).restore_from_checkpoint(other)


@pytest.mark.parametrize("sparse", [False, True])
def test_truncation_with_slots_that_are_out_of_step_or_idle(sparse, tmp_path):
    source = io.MinibatchSource(
        ctf(tmp_path, [1, 7, 3], sparse=sparse), truncation_length=2, randomize=False, max_sweeps=1
    )
    pieces = [minibatch["x"] for minibatch in drain(source, 4)]
    assert [data.mask.tolist() for data in pieces] == [
        [[2, 0], [2, 1]],
        [[2, 1], [1, 1]],
        [[1, 0], [1, 1]],
        [[0, 0], [1, 0]],
    ]
    assert [data.asarray()[..., 1].tolist() for data in pieces] == [
        [[0, 0], [0, 1]],
        [[0, 1], [2, 3]],
        [[2, 0], [4, 5]],
        [[0, 0], [6, 0]],
    ]
    assert [(data.end_of_sweep, data.is_sparse) for data in pieces] == [(False, sparse)] * 3 + [(True, sparse)]


def test_truncation_refuses_what_would_lose_or_misplace_steps(tmp_path):
    source = io.MinibatchSource(ctf(tmp_path, [9, 9]), truncation_length=2)
    source.next_minibatch(4)
    with pytest.raises(ValueError, match="cannot shrink"):
        source.next_minibatch(2)
    with pytest.raises(fl.DataError, match="streams of equal length"):
        io.MinibatchSource([ctf(tmp_path, [3]), ctf(tmp_path, [2], "y")], truncation_length=2).next_minibatch(2)


class Chunks(io.UserDeserializer):
    """Twenty chunks of ten rows, each holding its chunk and its number."""

    def stream_infos(self):
        return [
            io.StreamInformation("x", 0, "dense", np.float32, (2,)),
            io.StreamInformation("s", 1, "sparse", np.float32, (200,)),
        ]

    def num_chunks(self):
        return 20

    def get_chunk(self, chunk_id):
        rows = np.arange(10) + 10 * chunk_id
        return {"x": np.stack([rows // 10, rows], 1), "s": scipy.sparse.eye(200, format="csr")[rows]}


@pytest.mark.parametrize(
    "window",
    [
        {"randomization_window_in_chunks": 4},
        {"randomization_window_in_chunks": 0, "randomization_window_in_samples": 40},
        {"randomization_window_in_samples": 40},
    ],
)
def test_chunks_are_shuffled_and_mixed_within_windows(window):
    source = io.MinibatchSource(Chunks(), max_sweeps=2, **window)
    minibatches = drain(source, 40)
    windows = list(map(samples, minibatches))
    assert {len({chunk for chunk, _ in one}) for one in windows} == {4}
    assert all(one != sorted(one) for one in windows)
    assert sorted(flat(windows[:5])) == sorted(flat(windows[5:])) == [(n // 10, n) for n in range(200)]
    assert minibatches[0]["s"].data.indices.tolist() == [number for _, number in windows[0]]
    assert (
        samples(io.MinibatchSource(Chunks(), randomization_seed=1, **window).next_minibatch(40))
        == windows[5]
        != windows[0]
    )
    source.current_position = {"minibatchSourcePosition": 80}
    assert samples(source.next_minibatch(40)) == windows[2]


def test_the_shuffled_order_never_changes():
    source = io.MinibatchSource(Chunks(), randomization_window_in_chunks=3, randomization_seed=5)
    assert [number for _, number in samples(source.next_minibatch(8))] == [189, 134, 175, 138, 173, 133, 182, 135]


def test_a_bad_chunk_is_named():
    class Narrow(Chunks):
        def get_chunk(self, chunk_id):
            return {**super().get_chunk(chunk_id), **({"x": np.zeros((10, 3))} if chunk_id == 7 else {})}

    with pytest.raises(fl.DataError, match=r"chunk 7 of Narrow, stream 'x': expected samples of shape \(2,\)"):
        io.MinibatchSource(Narrow())


def test_a_join_loses_and_guesses_nothing(tmp_path):
    first = ctf(tmp_path, [1, 2, 1], keys=[5, 3, 9])
    minibatch = io.MinibatchSource(
        [first, ctf(tmp_path, [1] * 4, "y", keys=[9, 1, 3, 5])], max_sweeps=1
    ).next_minibatch(9)
    assert minibatch["x"].asarray()[:, 0].tolist() == minibatch["y"].asarray()[:, 0].tolist()
    for keys, problem in (([5, 3], "the key 9 0 times"), ([5, 3, 9, 5], "the key 5 2 times")):
        with pytest.raises(fl.DataError, match=rf"x\.ctf with .*y\.ctf, which has {problem}"):
            io.MinibatchSource([first, ctf(tmp_path, [1] * len(keys), "y", keys=keys)])


def test_minibatches_are_the_consumers(tmp_path):
    with io.MinibatchSource(
        [ctf(tmp_path, [1] * 50), ctf(tmp_path, [1] * 50, "y", sparse=True)], randomize=False
    ) as source:
        kept = [source.next_minibatch(10, input_map={"a": source.streams.x, "b": source["y"]}) for _ in range(10)]
        assert our_threads()
    assert our_threads() == []
    for number, minibatch in enumerate(kept):
        assert (
            samples(minibatch, "a")
            == samples(minibatch, "b")
            == [(key % 50, 0) for key in range(10 * number, 10 * number + 10)]
        )
        assert isinstance(minibatch["a"].data, fl.Tensor)
        assert minibatch["a"].data.ptr() % 64 == 0
        minibatch["a"].data[...] = minibatch["b"].data.data[:] = -1


def test_a_wide_sparse_stream_needs_no_square_matrix(tmp_path):
    (tmp_path / "wide.ctf").write_text("|values 6999999:2")
    source = io.MinibatchSource(
        io.CTFDeserializer(tmp_path / "wide.ctf", io.StreamDefs(values=io.StreamDef("values", 7_000_000, True)))
    )
    data = source.next_minibatch(1)[source.streams.values]
    assert data.asarray()[0, 0, -1] == data.as_sequences()[0][0, -1] == 2


def test_max_errors_skips_bad_lines_and_a_failed_call_can_be_made_again(tmp_path, caplog):
    (tmp_path / "bad.ctf").write_text("|x 0 0\n|x 1\n|x 2 0\n|x ? 0\n|x 4 0\n")

    def source(limit):
        return io.MinibatchSource(
            io.CTFDeserializer(tmp_path / "bad.ctf", {"x": 2}), randomize=False, max_sweeps=2, max_errors=limit
        )

    assert list(map(samples, drain(source(2), 1))) == [[(0, 0)], [(2, 0)], [(4, 0)]] * 2
    assert "line 2, stream 'x'" in caplog.messages[0]
    strict = source(1)
    assert samples(strict.next_minibatch(3)) == [(0, 0), (2, 0)]
    for _ in range(2):
        with pytest.raises(fl.DataError, match=r"limit of 1 that max_errors sets.*line 4"):
            strict.next_minibatch(3)


@pytest.mark.parametrize(
    ("call", "problem"),
    [
        (lambda one: io.MinibatchSource(one).next_minibatch(0), "at least 1"),
        (lambda one: io.MinibatchSource(one).next_minibatch(2, num_data_partitions=2, partition_index=2), "at most 1"),
        (lambda one: io.MinibatchSource(one).next_minibatch(2, device="cuda"), "not available"),
        (lambda one: io.MinibatchSource(one).stream_info("z"), r"no stream 'z', only \['x'\]"),
        (lambda one: io.MinibatchSource(one, frame_mode=True), "sequence 1 has 2"),
        (
            lambda one: io.MinibatchSource(one, randomization_window_in_chunks=2, randomization_window_in_samples=2),
            "not both",
        ),
        (lambda one: io.MinibatchSource([]), "a deserializer"),
        (lambda one: io.CTFDeserializer(one.name, {"x": io.StreamDef(shape=2)}), "needs a field"),
        (
            lambda one: io.CTFDeserializer(one.name, {"a": io.StreamDef("x", 2), "b": io.StreamDef("x", 2)}),
            "share the field",
        ),
        (lambda one: io.StreamDef(scp="list.scp"), "HTK"),
    ],
)
def test_mistakes(call, problem, tmp_path):
    with pytest.raises((TypeError, ValueError), match=problem):
        call(ctf(tmp_path, [1, 2]))


def test_from_data_with_sequences_workers_and_a_checkpoint():
    sequences = [np.float32([[key, step] for step in range(length)]) for key, length in enumerate([9, 1, 2, 1, 1])]

    def source():
        return io.MinibatchSourceFromData(
            {"x": (sequences, None), "y": scipy.sparse.eye(5, format="csr")}, io.FULL_DATA_SWEEP
        )

    assert [(one["x"].shape, one["y"].shape, one["x"].end_of_sweep) for one in drain(source(), 4)] == [
        ((1, 9, 2), (1, 5), False),
        ((3, 2, 2), (3, 5), False),
        ((1, 1, 2), (1, 5), True),
    ]
    shares = flat(drain(source(), 4, number_of_workers=2, worker_rank=rank) for rank in range(2))
    assert sorted(flat(map(samples, shares))) == [tuple(row) for row in np.concatenate(sequences)]
    first, second = source(), source()
    first.next_minibatch(1)
    second.restore_from_checkpoint(first.get_checkpoint_state())
    assert samples(second.next_minibatch(1)) == [(1, 0)]


def test_a_users_own_source():
    class Own(io.UserMinibatchSource):
        def __init__(self):
            self.info = io.StreamInformation("x", 0, "dense", np.float32, (2,))
            super().__init__()

        def stream_infos(self):
            return [self.info]

        def next_minibatch(self, num_samples, number_of_workers=1, worker_rank=0, device=None):
            return {self.info: io.MinibatchData([np.ones((2, 2)), np.ones((1, 2))], 2, 3, False)}

    source = Own()
    data = source.next_minibatch(3)[source["x"]]
    assert (data.shape, data.mask.tolist(), len(data), source.get_checkpoint_state()) == (
        (2, 2, 2),
        [[2, 1], [2, 0]],
        2,
        {},
    )


def test_sequences_without_samples_are_delivered_and_a_plain_row_is_one_sample(tmp_path):
    class Boxes(Chunks):
        def stream_infos(self):
            return super().stream_infos()[:1]

        def num_chunks(self):
            return 1

        def get_chunk(self, chunk_id):
            return {"x": [np.array([]), np.zeros((0, 2)), np.array([7, 8]), []]}

    minibatches = drain(io.MinibatchSource([Boxes(), ctf(tmp_path, [1] * 4, "y")], randomize=False, max_sweeps=1), 1)
    assert [(samples(one), samples(one, "y")) for one in minibatches] == [
        ([(7, 8)] * (n == 2), [(n, 0)]) for n in range(4)
    ]

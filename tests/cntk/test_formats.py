import itertools
import random

import numpy as np
import pytest
import scipy.sparse
from support import cbf, run

import feedline as fl
import feedline.cntk as io
from feedline import _host
from feedline._readers import ctf, ctf_index
from feedline._storage.access import Access
from feedline._storage.folder import local_file

STREAMS = io.StreamDefs(x=io.StreamDef("x", 2), labels=io.StreamDef("y", 5, is_sparse=True))


def written(folder, content, name="data.ctf"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def random_sequences(seed):
    rng = np.random.default_rng(seed)
    dim, width = rng.integers(1, 90), rng.choice([3, 10**5, 2**31 - 1])

    def floats(*shape):
        values = rng.integers(2**32, size=shape, dtype=np.uint32).view(np.float32)
        plain = rng.integers(-(10**6), 10**6, shape) / 10.0 ** rng.integers(0, 7, shape)
        return np.choose(rng.integers(3, size=shape), [values, np.float32(plain), np.zeros(shape, np.float32)])

    def row():
        return {int(index): floats(1)[0] for index in rng.integers(width, size=rng.integers(4))}

    sequences = [
        {"x": floats(rng.integers(1, 5), dim), "y": [row() for _ in range(rng.integers(1, 4))]} for _ in range(30)
    ]
    return sequences, io.StreamDefs(x=io.StreamDef("x", dim), y=io.StreamDef("y", width, True))


@pytest.mark.parametrize("kept_bytes", [0, ctf.KEPT_BYTES])
@pytest.mark.parametrize("seed", range(12))
def test_every_float32_survives_writing_and_reading(seed, kept_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(ctf, "KEPT_BYTES", kept_bytes)
    monkeypatch.setattr(ctf_index, "_BLOCK_BYTES", 100)
    sequences, streams = random_sequences(seed)
    text = "\n".join(io.sequence_to_cntk_text_format(number, one) for number, one in enumerate(sequences))
    rng = random.Random(seed)
    text = "".join(rng.choice([" ", " ", "\t", "   "]) if c == " " else c for c in text)
    dataset = fl.read_ctf(written(tmp_path, text.replace("\n", rng.choice(["\n", "\r\n", "\n\n"]))), streams)
    for number, element in dataset.enumerate().shuffle().prefetch():
        np.testing.assert_array_equal(element["x"], sequences[number]["x"])
        np.testing.assert_equal(
            [dict(zip(row.indices, row.data, strict=True)) for row in element["y"]], sequences[number]["y"]
        )


def test_numbers_have_the_values_that_python_gives_them(tmp_path):
    words = (
        "0 -0 +1 007 5. .5 -.5 1.e2 1E-2 1e+2 nan -inf Infinity 1e40 1e-50 1e-45 16777217 99999999 0.1234567 00000000"
    )
    words = [*words.split(), "1" * 45, "0." + "0" * 70 + "1e71", "3.14159265358979323846264338"]
    (element,) = fl.read_ctf(written(tmp_path, "|x " + " ".join(words)))
    with np.errstate(over="ignore"):
        assert element["x"].tobytes() == np.float32([float(word) for word in words]).tobytes()


def short_number(rng):
    digits = "".join(rng.choices("0123456789", k=rng.choice([1, 1, 2, 3, 5, 6, 7, 7, 8, 9])))
    point = rng.randrange(len(digits) + 1)
    word = rng.choice(["", "-"]) + rng.choice([digits, f"{digits[:point]}.{digits[point:]}"])
    return rng.choices([word, "0", "1e-3", "+2"], [20, 8, 1, 1])[0]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("count", [7, 16, 100, 1500])
def test_long_lines_of_short_numbers_have_pythons_values(count, tmp_path):
    rng = random.Random(count)
    rows = [[short_number(rng) for _ in range(count)] for _ in range(20)]
    lines = [
        f"|x {' '.join(row)} |y\t" + rng.choice(" \t").join(f"{7 * n**2}:{word}" for n, word in enumerate(row))
        for row in rows
    ]
    for element, row in zip(fl.read_ctf(written(tmp_path, "\n".join(lines))), rows, strict=True):
        assert element["x"].tobytes() == element["y"].data.tobytes() == np.float32(list(map(float, row))).tobytes()
        assert element["y"].indices.tolist() == [7 * n**2 for n in range(count)]


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("word", [".", "-", "-.", "1.2.3", "1-2", "--1", "1,5", "1:", ":1", "1.:2", "-1:2", "40:1"])
@pytest.mark.parametrize(("field", "good"), [("x", "1.5"), ("y", "1:2")])
def test_a_bad_word_among_short_numbers_is_named(field, good, word, tmp_path):
    path = written(tmp_path, f"|{field} " + " ".join([good] * 20 + [word] + [good] * 19))
    with pytest.raises(fl.DataError, match=f"found '{word}'"):
        list(fl.read_ctf(path, io.StreamDefs(x=io.StreamDef(field, 40, field == "y"))))


@pytest.mark.parametrize("seed", range(40))
def test_an_index_built_in_parts_is_that_of_one_pass(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    heads = ["", "", "0 ", "0 ", "1 ", "2 ", f"{2**64 - 1} ", "junk "]
    tails = ["|x 1 2", "|x 1 2 |y 1:1 2:1", "|y 3:1", "|# note", ""]
    lines = ["5 " * (seed % 2) + "|x 1 2", *(rng.choice(heads) + rng.choice(tails) for _ in range(300))]
    path = str(written(tmp_path, "\ufeff" + "\n".join(lines)))
    local, fields = local_file(path, Access()), [(b"x", 2, False), (b"y", 5, True)]
    whole = ctf_index.sequences_in(path, local, fields)
    monkeypatch.setattr(ctf_index, "_SMALLEST_PART", 10)
    monkeypatch.setattr(ctf_index, "_BLOCK_BYTES", 200)
    monkeypatch.setattr(_host, "usable_cpus", lambda: 60)
    assert len(ctf_index._parts(path, local)) > 20
    np.testing.assert_equal(ctf_index.sequences_in(path, local, fields), whole)


@pytest.mark.parametrize("failing_part", [0, 2])
def test_a_failure_in_one_part_of_an_index_stops_the_others(failing_part, tmp_path, monkeypatch):
    def endless_blocks(path, local, offset, end):
        if offset == 6 * failing_part:
            raise KeyboardInterrupt
        return itertools.repeat((np.zeros(0, np.uint8), 0))

    monkeypatch.setattr(ctf_index, "_parts", lambda *_: [ctf_index._Part(6 * n) for n in range(3)])
    monkeypatch.setattr(ctf_index, "_blocks", endless_blocks)
    with pytest.raises(KeyboardInterrupt):
        fl.read_ctf(written(tmp_path, "|x 12\n" * 3), {"x": 1})


def test_a_kept_minibatch_holds_only_its_own_memory(tmp_path):
    source = io.MinibatchSource(io.CTFDeserializer(written(tmp_path, "|x 1 2 |y 1:1\n" * 4000), STREAMS), max_sweeps=1)
    for minibatch in iter(lambda: source.next_minibatch(8), {}):
        sparse = minibatch[source.streams.labels].data
        for array in sparse.data, sparse.indices, minibatch[source.streams.x].data._array:
            while array.base is not None:
                array = array.base
            assert array.nbytes <= 8 * 8 + 64


def test_streams_are_inferred_over_all_files(tmp_path):
    first = written(tmp_path, "0 |a 1 2 3 |b |# note\n0 |a 4 5 6\n", "1.ctf")
    dataset = fl.read_ctf([first, written(tmp_path, "|b 6:1 2:1 6:2|a 7 8 9", "2.ctf")])
    assert dataset.element_spec == {"a": fl.TensorSpec((None, 3), "float32"), "b": fl.TensorSpec((1, 7), "float32")}
    expected = [{"a": [[1, 2, 3], [4, 5, 6]], "b": [[0] * 7]}, {"a": [[7, 8, 9]], "b": [[0, 0, 1, 0, 0, 0, 3]]}]
    assert run(dataset) == run(dataset.prefetch(workers=1, executor="processes")) == expected
    assert dataset.keep("b").batch(2).peek()["b"].nnz == 2
    with pytest.raises(ValueError, match=r"line 1 of .*1\.ctf has shape \(2, 3\)"):
        dataset.batch(2).peek()
    assert run(fl.read_ctf(first, {"a": 3}).batch(1)) == [{"a": [expected[0]["a"]]}]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\r\n|x 1 2 |y 0:1\r\n\r\n \t\r\n|x 3 4 |y\r\n\r\n",
        "|# a title\n|x 1 2 |y 0:1\n|# only a comment\n|y|x 3 4",
        " 7 |x 1 2\n\n7 |other 9\n|y 0:1\n8 |# nothing\n9 |x 3 4 |y \n",
    ],
)
def test_blank_lines_comments_and_lines_of_other_fields(text, tmp_path):
    assert run(fl.read_ctf(written(tmp_path, text), STREAMS)) == [
        {"x": [[1, 2]], "labels": [[1, 0, 0, 0, 0]]},
        {"x": [[3, 4]], "labels": [[0] * 5]},
    ]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("|x 1 |y 0:1", "stream 'x': expected 2 values, found 1"),
        ("|x 1 2 3 |y 0:1", "stream 'x': expected 2 values, found 3"),
        *(
            (f"|x 1 {word} |y", f"stream 'x': expected a number, found '{word}'")
            for word in ("1e", "0x10", "1f", "1,5", ".", "-", "1.2.3", "0:1")
        ),
        ("|x 1 2\r|y", r"stream 'x': expected a number, found '2\\r'"),
        ("|x 1 2 |y 5:1", r"stream 'labels' \(field 'y'\): expected an index from 0 to 4, found '5:1'"),
        *(
            (f"|x 1 2 |y {word} 1:1", f"expected index:value, found '{word}'")
            for word in ("1", "-1:1", ":1", "1:", "1:1:1")
        ),
        ("|x 1 2 |y |x 1 2", "stream 'x': expected it once on a line"),
        ("|x 1 2", r"stream 'labels' \(field 'y'\): expected a sample in this sequence"),
        ("| x 1 2", r"expected a name right after '\|'"),
        ("id |x 1 2 |y", r"expected a sequence id or '\|', found 'id'"),
    ],
)
def test_an_error_gives_the_file_line_stream_and_what_was_expected(line, problem, tmp_path):
    dataset = fl.read_ctf(path := written(tmp_path, f"|x 1 2 |y\n\n{line}\n|x 3 4 |y"), STREAMS)
    received = []
    with pytest.raises(fl.DataError, match=rf"data\.ctf, line 3\b.*{problem}") as caught:
        received.extend(dataset.prefetch())
    assert (len(received), caught.value.path, caught.value.record) == (1, str(path), 1)
    assert dataset.skip_errors().column("x").tolist() == [[[1, 2]], [[3, 4]]]


def test_files_that_cannot_be_read_are_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(ctf_index, "MAX_LINE_BYTES", 1 << 21)
    many = "".join(f"|f{number} 1" for number in range(300))
    for content, problem in [
        ("|x 1".encode("utf-16"), "UTF-16"),
        ("a,b\n1,2", "no fields"),
        (many, "more than 256"),
        (bytes(1 << 22), "over the limit"),
    ]:
        with pytest.raises(fl.DataError, match=problem):
            fl.read_ctf(written(tmp_path, content))


def test_a_file_that_changes_under_its_reader_is_reported(tmp_path):
    dataset = fl.read_ctf(written(tmp_path, "|x 1"))
    written(tmp_path, "|x 22")
    with pytest.raises(RuntimeError, match="has changed since it was opened"):
        run(dataset)


def test_writing_is_cntks():
    text = io.sequence_to_cntk_text_format(4, {"w": [{3: 1, 1: 0.5}], "a": np.array([[1, 2], [3, 4]])})
    assert text == "4\t|a 1 2 |w 1:0.5 3:1\n4\t|a 3 4"
    with pytest.raises(ValueError, match="cannot name a field"):
        io.sequence_to_cntk_text_format(0, {"a b": [[1]]})


def binary_sequences(dtype):
    rng = np.random.default_rng(0)
    return [
        {"d": rng.random((1 + n % 3, 2)).astype(dtype), "s": scipy.sparse.random(1 + n % 2, 9, 0.3, "csr", dtype, n)}
        for n in range(7)
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cbf_round_trip(dtype, tmp_path):
    dataset = fl.read_cbf(written(tmp_path, cbf(binary_sequences(dtype), per_chunk=3)))
    assert run(dataset) == run(binary_sequences(dtype))
    assert dataset.output_types == {"d": dtype, "s": dtype}
    with pytest.raises(ValueError, match=r"sequence 1 of .* is a sparse sequence of 2 steps"):
        dataset.keep("s").batch(2).peek()


def test_a_cut_or_mutated_cbf_file_gives_data_or_a_data_error(tmp_path):
    whole, rng, refused = cbf(binary_sequences(np.float32), per_chunk=3), random.Random(0), 0
    for length in range(0, len(whole), 7):
        with pytest.raises(fl.DataError, match="not a whole CBF file"):
            fl.read_cbf(written(tmp_path, whole[:length]))
    for place in range(len(whole)):
        try:
            list(
                fl.read_cbf(
                    written(tmp_path, whole[:place] + bytes([rng.choice([0, 1, 128, 255])]) + whole[place + 1 :])
                )
            )
        except fl.DataError:
            refused += 1
    assert 100 < refused < len(whole)


def test_cbf_stream_definitions_count(tmp_path):
    path = written(tmp_path, cbf(binary_sequences(np.float32), per_chunk=3))
    source = io.MinibatchSource(
        io.CBFDeserializer(path, {"y": io.StreamDef("s", defines_mb_size=True)}), randomize=False
    )
    assert [data.num_samples for data in source.next_minibatch(4).values()] == [6, 4]
    for definition in (io.StreamDef("absent"), io.StreamDef("d", 3), io.StreamDef("d", 2, is_sparse=True)):
        with pytest.raises(ValueError, match=r"data\.ctf"):
            io.CBFDeserializer(path, {"x": definition})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 |x 1\n1 |# second\n|x 2\n|x 3", [[1], [2, 3]]),
        ("0 |# first\n|x 1\n|x 2\n18446744073709551614 |x 3", [[1, 2], [3]]),
        ("a title\n0 |x 1\n0 |x 2\n1 |x 3", [[1, 2], [3]]),
        ("0 |x 1\njunk\n0 |x 2\n1 |x 3", [[3]]),
    ],
)
def test_comments_and_junk_neither_merge_nor_split_sequences(text, expected, tmp_path):
    assert [one["x"].ravel().tolist() for one in fl.read_ctf(written(tmp_path, text)).skip_errors()] == expected


def test_a_title_does_not_shift_a_join(tmp_path):
    first, second = written(tmp_path, "|a 0\n|a 1", "a"), written(tmp_path, "my targets\n|b 0\n|b 1", "b")
    source = io.MinibatchSource(
        [io.CTFDeserializer(first, {"a": 1}), io.CTFDeserializer(second, {"b": 1})], max_errors=1
    )
    minibatch = source.next_minibatch(2)
    assert len(minibatch["a"]) == 2
    assert minibatch["a"].asarray().tolist() == minibatch["b"].asarray().tolist()


def test_a_cbf_file_that_changes_under_its_reader_is_reported(tmp_path):
    dataset = fl.read_cbf(written(tmp_path, cbf(binary_sequences(np.float32), 3)))
    written(tmp_path, cbf(binary_sequences(np.float64), 3))
    with pytest.raises(RuntimeError, match="has changed since it was opened"):
        run(dataset)

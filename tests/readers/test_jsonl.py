import codecs
import gzip
import json
import random

import datasets
import numpy as np
import pytest
from support import plain, run
from writers import saved

import feedline as fl
from feedline._readers import jsonl
from feedline._readers.records import format as record_format
from feedline._readers.records import opening

ROWS = [
    {"id": "007", "n": 1, "x": 2, "ok": True, "tokens": [1, 2], "words": ["a"], "meta": {"k": "é"}},
    {"id": "8", "n": -(2**62), "x": 0.5, "ok": False, "tokens": [], "words": [], "meta": {"k": "\u2028"}},
]
TEXT = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT[:-1], TEXT.replace("\n", "\r\n"), "\n \n" + TEXT.replace("\n", " \n\t\n ")]
)
def test_files_as_people_save_them(tmp_path, text):
    ds = fl.read_jsonl(saved(tmp_path / "a.jsonl", text))
    assert run(ds) == ROWS
    assert [ds[0][name].dtype.name for name in ("n", "x", "ok", "tokens")] == ["int64", "float64", "bool", "int64"]
    assert ds[1]["tokens"].dtype == np.int64


def test_a_file_that_datasets_wrote(tmp_path):
    datasets.Dataset.from_list(ROWS).to_json(tmp_path / "a.jsonl")
    assert run(fl.read_jsonl(tmp_path / "a.jsonl")) == ROWS


def test_columns_and_dtypes(tmp_path):
    path = saved(tmp_path / "a.jsonl", TEXT)
    batch = fl.read_jsonl(path, columns=["x", "n"], dtypes={"x": "float32", "n": str}).batch(2).peek()
    assert (list(batch), batch["x"].dtype, batch["n"]) == (["x", "n"], np.float32, ["1", str(-(2**62))])
    with pytest.raises(fl.DataError, match=r"no column 'token'.*is it 'tokens'"):
        fl.read_jsonl(path, columns=["token"])
    with pytest.raises(fl.DataError, match=r"line 2: 0.5 in the column 'x' is not int32"):
        run(fl.read_jsonl(path, dtypes={"x": "int32"}))
    with pytest.raises(fl.DataError, match=r"line 2: .* 'n' is not int8"):
        run(fl.read_jsonl(path, dtypes={"n": "int8"}))


def test_missing_numbers_are_nan_and_all_else_is_none(tmp_path):
    path = saved(tmp_path / "a.jsonl", '{"n": 1, "t": "a", "v": [1]}\n{"n": null}\n{"late": true}\n')
    batch = fl.read_jsonl(path).keep("n", "t", "late").batch(3).peek()
    np.testing.assert_equal(batch, {"n": [1, np.nan, np.nan], "t": ["a", None, None], "late": [np.nan, np.nan, 1]})
    assert [row["v"] for row in run(fl.read_jsonl(path))] == [[1], None, None]
    with pytest.raises(fl.DataError, match="line 2: the column 'n' has no value"):
        run(fl.read_jsonl(path, dtypes={"n": int}))
    with pytest.raises(TypeError, match="line 2 has None"):
        run(fl.read_jsonl(path).padded_batch(3))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "line",
    ['{"n": 1', "[1]", '{"n": 1} {"n": 1}', "oops", '{"n": "1"}', "[" * 100_000, '{"n": 1' + "0" * 30 + "}"],
    ids=range(7),
)
def test_a_bad_line_is_named_and_can_be_skipped(tmp_path, line, compress):
    ds = fl.read_jsonl(saved(tmp_path / "a.jsonl", compress(f'{{"n": 1}}\n\n{line}\n{{"n": 2}}\n'.encode())))
    with pytest.raises(fl.DataError, match=r"a\.jsonl, line 3: "):
        run(ds.batch(3))
    assert run(ds.skip_errors()) == [{"n": 1}, {"n": 2}]


VALUES = {
    "text": [
        '""',
        "null",
        '"é😀 and more than eight"',
        r'"\"\\\/\b\f\n\r\t\u0000\u00e9\u20ac\ud83d\ude00"',
        r'"\ud83d"',
    ],
    "int": ["0", "-0", "12", "-9223372036854775808"],
    "float": ["0.1", "-0", "-0.0", "1E+2", "7", "null", "5e-324", "1e999", "9007199254740991", "0.30000000000000004"],
    "bool": ["true", "false"],
    "ints": ["[]", "[1,-2]", "[ 3 ]"],
    "floats": ["[]", "[1, 2.5, null]"],
}
DAMAGE = [
    *(bytes([byte]) for byte in b'"\\,:[]{}-+.eE0u9 \t\0\x1f\x7f\x80\xc0\xed\xf4\xff'),
    b"",
    b"\xed\xa0\x80",
    b"\xe0\x80\x80",
]


@pytest.mark.parametrize("columns", [list(VALUES), ["float"]])
def test_the_native_parser_gives_what_pythons_gives(tmp_path, monkeypatch, columns):
    rng, lines, answers = random.Random(0), [], []
    for _ in range(1500):
        members = [f'"{name}": {rng.choice(values)}' for name, values in VALUES.items()]
        members += ['"more": {"a": [[], {}, "\\u00e9é", -1.5e3, true]}']
        line = bytearray(
            ("{" + ", ".join(rng.sample(members, len(members)) + members[: rng.random() < 0.02]) + "}").encode()
        )
        if lines and rng.random() < 0.6:
            at = rng.randrange(1, len(line))
            line[at : at + rng.randrange(2)] = rng.choice(DAMAGE)
        lines.append(line)
    dtypes = {"int": "int64", "bool": bool, "ints": "int64"}
    dataset = fl.read_jsonl(saved(tmp_path / "a.jsonl", b"\n".join(lines)), columns=columns, dtypes=dtypes)

    def outcome(row):
        try:
            return repr([element := dataset[row], plain(element)])  # NumPy's has the types, and Python's all digits
        except fl.DataError as error:
            return str(error)

    native = jsonl.flat_columns
    monkeypatch.setattr(jsonl, "flat_columns", lambda *given: answers.append(native(*given)) or answers[-1])
    ours = list(map(outcome, range(1500)))
    monkeypatch.setattr(jsonl, "flat_columns", lambda *_: None)
    assert ours == list(map(outcome, range(1500)))
    assert sum(map(bool, answers)) > 300


def test_an_integer_is_never_rounded_into_a_float(tmp_path):
    with pytest.raises(fl.DataError, match="line 1: 9007199254740993"):
        run(fl.read_jsonl(saved(tmp_path / "a.jsonl", '{"n": 9007199254740993}\n{"n": 0.5}\n')))


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"separators": ",:"}])
@pytest.mark.parametrize("block_bytes", [16, 1 << 20])
def test_one_array_of_objects_gives_what_lines_give(tmp_path, monkeypatch, block_bytes, options, compress):
    monkeypatch.setattr(record_format, "_BLOCK_BYTES", block_bytes)
    rows = [{**row, "id": text, "x": 0.5} for row in ROWS for text in ('"]},{', "\\", "[")]
    text = "\ufeff \r\n" + json.dumps(rows, **options) + "\n" * 40
    ds = fl.read_jsonl([saved(tmp_path / "a.json", compress(text.encode())), saved(tmp_path / "b.json", "[ ]")])
    assert run(ds) == run(ds.batch(4, collate=list).flat_map(list)) == rows
    assert sorted(map(str, run(ds.shuffle(9)))) == sorted(map(str, rows))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1}, {"a": 2}', "offset 10: the array is never closed"),
        ('[{"a": 1}]\n[{"a": 2}]\n', "offset 11: text follows the array"),
        ('{\n"data": 1\n}', "nor is it one array of objects"),
        ("[1, 2]", "has a list and not an object"),
    ],
)
def test_other_json_documents_are_refused(tmp_path, text, message):
    with pytest.raises(fl.DataError, match=message):
        fl.read_jsonl(saved(tmp_path / "a.json", text))


def test_a_bad_item_of_an_array_is_named_and_can_be_skipped(tmp_path):
    ds = fl.read_jsonl(saved(tmp_path / "a.json", '[{"a": 1}, 7, {"a": }, {"a": 3} [4], {"a": 2},]'))
    with pytest.raises(fl.DataError, match="offset 11: "):
        run(ds)
    assert run(ds.skip_errors()) == [{"a": 1}, {"a": 2}]
    assert run(fl.read_jsonl(saved(tmp_path / "b", '[{"a": 0}]\n{"a": 1}\n')).skip_errors()) == [{"a": 1}]


def test_a_field_that_comes_late_in_compressed_files_is_not_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "SURVEYED_FILES", 1)
    monkeypatch.setattr(opening, "SMALL_SET_BYTES", 0)
    paths = [saved(tmp_path / name, gzip.compress(f'{{"{name}": "x"}}'.encode())) for name in "ab"]
    with pytest.raises(fl.DataError, match="'b' is not in the first records"):
        run(fl.read_jsonl(paths))
    assert run(fl.read_jsonl(paths, columns=["a", "b"])) == [{"a": "x", "b": None}, {"a": None, "b": "x"}]
    assert fl.read_jsonl(paths[1]).peek() == {"b": "x"}


def test_conversations_empty_lists_and_vectors_beside_tokens(tmp_path):
    rows = [{"chat": [{"role": "user"}] * n, "tags": [], "tokens": [1] * n, "vector": [0.5] * 99} for n in (1, 2)]
    (batch,) = fl.read_jsonl(saved(tmp_path / "a", "\n".join(map(json.dumps, rows)))).padded_batch(max_tokens=4)
    assert (batch["chat"], batch["tags"], batch["vector"].shape) == ([row["chat"] for row in rows], [[], []], (2, 99))
    assert [name for name in batch if name.endswith("_mask")] == ["tokens_mask"]


RECORDS = [{"n": n, "text": '"]}' * (n % 3)} for n in range(40)]
AROUND = {"about": {"data": [1], "x": "]}"}, "others": [{"n": -1}] * 30, "version": 2}


@pytest.mark.parametrize("block_bytes", [7, 64, 1 << 20])
@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("whole", [{"data": RECORDS} | AROUND, AROUND | {"data": RECORDS}], ids=["first", "last"])
def test_an_array_under_a_key(whole, indent, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("feedline._readers.records.format._BLOCK_BYTES", block_bytes)
    text = codecs.BOM_UTF8 + json.dumps(whole, indent=indent).encode() + b"\r\n"
    plain, packed = saved(tmp_path / "a.json", text), saved(tmp_path / "a.json.gz", gzip.compress(text))
    assert run(fl.read_json(plain, field="data").select(range(39, -1, -1))) == RECORDS[::-1]
    assert run(fl.read_json(packed, field="data")) == run(fl.read_json(plain, field="data", lanes=1)) == RECORDS
    assert len(fl.read_json(plain, field="others")) == 30


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"rows": [{"n": 1}], "version": 1}', r"no key 'data', but \['rows', 'version'\]"),
        ('{"data": {"n": 1}}', "has no array"),
        ('{"data": [{"n": 1}], "data": [{"n": 2}]}', "comes twice"),
        ('{"data": [{"n": 1}]}\n{"data": [{"n": 2}]}', "must be one object"),
        ('{"data": [{"n": 1}, {"n"', "cut off"),
        ('{"data": [{"n": 1}], "more": [1,', "cut off"),
        ('[{"n": 1}]', "leave field out"),
    ],
)
def test_a_file_with_no_such_array_is_refused(text, message, tmp_path):
    with pytest.raises(fl.DataError, match=message):
        fl.read_json(saved(tmp_path / "a.json", text), field="data")

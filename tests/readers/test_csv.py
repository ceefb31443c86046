import csv
import gzip
import io
import random
import time

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import encoded, photo, run
from writers import saved

import feedline as fl
from feedline import image
from feedline._readers.records import format as record_format
from feedline._readers.records import opening

ROWS = [
    {"id": "007", "name": 'Ann "A", é', "n": 1, "x": 2.5, "ok": True},
    {"id": "12", "name": "two\nlines; too", "n": -20, "x": 3.0, "ok": False},
    {"id": "013", "name": "NA", "n": 300, "x": -0.125, "ok": True},
]


def written(delimiter=",", decimal=".", **options):
    text = io.StringIO()
    rows = [[str(cell).replace(".", decimal) for cell in row.values()] for row in ROWS]
    csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n", **options}).writerows([list(ROWS[0]), *rows])
    return text.getvalue()


SAVED = {
    "clean": written(),
    "bom": "\ufeff" + written(),
    "crlf": written(lineterminator="\r\n"),
    "cr": written(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no final newline": written()[:-1],
    "empty rows": "\n" + written(lineterminator="\n\n,,,,\n  \n"),
    "title": "Sales, 2024\n" + written(),
    "padded title": "Sales,,,,\nExported by,me,,,\n,,,,\n" + written(),
    "semicolons": written(";", ","),
    "semicolons and points": written(";"),
    "sep line": "sep=;\n" + written(";", ","),
    "tabs": written("\t"),
    "bars": written("|"),
    "all quoted": written(quoting=csv.QUOTE_ALL),
    "spaces around names": written().replace("id,name,n,x,ok", " id , name,n ,x,ok "),
    "empty last column": written(lineterminator=",\n"),
}


def read(tmp_path, text, **options):
    return fl.read_csv(saved(tmp_path / "a.csv", text), **options)


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(tmp_path, name):
    ds = read(tmp_path, SAVED[name])
    assert run(ds) == ROWS
    assert run(ds.select([2, 0]).batch(2).unbatch()) == [ROWS[2], ROWS[0]]
    assert [ds[1][column].dtype.name for column in ("n", "x", "ok")] == ["int64", "float64", "bool"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_encoding_is_asked_for_and_not_guessed(tmp_path, encoding):
    assert run(read(tmp_path, written("\t").encode(encoding), encoding=encoding)) == ROWS
    with pytest.raises(fl.DataError, match="encoding="):
        run(read(tmp_path, written().encode(encoding)))


def test_files_written_in_different_ways_read_as_one(tmp_path):
    paths = [
        saved(tmp_path / f"{number}.csv", text)
        for number, text in enumerate(SAVED.values())
        if text != SAVED["semicolons and points"]
    ]
    assert run(fl.read_csv(paths).batch(7).unbatch()) == ROWS * len(paths)
    assert run(fl.read_csv([*paths, saved(tmp_path / "z.gz", gzip.compress(written().encode()))])) == ROWS * (
        len(paths) + 1
    )
    with pytest.raises(fl.DataError, match=r"only one of .* has the column"):
        fl.read_csv([paths[0], saved(tmp_path / "other.csv", "id,name\n1,a\n")])


@pytest.mark.parametrize("seed", range(10))
def test_any_text_that_python_writes_comes_back(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(record_format, "_BLOCK_BYTES", 64)
    rng, text = random.Random(seed), io.StringIO()
    rows = [[str(n), *("x" + "".join(rng.choices('ab,;"\n\r é', k=rng.randrange(9))) for _ in "ab")] for n in range(99)]
    csv.writer(text).writerows([["n", "a", "b"], *rows])
    ds = read(tmp_path, text.getvalue(), delimiter=",", header=1).as_tuple()
    assert run(ds) == [(int(n), a, b) for n, a, b in rows]


def test_missing_numbers_are_nan_and_missing_text_is_none(tmp_path):
    text = "n,t,ok,z\n1,a,true,x\n,,,x\nNA,NA,false,x\n"
    batch = read(tmp_path, text).keep("n", "t", "ok").batch(3).peek()
    np.testing.assert_equal(batch, {"n": [1, np.nan, np.nan], "t": ["a", None, "NA"], "ok": [1, np.nan, 0]})
    with pytest.raises(fl.DataError, match="line 3: the column 'n' has no value"):
        run(read(tmp_path, text, dtypes={"n": "int32"}))


@pytest.mark.parametrize("cells", [["1", "12345678901234567890"], ["+4915112", "+4915113"], ["9007199254740993", "NA"]])
def test_what_a_number_would_change_stays_text(tmp_path, cells):
    assert read(tmp_path, "\n".join(["a", *cells])).column("a") == cells


@pytest.mark.parametrize(
    ("text", "message", "options", "first"),
    [
        ("a;b\n1,234;x\n", "fractions or thousands", {"decimal": ","}, {"a": 1.234, "b": "x"}),
        ("a;b\n1.234;x\n", "fractions or thousands", {"dtypes": {"a": str}}, {"a": "1.234", "b": "x"}),
        ("1,x\n2,y\n", "line 1: .*not like a header", {"header": ["a", "b"]}, {"a": 1, "b": "x"}),
        ("land,2020\nx,1\n", "not like a header", {"header": 1}, {"land": "x", "2020": 1}),
        ("Title\n\na\nx\ny\n", "title or the header", {"header": 3}, {"a": "x"}),
        ("a,b\nr,x,y\ns,x,y\nt,x,y\n", "2 cells and those below have 3", None, None),
        ("genres\na|b\nc|d\ne|f\n", "header of one column", {"delimiter": ","}, {"genres": "a|b"}),
        (
            "review text\ngood; cheap\nbad; slow\n",
            "header of one column",
            {"delimiter": ","},
            {"review text": "good; cheap"},
        ),
        ("a,1,2\nb,3,4\n", "not like a header", {"header": 1}, {"a": "b", "1": 3, "2": 4}),
        ("x,1990,1995\ny,1991,1999\n", "not like a header", {"header": list("abc")}, {"a": "x", "b": 1990, "c": 1995}),
        ("0,1\n-1,-1\n-1,-2\n", "not like a header", {"header": 1}, {"0": -1, "1": -1}),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3: a quote", None, None),
        ("", "no header", None, None),
    ],
)
def test_an_ambiguous_file_says_what_to_pass(tmp_path, text, message, options, first):
    with pytest.raises(fl.DataError, match=message):
        read(tmp_path, text)
    assert options is None or run(read(tmp_path, text, **options))[0] == first


@pytest.mark.parametrize(
    ("row", "message"), [("3", "1 cells"), ("3,c,d", "3 cells"), ("oops,c", "'oops' in the column 'n'")]
)
def test_a_bad_row_is_named_by_its_line_and_can_be_skipped(tmp_path, row, message):
    ds = read(tmp_path, f'n,t\n1,"a\na"\n\n{row}\n2,5" disk\n')
    with pytest.raises(fl.DataError, match=f"a.csv, line 5: .*{message}"):
        run(ds.batch(3))
    assert run(ds.skip_errors()) == [{"n": 1, "t": "a\na"}, {"n": 2, "t": '5" disk'}]


def test_a_column_of_paths_becomes_pictures(tmp_path):
    (tmp_path / "sub dir").mkdir()
    path = saved(tmp_path / "sub dir/a.jpg", encoded(photo(40, 60)))
    table = read(tmp_path, f"file,label\nsub dir/a.jpg,1\nsub dir\\a.jpg,2\n{path},3\nabsent.jpg,4\ndask://x,5\n,6\n")
    ds = table.map(image.load(root=tmp_path), image.center_crop(20), field="file", into="image")
    batch = next(iter(ds.batch(3)))
    assert (batch["image"] == np.asarray(Image.open(path))[10:30, 20:40]).all()
    assert any(name.startswith("decode + center_crop") for name in ds.take(3).profile().stages)
    for index, message in [(3, r"absent\.jpg \(.*a\.csv, line 5\)"), (4, "neither a path"), (5, "line 7")]:
        with pytest.raises(fl.DataError, match=message):
            ds[index]


@pytest.mark.parametrize("lines", [['"Great film', "meh", 'bad stuff"'], ['"Great" film', "meh"]])
def test_quotes_that_may_be_plain_text_never_merge_or_change_rows(tmp_path, lines):
    text = "text\tlabel\n" + "".join(f"{line}\t1\n" for line in lines)
    with pytest.raises(fl.DataError, match=r"line 2: .*quoting=False"):
        run(read(tmp_path, text))
    assert read(tmp_path, text, quoting=False).column("text") == lines


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,n,n,n.1,n\n1,2,3,4,5\n6,7,8,9,0\n", {}),
        ("land,2019,2020\nPeru,2.2,-10.9\nFiji,1.0,-17.0\n", {}),
        ("land,1990,2000,2010\nPeru,22,26,29\nFiji,1,1,1\n", {}),
        ("0,1,2\n0.5,1.0,2.0\n1.5,2.5,3.5\n", {}),
        ("a,b\n1,2,\n3,4,\n5,6,\n", {"index_col": False}),
        ("a,b\n1,2,,\n3,4,,\n5,6,,\n", {"usecols": [0, 1]}),
        ("a\n1,\n3,\n5,\n", {"index_col": False}),
        ("a,b,\n1,2\n3,4\n5,6\n", {"usecols": [0, 1]}),
        ("a,b,,,\n1,2\n3,4,\n5,6\n", {"usecols": [0, 1]}),
        ('a,b\nx,y\nz,w,"", \nu,v\n', {"usecols": [0, 1]}),
        ('town, land\n"Lima", "Peru"\n"Suva",  "Fiji, ""Rep."""\n', {"skipinitialspace": True}),
        ('"town", "land, or sea"\n"Lima", "1"\n"Suva", "2"\n', {"skipinitialspace": True}),
        ('town,land\n"Lima", "Peru"\nSuva,Fiji\n', {"skipinitialspace": True}),
    ],
)
def test_odd_names_stray_cells_and_quotes_after_spaces_read_as_in_pandas(tmp_path, text, options, compress):
    assert run(read(tmp_path, compress(text.encode()))) == pd.read_csv(io.StringIO(text), **options).to_dict("records")


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("block_bytes", [32, 1 << 20])
@pytest.mark.parametrize("again", ["town,land", "\ufefftown,land", '"town","land"', "town  , land,,,,,,,,,,,,,"])
@pytest.mark.parametrize("others", [1, 40])
def test_a_header_that_comes_again_is_no_record(tmp_path, monkeypatch, others, again, block_bytes, compress):
    monkeypatch.setattr(record_format, "_BLOCK_BYTES", block_bytes)
    text = "town,land\n" + '"Lima",Peru\n' * others + f"town,x\n{again}\r\nSuva,Fiji\n{again}"
    ds = read(tmp_path, compress(text.encode()))
    assert run(ds.as_tuple()) == [("Lima", "Peru")] * others + [("town", "x"), ("Suva", "Fiji")]


def test_a_header_that_comes_again_where_nothing_was_looked_at_is_a_bad_record(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "SMALL_SET_BYTES", 0)
    ds = fl.read_csv([saved(tmp_path / f"{n}", gzip.compress(b"a,b\nx,y\n" * (1 + n // 4))) for n in range(5)])
    with pytest.raises(fl.DataError, match="4, line 3: the header comes again"):
        run(ds)
    assert ds.skip_errors().column("a") == ["x"] * 6


@pytest.mark.parametrize(
    ("text", "doubt", "options", "usual", "settled"),
    [
        ("a,b\nx,y\n,\nz,w\n", "skip_empty_rows=False", {"skip_empty_rows": False}, ["x", "z"], ["x", None, "z"]),
        ("a,b\nx,y\n,\nz,w\n", "skip_empty_rows=True", {"skip_empty_rows": True}, ["x", "z"], ["x", "z"]),
        ("a\r\nx\r\ny\r\n\r\nz\r\n", "empty rows", {"skip_empty_rows": False}, list("xyz"), ["x", "y", None, "z"]),
        ("a,2019,2020\nx,1,2\n", "numbers in its header", {"header": 1}, ["x"], ["x"]),
        ("Two words\na;b\nx;1\n", "pass header=2", {"header": 2}, ["x"], ["x"]),
    ],
)
def test_what_can_be_read_in_two_ways_is_said_at_each_opening(tmp_path, caplog, text, doubt, options, usual, settled):
    path = saved(tmp_path / "a.csv", text)
    time.sleep(0.03)  # so that its index is kept
    assert [fl.read_csv(path).column("a") for _ in range(2)] == [usual] * 2
    assert [doubt in message for message in caplog.messages] == [True] * 2
    assert fl.read_csv(path, **options).column("a") == settled
    assert len(caplog.messages) == 2


@pytest.mark.parametrize(
    ("text", "options", "count", "doubt"),
    [
        ("word\nwood\nword\n\n", {}, 2, "same as its header"),
        ("a,b\nc,d\na,b\n", {"header": ["a", "b"]}, 3, "same as its header"),
        ("home,away\nhome,home\naway,home\n", {}, 2, "another order"),
        ("0,1\n0,1\n1,0\n", {"header": 1}, 2, ""),
        ('sep=;\n;a;"b ""c"""\n0;x;y\n' * 2, {}, 2, "header again"),
    ],
)
def test_a_row_that_is_like_the_header_is_pointed_out(tmp_path, caplog, text, options, count, doubt):
    assert len(run(read(tmp_path, text, **options))) == count
    assert [doubt in message for message in caplog.messages] == [True] * bool(doubt)


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_lines_are_counted_whatever_ends_them(tmp_path, end, compress):
    text = compress(end.join(["Title", "a,b", "1,2", "3,4", "5,oops", "7,8", ""]).encode())
    with pytest.raises(fl.DataError, match=r"line 5\b"):
        run(read(tmp_path, text, header=2))


def test_a_named_column_that_a_file_lacks_is_missing_there(tmp_path):
    paths = [saved(tmp_path / "a", "id\n1\n"), saved(tmp_path / "b", "id,n,t\n2,3,x\n")]
    batch = fl.read_csv(paths, columns=["n", "t"]).batch(2).peek()
    np.testing.assert_equal(batch, {"n": [np.nan, 3], "t": [None, "x"]})


def test_ids_in_compressed_files_that_were_not_looked_at_are_not_made_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(opening, "SMALL_SET_BYTES", 0)
    floats = [saved(tmp_path / f"x{n}", gzip.compress(b"x\n0.5\n" + b"9007199254740993" * (n // 4))) for n in range(5)]
    with pytest.raises(fl.DataError, match="'9007199254740993' in the column 'x'"):
        run(fl.read_csv(floats))
    paths = [saved(tmp_path / f"{n}.gz", gzip.compress(b"zip\n%05d\n" % (50_001 - 9999 * n))) for n in range(6)]
    with pytest.raises(fl.DataError, match="'00006' in the column 'zip'"):
        run(fl.read_csv(paths))


def test_double_byte_text_empty_parts_and_floats_too_large(tmp_path):
    words = ["ポット", "スポーツ", "ポスト"]
    paths = [saved(tmp_path / "empty", "\n"), saved(tmp_path / "a", "\n".join(["text", *words]).encode("cp932"))]
    assert fl.read_csv(paths, encoding="cp932").column("text") == words
    with pytest.raises(fl.DataError, match=r"line 3: 1000000\.0 in the column 'x' is not float16"):
        run(read(tmp_path, "x\n1\n1e6\n", dtypes={"x": "float16"}).batch(2))


def test_a_header_over_the_limit_is_refused_and_not_cut(tmp_path):
    with pytest.raises(fl.DataError, match="header is over the limit"):
        fl.read_csv(saved(tmp_path / "a.csv", "a," + "b" * 200_000 + "\n1,2\n"))


@pytest.mark.timeout(120)  # a pattern that backtracks takes minutes
def test_a_long_run_of_digits_that_is_no_number_is_text(tmp_path):
    cell = "9" * 130_000 + "x"
    assert read(tmp_path, f"code,n\n{cell},1\n").column("code") == [cell]

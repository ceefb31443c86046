"""What `decode` and `load` take besides the usual files: bands, arrays, Hugging Face's columns and PIL images."""

import io
import pickle
import struct
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from PIL import Image, ImageOps
from support import encoded, photo, through

import feedline as fl
from feedline import image

EXTRA = r"feedline\[tiff\]"


def bands(count, dtype, height=20, width=18):
    noise = np.random.default_rng(0).bytes(height * width * count * np.dtype(dtype).itemsize)
    return np.nan_to_num(np.frombuffer(noise, dtype)).reshape(height, width, count)


def tiff(array, planar=False, photometric="minisblack", **options):
    if array.shape[2] == 1:
        array = array[:, :, 0]
    else:
        options.setdefault("extrasamples", ["unspecified"] * (array.shape[2] - (3 if photometric == "rgb" else 1)))
        array = np.moveaxis(array, 2, 0) if planar else array
        options["planarconfig"] = "separate" if planar else "contig"
    tifffile.imwrite(file := io.BytesIO(), array, photometric=photometric, **options)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def decoded(data, **options):
    return through([data], image.decode(**options))[0]


def assert_same(picture, expected):
    np.testing.assert_array_equal(picture, expected, strict=True)
    assert picture.flags.c_contiguous
    assert picture.flags.writeable


LAYOUTS = {
    "plain": {},
    "planar": {"planar": True},
    "big-endian": {"byteorder": ">"},
    "big-endian and deflated": {"byteorder": ">", "compression": "zlib"},
    "tiled": {"tile": (16, 16), "compression": "zlib", "planar": True},
    "bigtiff": {"bigtiff": True},
    "big-endian bigtiff": {"bigtiff": True, "byteorder": ">"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
def test_raw_mode_keeps_every_band_and_bit_of_a_tiff(dtype, layout):
    for count, photometric in [*((n, "minisblack") for n in (1, 2, 3, 13)), *((n, "rgb") for n in (3, 4, 6))]:
        array = bands(count, dtype)
        picture = decoded(tiff(array, photometric=photometric, **LAYOUTS[layout]), mode="raw")
        assert_same(picture, array.astype(picture.dtype) if (count, dtype) == (1, "i2") else array)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_a_single_band_may_be_called_planar(dtype):
    data = tiff(array := bands(1, dtype), byteorder=">", extratags=[(285, "H", 1, 2)])
    data = data.replace(struct.pack(">HH", 285, 3), struct.pack(">HH", 284, 3), 1)  # tifffile would not write that tag
    assert_same(decoded(data, mode="raw"), array)


def test_alpha_is_dropped_from_eight_bits_only():
    for dtype, kept in ("u1", 3), ("u2", 4):
        data = tiff(array := bands(4, dtype), photometric="rgb", extrasamples=["unassalpha"])
        assert_same(decoded(data, mode="raw"), array[:, :, :kept])


def test_an_array_that_tifffile_wrote_without_options_is_whole_and_of_frames_the_first_is_taken():
    tifffile.imwrite(file := io.BytesIO(), array := bands(6, "u2"))
    assert_same(decoded(file.getvalue(), mode="raw"), array)
    tifffile.imwrite(file := io.BytesIO(), np.moveaxis(array, 2, 0))
    assert_same(decoded(file.getvalue(), mode="raw"), array[:, :, :1])


def test_without_tifffile_what_would_be_lost_is_refused(monkeypatch):
    lossy = [tiff(bands(4, "u1"), photometric="rgb"), tiff(bands(3, "u2"), photometric="rgb"), tiff(bands(1, "u4"))]
    whole = [(tiff(array), array) for array in (bands(1, "u1"), bands(1, "u2"), bands(1, "f4"))]
    monkeypatch.setitem(sys.modules, "tifffile", None)
    for data in lossy:
        with pytest.raises(fl.DataError, match=f"record 0.*{EXTRA}"):
            decoded(data, mode="raw")
    for data, array in whole:
        assert_same(decoded(data, mode="raw"), array)


def test_rgb_mode_takes_the_colours_of_a_tiff_or_points_to_raw_mode():
    array = bands(3, "u2")
    assert np.array_equal(decoded(tiff(array, photometric="rgb")), array >> 8)
    with pytest.raises(fl.DataError, match="mode='raw'"):
        decoded(tiff(bands(5, "f4")))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_only_with_exif(orientation):
    stored, tag = photo(12, 20), [(274, "H", 1, orientation)]
    (picture := Image.fromarray(stored)).getexif()[274] = orientation
    turned = np.asarray(ImageOps.exif_transpose(picture))
    for options in {}, {"compression": "zlib"}:
        for mode, dtype in ("rgb", "u1"), ("raw", "u1"), ("raw", "f4"):
            data = tiff(stored.astype(dtype), photometric="rgb", extratags=tag, **options)
            assert_same(decoded(data, mode=mode, exif=False), stored.astype(dtype))
            assert_same(decoded(data, mode=mode), turned.astype(dtype))


def with_tag(data, name, value):
    with tifffile.TiffFile(file := io.BytesIO(data)) as opened:
        at = opened.pages.first.tags[name].valueoffset
    return file.getvalue()[:at] + struct.pack("<I", value) + data[at + 4 :]


def test_a_tiff_that_is_cut_off_or_claims_too_much_is_refused():
    data = tiff(bands(5, "u2"), tile=(16, 16), compression="zlib")
    for bad, problem in [
        (data[:-9], "cut off"),
        (with_tag(data, "ImageLength", 200), "do not add up"),
        (with_tag(data, "ImageLength", 2**24), "pixels, over the limit"),
        (with_tag(data, "ImageLength", 2**23), "bytes of pixels, over the limit"),
        (with_tag(data, "TileLength", 2**30), "over the limit"),
    ]:
        with pytest.raises(fl.DataError, match=problem):
            decoded(bad, mode="raw")


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i8", "f2", "f4"])
def test_an_npy_file_loads_whole(dtype, tmp_path):
    array = bands(7, dtype)
    expected = array.astype(array.dtype.newbyteorder("="))
    assert_same(decoded(npy(np.asfortranarray(array)), mode="raw"), expected)
    assert_same(decoded(npy(array[:, :, 0]), mode="raw"), expected[:, :, :1])
    np.save(tmp_path / "a.npy", array)
    assert_same(fl.from_sequence(["a.npy"] * 2).map(image.load(root=tmp_path, mode="raw")).batch(2)[0][1], expected)


@pytest.mark.parametrize("mode", ["rgb", "gray"])
@pytest.mark.parametrize(("count", "dtype"), [(1, "u1"), (2, "u1"), (3, "u1"), (4, "u1"), (1, "u2")])
def test_an_npy_file_is_brought_to_the_mode_as_a_png_is(count, dtype, mode):
    array, steps = bands(count, dtype), (image.decode(mode=mode), image.center_crop(9))
    assert_same(*through([npy(array), encoded(array.squeeze(), "PNG")], *steps))


def test_an_npy_file_that_is_no_picture_is_refused_and_never_unpickled(monkeypatch):
    objects, huge = npy(np.full((2, 2), None)), io.BytesIO()
    np.lib.format.write_array_header_1_0(huge, {"descr": "u1", "fortran_order": False, "shape": (60000, 60000)})
    for name in "load", "loads":
        monkeypatch.setattr(pickle, name, lambda *_, **__: pytest.fail("unpickled"))
    for data, mode, problem in [
        (objects, "raw", "not numbers"),
        (npy(np.zeros(5)), "raw", "not numbers of shape"),
        (npy(np.zeros((0, 5))), "raw", "no image"),
        (huge.getvalue(), "raw", "60000x60000 pixels, over the limit"),
        (npy(photo(4, 4))[:-1], "rgb", "cut off"),
        (npy(bands(3, "f4")), "rgb", "mode='raw'"),
        (npy(bands(5, "u1")), "gray", "mode='raw'"),
    ]:
        with pytest.raises(fl.DataError, match=problem):
            decoded(data, mode=mode)


@pytest.mark.parametrize("transform", [image.decode, image.load])
@pytest.mark.parametrize("embedded", [(1, 1, 1, 1), (0, 0, 0, 0), (0, 1, 1, 0)], ids=["bytes", "paths", "both"])
def test_hugging_faces_columns_decode_and_stay_fused(embedded, transform, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, column = [encoded(photo(128, 128, seed)) for seed in range(4)], []
    for number, (data, inside) in enumerate(zip(files, embedded, strict=True)):
        column.append(
            {"bytes": data if inside else None, "path": f"{number}.jpg" if number != 1 or not inside else None}
        )
        inside or (tmp_path / f"{number}.jpg").write_bytes(data)
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(pa.table({"image": pa.array(column, kind)}), "train.parquet")
    expected = np.stack(through(files, image.decode(), image.resize((8, 8))))
    # Only a fused resize has a JPEG decoded at reduced scale.
    assert not np.array_equal(expected, through(files, image.decode(), np.copy, image.resize((8, 8))))
    steps = transform(), image.resize((8, 8))
    for ds in fl.read_parquet("train.parquet"), fl.from_sequence([{"image": one} for one in column]):
        assert_same(ds.map(*steps).batch(4).peek()["image"], expected)
        assert_same(ds.batch(4).map(transform()).peek()["image"], np.stack(through(files, image.decode())))
        assert_same(ds.map(*steps)[3]["image"], expected[3])


@pytest.mark.parametrize(
    ("value", "error", "problem"),
    [
        ({"bytes": None, "path": None}, fl.DataError, "neither a path nor"),
        ({"bytes": None, "path": "zip://a.png::b.zip"}, fl.DataError, "neither a path nor"),
        ({"bytes": None, "path": "missing.png"}, fl.DataError, r"cannot read .*missing\.png"),
        ({"bytes": b"", "path": None}, fl.DataError, "it is empty"),
        ({"bytes": "text", "path": None}, TypeError, "takes bytes"),
        ({"data": b""}, TypeError, "takes bytes"),
        (None, TypeError, "takes bytes"),
    ],
)
def test_a_bad_cell_is_named(value, error, problem):
    rows = [{"image": {"bytes": encoded(photo(4, 4)), "path": None}}, {"image": value}]
    with pytest.raises(error, match=problem) as caught:
        fl.from_sequence(rows).map(image.decode()).batch(2).peek()
    assert "record 1" in str(caught.value)


@pytest.mark.parametrize("mode", ["rgb", "gray", "raw"])
def test_a_pil_image_is_decoded_as_its_file_is(mode):
    (exif := Image.Exif())[274] = 6
    picture = Image.fromarray(photo(8, 12))
    files = [encoded(picture.convert(kind), "PNG") for kind in ("RGB", "L", "P", "1", "LA", "RGBA")]
    files += [encoded(picture.convert("CMYK")), encoded(bands(1, "u2")[:, :, 0], "PNG"), encoded(picture, exif=exif)]
    for turn in True, False:
        pictures = [Image.open(io.BytesIO(data)) for data in files]
        results = through(pictures + files, image.decode(mode=mode, exif=turn))
        for of_picture, of_file in zip(results, results[len(files) :], strict=False):
            assert_same(of_picture, of_file)
        assert pictures[-1].size == picture.size


def test_a_pil_image_of_a_cut_off_file_is_named():
    with pytest.raises(fl.DataError, match="cannot decode record 0"):
        decoded(Image.open(io.BytesIO(encoded(photo(40, 40), "PNG")[:-200])))

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support import encoded, photo, through, worst

import feedline as fl
from feedline import image

PHOTO = Image.fromarray(photo(75, 101))


def oriented(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


def pillow(data, mode="RGB"):
    return np.atleast_3d(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert(mode))


def with_sampling(factors):
    """A JPEG with sampling factors that Pillow cannot write. Its blocks are those of a larger 4:2:0 picture."""
    data = bytearray(encoded(photo(160, 208), subsampling="4:2:0" if factors in (0x41, 0x14) else "4:2:2"))
    frame = data.index(b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", 75, 101)
    data[frame + 11] = factors
    return bytes(data)


JPEGS = {
    **{name: encoded(PHOTO, subsampling=name) for name in ("4:4:4", "4:2:2", "4:2:0")},
    **{name: with_sampling(factors) for name, factors in (("4:4:0", 0x12), ("4:1:1", 0x41), ("4:4:1", 0x14))},
    "grey": encoded(PHOTO.convert("L")),
    "cmyk": encoded(PHOTO.convert("CMYK")),
    "progressive": encoded(PHOTO, progressive=True),
    "progressive grey": encoded(PHOTO.convert("L"), progressive=True),
    "rgb-coded": encoded(PHOTO, keep_rgb=True),
    "optimised": encoded(PHOTO, optimize=True, quality=100),
    "restart blocks": encoded(PHOTO, restart_marker_blocks=3),
    "restart rows": encoded(PHOTO, restart_marker_rows=1),
    "1x1": encoded(photo(1, 1)),
    "3x2": encoded(photo(3, 2)),
    "trailing bytes": encoded(PHOTO) + b"a video, as phones append one" * 9,
    "xmp orientation": encoded(PHOTO, xmp=b'<rdf:Description tiff:Orientation="6"/>'),
    "several images": encoded(PHOTO, "MPO", save_all=True, append_images=[PHOTO.rotate(90)]),
    **{f"orientation {value}": encoded(PHOTO, exif=oriented(value)) for value in range(10)},
}
OTHERS = {
    **{name: encoded(PHOTO, name) for name in ("PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")},
    **{f"png {mode}": encoded(PHOTO.convert(mode), "PNG") for mode in ("1", "L", "LA", "P", "RGBA")},
    **{f"oriented {name}": encoded(PHOTO, name, exif=oriented(6)) for name in ("PNG", "TIFF", "WEBP")},
    "tiff cmyk": encoded(PHOTO.convert("CMYK"), "TIFF"),
}
FILES = JPEGS | OTHERS


@pytest.mark.parametrize("name", FILES)
def test_whole_pictures_match_pillow(name):
    assert worst(*through([FILES[name]], image.decode()), pillow(FILES[name])) == 0
    assert worst(*through([FILES[name]], image.decode(mode="gray")), pillow(FILES[name], "L")) == 0


@pytest.mark.parametrize("mode", ["rgb", "gray"])
@pytest.mark.parametrize("name", FILES)
def test_a_decoded_region_is_the_region_of_the_decoded_picture(name, mode):
    decode, copies = image.decode(mode=mode, exact=True), [FILES[name]] * 40
    for steps in (
        [image.random_crop(1)],
        [image.random_flip(), image.random_crop((3, 2), padding=2)],
        [image.random_crop((33, 18), padding=17), image.random_flip()],
        [image.random_resized_crop(12, scale=(0.001, 1)), image.random_flip()],
    ):
        fused, apart = through(copies, decode, *steps), through(copies, decode, np.copy, *steps)
        assert worst(np.array(fused), np.array(apart)) == 0


def test_exif_can_be_ignored():
    data = JPEGS["orientation 6"]
    assert worst(*through([data], image.decode(exif=False)), np.asarray(Image.open(io.BytesIO(data)))) == 0


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_or_kept_and_never_clipped(format):
    values = np.array([[0, 255, 257, 0x8080, 65535]], np.uint16)
    data = encoded(values, format)
    assert through([data], image.decode())[0][0].tolist() == [[level] * 3 for level in (0, 0, 1, 128, 255)]
    (raw,) = through([data], image.decode(mode="raw"))
    assert (raw.dtype, raw.tolist()) == (np.uint16, values[..., None].tolist())


def test_palettes_and_alpha():
    mask = Image.fromarray(np.array([[0, 1, 2]], np.uint8)).convert("P")
    mask.putpalette([9, 8, 7, 200, 0, 0, 0, 0, 200])
    data = encoded(mask, "PNG", transparency=bytes([0, 128, 255]))
    assert through([data], image.decode())[0].tolist() == [[[9, 8, 7], [200, 0, 0], [0, 0, 200]]]
    assert through([data], image.decode(mode="raw"), image.random_flip(1))[0].tolist() == [[[2], [1], [0]]]
    clear = encoded(np.array([[[1, 2, 3, 0]]], np.uint8), "PNG")
    assert through([clear], image.decode())[0].tolist() == [[[1, 2, 3]]]
    assert through([clear], image.decode(mode="raw"))[0].tolist() == [[[1, 2, 3]]]


def error_for(data, folder, *steps):
    (path := folder / "bad.jpg").write_bytes(data)
    dataset = fl.read_image_folder(folder)
    with pytest.raises(fl.DataError, match=r"bad\.jpg") as caught:
        list(dataset.map(*steps).batch(1).prefetch() if steps else dataset)
    assert (caught.value.path, caught.value.record) == (str(path), 0)
    return str(caught.value)


@pytest.mark.parametrize("name", ["4:2:0", "progressive", "restart rows", "cmyk", "PNG", "BMP", "GIF", "WEBP"])
def test_a_cut_off_file_is_an_error_even_if_the_crop_lies_above_the_cut(name, tmp_path):
    data = FILES[name]
    for length in (3, 30, len(data) // 2, len(data) - 40):
        assert "cannot decode" in error_for(data[:length], tmp_path, image.center_crop(2))


@pytest.mark.parametrize("name", ["4:2:0", "progressive", "restart rows"])
def test_a_cut_off_jpeg_that_was_given_an_end_is_not_completed_in_grey(name, tmp_path):
    assert "Corrupt JPEG data" in error_for(JPEGS[name][:-300] + b"\xff\xd9", tmp_path)


def test_the_end_of_a_thumbnail_is_not_the_end_of_the_file(tmp_path):
    data = encoded(PHOTO, comment=encoded(photo(8, 8)))
    assert "cut off" in error_for(data[:-200], tmp_path, image.center_crop(2))


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "it is empty"),
        (b"<html>404</html>", "not an image"),
        (encoded(PHOTO, "EPS"), "not an image"),
        (b"\0\0\0\x18ftypheic" + bytes(20), "pillow-heif"),
        (encoded(np.ones((2, 2), np.float32), "TIFF"), "mode='raw'"),
    ],
    ids=["empty", "html", "eps", "heic", "float"],
)
def test_what_is_no_picture_is_named(data, problem, tmp_path):
    assert problem in error_for(data, tmp_path)


@pytest.mark.parametrize("name", ["4:2:0", "progressive"])
def test_a_jpeg_header_past_the_pixel_limit_is_refused(name, tmp_path):
    data = bytearray(JPEGS[name])
    frame = data.index(b"\xff\xc2" if name == "progressive" else b"\xff\xc0")
    data[frame + 5 : frame + 9] = struct.pack(">HH", 60000, 60000)
    assert "60000x60000 pixels, over the limit of 268435456" in error_for(data, tmp_path, image.resize(8))


@pytest.mark.parametrize("pillows_limit", [Image.MAX_IMAGE_PIXELS, None])
def test_a_png_header_past_the_pixel_limit_is_refused(pillows_limit, tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillows_limit)
    data = bytearray(OTHERS["PNG"])
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert "limit" in error_for(data, tmp_path)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with open(tmp_path / "huge.jpg", "wb") as file:
        file.write(JPEGS["grey"])
        file.truncate(2**30 + 1)
    with pytest.raises(fl.DataError, match="over the limit of 1,073,741,824"):
        fl.read_image_folder(tmp_path).peek()


def test_mutated_files_give_a_picture_or_a_data_error():
    rng = np.random.default_rng(0)
    files = []
    for data in [JPEGS[name] for name in ("4:2:0", "4:4:4", "progressive", "restart blocks", "orientation 6")] * 150:
        mutant = np.frombuffer(data, np.uint8).copy()
        mutant[rng.integers(3, rng.choice([700, len(data)]), 2)] = rng.integers(0, 256, 2)
        files.append(mutant.tobytes())
    dataset = fl.from_sequence(files).map(image.decode(), image.random_resized_crop(9))
    outcomes = set()
    for index in range(len(files)):
        try:
            outcomes.add(dataset[index].shape)
        except fl.DataError:
            outcomes.add("refused")
    assert outcomes == {(9, 9, 3), "refused"}


def test_the_first_bad_picture_of_a_batch_is_the_one_reported():
    files = [JPEGS["4:2:0"]] * 64
    files[41], files[43] = OTHERS["PNG"][:-99], b""
    for workers in (1, 4):
        batches = iter(
            fl.from_sequence(files).map(image.decode(), image.resize((4, 4))).batch(16).prefetch(workers=workers)
        )
        next(batches), next(batches)
        with pytest.raises(fl.DataError, match="record 41") as caught:
            next(batches)
        assert isinstance(caught.value.__cause__, OSError)


@pytest.mark.parametrize("mode", ["rgb", "raw"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"cmyk": True}])
def test_a_jpeg_that_lacks_only_its_end_marker_is_whole_and_one_that_lacks_more_is_not(options, mode):
    for seed in range(12):
        picture = Image.fromarray(photo(40, 56, seed))
        data = encoded(picture.convert("CMYK") if options.get("cmyk") else picture, **options)
        whole, *cut = through([data, data[:-1], data[:-2]], image.decode(mode=mode))
        assert all(np.array_equal(one, whole) for one in cut)
        for end in (-8, data.rindex(b"\xff\xda"), data.rindex(b"\xff\xc4")):
            with pytest.raises(fl.DataError):
                through([data[:end]], image.decode(mode=mode))


@pytest.mark.parametrize("extra", ["colour profile", "text"])
def test_a_png_with_large_metadata_is_decoded_and_turned(extra):
    notes, exif = PngImagePlugin.PngInfo(), Image.Exif()
    notes.add_text("history", "edited " * 300_000, zip=True)
    exif[0x0112] = 3
    options = {"pnginfo": notes} if extra == "text" else {"icc_profile": bytes(2_000_000)}
    (decoded,) = through([encoded(photo(8, 12), "PNG", exif=exif, **options)], image.decode())
    assert np.array_equal(decoded, photo(8, 12)[::-1, ::-1])

"""Our JPEG decoders and the seek index give what libjpeg alone gives."""

import io
import os
import random

import numpy as np
import pytest
from PIL import Image, ImageFile
from support import encoded, photo, through, worst

import feedline as fl
from feedline import _native, image
from feedline.image import _job

WIDE = photo(90, 1300)  # several seek points in a row
NOISE = np.random.default_rng(0).integers(0, 256, (90, 600, 3), np.uint8)  # long codes, and blocks with no end mark
FILES = {
    **{name: encoded(WIDE, subsampling=name) for name in ("4:4:4", "4:2:2", "4:2:0")},
    "grey": encoded(WIDE[..., 0]),
    "grey with sampling factors": encoded(WIDE[..., 0], subsampling="4:2:0"),
    "noise": encoded(NOISE, quality=100),
    "optimised noise": encoded(NOISE, quality=100, optimize=True),
    "flat": encoded(np.zeros_like(WIDE), optimize=True),
    "coarse": encoded(WIDE, quality=3),
}
UNINDEXED = {
    "short restarts": encoded(WIDE, restart_marker_blocks=7),
    "row restarts": encoded(WIDE, restart_marker_rows=1),
    "long restarts": encoded(WIDE, restart_marker_rows=2),
    "progressive": encoded(WIDE, progressive=True),
}


def crops(data, decode, size=5, count=40):
    ds = fl.from_sequence([data]).repeat(count).map(decode, image.random_resized_crop(size, (0.001, 1), (0.3, 30)))
    return next(iter(ds.batch(count)))


def index_bytes(decode):
    return decode._decoding.seek_index.bytes


def decoded_by(who, monkeypatch):
    monkeypatch.setattr(_job, "jpeg_decoders", _native.JpegDecoders[who])


@pytest.fixture
def with_the_index(monkeypatch):
    monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", "avx2")  # AVX-512 does without it


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("size", [3, 60])
@pytest.mark.parametrize("name", FILES | UNINDEXED)
def test_first_and_later_passes_give_the_pixels_of_libjpeg(name, size, monkeypatch):
    data, decode = (FILES | UNINDEXED)[name], image.decode()
    first, later = crops(data, decode, size), crops(data, decode, size)
    assert (index_bytes(decode) > 0) == (name in FILES and os.environ["FEEDLINE_INSTRUCTION_SET"] != "avx512")
    decoded_by("LIBJPEG", monkeypatch)
    plain = crops(data, image.decode(), size)
    assert worst(first, plain) == worst(later, plain) == 0


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("seed", range(60))
def test_our_own_decoders_take_every_usual_file_and_agree_with_libjpeg_at_every_scale(seed, monkeypatch):
    monkeypatch.setattr(ImageFile, "MAXBLOCK", 1 << 22)  # an optimised file must fit Pillow's buffer
    rng = random.Random(seed)
    height, width = rng.randrange(1, 500), rng.randrange(5, 700)
    pixels = photo(height, width, seed) if seed % 4 else np.resize(NOISE, (height, width, 3))
    restarts = {"restart_marker_blocks": rng.choice([1, 3, 50, 1000])}
    kind = [{}, {"optimize": True}, restarts, {"progressive": True}, {"optimize": True, **restarts}][seed % 5]
    subsampling = rng.choice(["4:4:4", "4:2:2", "4:2:0"])
    data = encoded(
        pixels if seed % 7 else pixels[..., 0], quality=rng.choice([2, 50, 90, 100]), subsampling=subsampling, **kind
    )

    def results():
        decode = image.decode(mode=["rgb", "rgb", "gray"][seed % 3])
        sizes = [200, 50, 32] + [8] * (subsampling != "4:2:2")  # at an eighth, libjpeg repeats the chroma of 4:2:2
        return [through([data], decode)[0], *(crops(data, decode, size, count=6) for size in sizes)]

    decoded_by("OURS", monkeypatch)
    ours = results()
    decoded_by("LIBJPEG", monkeypatch)
    assert [worst(*pair) for pair in zip(ours, results(), strict=True)] == [0] * len(ours)


def test_a_file_that_our_decoders_do_not_take_is_told_apart(monkeypatch):
    decoded_by("OURS", monkeypatch)
    with pytest.raises(ValueError, match="left to libjpeg"):
        through([encoded(WIDE, keep_rgb=True)], image.decode())


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"subsampling": "4:4:4", "quality": 100}], ids=str)
@pytest.mark.parametrize("flat_rows", [0, 2400])
def test_a_scan_of_many_stretches_is_read_in_step(flat_rows, options, monkeypatch):
    """Flat rows have few bits to a block, and the same few over and over, in which a wrong guess stays wrong."""
    monkeypatch.setattr(ImageFile, "MAXBLOCK", 1 << 23)
    noise = np.resize(NOISE, (400, 1100, 3))
    data = encoded(np.vstack([noise, np.zeros((flat_rows, 1100, 3), np.uint8), noise]), **{"quality": 95} | options)

    def results():
        decode = image.decode(exact=True)
        return through([data], decode)[0].tobytes(), crops(data, decode, 40, count=6).tobytes()

    decoded_by("OURS", monkeypatch)
    ours = results()
    decoded_by("LIBJPEG", monkeypatch)
    assert len(data) > 10 * 2**16
    assert ours == results()


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("name", ["4:2:0", "grey", "row restarts", "progressive"])
def test_a_scan_that_lacks_any_of_its_last_bytes_is_damaged(name):
    data = (FILES | UNINDEXED)[name]
    start = data.rindex(b"\xff\xda") + 2
    start += int.from_bytes(data[start : start + 2])
    for end in [start, start + 1, *range(len(data) - 12, len(data) - 2)]:
        if data[end - 1] != 0xFF:  # else only a stuffed zero may be lost
            with pytest.raises(fl.DataError, match="Corrupt JPEG data"):
                through([data[:end] + b"\xff\xd9"], image.decode())


def test_a_lossless_jpeg_is_left_to_pillow():
    def segment(marker, body):
        return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body

    frame, code = bytes([8, 0, 1, 0, 4, 1, 1, 0x11, 0]), bytes([0, 1, 1, *[0] * 14, 0, 1])
    differences = bytes([0b101_101_0_1, 0b00_111110])  # +1, +1, 0, -1 from 128
    data = b"\xff\xd8" + segment(0xC3, frame) + segment(0xC4, code) + segment(0xDA, bytes([1, 1, 0, 1, 0, 0]))
    (picture,) = through([data + differences + b"\xff\xd9"], image.decode(mode="gray"), image.center_crop((1, 2)))
    assert picture.ravel().tolist() == [130, 130]


@pytest.mark.usefixtures("with_the_index")
def test_a_file_that_changes_at_the_same_size_and_time_gets_no_stale_entry(tmp_path):
    path, files = tmp_path / "a.jpg", [encoded(photo(200, 200, seed)) for seed in (1, 2)]
    ds = fl.read_image_folder(path.write_bytes(files[0]) and tmp_path).map(image.center_crop(40))
    for data in files * 2:
        path.write_bytes(data.ljust(max(map(len, files)), b"\0"))
        os.utime(path, ns=(0, 0))
        assert worst(next(iter(ds))["image"], np.asarray(Image.open(path))[80:120, 80:120]) == 0


@pytest.mark.usefixtures("with_the_index")
def test_the_index_keeps_to_its_budget(monkeypatch):
    monkeypatch.setenv("FEEDLINE_SEEK_INDEX_MB", "1")
    tall, decode = encoded(np.zeros((16_000, 8), np.uint8)), image.decode()
    for _ in fl.from_sequence([tall + b"%d" % number for number in range(60)]).map(decode):
        pass
    assert 950_000 < index_bytes(decode) <= 1_000_000
    monkeypatch.setenv("FEEDLINE_SEEK_INDEX_MB", "much")
    with pytest.raises(ValueError, match="FEEDLINE_SEEK_INDEX_MB"):
        crops(tall, image.decode())


@pytest.mark.parametrize("name", ["4:2:0", "noise", "short restarts"])
def test_damage_has_one_outcome_with_every_instruction_set_and_with_the_index(name, monkeypatch):
    def outcome(data, decode, instruction_set):
        monkeypatch.setenv("FEEDLINE_INSTRUCTION_SET", instruction_set)
        try:
            return crops(data, decode, count=3).tobytes()
        except fl.DataError as error:
            return str(error)

    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(60):
        data = bytearray((FILES | UNINDEXED)[name])
        start = rng.integers(700, len(data) - 9)
        data[start : start + 6] = rng.bytes(rng.integers(7))
        decode = image.decode()
        (only,) = {outcome(bytes(data), decode, name) for name in _native.InstructionSet.__members__}
        outcomes.add(type(only))
    assert bytes in outcomes


def test_an_exact_pipeline_agrees_with_pillow_in_every_pass(tmp_path):
    (tmp_path / "a.jpg").write_bytes(data := encoded(photo(600, 900), quality=90))
    steps = image.resize(64), image.center_crop(56), image.normalize(0, 1 / 255, layout="HWC")
    ds = fl.read_image_folder(tmp_path, exact=True).map(*steps).batch(1).prefetch()
    expected = np.asarray(Image.open(io.BytesIO(data)).resize((96, 64), Image.BILINEAR))[4:60, 20:76]
    for _ in range(2):
        assert worst(next(iter(ds))["image"][0], expected) <= 2.001


def test_a_batch_that_is_written_around_the_cache_has_the_same_values():
    ds = fl.from_arrays(np.stack([photo(64, 64, seed) for seed in range(4)])).repeat(50).map(image.normalize(0.4, 0.3))
    assert worst(next(iter(ds.batch(200))), np.stack(list(ds))) == 0

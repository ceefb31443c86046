"""The native decoders give what Pillow gives, and leave to it what they do not cover."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from support import encoded, photo, through, worst

import feedline as fl
from feedline import _native, image
from feedline.image import _pillow
from feedline.image._recipe import Decoding

pytestmark = pytest.mark.skipif(
    not _native.IMAGE_LIBRARIES.keys() >= {"png", "webp"}, reason="feedline was built without libdeflate or libwebp"
)
PHOTO = photo(45, 61)
WITH_ALPHA = np.dstack([PHOTO, PHOTO[::-1, :, 0] & 0xF0])
SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
KINDS = [(0, depth) for depth in (1, 2, 4, 8, 16)] + [(3, depth) for depth in (1, 2, 4, 8)]
KINDS += [(kind, depth) for kind in (2, 4, 6) for depth in (8, 16)]
XMP = b'<rdf:Description tiff:Orientation="8"/>'


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def random_png(kind, depth, filters=range(5), colours=256, interlace=0, size=(37, 29)):
    """Random bytes are a valid row under any filter. The data is in several chunks."""
    rng, (width, height) = np.random.default_rng(kind + depth), size
    rows = rng.integers(0, 256, (height, 1 + -(-width * depth * SAMPLES[kind] // 8)), np.uint8)
    rows[:, 0] = rng.choice(filters, height)
    packed = zlib.compress(rows.tobytes())
    parts = [chunk(b"IHDR", struct.pack(">IIBBxxB", width, height, depth, kind, interlace))]
    parts += [chunk(b"PLTE", rng.bytes(3 * min(colours, 1 << depth))), chunk(b"tRNS", b"\x80")] * (kind == 3)
    parts += [chunk(b"IDAT", packed[at : at + 100]) for at in range(0, len(packed), 100)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts) + chunk(b"IEND", b"")


def oriented(value):
    (exif := Image.Exif())[0x0112] = value
    return exif


def with_text(add, *arguments, **options):
    add(notes := PngImagePlugin.PngInfo(), *arguments, **options)
    return encoded(PHOTO, "PNG", pnginfo=notes)


NATIVE = {
    **{f"png type {kind}, {depth} bits": random_png(kind, depth) for kind, depth in KINDS},
    "png that always looks up": random_png(2, 8, filters=[2, 3, 4]),
    "png of one pixel": random_png(2, 8, size=(1, 1)),
    "png photo": encoded(PHOTO, "PNG"),
    "png with trailing bytes": encoded(PHOTO, "PNG") + b"more",
    "png with xmp": with_text(PngImagePlugin.PngInfo.add_itxt, "XML:com.adobe.xmp", XMP.decode()),
    "webp": encoded(PHOTO, "WEBP"),
    "webp lossless": encoded(PHOTO, "WEBP", lossless=True),
    "webp with alpha": encoded(WITH_ALPHA, "WEBP"),
    "webp lossless with alpha": encoded(WITH_ALPHA, "WEBP", lossless=True, exact=True),
    "webp of one pixel": encoded(PHOTO[:1, :1], "WEBP"),
    "webp with xmp": encoded(PHOTO, "WEBP", xmp=XMP),
    "webp with exif and xmp": encoded(PHOTO, "WEBP", exif=oriented(3), xmp=XMP),
    **{f"{name} turned {n}": encoded(PHOTO, name, exif=oriented(n)) for name in ("png", "webp") for n in (2, 5, 6)},
}
FRAMES = {"save_all": True, "append_images": [Image.fromarray(PHOTO[::-1])]}
LEFT_TO_PILLOW = {
    "interlaced": random_png(2, 8, interlace=1, size=(1, 1)),
    "short palette": random_png(3, 8, colours=100),
    "compressed xmp": with_text(PngImagePlugin.PngInfo.add_itxt, "XML:com.adobe.xmp", XMP.decode(), zip=True),
    "exif as text": with_text(
        PngImagePlugin.PngInfo.add_text, "Raw profile type exif", "\nexif\n0\n" + oriented(6).tobytes().hex()
    ),
    "no end": encoded(PHOTO, "PNG")[:-12],
    "animated png": encoded(PHOTO, "PNG", **FRAMES),
    "animated webp": encoded(PHOTO, "WEBP", **FRAMES),
}


@pytest.fixture
def pillows_files(monkeypatch):
    files = []
    monkeypatch.setattr(_pillow, "warn_if_slow", files.append)
    return files


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("mode", ["rgb", "gray", "raw"])
@pytest.mark.parametrize("name", NATIVE | LEFT_TO_PILLOW)
def test_a_picture_and_its_regions_are_pillows(name, mode, pillows_files):
    data, decode = (NATIVE | LEFT_TO_PILLOW)[name], image.decode(mode=mode)
    assert worst(*through([data], decode), _pillow.decode(data, Decoding(mode, exif=True, exact=False))) == 0
    is_mask = name.startswith(("png type 3", "png type 0, 8 bits", "short palette"))
    assert bool(pillows_files) == (not is_mask if mode == "raw" else name in LEFT_TO_PILLOW)
    for step in (image.random_crop(1), image.random_crop((9, 6), padding=5)) if mode != "raw" else ():
        assert (
            worst(np.array(through([data] * 30, decode, step)), np.array(through([data] * 30, decode, np.copy, step)))
            == 0
        )


def test_files_are_read_without_python(tmp_path, pillows_files):
    for name in ("png photo", "webp"):
        (tmp_path / f"{name}.jpg").write_bytes(NATIVE[name])  # the content decides
    assert next(iter(fl.read_image_folder(tmp_path).map(image.center_crop(8)).batch(2)))["image"].shape == (2, 8, 8, 3)
    assert not pillows_files


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :]


DAMAGED = {
    "a filter that does not exist": random_png(2, 8, filters=[0, 5]),
    "a bit of the pixels, below the crop": flipped(random_png(2, 8), -30),
    "a bit of the header": flipped(NATIVE["png photo"], 19),
    "a header that claims more": random_png(2, 8, size=(9000, 9000 // 1000))[:33] + random_png(2, 8)[33:],
    "png cut": NATIVE["png photo"][:-100],
    "webp cut": NATIVE["webp"][:-10],
    "webp with a wrong chunk size": flipped(NATIVE["webp with xmp"], 34),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damage_is_an_error_wherever_the_crop_lies(name):
    with pytest.raises(fl.DataError, match="cannot decode"):
        through([DAMAGED[name]], image.decode(), image.center_crop(2))


def test_a_build_without_a_library_warns_once_for_its_format(monkeypatch):
    monkeypatch.setattr(_pillow, "_unwarned", {"WebP": _pillow.threading.Lock()})
    with pytest.warns(RuntimeWarning, match="without libwebp.*libwebp-dev") as caught:
        through([NATIVE["png photo"], NATIVE["webp"], NATIVE["webp"]], image.decode(mode="raw"))
    assert len(caught) == 1

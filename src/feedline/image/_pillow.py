"""Decodes every image that the native code does not."""

import io
import re
import threading
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._storage.faults import is_machine_fault
from feedline._storage.signatures import LFS_PROBLEM, is_lfs_pointer
from feedline.image import _npy, _tiff
from feedline.image._arrays import ORIENTATION, as_stored, check_size, upright
from feedline.image._recipe import MAX_PIXELS, Decoding

if TYPE_CHECKING:
    from PIL.Image import Image

# Only formats of plain pixels: Pillow would hand an EPS file, which is a program, to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
EXTENSIONS = frozenset(
    b".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .pbm .pnm .jp2 .avif .heic .heif".split()
)
_JPEG, _JPEG_END, _PNG = b"\xff\xd8\xff", b"\xff\xd9", b"\x89PNG\r\n\x1a\n"
_TRANSPOSING = 5, 6, 7, 8  # orientations
_TRY_RAW = "decode with mode='raw', and choose and scale the bands in a map"
_ORIENTING_TEXTS = (b"XML:com.adobe.xmp\0", b"Raw profile type exif\0", b"exif\0")
# By format: how its files start, its library, and the packages with that library's headers.
_LIBRARIES = {
    "JPEG": (
        re.compile(_JPEG),
        "libjpeg-turbo",
        "libjpeg62-turbo-dev (Debian), libjpeg-turbo8-dev (Ubuntu), libjpeg-turbo-devel (Fedora) or jpeg-turbo",
    ),
    "PNG": (re.compile(_PNG), "libdeflate", "libdeflate-dev (Debian, Ubuntu), libdeflate-devel (Fedora) or libdeflate"),
    "WebP": (
        re.compile(b"RIFF....WEBP", re.S),
        "libwebp",
        "libwebp-dev (Debian, Ubuntu), libwebp-devel (Fedora) or webp",
    ),
}
# A lock is taken once, by whichever thread is first.
_unwarned = {name: threading.Lock() for name in _LIBRARIES if name.lower() not in _native.IMAGE_LIBRARIES}


def warn_if_slow(data: bytes) -> None:
    for name, lock in _unwarned.items():
        start, library, packages = _LIBRARIES[name]
        if start.match(data) and lock.acquire(blocking=False):
            problem = f"feedline was built without {library}, so Pillow decodes {name} files, which is slower"
            warnings.warn(
                f"{problem}. Install {packages} (Homebrew), and then feedline again.", RuntimeWarning, stacklevel=1
            )


def decode(data: bytes, decoding: Decoding) -> NDArray[Any]:
    """Height, width, channels. Pillow raises many types of exception for a bad file."""
    if not data or is_lfs_pointer(data):
        raise ValueError(LFS_PROBLEM if data else "it is empty")
    if data.startswith(_npy.SIGNATURE):
        return _in_mode(_npy.read(data), decoding.mode)
    if decoding.mode == "raw" and data.startswith(_tiff.SIGNATURES) and _tiff.needs_tifffile(data):
        return _tiff.read(data, decoding.exif)
    if data.startswith(_JPEG) and not data.endswith(_JPEG_END) and _native.jpeg_lacks_only_end(data, MAX_PIXELS):
        data += _JPEG_END
    try:
        return _decoded(data, decoding)
    except ValueError:
        if not data.startswith(_PNG) or len(lean := _without_metadata(data)) == len(data):
            raise
    return _decoded(lean, decoding)


def size_in_header(data: bytes, upright: bool) -> tuple[int, int]:
    """Height and width, or zeros."""
    from PIL import Image

    Image.init()
    try:
        with Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN]) as picture:
            # Pillow gives the size of a TIFF file upright already.
            turned = upright and picture.format != "TIFF" and picture.getexif().get(ORIENTATION) in _TRANSPOSING
            return (picture.width, picture.height) if turned else (picture.height, picture.width)
    except Exception as error:  # Pillow raises many types for a bad file
        if is_machine_fault(error):
            raise
        return 0, 0


def stand_in(data: bytes, decoding: Decoding) -> NDArray[Any]:
    """Of the shape that `decode` gives, for a job that only measures. Most formats need no decoding for that."""
    size = (0, 0) if data.startswith(_tiff.SIGNATURES) else size_in_header(data, decoding.exif)
    return (
        np.empty((*size, decoding.channels or 1), np.uint8)
        if 0 < size[0] * size[1] <= MAX_PIXELS
        else decode(data, decoding)
    )


def _without_metadata(png: bytes) -> bytes:
    """Pillow refuses a colour profile or a text of over a megabyte. Only the notes on orientation are needed."""
    kept, at = [_PNG], len(_PNG)
    while at < len(png):
        chunk = png[at : (at := at + 12 + int.from_bytes(png[at : at + 4]))]
        if chunk[4:8] not in (b"iCCP", b"tEXt", b"zTXt", b"iTXt") or chunk[8:].startswith(_ORIENTING_TEXTS):
            kept.append(chunk)
    return b"".join(kept)


def _decoded(data: bytes, decoding: Decoding) -> NDArray[Any]:
    from PIL import Image, ImageOps, UnidentifiedImageError

    Image.init()
    try:
        picture = Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError as error:
        if data.startswith(_tiff.SIGNATURES) and _tiff.needs_tifffile(data):
            raise ValueError(f"Pillow cannot make a colour image of its bands; {_TRY_RAW}") from error
        heif = data[4:11] == b"ftyphei"
        advice = "; for HEIC, install pillow-heif and call its register_heif_opener()" if heif else ""
        raise ValueError(f"it is not an image in a known format, or its header is damaged{advice}") from error
    check_size(picture.height, picture.width)
    # Pillow turns a TIFF as it loads it, whether asked to or not.
    unwanted = picture.getexif().get(ORIENTATION) if picture.format == "TIFF" and not decoding.exif else None
    picture.load()
    if decoding.exif:
        ImageOps.exif_transpose(picture, in_place=True)
    array = to_array(picture, decoding.mode)
    return as_stored(array, unwanted) if unwanted else array


def _in_mode(array: NDArray[Any], mode: str) -> NDArray[Any]:
    """One to four bands are taken as grey or colour, with or without alpha."""
    from PIL import Image

    if mode == "raw" or (array.dtype == np.uint8 and array.shape[2] == (3 if mode == "rgb" else 1)):
        return array
    if array.dtype not in (np.uint8, np.uint16) or array.shape[2] > 4:
        raise ValueError(f"its {array.dtype} of shape {array.shape} has no known colours; {_TRY_RAW}")
    array = (array >> 8).astype(np.uint8) if array.dtype == np.uint16 else array
    return to_array(Image.fromarray(array[:, :, 0] if array.shape[2] < 3 else array), mode)


def to_file(picture: "Image", decoding: Decoding) -> bytes:
    """A file that decodes to this image, so that it can share a column with files."""
    check_size(picture.height, picture.width)
    picture.load()
    orientation = picture.getexif().get(ORIENTATION) if decoding.exif else None
    return _npy.write(upright(to_array(picture, decoding.mode), orientation))


def to_array(picture: "Image", mode: str) -> NDArray[Any]:
    from PIL import Image

    sixteen_bits = picture.mode.startswith("I;16") or (picture.mode == "I" and picture.format in ("PNG", "PPM"))
    if mode == "raw":
        array = np.array(picture, np.uint16 if sixteen_bits else np.uint8 if picture.mode == "1" else None)
        array = np.minimum(array, 1) if picture.mode == "1" else array
        has_alpha = picture.mode in ("LA", "PA", "RGBA")
        return np.ascontiguousarray(np.atleast_3d(array)[:, :, : -1 if has_alpha else None])
    if sixteen_bits:
        # Pillow's own conversion clips. It takes the high byte of 16-bit colour, and so this does for grey.
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    elif picture.mode in ("I", "F"):
        raise ValueError("its 32-bit pixels have no known range; decode with mode='raw' and scale them in a map")
    target = "RGB" if mode == "rgb" else "L"
    if picture.mode == "P":
        picture = picture.convert("RGBA")  # going straight to RGB warns about transparency, which is dropped anyway
    return np.atleast_3d(np.asarray(picture if picture.mode == target else picture.convert(target)))

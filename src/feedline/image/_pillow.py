"""Decodes every picture that is not an ordinary JPEG."""

import io
import threading
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline.image._recipe import MAX_PIXELS, Decoding

if TYPE_CHECKING:
    from PIL.Image import Image

# Only formats of plain pixels: Pillow would hand an EPS file, which is a program, to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
EXTENSIONS = frozenset(
    b".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .pbm .pnm .jp2 .avif .heic .heif".split()
)
_warned = threading.Lock()  # taken once, by whichever thread is first


def warn_if_slow(data: bytes) -> None:
    if not _native.HAS_JPEG and data.startswith(b"\xff\xd8\xff") and _warned.acquire(blocking=False):
        warnings.warn(
            "feedline was built without libjpeg-turbo, so Pillow decodes JPEG files, which is slower. Install "
            "libjpeg62-turbo-dev (Debian), libjpeg-turbo8-dev (Ubuntu), libjpeg-turbo-devel (Fedora) or jpeg-turbo "
            "(Homebrew), and then feedline again.",
            RuntimeWarning,
            stacklevel=1,
        )


def decode(data: bytes, decoding: Decoding) -> NDArray[Any]:
    """Height, width, channels. Pillow raises many types of exception for a bad file."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    if not data:
        raise ValueError("it is empty")
    Image.init()
    try:
        picture = Image.open(io.BytesIO(data), formats=[name for name in _FORMATS if name in Image.OPEN])
    except UnidentifiedImageError as error:
        heif = data[4:11] == b"ftyphei"
        advice = "; for HEIC, install pillow-heif and call its register_heif_opener()" if heif else ""
        raise ValueError(f"it is not a picture in a known format, or its header is damaged{advice}") from error
    if picture.width * picture.height > MAX_PIXELS:
        raise ValueError(f"its header claims {picture.width}x{picture.height} pixels, over the limit of {MAX_PIXELS}")
    picture.load()
    if decoding.exif:
        ImageOps.exif_transpose(picture, in_place=True)
    return to_array(picture, decoding.mode)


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

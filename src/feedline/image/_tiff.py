"""The TIFF files of which Pillow would lose bands or bits. tifffile reads them whole."""

import io
import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image._arrays import ORIENTATION, check_size, upright

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_EXTRA = "pip install 'feedline[tiff]'"

_BITS, _COMPRESSION, _PHOTOMETRIC, _DESCRIPTION = 258, 259, 262, 270
_SAMPLES, _PLANAR, _EXTRA_SAMPLES, _FORMAT = 277, 284, 338, 339
_UNSIGNED, _SIGNED, _FLOAT = 1, 2, 3
# What Pillow keeps: the formats and bits of a single band; and the 8-bit bands of each photometric interpretation.
_SINGLE_BANDS = {*((_UNSIGNED, bits) for bits in (1, 2, 4, 8, 12, 16)), (_SIGNED, 16), (_SIGNED, 32), (_FLOAT, 32)}
_COLOURS = {1: 1, 2: 3, 3: 1, 5: 4, 6: 3, 8: 3}  # grey, RGB, palette, CMYK, YCbCr, Lab
_ALPHAS = {(1, 2), (2, 1), (2, 2), (3, 2)}  # the interpretation, and the kind of alpha that Pillow knows for it
_SHAPE_NOTE = re.compile(r'\{"shape": \[(\d{1,9}), (\d{1,9}), (\d{1,9})\]')


def needs_tifffile(data: bytes) -> bool:
    """Decided without tifffile, so that installing it changes no result."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    if data.startswith(b"MM\0+"):  # Pillow misreads the header of a big-endian BigTIFF
        return True
    tags = ImageFileDirectory_v2(data[: 16 if data.startswith(b"II+") else 8])
    (file := io.BytesIO(data)).seek(tags.next)
    tags.load(file)
    if _rows_in_pages(tags.get(_DESCRIPTION), tags.get(_SAMPLES, 1)):
        return True
    kinds = {(kind, bits) for kind in tags.get(_FORMAT, (_UNSIGNED,)) for bits in tags.get(_BITS, (1,))}
    samples, photometric, extras = tags.get(_SAMPLES, 1), tags.get(_PHOTOMETRIC, 0), tags.get(_EXTRA_SAMPLES, ())
    compressed = tags.get(_COMPRESSION, 1) != 1
    # Pillow misreads plain planes, but for those of 8-bit colour or grey; and it swaps compressed numbers twice.
    if not compressed and tags.get(_PLANAR) == 2 and (samples == 2 or any(bits > 8 for _, bits in kinds)):
        return True
    if compressed and data.startswith(b"MM") and any(kind != _UNSIGNED for kind, _ in kinds):
        return True
    if samples == 1:
        return not kinds <= _SINGLE_BANDS
    has_alpha = len(extras) == 1 and (photometric, extras[0]) in _ALPHAS
    return kinds != {(_UNSIGNED, 8)} or samples != _COLOURS.get(photometric, 0) + has_alpha


def _rows_in_pages(description: Any, samples: int) -> int:
    """Given an array with few channels and no options, tifffile writes each row as a page, and notes the shape."""
    note = _SHAPE_NOTE.match(description) if isinstance(description, str) and samples == 1 else None
    height, width, bands = map(int, note.groups()) if note else (0, 0, 0)
    return height if 1 < bands < min(height, width) else 0


def read(data: bytes, exif: bool) -> NDArray[Any]:
    """Height, width, channels."""
    try:
        import tifffile
    except ModuleNotFoundError as error:
        raise ValueError(f"only tifffile can read all its bands and bits: {_EXTRA}") from error
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        page = tiff.pages.first
        if rows := _rows_in_pages(page.description, page.samplesperpixel):
            _check(page, len(data))
            check_size(rows, page.imagelength, page.imagewidth, np.dtype(page.dtype).itemsize)
            pages = [tiff.pages[row].aspage() for row in range(rows)]
            if any((one.shaped, one.dtype) != (page.shaped, page.dtype) for one in pages):
                raise ValueError("its pages differ, though they are the rows of one image")
            array = np.stack([_pixels(one, len(data))[:, :, 0] for one in pages])
        else:
            array = _pixels(page, len(data))
        return upright(array, page.tags.valueof(ORIENTATION) if exif else None)


def _check(page: Any, file_size: int) -> None:
    """tifffile would fill in what is missing, and take any memory that the header claims."""
    if page.dtype is None:
        raise ValueError(f"no array can hold its samples of {page.bitspersample} bits")
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel * page.imagedepth, page.dtype.itemsize)
    if page.is_tiled:
        check_size(page.tilelength, page.tilewidth, page.samplesperpixel * page.tiledepth, page.dtype.itemsize)
    if not len(page.dataoffsets) == len(page.databytecounts) == math.prod(page.chunked):
        raise ValueError("its header is damaged: the strips or tiles do not add up to its size")
    if any(start + size > file_size for start, size in zip(page.dataoffsets, page.databytecounts, strict=True)):
        raise ValueError("it is cut off")


def _pixels(page: Any, file_size: int) -> NDArray[Any]:
    _check(page, file_size)
    try:
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes, height, width, samples
    except (ImportError, NotImplementedError, ValueError) as error:
        if "imagecodecs" not in str(error):
            raise
        raise ValueError(f"{error}: {_EXTRA}") from error
    array: NDArray[Any] = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
    return array.astype(np.uint8) if array.dtype == bool else array

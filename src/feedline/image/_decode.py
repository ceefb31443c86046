"""From bytes to pixels."""

from feedline import _checks
from feedline._plan.columns import Column, Objects
from feedline._plan.keys import Indices, Keys
from feedline._plan.transform import Transform
from feedline._plan.workspace import Workspace
from feedline.image._pictures import ImageTransform, Pictures
from feedline.image._recipe import Decoding


def decoding_of(*, mode: str = "rgb", exif: bool = True, exact: bool = False) -> Decoding:
    mode = _checks.choice("mode", mode, ("rgb", "gray", "raw"))
    return Decoding(mode, _checks.flag("exif", exif), _checks.flag("exact", exact))


class _Decode(ImageTransform):
    def __init__(self, decoding: Decoding) -> None:
        super().__init__("decode", f"mode={decoding.mode!r}, exif={decoding.exif}, exact={decoding.exact}")
        self._decoding = decoding

    def _apply(self, column: Column, keys: Keys, origins: Indices, space: Workspace) -> Column:
        if isinstance(column, Pictures):
            raise TypeError("these pictures are decoded already; give decode's options to the reader instead")
        values = column.values(space)
        for value, origin in zip(values, origins, strict=True):
            if not isinstance(value, bytes | bytearray | memoryview):
                raise TypeError(f"decode takes bytes, but {space.name_sample(origin)} has {type(value).__name__}")
        return Pictures.encoded(Objects(list(map(bytes, values))), origins, self._decoding)


def decode(*, mode: str = "rgb", exif: bool = True, exact: bool = False) -> Transform:
    """Turns a file's bytes into a picture. Its content decides the format.

    `mode` is "rgb", "gray" (one channel) or "raw" (palette indices and 16 bits kept). `exif` turns the picture
    upright. `exact` forbids decoding a JPEG at reduced scale when a resize follows.
    """
    return _Decode(decoding_of(mode=mode, exif=exif, exact=exact))

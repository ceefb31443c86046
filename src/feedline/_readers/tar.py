"""The members of a tar archive in memory. `tarfile` takes far longer, and ends in silence at a bad header."""

import functools
from typing import NamedTuple

import numpy as np

from feedline import _native

BLOCK = 512
FOLDER = ord("5")
_FILES = b"0\x007"


class Member(NamedTuple):
    """Without a name, a block that is not a header."""

    start: int  # of its first header
    name: bytes | None
    kind: int
    begin: int  # of its content
    size: int
    end: int  # of its last block

    @property
    def is_file(self) -> bool:
        return self.kind in _FILES


_as_member = functools.partial(tuple.__new__, Member)


def members(data: memoryview, largest: int) -> list[Member]:
    """The last one may reach past the end of `data`. Blocks of zeros are passed over, as between joined archives."""
    return list(map(_as_member, _native.tar_members(np.frombuffer(data, np.uint8), largest)))

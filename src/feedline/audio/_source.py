"""What a reader of sound offers, and the limits on what it gives."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from feedline._media.files import DamageError

Samples = NDArray[np.float32]  # (samples, channels)
MAX_VALUES = 1 << 28  # that are decoded at once
MAX_RATE = 768_000


class Source(Protocol):
    rate: int
    channels: int

    def __len__(self) -> int: ...

    def read(self, start: int, count: int | None) -> Samples:
        """Fewer only where the sound ends."""


def check_size(values: int) -> None:
    if values > MAX_VALUES:
        problem = f"it has over {MAX_VALUES:,} values, which is the limit for one sample"
        raise DamageError(f"{problem}; follow decode with random_window or pad_or_trim")

"""Reads any stretch of a file's samples: with libsndfile where that can, and otherwise with FFmpeg."""

import contextlib
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from feedline._extras import require
from feedline._media.files import DamageError, MediaFile
from feedline._media.framing import check_whole, last_ogg_page
from feedline._storage.files import File, reopened
from feedline.audio._packet_source import PacketSource
from feedline.audio._source import MAX_RATE, Samples, Source, check_size

_OF_LIBSNDFILE = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|riff|fLaC|OggS.{24}(\x01vorbis|OpusHead)|FORM|\.snd|caff|NIST", re.S
)
_LARGEST_SEARCHED_MP3 = 1 << 22  # libsndfile finds a place in an MP3 file by reading all before it
_MP3_LEAD = 1 << 14  # samples before a place that its frames may depend on
_SERIAL_NUMBER = slice(14, 18)  # of the stream that an Ogg page is of
_CUT = re.compile(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)")


@contextlib.contextmanager
def opened(file: MediaFile) -> Iterator[Source]:
    """Its content decides how, so that the samples do not depend on its name or on what is installed."""
    with file.reading(), contextlib.ExitStack() as stack:
        start = file.start()
        tags = 10 + sum(byte << 7 * (3 - n) for n, byte in enumerate(start[6:10])) if start.startswith(b"ID3") else 0
        start = file.read(tags, 64) if tags else start
        source: Source
        if _suits_libsndfile(file, start):
            source = stack.enter_context(_through_libsndfile(file))
        else:
            source = PacketSource(file)
        if not 0 < source.rate <= MAX_RATE:
            raise DamageError(f"its rate of {source.rate:,} Hz is not from 1 to {MAX_RATE:,}")
        yield source


def _suits_libsndfile(file: MediaFile, start: bytes) -> bool:
    if start.startswith(b"\xff"):  # without this header, an MP3 file's length is only guessed
        return bool(re.search(rb"Xing|Info", start[:48])) and file.size <= _LARGEST_SEARCHED_MP3
    if start.startswith(b"OggS"):
        check_whole(file)
        if last_ogg_page(file)[_SERIAL_NUMBER] != start[_SERIAL_NUMBER]:  # it would read only the first of a chain
            return False
    return bool(_OF_LIBSNDFILE.match(start))


class _Careful(io.RawIOBase):
    """libsndfile would take an error of the network for the end of the file."""

    def __init__(self, source: IO[bytes]) -> None:
        self.seek, self.tell, self._source = source.seek, source.tell, source  # type: ignore[method-assign]
        self.error: BaseException | None = None

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.error else self._source.readinto(buffer)  # type: ignore[attr-defined]
        except BaseException as error:
            self.error = error
            return 0


@contextlib.contextmanager
def _through_libsndfile(file: MediaFile) -> Iterator[Source]:
    soundfile, careful = require("soundfile", "Decoding sound"), _Careful(file.open())
    is_local = isinstance(file.source, File) and not file.source.access
    try:
        with (
            reopened(file.source) if is_local else contextlib.nullcontext(careful) as source,  # type: ignore[arg-type]
            soundfile.SoundFile(source, "r", closefd=False) as sound,
        ):
            yield _SoundFile(sound)
    finally:
        if careful.error:
            raise careful.error


class _SoundFile:
    def __init__(self, sound: Any) -> None:
        self._sound, self.rate, self.channels, log = sound, sound.samplerate, sound.channels, sound.extra_info
        claimed, found = map(int, cut.groups()) if (cut := _CUT.search(log)) else (0, 0)
        # A writer that cannot go back leaves the largest size that it knows.
        if found < claimed < 2**31 - 2**13 or sound.frames >= 2**62:
            raise DamageError("it is cut off, or does not tell its length")

    def __len__(self) -> int:
        return int(self._sound.frames)

    def read(self, start: int, count: int | None) -> Samples:
        count = max(len(self) - start, 0) if count is None else max(min(count, len(self) - start), 0)
        check_size(count * self.channels)
        lead = min(start, _MP3_LEAD) * (self._sound.format == "MP3")
        self._sound.seek(start - lead) if start else None
        samples: Samples = self._sound.read(lead + count, "float32", always_2d=True)[lead:]
        if len(samples) < count:
            raise DamageError(f"it is cut off or damaged after {start + len(samples):,} of its {len(self):,} samples")
        return samples

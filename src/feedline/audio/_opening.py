"""Reads any stretch of a file's samples: with libsndfile where that can, and otherwise with FFmpeg."""

import contextlib
import importlib.util
import io
import re
from collections.abc import Iterator
from typing import IO, Any

from feedline._extras import require
from feedline._media.files import DamageError, MediaFile
from feedline._media.framing import check_whole, last_ogg_page
from feedline._storage.files import File, reopened
from feedline.audio._packet_source import MP3_LEAD_BYTES, PacketSource
from feedline.audio._source import MAX_RATE, Samples, Source, check_size

_OF_LIBSNDFILE = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|riff|fLaC|OggS.{24}(\x01vorbis|OpusHead)|FORM|\.snd|caff|NIST", re.S
)
_LARGEST_SEARCHED_MP3 = 1 << 22  # libsndfile finds a place in an MP3 file by reading all before it
_XING = re.compile(rb"(?:Xing|Info)\0\0\0[\3\7\x0b\x0f]....(....)", re.S)  # with the counts of frames and of bytes
_LAST_TAG = 128  # bytes of ID3v1
_MP3_LEAD = 1 << 14  # samples before a place that its frames may depend on
_LONGEST_PAGE = 1 << 20  # samples of Vorbis
_SKIPPED_AT_ONCE = 1 << 16
_UNSUPPORTED = re.compile("unimplemented|unsupported|'fmt ' chunk|file is malformed", re.I)  # what FFmpeg may read
_SERIAL_NUMBER = slice(14, 18)  # of the stream that an Ogg page is of
_CUT = re.compile(r"(?:data|SSND|Data Size) *: (\d+) \(should be (\d+)\)")


@contextlib.contextmanager
def opened(file: MediaFile) -> Iterator[Source]:
    """Its content decides how, so that the samples do not depend on its name or on what is installed."""
    with file.reading(), contextlib.ExitStack() as stack:
        start = file.start()
        tags = 10 + sum(byte << 7 * (3 - n) for n, byte in enumerate(start[6:10])) if start.startswith(b"ID3") else 0
        start = file.read(tags, 64) if tags else start
        found = stack.enter_context(_through_libsndfile(file)) if _suits_libsndfile(file, start, tags) else None
        source = PacketSource(file) if found is None else found
        if not 0 < source.rate <= MAX_RATE:
            raise DamageError(f"its rate of {source.rate:,} Hz is not from 1 to {MAX_RATE:,}")
        yield source


def _suits_libsndfile(file: MediaFile, start: bytes, tags: int) -> bool:
    if start.startswith(b"\xff"):  # it guesses the length of a file without this header, and ends where that says
        header = _XING.search(start)
        return bool(header and file.size <= min(tags + int.from_bytes(header[1]) + _LAST_TAG, _LARGEST_SEARCHED_MP3))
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
def _through_libsndfile(file: MediaFile) -> Iterator[Source | None]:
    """None for a codec that it lacks, and for a file that does not tell its length."""
    soundfile, careful = require("soundfile", "Decoding sound"), _Careful(file.open())
    is_local = isinstance(file.source, File) and not file.source.access
    try:
        with contextlib.ExitStack() as stack:
            source = stack.enter_context(reopened(file.source)) if is_local else careful  # type: ignore[arg-type]
            try:
                sound = stack.enter_context(soundfile.SoundFile(source, "r", closefd=False))
            except soundfile.LibsndfileError as error:
                if not _UNSUPPORTED.search(error.error_string) or not importlib.util.find_spec("av"):
                    raise
                sound = None
            yield None if sound is None or sound.frames >= 2**62 else _SoundFile(sound, file.size)
    finally:
        if careful.error:
            raise careful.error


class _SoundFile:
    def __init__(self, sound: Any, size: int) -> None:
        self._position, self._size = 0, size
        self._sound, self.rate, self.channels, log = sound, sound.samplerate, sound.channels, sound.extra_info
        claimed, found = map(int, cut.groups()) if (cut := _CUT.search(log)) else (0, 0)
        # A writer that cannot go back leaves the largest size that it knows.
        if found < claimed < 2**31 - 2**13:
            raise DamageError("it is cut off")

    def __len__(self) -> int:
        return int(self._sound.frames)

    def _go_to(self, start: int) -> None:
        """Seeks as far as libsndfile does so exactly, and decodes the rest of the way."""
        sound, place = self._sound, start
        if sound.subtype == "VORBIS":  # it miscounts in the first and last pages
            place = min(start, len(self) - _LONGEST_PAGE) * (min(start, len(self) - _LONGEST_PAGE) > _LONGEST_PAGE)
        place = place if sound.seekable() else self._position
        sound.seek(place) if place != self._position else None
        for done in range(place, start, _SKIPPED_AT_ONCE):
            sound.read(min(_SKIPPED_AT_ONCE, start - done), "float32")

    def read(self, start: int, count: int | None) -> Samples:
        count = max(len(self) - start, 0) if count is None else max(min(count, len(self) - start), 0)
        check_size(count * self.channels)
        start, lead = min(start, len(self)), 0
        if self._sound.format == "MP3":  # in one read, since soundfile seeks after each, which makes the decoder forget
            lead = min(start, max(_MP3_LEAD, MP3_LEAD_BYTES * len(self) // self._size))
        if start - lead != self._position:
            self._go_to(start - lead)
        samples: Samples = self._sound.read(lead + count, "float32", always_2d=True)[lead:]
        self._position = start + len(samples)
        if len(samples) < count:
            raise DamageError(f"it is cut off or damaged after {start + len(samples):,} of its {len(self):,} samples")
        return samples

"""The deserializers of map files and of base64 files."""

import base64
import codecs
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline import _checks
from feedline._columns.columns import Column, Fields, Objects
from feedline._columns.keys import Indices
from feedline._columns.paths import PathList, Paths
from feedline._columns.sequences import Samples, Sequences
from feedline._readers.image_list import PathFinder, label_in, line_error, rows_of
from feedline._readers.listing import PathLike
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import MAX_FILE_BYTES, absolute, read_whole, reopened
from feedline._storage.folder import local_file
from feedline._storage.signatures import START_BYTES, refuse_unless_text
from feedline.cntk._deserializers import Deserializer
from feedline.cntk._image_stream import ImageStream
from feedline.cntk._streams import SetupError, StreamInformation
from feedline.dataset import Dataset
from feedline.errors import DataError
from feedline.source import BuiltInSource

_ARCHIVE_END = re.compile(r"@[/\\]")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


class _Listing(BuiltInSource):
    """The streams of a list of images. Each line gives `views` records."""

    def __init__(
        self, filename: PathLike, streams: Mapping[str, Any], grayscale: bool, options: StorageOptions
    ) -> None:
        self.path = absolute(filename)
        self._access = Access(options, home=self.path)
        names = {streams[name].get("stream_alias"): name for name in streams}
        if "image" not in names or len(names) < len(streams) or not set(names) <= {"image", "label"}:
            raise SetupError(
                "an image deserializer needs one stream with field='image', and takes one with field='label'"
            )
        self._image, self._label_stream = names["image"], names.get("label")
        self.stream = ImageStream(streams[self._image].get("transforms") or [], _checks.flag("grayscale", grayscale))
        self._classes = 0
        if self._label_stream:
            self._classes = _checks.integer(
                "the label's shape", streams[self._label_stream].get("dim"), least=0, most=2**31 - 1
            )
        self._sizing = {name for name in streams if streams[name].get("defines_mb_size")}
        rows = [
            (line, *self._numbers(number, line, key, label)) for number, (line, key, label) in enumerate(self._scan())
        ]
        if not rows:
            raise DataError(f"{self.path} lists no images", path=self.path)
        self._lines, self._keys, self._labels = np.array(rows).T

    def _scan(self) -> Iterator[tuple[int, str | None, str | None]]:
        """Notes where each image is, and yields its line, key and label."""
        raise NotImplementedError

    def _encoded(self, entries: Indices) -> Column:
        raise NotImplementedError

    def _numbers(self, number: int, line: int, key: str | None, label: str | None) -> tuple[int, int]:
        if key is not None and not re.fullmatch("[0-9]{1,18}", key):
            raise line_error(self.path, line, f"expected an integer as the key, found {key[:80]!r}")
        value = label_in(self.path, line, label or "") if self._classes else 0
        if self._classes and not 0 <= value < self._classes:
            problem = f"stream {self._label_stream!r}: expected a label from 0 to {self._classes - 1}, found {value}"
            raise line_error(self.path, line, problem)
        return number if key is None else int(key), value

    def __len__(self) -> int:
        return len(self._keys) * self.stream.views

    def _name_record(self, record: int) -> str:
        return f"line {self._lines[record // self.stream.views]} of {self.path}"

    def _path_of(self, record: int) -> str:
        return self.path

    def _unreadable(self, entry: int, problem: object) -> DataError:
        record = entry * self.stream.views
        return DataError(
            f"cannot read {self._name_record(record)}: {problem}", path=self._path_of(record), record=record
        )

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        entries, count = indices // self.stream.views, len(indices)
        columns = {self._image: self._encoded(entries)}
        if self._label_stream and self._classes:
            labels = self._labels[entries].astype(np.int32)
            one_hot = Samples(np.ones(count, np.float32), labels, np.ones(count, np.int32), self._classes)
            columns[self._label_stream] = Sequences(one_hot, np.stack([np.arange(count), np.ones(count, np.int64)] * 2))
        return Fields(dict, columns, count)

    def deserializer(self) -> Deserializer:
        shape = (self.stream.channels, *(self.stream.size or (None, None)))
        infos = [StreamInformation(self._image, 0, "dense", np.float32, shape, self._image in self._sizing)]
        if (label := self._label_stream) and self._classes:
            infos.append(StreamInformation(label, 1, "sparse", np.float32, (self._classes,), label in self._sizing))
        node = Dataset(self).map(self.stream, field=self._image)._node
        lengths = [np.ones(len(self._keys), np.int64)] * len(infos)
        return Deserializer(self.path, node, infos, self._keys, lengths, np.arange(len(self._keys)), self.stream.views)


class _MapFile(_Listing):
    def _scan(self) -> Iterator[tuple[int, str | None, str | None]]:
        finder, paths = PathFinder(self.path), list[bytes]()
        self._archives: dict[str, zipfile.ZipFile] = {}
        self._members: dict[int, tuple[str, zipfile.ZipInfo]] = {}
        for line, fields in rows_of(self.path, self._access):
            if not (2 if self._classes else 1) <= len(fields) <= 3:
                problem = f"expected [key,] path and label with tabs between, found {chr(9).join(fields)[:200]!r}"
                raise line_error(self.path, line, problem)
            key = fields.pop(0) if len(fields) == 3 else None
            paths.append(os.fsencode(self._locate(fields[0], len(paths), line, finder)))
            yield line, key, fields[-1]
        self._paths = PathList(paths, self._access)

    def _locate(self, path: str, entry: int, line: int, finder: PathFinder) -> str:
        for mark in _ARCHIVE_END.finditer(path):
            archive, member = finder.find(path[: mark.start()]), path[mark.end() :].replace("\\", "/")
            if archive in self._archives or os.path.isfile(archive):
                try:
                    if archive not in self._archives:
                        self._archives[archive] = zipfile.ZipFile(archive)
                    self._members[entry] = archive, self._archives[archive].getinfo(member)
                except (KeyError, *_ZIP_ERRORS) as error:
                    raise line_error(self.path, line, f"{archive}: {error}") from error
                return f"{archive}@/{member}"
        return finder.find(path)

    def _name_record(self, record: int) -> str:
        return f"{self._path_of(record)} ({super()._name_record(record)})"

    def _path_of(self, record: int) -> str:
        return self._paths[record // self.stream.views]

    def _bytes(self, entry: int) -> bytes:
        if entry not in self._members:
            return read_whole(self._paths[entry], entry, self._name_record(entry * self.stream.views), self._access)
        archive, member = self._members[entry]
        if member.file_size > MAX_FILE_BYTES:
            raise self._unreadable(entry, f"its {member.file_size:,} bytes are over the limit of {MAX_FILE_BYTES:,}")
        try:
            with self._archives[archive].open(member) as file:
                return file.read(member.file_size)
        except _ZIP_ERRORS as error:
            raise self._unreadable(entry, error) from error

    def _encoded(self, entries: Indices) -> Column:
        return Objects(list(map(self._bytes, entries.tolist()))) if self._members else Paths(self._paths, entries)


class _Base64File(_Listing):
    def _scan(self) -> Iterator[tuple[int, str | None, str | None]]:
        spans: list[Sequence[int]] = []
        self._local = local_file(self.path, self._access)
        with open(self._local.path, "rb") as file:
            refuse_unless_text(file.peek(START_BYTES), self.path)
            for line, text in enumerate(iter(lambda: file.readline(MAX_FILE_BYTES), b""), 1):
                content = text.rstrip()
                *heads, data = content.removeprefix(codecs.BOM_UTF8).split(b"\t")
                if not data and not heads:
                    continue
                if not bool(self._classes) <= len(heads) <= 2 or len(text) >= MAX_FILE_BYTES:
                    raise line_error(
                        self.path, line, "expected [key,] label and at most 1 GiB of data, with tabs between"
                    )
                spans.append((file.tell() - len(text) + len(content) - len(data), len(data)))
                key, label = [None, None, *(head.decode("utf-8", "replace").strip() for head in heads)][-2:]
                yield line, key, label
        self._spans = np.array(spans)

    def _encoded(self, entries: Indices) -> Column:
        pictures = []
        with reopened(self._local) as descriptor:
            for entry, (offset, size) in zip(entries.tolist(), self._spans[entries].tolist(), strict=True):
                try:
                    pictures.append(base64.b64decode(os.pread(descriptor, size, offset).strip(), validate=True))
                except ValueError as error:
                    raise self._unreadable(entry, f"expected base64 ({error})") from error
        return Objects(pictures)


def ImageDeserializer(
    filename: PathLike, streams: Mapping[str, Any], grayscale: bool = False, *, storage_options: StorageOptions = None
) -> Any:
    """Reads the images of a map file, for a `MinibatchSource`: float32 BGR from 0 to 255, with channels first.

    Args:
        filename: Has lines of `[key TAB] path TAB label`.
        streams: One with the field `"image"`, and one with `"label"` and the number of classes. The labels are ignored
            without that, or if its shape is 0.
        grayscale: Gives one channel.
        storage_options: fsspec's options for URLs.

    Example:
        >>> import feedline.cntk as io
        >>> streams = io.StreamDefs(x=io.StreamDef("image", transforms=[io.transforms.scale(8, 8, 3)]))
        >>> io.MinibatchSource(io.ImageDeserializer("train_map.txt", streams)).next_minibatch(2)["x"].shape
        (2, 1, 3, 8, 8)
    """
    return _MapFile(filename, streams, grayscale, storage_options).deserializer()


def Base64ImageDeserializer(
    filename: PathLike, streams: Mapping[str, Any], grayscale: bool = False, *, storage_options: StorageOptions = None
) -> Any:
    """Reads images that lie in a text file as base64. It gives what `ImageDeserializer` gives.

    Args:
        filename: Has lines of `[key TAB] label TAB base64`.
        streams: As for `ImageDeserializer`.
        grayscale: Gives one channel.
        storage_options: fsspec's options for URLs.

    Example:
        >>> import feedline.cntk as io
        >>> streams = io.StreamDefs(x=io.StreamDef("image", transforms=[io.transforms.scale(8, 8, 3)]))
        >>> io.MinibatchSource(io.Base64ImageDeserializer("base64.txt", streams)).next_minibatch(2)["x"].shape
        (2, 1, 3, 8, 8)
    """
    return _Base64File(filename, streams, grayscale, storage_options).deserializer()

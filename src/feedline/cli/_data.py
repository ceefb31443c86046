"""From the paths on a command line to a dataset."""

import dataclasses
import inspect
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import feedline
from feedline._readers.detection.source import Report, raise_error
from feedline._readers.listing import Listing
from feedline._readers.parquet.logged_tables import refuse_logged_tables
from feedline._storage.access import Access
from feedline._storage.files import absolute
from feedline.cli._detection import Opener, recognise
from feedline.cli._formats import Format, format_by_name, kind_of_text
from feedline.cli._terminal import UsageError, note, progress
from feedline.dataset import Dataset
from feedline.errors import DataError

T = TypeVar("T")
PICTURE_SETS = (Format.IMAGE_FOLDER, Format.IMAGE_LIST)
DETECTION_SETS = (Format.COCO, Format.YOLO)
MEDIA_FOLDERS: dict[Format | None, str] = {Format.VIDEO_FOLDER: "video", Format.AUDIO_FOLDER: "audio"}
_FOLDERS = (Format.IMAGE_FOLDER, Format.VIDEO_FOLDER, Format.AUDIO_FOLDER)
_ONE_PATH_ONLY = (*_FOLDERS, *DETECTION_SETS, Format.IMAGE_LIST, Format.IDX)
_WITH_NAMES = {format: {"with_path": True} for format in (*_FOLDERS, Format.IMAGE_LIST)}
_WITH_NAMES[Format.WEBDATASET] = {"with_key": True}
_LABEL_NAMES = ("label", "labels", "class", "cls", "target", "category")


@dataclass(frozen=True)
class Data:
    format: Format
    paths: Sequence[str]  # what the reader is given
    files: Sequence[str]
    options: Mapping[str, Any]

    @classmethod
    def at(cls, paths: Sequence[str], format: Format | None, options: Sequence[str] | None) -> Self:
        given = dict(map(_option, options or ()))
        try:
            access = Access(given.get("storage_options"))
            listing = Listing(paths, access, documents="data" if format in (None, Format.FILES) else "no data")
            files = listing.names()
        except TypeError as error:
            raise UsageError(str(error)) from error
        except FileNotFoundError as error:
            raise UsageError(f"there is no {error.filename}") from error
        found = recognise(paths[0], files, access) if format in (None, Format.COCO) and len(paths) == 1 else None
        if found and format in (None, found[0]):
            format, paths = found[0], [found[1]]
            files = paths if format is Format.COCO else files
        if format is None:
            format, chosen = _usual_format(paths, files, access)
            if format in _FOLDERS and (len(paths) > 1 or not files[0].startswith(_as_folder(paths[0]))):
                format = Format.FILES
            if len(chosen) < len(files) and format not in _FOLDERS:
                other = min(set(files) - set(chosen))
                note(f"Reading {len(chosen)} of {len(files)} files, as {format}. The others include {other}")
                paths = chosen
            files = chosen
        if format is Format.PARQUET:  # the reader may get a list of files, which it takes as they are
            refuse_logged_tables(listing.searched, access)
        if format is Format.IDX and "labels" not in given:
            paths, given = _with_labels(files, given)
        if format in _ONE_PATH_ONLY and len(paths := files if format is Format.IMAGE_LIST else paths) > 1:
            raise UsageError(f"the format {format} takes one path at a time, such as {paths[0]}")
        return cls(format, paths, files, given)

    @property
    def access(self) -> Access:
        return Access(self.options.get("storage_options"))

    def of_files(self, files: Sequence[str]) -> Self:
        return dataclasses.replace(self, paths=files, files=files)

    def open(self, in_place_of_reader: Callable[..., Dataset] | None = None) -> Dataset:
        reader = getattr(feedline, f"read_{self.format.name.lower()}")
        source = self.paths[0] if self.format in _ONE_PATH_ONLY else self.paths
        options = {**_WITH_NAMES.get(self.format, {}), **self.options}
        if self.format in DETECTION_SETS:
            in_place_of_reader = in_place_of_reader or getattr(Opener(), self.format)
        try:
            with progress("Opening"):
                dataset: Dataset = (in_place_of_reader or reader)(source, **options)
        except (TypeError, ValueError, LookupError, FileNotFoundError, NotADirectoryError) as error:
            if isinstance(error, DataError) or not (self.options or isinstance(error, NotADirectoryError)):
                raise
            names = ", ".join(list(inspect.signature(reader).parameters)[1:]) or "none"
            raise UsageError(f"{error} (the options of {self.format}: {names})") from error
        return dataset

    def open_with_masks(self, report: Report = raise_error) -> Dataset:
        """As `open`, but with the masks of a COCO file that has them."""
        return self.open(getattr(Opener(True, report), self.format) if self.format in DETECTION_SETS else None)


def _as_folder(path: str) -> str:
    return absolute(path).rstrip("/") + "/"


def _usual_format(paths: Sequence[str], files: Sequence[str], access: Access) -> tuple[Format, list[str]]:
    """Folders hold a README or a licence beside the data, and labels beside images and media, which count thrice."""
    formats = list(map(format_by_name, files))
    counts = Counter(filter(None, formats))
    counts += Counter({format: 2 * counts[format] for format in _FOLDERS})
    if counts[Format.VIDEO_FOLDER] == counts[Format.IMAGE_FOLDER] > 0:  # each has a thumbnail
        del counts[Format.IMAGE_FOLDER]
    if len(counts) > 1 and counts[Format.TEXT] <= max(n for format, n in counts.items() if format is not Format.TEXT):
        del counts[Format.TEXT]
    leaders = [format for format, count in counts.items() if count == max(counts.values())]
    if len(leaders) != 1:
        problem = f"has files of {' and '.join(leaders)}; name those to read" if leaders else "has no known ending"
        raise UsageError(f"{paths[0]} {problem}, or pass --format with one of: {', '.join(Format)}")
    chosen = [file for file, format in zip(files, formats, strict=True) if format is leaders[0]]
    return kind_of_text(chosen[0], access) if leaders[0] is Format.TEXT else leaders[0], chosen


def _option(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UsageError(f"--option takes NAME=VALUE, not {text}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, {"True": True, "False": False, r"\t": "\t"}.get(value, value)


def _with_labels(files: Sequence[str], options: dict[str, Any]) -> tuple[Sequence[str], dict[str, Any]]:
    """MNIST and its relatives name their two files alike."""

    def labels_of(images: str) -> str:
        folder, name = os.path.split(images)
        return os.path.join(folder, name.replace("images", "labels").replace("idx3", "idx1"))

    images = [file for file in files if labels_of(file) != file] or files
    labels = labels_of(images[0])
    found = labels != images[0] and (labels in files or os.path.exists(labels))
    return images, options | {"labels": labels} if found else options


def length_of(dataset: Dataset) -> int | None:
    return len(dataset) if dataset._node.traits.indexed else None


def label_field(fields: Sequence[str], given: str | None) -> str | None:
    if given is not None and given not in fields:
        raise UsageError(f"there is no field {given!r}, but {list(fields)}")
    by_name = {name.lower().rpartition("/")[2]: name for name in fields}
    return given or next((by_name[name] for name in _LABEL_NAMES if name in by_name), None)


def in_batches(dataset: Dataset, size: int, work: Callable[[list[Any]], T], activity: str) -> Iterator[T]:
    """What `work` makes of each run of records, on all cores."""
    batches = dataset.batch(size, collate=lambda records: _Done(len(records), work(records))).prefetch()
    with batches, progress(activity, length_of(dataset)) as advance:
        for done in batches:
            yield done.result
            advance(done.count)


@dataclass
class _Done:
    count: int
    result: Any

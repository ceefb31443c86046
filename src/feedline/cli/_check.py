"""`feedline check`."""

import contextlib
import functools
from collections.abc import Generator, Iterator

from feedline._readers.image_list import listed_pictures
from feedline._runtime.survey import counts_and_failures
from feedline._secrets import without_secrets
from feedline._storage.files import look_up
from feedline.cli._data import DETECTION_SETS, MEDIA_FOLDERS, Data, length_of
from feedline.cli._formats import Format
from feedline.cli._media import checked, media_fields
from feedline.cli._pictures import pictures_in
from feedline.cli._terminal import describe_error, note, progress, say, say_json
from feedline.dataset import Dataset
from feedline.errors import DataError

_MAY_BE_EMPTY = (Format.TEXT, Format.JSONL, Format.TFRECORD)  # for their readers; it is often a failed download


def check(data: Data, as_json: bool) -> bool:
    """Tells whether all is well."""
    good = bad = 0
    with contextlib.closing(_findings(data)) as findings:
        for finding in findings:
            if isinstance(finding, int):
                good += finding
                continue
            bad += 1
            if as_json:
                path, record = (getattr(finding, name, None) for name in ("path", "record"))
                say_json({"path": path and without_secrets(path), "record": record, "error": describe_error(finding)})
            else:
                say(describe_error(finding))
    note(f"{good:,} good records, {bad:,} {'problem' if bad == 1 else 'problems'}")
    return not bad


def _findings(data: Data) -> Generator[int | Exception, None, None]:
    """A file that cannot be opened, or not read to its end, does not keep the others from being checked."""
    while data.files:
        files, opened = list(data.files), False
        bad_lines: list[DataError] = []
        try:
            dataset, opened = _open(data, bad_lines), True
            yield from bad_lines
            decoded = pictures_in(data, dataset).dataset
            yield from _read(checked(data, decoded, media) if (media := media_fields(data, dataset)) else decoded)
            for file in look_up(files, data.access) if data.format in _MAY_BE_EMPTY else ():
                yield from [] if file.size else [DataError(f"{file.path} is empty", path=file.path)]
            return
        except DataError as error:
            yield from [error] if opened else [*bad_lines, error]
            if error.path not in files or data.format in (*DETECTION_SETS, *MEDIA_FOLDERS):
                return
            number = files.index(error.path)
            data = data.of_files(files[number + 1 :] if opened else files[:number] + files[number + 1 :])


def _open(data: Data, bad_lines: list[DataError]) -> Dataset:
    if data.format is not Format.IMAGE_LIST:
        return data.open_with_masks(bad_lines.append)
    return data.open(functools.partial(listed_pictures, on_bad_line=bad_lines.append))


def _read(dataset: Dataset) -> Iterator[int | Exception]:
    with progress("Checking", length_of(dataset)) as advance:
        for finding in counts_and_failures(dataset._program):
            advance(finding if isinstance(finding, int) else 1)
            yield finding

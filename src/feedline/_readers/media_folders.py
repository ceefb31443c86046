"""`read_video_folder` and `read_audio_folder`."""

from collections.abc import Sequence

from feedline import _checks
from feedline._columns.columns import ArrayRows, Column, Fields
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline._columns.paths import Paths
from feedline._media.files import AUDIO_EXTENSIONS, VIDEO_EXTENSIONS
from feedline._readers.class_folders import Kind, Listed, list_classes
from feedline._readers.files import FileSource
from feedline._readers.listing import PathLike
from feedline._secrets import without_secrets
from feedline._storage.access import StorageOptions
from feedline.dataset import Dataset


class _MediaPaths(FileSource):
    def __init__(self, field: str, found: Listed, with_path: bool) -> None:
        super().__init__(found.paths)
        self._text, self._labels, self.classes = found.label, found.labels, found.classes
        self._field, self._with_path = field, _checks.flag("with_path", with_path)

    def _label(self) -> str:
        return without_secrets(self._text)

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        columns: dict[str, Column] = {self._field: Paths(self.paths, indices)}
        columns |= {} if self._labels is None else {"label": ArrayRows(self._labels, indices)}
        return Fields(dict, columns | ({"path": columns[self._field]} if self._with_path else {}), len(indices))

    def _fingerprint(self) -> str:
        return digest([super()._fingerprint(), self._labels, self.paths.prefix, self.paths.names, self._with_path])


def read_video_folder(
    root: PathLike,
    *,
    classes: Sequence[str] | None = None,
    with_path: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Lists videos, with a subfolder for each class: `video` is a path, for `feedline.video`, and `label` a number.

    Args:
        root: A folder or its URL. If the videos lie in it directly, there is no `label`.
        classes: The subfolders to read, in the order of their labels; by default all, sorted. See `ds.classes`.
        with_path: Adds `path`, which stays when `video` is decoded.
        storage_options: fsspec's options for URLs.

    Example:
        >>> fl.read_video_folder(".").map(fl.video.even_frames(4))[0]["video"].shape
        (4, 48, 64, 3)
    """
    found = list_classes(Kind("read_video_folder", "videos", VIDEO_EXTENSIONS), root, classes, storage_options)
    return Dataset(_MediaPaths("video", found, with_path))


def read_audio_folder(
    root: PathLike,
    *,
    classes: Sequence[str] | None = None,
    with_path: bool = False,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Lists sounds, with a subfolder for each class: `audio` is a path, for `feedline.audio`, and `label` a number.

    Args:
        root: A folder or its URL. If the sounds lie in it directly, there is no `label`.
        classes: The subfolders to read, in the order of their labels; by default all, sorted. See `ds.classes`.
        with_path: Adds `path`, which stays when `audio` is decoded.
        storage_options: fsspec's options for URLs.

    Example:
        >>> fl.read_audio_folder(".").map(fl.audio.decode(rate=16000))[0]["audio"].shape
        (48000,)
    """
    found = list_classes(Kind("read_audio_folder", "sounds", AUDIO_EXTENSIONS), root, classes, storage_options)
    return Dataset(_MediaPaths("audio", found, with_path))

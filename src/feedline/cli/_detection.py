"""Recognises and opens COCO and YOLO datasets, of which the command is told less than the readers are."""

import os
import re
from collections.abc import Sequence
from typing import Any

from feedline import _checks
from feedline._readers.detection.coco import coco_source
from feedline._readers.detection.source import AnnotatedPictures, Report, raise_error
from feedline._readers.detection.yolo import yolo_source
from feedline._readers.detection.yolo_labels import label_files
from feedline._readers.detection.yolo_layout import CONFIG_NAMES, joined, parent_of
from feedline._storage.access import Access, StorageOptions
from feedline._storage.files import absolute, look_up, open_file, read_each
from feedline.cli._formats import Format, format_by_name
from feedline.cli._terminal import UsageError
from feedline.dataset import Dataset

_LOOKED_AT_BYTES, _MOST_JSON_FILES = 1 << 16, 16
_COCO_LIST = re.compile(rb'"(images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
_COCO_FIELD, _SECOND_LINE = re.compile(rb'"(file_name|category_id)"\s*:'), re.compile(rb"\}\s*\n\{")


def recognise(path: str, files: Sequence[str], access: Access) -> tuple[Format, str] | None:
    """The format and what to give its reader, if the file or folder `path`, which has `files`, is of either."""
    if len(files) == 1 and files[0].lower().endswith((".yaml", ".yml")):
        return Format.YOLO, files[0]
    known = set(files)
    pictures = [file for file in files if format_by_name(file) is Format.IMAGE_FOLDER]
    if pictures and not any(special in path for special in "*{"):
        has_config = any(joined(absolute(path), name) in known for name in CONFIG_NAMES)
        # Without data.yaml, text files beside the images are more often captions.
        places = (label_files(picture)[: None if has_config else -1] for picture in pictures)
        if any(map(known.intersection, places)) and len(files) > 1:
            return Format.YOLO, path
    texts = [file for file in files if file.lower().endswith(".json")]
    if len(texts) > _MOST_JSON_FILES or not (found := [file for file in texts if _is_coco(file, access)]):
        return None
    if len(found) > 1:
        raise UsageError(f"{path} has several COCO files; name one, such as {found[0]}, or pass --format")
    return Format.COCO, found[0]


def _is_coco(path: str, access: Access) -> bool:
    """By its two ends, since a list of hundreds of megabytes lies between them."""
    if not os.path.exists(path) and "://" not in path:
        return False
    (file,) = look_up([path], access)
    with open_file(file, _LOOKED_AT_BYTES) as source:
        start = source.read(_LOOKED_AT_BYTES)
        source.seek(max(file.size - _LOOKED_AT_BYTES, len(start)))
        ends = start + source.read()
    is_one_object = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") and not _SECOND_LINE.search(ends)
    return is_one_object and len(set(_COCO_LIST.findall(ends))) > 1 and bool(_COCO_FIELD.search(ends))


def _root_near(annotations: str, first_name: str, access: Access) -> str:
    """COCO's annotations/instances_val2017.json has its images in val2017, and Roboflow's lies among them."""
    split = os.path.splitext(os.path.basename(annotations))[0].rpartition("_")[2]
    folder = parent_of(annotations)
    names = (split, f"images/{split}", f"{split}/images", "images", "data", ".")
    for root in (joined(base, name) for base in (folder, parent_of(folder)) for name in names):
        if isinstance(read_each([joined(root, first_name)], [None], access)[0], bytes):
            return root
    raise UsageError(f"{first_name} is not near {annotations}; name the images' folder with -O root=FOLDER")


def _with_paths(source: AnnotatedPictures) -> Dataset:
    source.with_path = True
    return Dataset(source)


class Opener:
    """Has a method in place of each reader. With `find_masks`, masks come unasked if the file has them."""

    def __init__(self, find_masks: bool = False, report: Report = raise_error) -> None:
        self._find_masks, self._report = find_masks, report

    def coco(
        self,
        annotations: str,
        root: Any = None,
        masks: bool | None = None,
        keypoints: bool = False,
        storage_options: StorageOptions = None,
    ) -> Dataset:
        def root_of(first_name: str) -> str:
            if root is None:
                return _root_near(absolute(annotations), first_name, Access(storage_options))
            return absolute(str(root))

        masks = _checks.flag("masks", masks) if masks is not None else None if self._find_masks else False
        keypoints = _checks.flag("keypoints", keypoints)
        return _with_paths(coco_source(annotations, root_of, masks, keypoints, storage_options, self._report))

    def yolo(self, path: str, split: str = "train", storage_options: StorageOptions = None) -> Dataset:
        return _with_paths(yolo_source(path, split, storage_options, self._report))

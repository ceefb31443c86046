"""Finds the images and the class names of a YOLO dataset, from its data.yaml or its folders."""

import errno
import os
import posixpath
from collections.abc import Iterable
from typing import Any

from feedline._readers.image_list import PathFinder
from feedline._readers.listing import files_under, not_found, remote_entries
from feedline._secrets import without_secrets
from feedline._storage.access import Access
from feedline._storage.files import is_safe_in_data, is_url, read_each, read_whole, resolved, split_chain
from feedline._storage.signatures import START_BYTES, refuse_unless_text
from feedline.errors import DataError
from feedline.image._pillow import EXTENSIONS

CONFIG_NAMES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
MOST_CLASSES = 1_000_000
_CLASS_LISTS = ("classes.txt", "obj.names", "labels/classes.txt")
_VALIDATION = ("val", "valid", "validation")


def text_of(data: bytes, path: str) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", "replace")
    refuse_unless_text(data[:START_BYTES], path)
    return data.decode("utf-8-sig", "surrogateescape")


def parent_of(path: str) -> str:
    before, link, after = split_chain(path)
    scheme, mark, name = link.rpartition("://") if is_url(link) else ("", "", link)
    return before + scheme + mark + posixpath.dirname(name.rstrip("/")) + after


def joined(folder: str, name: str) -> str:
    if is_url(name):
        return name
    name = posixpath.normpath(name.replace("\\", "/"))
    if not is_url(folder):
        return folder if name == "." else os.path.join(folder, name)
    while name.partition("/")[0] == "..":
        folder, name = parent_of(folder), name[3:] or "."
    before, link, after = split_chain(folder)
    if name == ".":
        return folder
    return before + (link + name if link.endswith("://") else resolved(link, name.lstrip("/"))) + after


def _is_picture(name: bytes) -> bool:
    return name[name.rfind(b".") :].lower() in EXTENSIONS


class Layout:
    """`path` is a YAML file, a list of images, or the dataset's folder."""

    def __init__(self, path: str, access: Access) -> None:
        self._path, self._access = path, access
        ending = posixpath.splitext(split_chain(path)[1].lower())[1]
        self._is_list, self._config = ending == ".txt", dict[Any, Any]()
        self.folder = parent_of(path) if ending in (".txt", ".yaml", ".yml") else path
        if not is_url(path) and not os.path.exists(path):
            raise not_found(path, "file or folder")
        if not is_url(self.folder) and not os.path.isdir(self.folder):
            raise NotADirectoryError(f"{path} is a file, but read_yolo takes a folder, a .yaml file or a .txt list")
        if ending in (".yaml", ".yml"):
            self._load(path, read_whole(path, access=access))
        elif found := self._first_file(CONFIG_NAMES):
            self._load(*found)
        self.keypoint_numbers = self._keypoint_numbers()
        self.classes = self._classes()

    def _first_file(self, names: Iterable[str]) -> tuple[str, bytes] | None:
        for path in (joined(self.folder, name) for name in names):
            if not isinstance(read_each([path], [None], self._access)[0], FileNotFoundError | NotADirectoryError):
                return path, read_whole(path, access=self._access)
        return None

    def _error(self, problem: str) -> DataError:
        return DataError(f"{self._config_file}: {problem}", path=self._config_file)

    def _load(self, path: str, data: bytes) -> None:
        import yaml

        self._config_file, text = path, text_of(data, path)
        try:
            self._config = yaml.safe_load(text)
        except MemoryError:
            raise
        except Exception as error:  # besides its own errors, PyYAML passes on those of dates, numbers and deep nesting
            raise self._error(f"it is not plain YAML in UTF-8: {' '.join(str(error).split())[:300]}") from error
        if not isinstance(self._config, dict):
            raise self._error("it must have entries such as 'train' and 'names'")

    def _keypoint_numbers(self) -> int:
        match self._config.get("kpt_shape"):
            case None:
                return 0
            case [int(points), int(numbers)]:
                return points * numbers
        raise self._error("kpt_shape must be two integers")

    def _classes(self) -> list[str] | None:
        names, count = self._config.get("names"), self._config.get("nc")
        count = int(count) if isinstance(count, str) and count.isdecimal() and len(count) < 9 else count
        if count is not None and not (type(count) is int and 0 < count <= MOST_CLASSES):
            raise self._error("nc must be the number of classes")
        if names is None:
            if found := self._first_file(_CLASS_LISTS):
                return [line.strip() for line in text_of(found[1], found[0]).strip().splitlines()]
            return None if count is None else list(map(str, range(count)))
        if isinstance(names, dict):
            by_number = {str(number): name for number, name in names.items()}
            if set(by_number) != set(map(str, range(len(names)))):
                raise self._error(f"its {len(names)} names must have the numbers from 0 to {len(names) - 1}")
            names = [by_number[str(number)] for number in range(len(names))]
        if not isinstance(names, list):
            raise self._error("names must be a list, or have a name for each number")
        for number, name in enumerate(names):
            if type(name) not in (str, int, float):
                raise self._error(f"YAML does not take the name of class {number} for text; put it in quotes")
        if count not in (None, len(names)):
            raise self._error(f"nc is {count}, but there are {len(names)} names")
        return list(map(str, names))

    def pictures(self, split: str) -> list[str]:
        spellings = dict.fromkeys([split, *(_VALIDATION if split in _VALIDATION else ())])
        if self._is_list:
            return self._first_with_pictures([self._path], split)
        if key := next((name for name in spellings if self._config.get(name)), None):
            entries = self._config[key] if isinstance(self._config[key], list) else [self._config[key]]
            return [path for entry in entries for path in self._first_with_pictures(self._places(key, entry), split)]
        if "train" in self._config:
            has = [name for name in ("train", *_VALIDATION, "test") if self._config.get(name)]
            raise self._error(f"it has no split {split!r}, but {has}")
        places = [form.format(name) for name in spellings for form in ("images/{}", "{}/images", "{}.txt", "{}")]
        if split == "train" and self._is_undivided():
            places.append("images")
        return self._first_with_pictures([joined(self.folder, place) for place in places], split)

    def _is_undivided(self) -> bool:
        """As labelling tools export it."""
        return not any(b"/" in name for name in self._files_in(joined(self.folder, "images")))

    def _places(self, key: str, entry: Any) -> list[str]:
        """`path` is often another machine's, and Roboflow starts each entry with a `../` too many."""
        root = self._config.get("path") or "."
        for name, value in (("path", root), (key, entry)):
            if not isinstance(value, str) or not value.isprintable() or not is_safe_in_data(value):
                raise self._error(f"{name} must be a path or a URL of storage")
        roots = [joined(self.folder, root)]
        if not is_url(self.folder) and posixpath.normpath(root) != ".":
            roots.append(joined(os.getcwd(), os.path.expanduser(root)))
        entries = [entry, entry.replace("\\", "/").removeprefix("../")]
        return list(dict.fromkeys(joined(folder, one) for folder in [*roots, self.folder] for one in entries))

    def _first_with_pictures(self, places: list[str], split: str) -> list[str]:
        for place in places:
            if found := self._listed(place) if split_chain(place)[1].lower().endswith(".txt") else self._inside(place):
                return found
        problem = f"There are no images of the split {split!r} in {' or '.join(places)}"
        problem += "; feedline never runs the download entry" * ("download" in self._config)
        raise FileNotFoundError(errno.ENOENT, without_secrets(problem))

    def _files_in(self, folder: str) -> dict[bytes, bytes]:
        if is_url(folder):
            entries = remote_entries(folder, self._access).items()
            return {name: url for name, (url, about) in entries if not about["is_folder"]}
        names = files_under(os.fsencode(folder)) if os.path.isdir(folder) else ()
        return {name: os.path.join(os.fsencode(folder), name) for name in names}

    def _inside(self, folder: str) -> list[str]:
        return [os.fsdecode(path) for name, path in sorted(self._files_in(folder).items()) if _is_picture(name)]

    def _listed(self, path: str) -> list[str]:
        if isinstance(read_each([path], [None], self._access)[0], FileNotFoundError | NotADirectoryError):
            return []
        finder, found = PathFinder(path), []
        for number, line in enumerate(text_of(read_whole(path, access=self._access), path).splitlines(), 1):
            if not (name := line.strip()):
                continue
            if "\0" in name or not _is_picture(name.encode(errors="replace")):
                raise DataError(f"{path}, line {number}: {name[:200]!r} is not the path of an image", path=path)
            # As in Ultralytics, ./ is the list's own folder.
            found.append(finder.find(f".../{name[2:]}" if name.startswith(("./", ".\\")) else name))
        return found

"""`DataLoader(native=True)`: reads what torchvision's datasets hold, without their `__getitem__`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, Subset, default_collate

from feedline._columns.collate import BatchField
from feedline._columns.columns import ArrayRows, Column
from feedline._columns.context import TaskContext
from feedline._columns.joining import scatter
from feedline._columns.keys import Indices, Keys
from feedline._columns.paths import PathList, Paths
from feedline._columns.permutation import groups
from feedline._storage.access import Access
from feedline.image._decode import decoding_of
from feedline.image._pictures import Pictures
from feedline.image._torchvision.forms import Form, Kind
from feedline.image._torchvision.translating import InPython, applied, translated
from feedline.image._torchvision.twins import flattened
from feedline.torch._fetcher import Fetcher


def _reads_as(dataset: Any, kind: type[Any]) -> bool:
    """A subclass may find its files in its own way, but must give them as `kind` does."""
    names = "__getitem__", "__getitems__"
    return isinstance(dataset, kind) and all(getattr(type(dataset), n, None) is getattr(kind, n, None) for n in names)


def _parts_of(dataset: Any) -> Iterator[Any]:
    if _reads_as(dataset, Subset):
        yield from _parts_of(dataset.dataset)
    elif _reads_as(dataset, ConcatDataset):
        for inner in dataset.datasets:
            yield from _parts_of(inner)
    else:
        yield dataset


def _located(dataset: Any, indices: Indices, rows: Indices) -> Iterator[tuple[Any, Indices, Indices]]:
    """Each part that has some of the samples, with its own numbers for them and their rows in the batch."""
    if len(outside := indices[(indices < -len(dataset)) | (indices >= len(dataset))]):
        raise IndexError(f"a {type(dataset).__name__} of {len(dataset)} samples has no index {outside[0]}")
    indices = indices % len(dataset)
    if _reads_as(dataset, Subset):
        yield from _located(dataset.dataset, np.array([int(dataset.indices[i]) for i in indices.tolist()]), rows)
    elif _reads_as(dataset, ConcatDataset):
        starts = np.array([0, *dataset.cumulative_sizes])
        for number, places in groups(np.searchsorted(starts, indices, "right") - 1):
            yield from _located(dataset.datasets[number], indices[places] - starts[number], rows[places])
    else:
        yield dataset, indices, rows


def _check(part: Any) -> None:
    if not any(kind.__module__.startswith("torchvision.") for kind in type(part).__mro__):
        reason = "is not one of them"
    else:
        import torchvision
        from torchvision.datasets import CIFAR10, MNIST, DatasetFolder, folder

        if not isinstance(part, CIFAR10 | MNIST | DatasetFolder):
            reason = "is not one of them"
        elif not any(_reads_as(part, kind) for kind in (CIFAR10, MNIST, DatasetFolder)):
            reason = "has a __getitem__ of its own"
        elif isinstance(part, DatasetFolder) and part.loader not in (folder.default_loader, folder.pil_loader):
            reason = "has a loader of its own"
        elif isinstance(part, DatasetFolder) and torchvision.get_image_backend() != "PIL":
            reason = "loads with another backend than Pillow"
        else:
            return
    raise TypeError(
        f"native=True reads ImageFolder, CIFAR and MNIST, and Subsets and ConcatDatasets of them, but this "
        f"{type(part).__name__} {reason}. Leave native out, or use a feedline reader with image.from_torchvision"
    )


class NativePictures:
    """It looks at the dataset for each batch, so that it follows changes as torch's loader does."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._access = dataset, Access(None)
        self._decoding = decoding_of(exif=False)  # torchvision's loader does not turn images
        self.translate()

    def translate(self) -> None:
        """Comes before each epoch, since a program may change its transform between two."""
        self._parts = list(_parts_of(self._dataset))
        self._twins = []
        for part in self._parts:
            _check(part)
            steps = [] if part.transform is None else list(flattened([part.transform]))
            self._twins.append(translated(steps, Form(Kind.PIL), keeps_types=True))

    @property
    def runs_python(self) -> bool:
        has_steps = any(isinstance(one, InPython) for transforms, _ in self._twins for one in transforms)
        return has_steps or any(part.target_transform is not None for part in self._parts)

    def _read(self, part: Any, indices: Indices, origins: Indices) -> tuple[Column, list[Any]]:
        if hasattr(part, "loader"):
            paths, targets = zip(*map(part.samples.__getitem__, indices.tolist()), strict=True)
            files = Paths(PathList(list(map(os.fsencode, paths)), self._access), np.arange(len(paths)))
            return Pictures.encoded(files, origins, self._decoding), list(targets)
        pixels = ArrayRows(np.asarray(part.data), indices)
        if isinstance(part.data, torch.Tensor):  # MNIST's
            return pixels, np.asarray(part.targets)[indices].astype(np.int64).tolist()
        return pixels, list(map(part.targets.__getitem__, indices.tolist()))

    def batch(self, indices: Indices, keys: Keys, origins: Indices, fetcher: Fetcher, context: TaskContext) -> Any:
        pieces, forms, labels = [], list[Any]([None] * len(keys)), list[Any]([None] * len(keys))
        for part, own, rows in _located(self._dataset, indices, np.arange(len(keys))):
            transforms, form = next(twin for one, twin in zip(self._parts, self._twins, strict=True) if one is part)
            pictures, targets = self._read(part, own, origins[rows])
            pieces.append((applied(transforms, pictures, keys[rows], origins[rows], context), rows))
            for row, target in zip(rows.tolist(), targets, strict=True):
                forms[row], labels[row] = form, part.target_transform(target) if part.target_transform else target
        column = scatter(pieces)
        if fetcher.collate_fn is default_collate and {form.kind for form in forms} <= {Kind.NORMALIZED, Kind.FINISHED}:
            return [torch.from_numpy(column.stack(context, BatchField.of(origins, context))), default_collate(labels)]
        triples = zip(forms, column.values(context), labels, strict=True)
        samples = [(form.for_torchvision(picture), label) for form, picture, label in triples]
        return fetcher.collate(samples if fetcher.batched else samples[0])

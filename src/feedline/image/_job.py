"""Runs a recipe over a chunk of images: natively and without the GIL, but for what only Pillow can decode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feedline import _native
from feedline._columns.columns import ArrayRows, Column, Objects
from feedline._columns.context import TaskContext
from feedline._columns.keys import Indices, Keys
from feedline._columns.paths import Paths
from feedline._host import instruction_set
from feedline._secrets import without_secrets
from feedline._storage.files import MAX_FILE_BYTES, read_each, unreadable
from feedline.errors import DataError
from feedline.image import _pillow
from feedline.image._recipe import MAX_PIXELS, Decoding, Recipe

jpeg_decoders = _native.JpegDecoders.BOTH  # tests choose one, to compare it with the other
_ITEMS = {1: _native.Item.UINT8, 2: _native.Item.UINT16, 4: _native.Item.FLOAT32}
_LEAST_SHARED_BYTES = 1 << 24  # of output: handing a smaller job between threads costs more than it gains


Shape = tuple[int, int, int]  # height, width, channels


class Measures(NamedTuple):
    results: Indices  # the height and width of each
    buckets: Indices
    channels: Indices  # in bytes


def native_job(recipe: Recipe, channels: int) -> _native.ImageJob:
    """Without its inputs. They and its results have no more than so many channels."""
    decoding = recipe.decoding or Decoding("", False, False)
    job = _native.ImageJob(
        recipe.steps,
        decoding.channels or 0,
        decoding.exif,
        decoding.exact,
        _ITEMS[recipe.item.itemsize],
        recipe.masks,
        MAX_PIXELS,
        MAX_FILE_BYTES,
        instruction_set(),
        jpeg_decoders,
    )
    if recipe.decoding:
        job.use_seek_index(recipe.decoding.seek_index)
    if normalization := recipe.normalization:
        layout = normalization.planar, normalization.bgr, normalization.dtype.kind == "V"
        job.set_normalization(*normalization.tables(channels), *layout)
    return job


class Job:
    def __init__(
        self, inputs: Column, origins: Indices, recipe: Recipe, keys: Keys, channels: int, context: TaskContext
    ):
        """With no inputs, it is a view of another job's."""
        self._inputs, self._origins, self._recipe, self._keys, self._context = inputs, origins, recipe, keys, context
        self._errors: dict[int, BaseException] = {}
        self._raw: dict[int, NDArray[Any]] = {}  # what Pillow gave as stored, which may be of any type
        self._native = native = native_job(recipe, channels)
        self._fetched: list[bytes | OSError] = []
        if isinstance(inputs, Paths) and inputs.paths.has_urls:
            self._fetched = inputs.contents(context)
            native.add_encoded([data if isinstance(data, bytes) else b"" for data in self._fetched])
        elif isinstance(inputs, Paths):
            native.add_files(inputs.paths.prefix, inputs.paths.names, inputs.paths.ends, inputs.indices)
        elif isinstance(inputs, ArrayRows):
            native.add_rows(inputs.array, inputs.indices)
        else:
            assert isinstance(inputs, Objects)
            (native.add_encoded if recipe.decoding else native.add_arrays)(inputs.items)

    def run(self, shape: Shape | None, out: NDArray[Any] | None = None) -> Any:
        """One batch if the shape of all results is given, and otherwise an array for each."""
        recipe, count = self._recipe, len(self._keys)
        if shape is not None and out is None:
            out = self._context.pool.empty((count, *recipe.shape(*shape)), recipe.dtype)
        self._start(shape, out)
        self._finish(shared=bool(recipe.decoding) or (out is not None and out.nbytes >= _LEAST_SHARED_BYTES))
        return self._results(out)

    def measure(self) -> Measures:
        """From the headers of files that are decoded natively."""
        self._native.measures_only = True
        self._start(None, None)
        self._finish(shared=False)
        found = self._native.measures().reshape(-1, 4)
        return Measures(found[:, :2], found[:, 2], found[:, 3])

    def _start(self, shape: Shape | None, out: NDArray[Any] | None) -> None:
        height, width, channels = shape or (0, 0, 0)
        rows = None if out is None else out.reshape(len(out), -1, copy=False).view(np.uint8)
        self._native.start(self._keys, rows, (height, width, channels * self._recipe.item.itemsize))

    def _finish(self, shared: bool) -> None:
        self._context.share(self) if shared and len(self._keys) > 1 else self.work()
        if self._errors:
            # Rows are claimed in order and always finished, so the first bad one is the same in every run.
            self._errors = dict([min(self._errors.items())])  # the frames of any that stayed would hold this job
            raise self._errors.popitem()[1]

    def _results(self, out: NDArray[Any] | None) -> Any:
        return [self._take(row) for row in range(len(self._keys))] if out is None else out

    def _take(self, row: int) -> NDArray[Any]:
        if row in self._raw:
            return self._raw[row]
        data, height, width, channels = self._native.take(row)
        return data.view(self._recipe.dtype).reshape(
            self._recipe.shape(height, width, channels // self._recipe.item.itemsize)
        )

    def cancel(self) -> None:
        self._native.cancel()

    def work(self) -> None:
        row = len(self._inputs)
        try:
            worker = _native.ImageWorker(self._native)
            while stop := worker.work():
                row = stop[0]
                if stop[1] is _native.Problem.NOT_NATIVE:
                    pixels = self._decode_with_pillow(row)
                    if self._recipe.decoding and self._recipe.decoding.mode == "raw":
                        self._raw[row] = pixels
                        continue
                    stop = worker.work_on(row, pixels, 1)
                if stop:
                    raise self._undecodable(row, stop[2]) if stop[1] is _native.Problem.DAMAGED else self._unfit(*stop)
        except BaseException as error:  # this may be a helper's thread; the job's owner raises it
            self._errors[row] = error
            self.cancel()

    def _path(self, row: int) -> str | None:
        return self._inputs.paths[int(self._inputs.indices[row])] if isinstance(self._inputs, Paths) else None

    def _name(self, row: int) -> str:
        name, path = self._context.name_sample(self._origins[row]), self._path(row)
        return name if path is None or (path := without_secrets(path)) in name else f"{path} ({name})"

    def _decode_with_pillow(self, row: int) -> NDArray[np.uint8]:
        if isinstance(self._inputs, Objects):
            data = self._inputs.items[row]
        else:
            path = self._path(row) or ""
            data = self._fetched[row] if self._fetched else read_each([path], [None])[0]
            if not isinstance(data, bytes):
                raise unreadable(data, path, int(self._origins[row, 1]), self._name(row)) from data
        assert self._recipe.decoding is not None
        _pillow.warn_if_slow(data)
        try:
            return (_pillow.stand_in if self._native.measures_only else _pillow.decode)(data, self._recipe.decoding)
        except Exception as error:
            raise self._undecodable(row, str(error)) from error

    def _undecodable(self, row: int, reason: str) -> DataError:
        path = self._path(row) or self._context.path_of_sample(self._origins[row])
        return DataError(f"cannot decode {self._name(row)}: {reason}", path=path, record=int(self._origins[row, 1]))

    def _unfit(self, row: int, _: _native.Problem, reason: str) -> ValueError:
        return ValueError(f"cannot transform {self._name(row)}: {reason}")


def run_views(jobs: Sequence[tuple[Job, Shape | None, NDArray[Any] | None]]) -> list[Any]:
    """Each comes with its shape and its batch, if those are known. The first has the inputs."""
    first = jobs[0][0]
    for job, shape, out in jobs:
        if job is not first:
            first._native.add_view(job._native)
        job._start(shape, out)
    first._finish(shared=True)
    return [job._results(out) for job, _, out in jobs]

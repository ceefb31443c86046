"""Indexable sources, and the node that reads them."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline._plan.chunk import Chunk, Request
from feedline._plan.columns import Column, as_column
from feedline._plan.digest import digest
from feedline._plan.keys import Indices, Keys, Purpose, fold, fold_each
from feedline._plan.node import Binder, Extent, Node
from feedline._plan.stream import Run
from feedline._plan.workspace import Workspace
from feedline._storage.faults import is_machine_fault

_RECORD_KEY = fold(Purpose.RECORD)
_RECORDS_IN_FINGERPRINT = 16


class Source(abc.ABC):
    """A numbered set of records. Subclass it to add a reader, and pass an instance to `Dataset`."""

    @abc.abstractmethod
    def __len__(self) -> int: ...

    @abc.abstractmethod
    def read(self, indices: Indices) -> Any:
        """Those records as columns: an array or list with a row per index, or a dict or tuple of them.

        Several threads may call it at once.
        """

    def _label(self) -> str:
        return f"{type(self).__name__}()"

    def _name_record(self, record: int) -> str:
        return f"record {record}"

    def _path_of(self, record: int) -> str | None:
        return None

    def _columns(self, indices: Indices, origins: Indices) -> Column:
        try:
            column = as_column(self.read(indices.copy()), lent=True)
        except Exception as error:
            self._name_culprit(error, indices, lambda index: self.read(np.array([index])))
            raise
        if len(column) != len(indices):
            raise ValueError(f"{self._label()} returned {len(column)} rows for {len(indices)} indices")
        return column

    def _prepare(self, space: Workspace) -> None:  # noqa: B027
        """Comes before each epoch that runs in this process."""

    def _verify(self) -> None:  # noqa: B027
        """Comes before each epoch, and raises if the data is no longer what was opened."""

    def _name_culprit(self, error: Exception, indices: Indices, read_one: Callable[[int], Any]) -> None:
        """Finds the record behind a failed read of several, by reading them singly."""
        culprit = self._name_record(int(indices[0])) if len(indices) == 1 else f"the records {indices}"
        for index in indices.tolist() if len(indices) > 1 else ():
            try:
                read_one(index)
            except Exception:
                culprit = self._name_record(index)
                break
        error.add_note(f"in {self._label()}, while reading {culprit}")

    def _fingerprint(self) -> str:
        """Changes with the data. Nothing is known of a user's source but its records, so a few stand for all."""
        indices = np.unique(np.linspace(0, len(self), _RECORDS_IN_FINGERPRINT, endpoint=False).astype(np.int64))
        records = []
        for index in indices[: len(self)]:
            try:
                records.append(self._columns(index[None], origins_of(0, index[None])).values(Workspace()))
            except Exception as error:
                if is_machine_fault(error):
                    raise
                records.append([type(error).__name__])
        return digest(records)


class BuiltInSource(Source):
    """A built-in source, which names its own errors and may put off its work."""

    @abc.abstractmethod
    def _columns(self, indices: Indices, origins: Indices) -> Column: ...

    def read(self, indices: Indices) -> Any:
        node = SourceNode(self, len(self))
        return self._columns(indices, origins_of(0, indices)).values(Workspace([node]))


def origins_of(source: int, records: Indices) -> Indices:
    origins = np.zeros((len(records), 3), np.int64)
    origins[:, 0], origins[:, 1] = source, records
    return origins


def record_keys(request: Request) -> Keys:
    return fold_each(_RECORD_KEY, request.positions) + request.passes + request.salts


@dataclass(frozen=True, eq=False)
class SourceNode(Node):
    name = "source"
    source: Source
    records: int
    number: int = 0

    def bind(self, binder: Binder) -> Node:
        if len(self.source) != self.records:
            raise RuntimeError(
                f"{self.source._label()} had {self.records} records when the dataset was built and has "
                f"{len(self.source)} now; build the dataset again"
            )
        binder.sources.append(self)
        return dataclasses.replace(self, number=len(binder.sources) - 1)

    def name_record(self, record: int) -> str:
        return self.source._name_record(record)

    def path_of(self, record: int) -> str | None:
        return self.source._path_of(record)

    def parameters(self) -> dict[str, Any]:
        return {"records": self.records}

    def label(self) -> str:
        return self.source._label()

    def content_entry(self) -> Any:
        return [self.records, self.source._fingerprint()]

    @cached_property
    def extent(self) -> Extent:
        return Extent.of(self.records)

    def prepare(self, run: Run) -> None:
        self.source._verify()
        if not run.remote:
            self.source._prepare(run.space)

    def fetch(self, request: Request, space: Workspace) -> Chunk:
        origins = origins_of(self.number, request.positions)
        request.log.origins.append(origins)
        return Chunk(self.source._columns(request.positions, origins), record_keys(request), origins)

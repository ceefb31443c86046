"""The chain. Each method checks its arguments and adds one node to the plan."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from feedline import _checks, _tree
from feedline import _ops as ops
from feedline._compile.program import Program
from feedline._extras import require
from feedline._ops.memory_sources import ArraySource
from feedline._ops.node import Node
from feedline._ops.read import SourceNode
from feedline._runtime import inspection, state
from feedline._runtime.iterator import EpochIterator
from feedline._runtime.session import Session
from feedline._runtime.trainers import lightning_is_asking
from feedline._storage.files import is_url
from feedline.source import Source

if TYPE_CHECKING:
    from feedline._runtime.profile import Profile
    from feedline.transform import Transform

__all__ = ["Dataset"]


class Dataset:
    """A chain of operators over a source. Each method returns a new dataset, and nothing runs until it is iterated."""

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise TypeError(f"Dataset takes a Source, not a {type(source).__name__}; see from_arrays and from_sequence")
        self._begin(SourceNode(source, len(source)))

    def _begin(self, node: Node, session: Session | None = None) -> None:
        self._node = node
        self._session = session or Session()
        self._cuts = ops.Cuts()
        self._latest_inspector: inspection.Inspector | None = None

    @staticmethod
    def _of(node: Node, session: Session | None = None) -> Dataset:
        ops.check_follows(node)
        dataset = Dataset.__new__(Dataset)
        dataset._begin(node, session)
        return dataset

    def _checked(self) -> Self:
        """Raises now if lengths do not fit together, unless they wait for the rank or the epoch."""
        by_epoch = any(isinstance(node, ops.Select) and node.by_epoch for node in self._node.walk())
        if not by_epoch and not self._program.finds_rank:
            self._program.view(0)
        return self

    @cached_property
    def _program(self) -> Program:
        return Program(self._node)

    @property
    def _inspector(self) -> inspection.Inspector:
        """Kept, so that `ds[i]` in a loop shuffles once."""
        latest, setting = self._latest_inspector, self._program.setting(self.epoch)
        if latest is None or latest.plan.setting.place != setting.place:
            latest = self._latest_inspector = inspection.Inspector(self._program.view(self.epoch))
        return latest

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset._of, (self._node, Session(state.Progress(self._session.progress.upcoming)))

    @staticmethod
    def from_tensor_slices(data: Any) -> Dataset:
        """tf.data's name for `from_arrays`."""
        return Dataset(ArraySource(data))

    # Order

    def shuffle(
        self, buffer_size: int | None = None, *, seed: int = 0, reshuffle_each_iteration: bool = True
    ) -> Dataset:
        """A full permutation or, with a size, blocks in random order that are mixed within windows of that size."""
        size = None if buffer_size is None else _checks.count("buffer_size", buffer_size, least=1)
        reshuffle = _checks.flag("reshuffle_each_iteration", reshuffle_each_iteration)
        return self._of(ops.Shuffle(self._node, size, _checks.integer("seed", seed), reshuffle))

    def repeat(self, count: int | None = -1) -> Dataset:
        """Repeats `count` times, or without end. Each repetition is shuffled and augmented afresh."""
        return self._of(ops.Repeat(self._node, -1 if count is None else _checks.count("count", count, least=-1)))

    def take(self, count: int) -> Dataset:
        """The first `count` elements. It shares this dataset's epoch counter, so each use sees new samples."""
        count = _checks.count("count", count, least=-1)
        self._cuts.note(self._node, taken=count)
        return self._of(ops.Take(self._node, count), self._session)

    def skip(self, count: int) -> Dataset:
        """All but the first `count` elements; -1 skips all."""
        count = _checks.count("count", count, least=-1)
        self._cuts.note(self._node, skipped=count)
        return self._of(ops.Skip(self._node, count))

    def enumerate(self, start: int = 0) -> Dataset:
        """Pairs of a running number and the element."""
        return self._of(ops.Enumerate(self._node, _checks.count("start", start, least=-_checks.LARGEST_COUNT)))

    def select(self, indices: Iterable[int] | Callable[[int], Iterable[int]]) -> Dataset:
        """Those elements in that order. A function gets the epoch and returns them."""
        if callable(indices):
            return self._of(ops.Select(self._node, ops.as_indices([]), indices))
        return self._of(ops.Select(self._node, ops.as_indices(indices)))._checked()

    def sample(self, weights: ArrayLike, *, count: int | None = None, seed: int = 0) -> Dataset:
        """`count` draws with replacement, by one weight per element; as many as there are elements by default."""
        cumulative = np.cumsum(_checks.weights("weights", weights))
        draws = len(cumulative) if count is None else _checks.count("count", count)
        return self._of(ops.Sample(self._node, cumulative, draws, _checks.integer("seed", seed)))._checked()

    def split(
        self, fractions: Sequence[float], *, seed: int = 0, shuffle: bool = True, stratify: Any = None
    ) -> tuple[Dataset, ...]:
        """Disjoint parts that are the same in every epoch. `stratify` is a field's name, or one label per element."""
        ops.check_splittable(self._node)
        borders, seed = ops.borders_of(fractions, len(self)), _checks.integer("seed", seed)
        if stratify is None:
            parts = ops.split_plainly(self._node, borders, seed if _checks.flag("shuffle", shuffle) else None)
        elif not shuffle:
            raise ValueError("a stratified split draws at random, so it needs shuffle=True")
        else:
            labels = self.column(stratify) if isinstance(stratify, str | int) else stratify
            parts = ops.split_stratified(self._node, borders, seed, labels)
        return tuple(map(self._of, parts))

    def shard(self, num_shards: int | None = None, index: int | None = None, *, even: bool = True) -> Dataset:
        """This rank's share. Without arguments the rank is found at `iter()`. `even` keeps the ranks in step."""
        if (num_shards is None) != (index is None):
            raise TypeError("shard takes both num_shards and index, or neither")
        if num_shards is not None:
            num_shards = _checks.count("num_shards", num_shards, least=1)
            index = _checks.integer("index", index, least=0, most=num_shards - 1)
        return self._of(ops.Shard(self._node, num_shards, index, _checks.flag("even", even)))

    # Work

    def map(
        self, *transforms: Transform | Callable[[Any], Any], field: Hashable = None, into: Hashable = None
    ) -> Dataset:
        """Applies transforms or functions in turn, to the element or to one `field`. `into` takes the result."""
        return self._of(ops.chain_maps(self._node, transforms, field, into))

    def random_map(
        self,
        fn: Callable[[Any, np.random.Generator], Any],
        *,
        seed: int = 0,
        field: Hashable = None,
        into: Hashable = None,
    ) -> Dataset:
        """Like `map`, with a generator of that sample's own as the second argument."""
        _checks.function("fn", fn)
        return self._of(ops.RandomMap(self._node, field, into, fn, _checks.integer("seed", seed)))

    def rename(self, /, **new_names: str) -> Dataset:
        """Renames fields: `rename(old="new")`."""
        if not all(isinstance(name, str) for name in new_names.values()):
            raise TypeError("rename takes old='new', with the new name as text")
        return self._of(ops.Rename(self._node, new_names))

    def keep(self, *fields: Hashable) -> Dataset:
        """Only those fields. The others are not decoded."""
        if not fields:
            raise TypeError("keep needs at least one field")
        return self._of(ops.Keep(self._node, _checks.field_names("keep", fields)))

    def as_tuple(self, *fields: Hashable) -> Dataset:
        """Those fields as a tuple; all of them if none is named."""
        return self._of(ops.AsTuple(self._node, _checks.field_names("as_tuple", fields)))

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """The elements for which `fn` is true, as a stream."""
        _checks.function("fn", fn)
        return self._of(ops.Filter(self._node, fn))

    def flat_map(self, fn: Callable[[Any], Iterable[Any]]) -> Dataset:
        """Everything that `fn` returns or yields for each element, as a stream."""
        _checks.function("fn", fn)
        return self._of(ops.FlatMap(self._node, fn))

    def unbatch(self) -> Dataset:
        """The rows of each element, as a stream."""
        return self._of(ops.Unbatch(self._node))

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        *,
        pad: bool = False,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> Dataset:
        """Stacks elements, or gives a list of them to `collate`. `pad` fills short batches and adds `valid`."""
        if collate is not None:
            _checks.function("collate", collate)
        size, drop = _checks.count("batch_size", batch_size, least=1), _checks.flag("drop_remainder", drop_remainder)
        return self._of(ops.Batch(self._node, size, drop, _checks.flag("pad", pad), collate))

    def padded_batch(
        self,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        pad_value: float | Mapping[Any, float] = 0,
        pad_to: int | Mapping[Any, int] | None = None,
    ) -> Dataset:
        """Pads each field whose first dimension varies, and adds `<field>_mask`, in which True is real.

        `max_tokens` groups elements by length, so that a batch has at most that many, padding included.
        """
        look = partial(inspection.first_elements, self._node)
        return self._of(ops.padded_batch_node(self._node, look, batch_size, max_tokens, pad_value, pad_to))

    def pack(self, length: int, *, fields: str | Sequence[str], eos: int | Mapping[str, int] | None = None) -> Dataset:
        """Rows of `length` tokens, filled with one sequence after the other. Adds `segment_ids` and `positions`."""
        return self._of(ops.pack_node(self._node, _checks.count("length", length, least=1), fields, eos))

    def cache(self, path: str | os.PathLike[str] | None = None, *, version: str | int | None = None) -> Dataset:
        """Keeps upstream results, in memory or in a file. Change `version` when a function upstream changes."""
        if not isinstance(version, str | int | None):
            raise TypeError(f"version must be text or an integer, not {version!r}")
        if path is not None and is_url(os.fspath(path)):
            raise ValueError(f"a cache file is mapped into memory, so it must be on a disk and not at {path}")
        return self._of(ops.cache_node(self._node, None if path is None else str(Path(path).absolute()), version))

    def skip_errors(self, limit: int = 100, *, replace: bool = False) -> Dataset:
        """Logs and drops up to `limit` bad samples an epoch. `replace` puts others in, so that the length holds."""
        return self._of(
            ops.skip_errors_node(self._node, _checks.count("limit", limit), _checks.flag("replace", replace))
        )

    def to(self, framework: str, device: Any = None) -> Dataset:
        """Gives arrays of "torch", "jax", "tensorflow" or "numpy": without a copy on the CPU, and ahead to a GPU."""
        return self._of(ops.to_node(self._node, framework, device))

    def prefetch(self, buffer_size: int = -1, *, workers: int | None = None, executor: str = "threads") -> Dataset:
        """Runs what is upstream ahead of the consumer, on `"threads"`, `"processes"` or `"ray"`."""
        size = _checks.count("buffer_size", buffer_size, least=-1)
        count = None if workers is None else _checks.integer("workers", workers, least=1)
        executor = _checks.choice("executor", executor, ("threads", "processes", "ray"))
        if executor == "ray":
            require("ray", "executor='ray'")
        return self._of(ops.Prefetch(self._node, size, count, executor))

    # Iterating

    def __iter__(self) -> Iterator[Any]:
        self._session.check_sharding(self._node)
        return EpochIterator(self._program, self._session)

    def __aiter__(self) -> AsyncIterator[Any]:
        from feedline._runtime.asynchronous import AsyncEpochIterator

        self._session.check_sharding(self._node)
        return AsyncEpochIterator(lambda: EpochIterator(self._program, self._session))

    def close(self) -> None:
        """Stops this dataset's iterators and ends its workers. It can be iterated again."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def epoch(self) -> int:
        """The epoch that the next `iter()` runs."""
        return self._session.progress.upcoming.epoch

    def set_epoch(self, n: int) -> None:
        """Makes `n` the next epoch. If that is a loaded checkpoint's own epoch, its position is kept."""
        self._session.progress.set_epoch(_checks.count("the epoch", n))

    @property
    def sampler(self) -> Self:
        """The dataset itself, for trainers that call `loader.sampler.set_epoch`."""
        return self

    def state_dict(self) -> dict[str, Any]:
        """What the consumer has received, as a small JSON-safe dict."""
        one_ahead = (self._node.endless or not self._node.indexed) and lightning_is_asking()
        return state.to_state(self._node, self._session.progress.received(one_ahead))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next `iter()` go on from there. Raises `StateError` if the state is of another order."""
        self._session.progress.go_to(inspection.position_in(self._program, state))

    # Looking

    def __len__(self) -> int:
        return self._inspector.length("len()")

    def __bool__(self) -> bool:
        return not self._node.indexed or self._inspector.plan.root.extent.length > 0

    def __getitem__(self, index: int) -> Any:
        return self._program.delivered(self._inspector.element(_checks.integer("a dataset's index", index)))

    def __repr__(self) -> str:
        return inspection.describe(self._node)

    def _repr_html_(self) -> str:
        from feedline._runtime.notebook import as_html

        return as_html(repr(self), lambda: self.element_spec)

    def peek(self) -> Any:
        """The first element of the next epoch."""
        return self._program.delivered(self._inspector.peek())

    def column(self, name: Hashable) -> Any:
        """One field of all elements, stacked, without decoding the others."""
        field = Program(ops.OnlyField(self._node, _checks.field_names("column", [name])))
        return inspection.Inspector(field.view(self.epoch)).stacked(name)

    @property
    def classes(self) -> list[str]:
        """The names of the labels, where the source is a folder of pictures."""
        found = [getattr(node.source, "classes", None) for node in self._node.walk() if isinstance(node, SourceNode)]
        distinct = {tuple(names) for names in found if names is not None}
        if len(distinct) != 1:
            raise AttributeError("its sources have different classes" if distinct else "its source has no classes")
        return list(distinct.pop())

    @property
    def element_spec(self) -> Any:
        """A `TensorSpec` for each field, in the element's structure."""
        return self._inspector.spec()

    @property
    def output_shapes(self) -> Any:
        return _tree.map_leaves(lambda spec: spec.shape, self.element_spec)

    @property
    def output_types(self) -> Any:
        return _tree.map_leaves(lambda spec: spec.dtype, self.element_spec)

    def profile(self) -> Profile:
        """Runs for about two seconds, and tells the time per stage, the bottleneck and what to do about it."""
        from feedline._runtime.profile import profile

        return profile(self._program, self.epoch)

"""The pipeline as users write it. Each method checks its arguments, and adds one node or one setting."""

from __future__ import annotations

import functools
import os
from collections.abc import AsyncIterator, Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from feedline import _checks, _tree
from feedline._columns import specs
from feedline._columns.pad_lengths import PaddingOptions
from feedline._compile.explain import describe, explain
from feedline._compile.pipeline import Destination, Pipeline, Prefetch
from feedline._compile.program import Plan, Program
from feedline._extras import require
from feedline._forking import cached_property
from feedline._host import UnknownRankError, rank_in
from feedline._ops import batch, filter, flat_map, padded_batch, reshape, sample, select, split
from feedline._ops.cache.operator import cache
from feedline._ops.enumerate import numbered
from feedline._ops.grouped_batch import GroupedBatch
from feedline._ops.join import joined
from feedline._ops.lanes import lane_count, lanes
from feedline._ops.map import RandomMap, chain_maps
from feedline._ops.memory_sources import ArraySource
from feedline._ops.node import Binding, Node, Role
from feedline._ops.pack import pack
from feedline._ops.read import Read, sources_of
from feedline._ops.repeat import repeat
from feedline._ops.shard import shard
from feedline._ops.shuffle import shuffle
from feedline._ops.skip import skip
from feedline._ops.skip_errors import skip_errors
from feedline._ops.stage import Stage
from feedline._ops.take import take
from feedline._runtime import hints, inspection, state, trainers
from feedline._runtime.iterator import EpochIterator
from feedline._runtime.resuming import position_after_skipping, position_in
from feedline._runtime.session import Session
from feedline._storage.files import is_url
from feedline.source import Source
from feedline.transform import Transform

if TYPE_CHECKING:
    from feedline._runtime.profile import Profile

__all__ = ["Dataset"]


class Dataset:
    """A pipeline: a source of samples, and the operators that follow it.

    Readers such as `read_image_folder` and `from_arrays` make one. Each operator returns a new dataset, and nothing
    runs until you iterate. One `for` or `async for` loop is one epoch. `len(ds)` and `ds[i]` are of the next epoch, and
    a stream has neither. `repr(ds)` lists the stages, and a notebook also shows the first images.

    Args:
        source: Your own `Source`.

    Example:
        >>> ds = fl.from_arrays({"x": np.arange(6)}).map(lambda x: x * 10, field="x").batch(4).prefetch()
        >>> [batch["x"].tolist() for batch in ds]
        [[0, 10, 20, 30], [40, 50]]
    """

    def __init__(self, source: Source) -> None:
        if not isinstance(source, Source):
            raise TypeError(f"Dataset takes a Source, not a {type(source).__name__}; see from_arrays and from_sequence")
        self._begin(Pipeline(Read(source, len(source))))

    def _begin(self, pipeline: Pipeline, session: Session | None = None) -> None:
        self._pipeline, self._node = pipeline, pipeline.root
        self._session = session or Session()
        self._cuts = split.Cuts()
        self._latest_inspector: inspection.Inspector | None = None

    @staticmethod
    def _of(pipeline: Pipeline, session: Session | None = None) -> Dataset:
        dataset = Dataset.__new__(Dataset)
        dataset._begin(pipeline, session)
        return dataset

    def _then(self, node: Node, above: Pipeline | None = None) -> Dataset:
        self._pipeline.check_extensible(node.name)
        dataset = self._of(Pipeline.over(node, [above or self._pipeline]))
        if node.role is Role.ONE_TO_ONE:
            dataset._cuts = self._cuts
        return dataset

    def _checked(self) -> Self:
        """Raises now if lengths do not fit together, unless they wait for the rank or the epoch."""
        if not self._node.traits.selects_by_epoch and not self._program.finds_rank:
            self._program.view(0)
        return self

    @cached_property
    def _joined(self) -> Pipeline:
        """As it is iterated, with no lanes left apart."""
        pipeline = self._pipeline
        if not self._node.traits.lanes:
            return pipeline
        return pipeline.replacing(joined(self._node, prefetched=pipeline.last_prefetch[0]))

    @property
    def _root(self) -> Node:
        return self._joined.root

    @cached_property
    def _program(self) -> Program:
        return Program(self._joined)

    @property
    def _inspector(self) -> inspection.Inspector:
        """Kept, so that `ds[i]` in a loop shuffles once."""
        latest, binding = self._latest_inspector, self._program.binding(self.epoch)
        if latest is None or latest.plan.binding != binding:
            latest = self._latest_inspector = inspection.Inspector(self._program.view(self.epoch))
        return latest

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset._of, (self._pipeline, Session(state.Progress(self._session.progress.upcoming)))

    @staticmethod
    def from_tensor_slices(data: Any) -> Dataset:
        """Gives the rows of arrays. It is tf.data's name for `from_arrays`.

        Args:
            data: An array, or a dict or tuple of arrays with equally many rows.

        Example:
            >>> len(fl.Dataset.from_tensor_slices(np.zeros((5, 2))))
            5
        """
        return Dataset(ArraySource(data))

    # Order

    def shuffle(
        self, buffer_size: int | None = None, *, seed: int = 0, reshuffle_each_iteration: bool = True
    ) -> Dataset:
        """Puts the elements in a random order, which is new in each epoch.

        Args:
            buffer_size: By default the whole dataset is permuted, which takes at most 32 MB at any length. With a size,
                blocks of 1/64 of it come in random order, and are mixed within windows of that size, so that reads are
                longer. A stream needs a size, and has only the windows.
            seed: Decides the order, and the draws of all random transforms.
            reshuffle_each_iteration: If False, every epoch has the same order.

        Example:
            >>> ds = fl.from_arrays(np.arange(6)).shuffle(seed=1)
            >>> first, second = ([int(x) for x in ds] for epoch in range(2))
            >>> sorted(first), first == second
            ([0, 1, 2, 3, 4, 5], False)
        """
        size = None if buffer_size is None else _checks.count("buffer_size", buffer_size, least=1)
        reshuffle = _checks.flag("reshuffle_each_iteration", reshuffle_each_iteration)
        return self._then(shuffle(self._node, size, _checks.integer("seed", seed), reshuffle))

    def repeat(self, count: int | None = -1) -> Dataset:
        """Goes through the data several times in one epoch. Each pass is shuffled and augmented afresh.

        Args:
            count: How many times; -1 or None for no end.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.arange(2)).repeat(3)]
            [0, 1, 0, 1, 0, 1]
        """
        return self._then(repeat(self._node, -1 if count is None else _checks.count("count", count, least=-1)))

    def take(self, count: int) -> Dataset:
        """Keeps the first `count` elements of each epoch.

        It shares this dataset's epoch counter, so after `shuffle` each use sees other elements. For a fixed validation
        set, use `split`.

        Args:
            count: How many to keep; -1 keeps all.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.arange(10)).take(3)]
            [0, 1, 2]
        """
        count = _checks.count("count", count, least=-1)
        self._cuts.note(self._node, taken=count)
        return self._of(Pipeline.over(take(self._root, count), [self._joined]), self._session)

    def skip(self, count: int) -> Dataset:
        """Leaves out the first `count` elements of each epoch.

        A `take` and a `skip` of one shuffle are no split, since each epoch has another order. Use `split` for that.

        Args:
            count: How many to leave out; -1 leaves out all.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.arange(5)).skip(3)]
            [3, 4]
        """
        count = _checks.count("count", count, least=-1)
        self._cuts.note(self._node, skipped=count)
        return self._then(skip(self._root, count), self._joined)

    def enumerate(self, start: int = 0) -> Dataset:
        """Gives pairs of a running number and the element.

        Args:
            start: The first number.

        Example:
            >>> [(int(number), word) for number, word in fl.from_sequence(["a", "b"]).enumerate(1)]
            [(1, 'a'), (2, 'b')]
        """
        start = _checks.count("start", start, least=-_checks.LARGEST_COUNT)
        return self._then(numbered(self._root, start), self._joined)

    def select(self, indices: Iterable[int] | Callable[[int], Iterable[int]]) -> Dataset:
        """Gives chosen elements, in the order that you choose.

        Args:
            indices: Their positions, which may repeat; or a function that gets the epoch and returns them. It runs in
                your process.

        Example:
            >>> list(fl.from_sequence(["a", "b", "c"]).select([2, 0]))
            ['c', 'a']
        """
        if callable(indices):
            return self._then(select.Select(self._node, select.as_indices([]), indices))
        return self._then(select.Select(self._node, select.as_indices(indices)))._checked()

    def sample(self, weights: ArrayLike, *, count: int | None = None, seed: int = 0) -> Dataset:
        """Draws elements with replacement, anew in each epoch, as for balancing classes.

        Args:
            weights: One for each element, in proportion to which it is drawn.
            count: The number of draws in an epoch; by default as many as there are elements.
            seed: Decides the draws, and those of all random transforms.

        Example:
            >>> list(fl.from_sequence(["never", "always"]).sample([0, 1], count=3))
            ['always', 'always', 'always']
        """
        cumulative = np.cumsum(_checks.weights("weights", weights))
        draws = len(cumulative) if count is None else _checks.count("count", count)
        return self._then(sample.Sample(self._node, cumulative, draws, _checks.integer("seed", seed)))._checked()

    def split(
        self,
        fractions: Sequence[float],
        *,
        seed: int = 0,
        shuffle: bool = True,
        stratify: Any = None,
        groups: Any = None,
    ) -> tuple[Dataset, ...]:
        """Divides the elements into disjoint parts, which are the same in every epoch.

        It is refused after `shuffle`, `repeat`, `sample`, `mix` and `shard`, so split first.

        Args:
            fractions: The share of each part. They add up to 1.
            seed: Of the choice.
            shuffle: If False, the parts are consecutive runs.
            stratify: A field's name, or a label for each element. Each label has the same share in every part.
            groups: A field's name, or a value for each element. The elements of one group, such as a patient, stay in
                one part, so a part's size may be off by up to one group.

        Example:
            >>> visits = fl.from_arrays({"patient": [7, 7, 8, 9, 9, 3]})
            >>> train, test = visits.split([0.5, 0.5], groups="patient")
            >>> set(train.column("patient")) & set(test.column("patient"))
            set()
        """
        split.check_splittable(self._node)
        borders, seed = split.borders_of(fractions, len(self)), _checks.integer("seed", seed)
        if groups is not None and stratify is not None:
            raise ValueError("split takes either stratify or groups")
        if groups is not None:
            groups = self.column(groups) if isinstance(groups, str | int) else groups
            parts = split.split_grouped(self._node, borders, seed if _checks.flag("shuffle", shuffle) else None, groups)
        elif stratify is None:
            parts = split.split_plainly(self._node, borders, seed if _checks.flag("shuffle", shuffle) else None)
        elif not shuffle:
            raise ValueError("a stratified split draws at random, so it needs shuffle=True")
        else:
            labels = self.column(stratify) if isinstance(stratify, str | int) else stratify
            parts = split.split_stratified(self._node, borders, seed, labels)
        return tuple(map(self._then, parts))

    def lanes(self, count: int) -> Dataset:
        """Deals the elements to lanes, each of which runs by itself up to `shard`.

        A checkpoint then fits any number of ranks that divides `count`, even after `filter` or `pack`. For files, pass
        `lanes=` to the reader instead, so that no index is built.

        Args:
            count: How many lanes. Element i of the first pass goes to lane i modulo that, and of each later pass to
                the next lane.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.arange(8)).lanes(4).shard(2, 1, even=False)]
            [1, 3, 5, 7]
        """
        return self._then(lanes(self._node, lane_count(count)))

    def shard(
        self, num_shards: int | None = None, index: int | None = None, *, even: bool = True, group: Any = None
    ) -> Dataset:
        """This rank's share: every nth element or, of lanes, every nth lane.

        Args:
            num_shards: The number of ranks. By default it and the rank are found at `iter()`.
            index: This rank.
            even: Whether all ranks must take the same number of steps.
            group: In place of the first two, the data-parallel ranks: a `ProcessGroup`, a one-dimensional `DeviceMesh`
                or an MPI communicator. Tensor-parallel and pipeline-parallel peers then get the same batches.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.arange(6)).shard(3, 1)]
            [1, 4]
        """
        if group is not None:
            if (num_shards, index) != (None, None):
                raise TypeError("shard takes either group, or num_shards and index")
            index, num_shards = rank_in(group)
        if (num_shards is None) != (index is None):
            raise TypeError("shard takes both num_shards and index, or neither")
        if num_shards is not None:
            num_shards = _checks.count("num_shards", num_shards, least=1)
            index = _checks.integer("index", index, least=0, most=num_shards - 1)
        return self._then(shard(self._node, num_shards, index, _checks.flag("even", even)))

    # Work

    def map(
        self,
        *transforms: Transform | Callable[[Any], Any],
        field: Hashable = None,
        into: Hashable = None,
        batched: bool = False,
    ) -> Dataset:
        """Applies transforms or functions in turn. After `to`, functions run in the consumer, on what that gave.

        Args:
            *transforms: Functions of one element, or `Transform` objects.
            field: The field that they get and replace, by its name or a tuple's index. By default a function gets the
                whole element, which after `batch` is a batch.
            into: Another field, to take the result.
            batched: Gives each function some number of elements as one batch, in which a field that cannot be stacked
                is a list. It must give as many rows, and no row's result may depend on the others.

        Example:
            >>> ds = fl.from_arrays({"x": np.arange(4)}).map(lambda x: x * 2, field="x", into="y", batched=True)
            >>> ds.column("y").tolist()
            [0, 2, 4, 6]
        """
        if not self._pipeline.destination:
            return self._then(chain_maps(self._node, transforms, field, into, self._batched("map", batched)))
        if batched or any(isinstance(one, Transform) for one in transforms):
            raise ValueError("after to(), map takes only plain functions; put transforms and batched=True before it")
        node, stages = chain_maps(self._node, transforms, field, into), list[Stage]()
        while node is not self._node and isinstance(node, Stage):
            stages.insert(0, node)
            node = node.upstream
        return self._of(functools.reduce(Pipeline.setting, stages, self._pipeline))

    def _batched(self, operator: str, batched: bool) -> bool:
        if _checks.flag("batched", batched) and self._node.traits.batch_depth:
            raise ValueError(f"after batch, {operator} gives its function whole batches anyway; leave batched=True out")
        return batched

    def random_map(
        self,
        fn: Callable[[Any, np.random.Generator], Any],
        *,
        seed: int = 0,
        field: Hashable = None,
        into: Hashable = None,
    ) -> Dataset:
        """Applies a random function of your own, so that runs repeat and resume.

        Args:
            fn: Gets an element and a NumPy `Generator` of that sample's own, and returns the new element.
            seed: Changes the draws of this function alone.
            field: The field that it gets and replaces; by default, the whole element.
            into: Another field, to take the result.

        Example:
            >>> noisy = fl.from_arrays(np.zeros(3)).random_map(lambda x, rng: x + rng.normal())
            >>> bool(noisy[0] == noisy[0] != noisy[1])
            True
        """
        _checks.function("fn", fn)
        return self._then(RandomMap(self._node, field, into, fn, _checks.integer("seed", seed)))

    def rename(self, /, **new_names: str) -> Dataset:
        """Gives fields other names.

        Args:
            **new_names: Each as `old="new"`.

        Example:
            >>> fl.from_sequence([{"txt": "a cat"}]).rename(txt="caption")[0]
            {'caption': 'a cat'}
        """
        if not all(isinstance(name, str) for name in new_names.values()):
            raise TypeError("rename takes old='new', with the new name as text")
        return self._then(reshape.Rename(self._node, new_names))

    def keep(self, *fields: Hashable) -> Dataset:
        """Drops all but some fields. Those that are dropped are never decoded.

        Args:
            *fields: Their names or, in a tuple, their indices.

        Example:
            >>> fl.from_sequence([{"id": "7", "text": "hello"}]).keep("text")[0]
            {'text': 'hello'}
        """
        if not fields:
            raise TypeError("keep needs at least one field")
        return self._then(reshape.Keep(self._node, _checks.field_names("keep", fields)))

    def as_tuple(self, *fields: Hashable) -> Dataset:
        """Makes each element a tuple, for loops such as `for x, y in ds`.

        Args:
            *fields: Those to take, in order; by default all.

        Example:
            >>> fl.from_sequence([{"label": "cat", "text": "purr"}]).as_tuple("text", "label")[0]
            ('purr', 'cat')
        """
        return self._then(reshape.AsTuple(self._node, _checks.field_names("as_tuple", fields)))

    def filter(self, fn: Callable[[Any], Any], *, batched: bool = False) -> Dataset:
        """The elements for which `fn` is true, as a stream.

        Args:
            fn: A function of one element.
            batched: Gives `fn` some number of elements as one batch, as in `map`, which it must not change. It must
                give one boolean for each row.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.arange(6)).filter(lambda x: x % 2 == 0, batched=True)]
            [0, 2, 4]
        """
        _checks.function("fn", fn)
        return self._then((filter.BatchedFilter if self._batched("filter", batched) else filter.Filter)(self._node, fn))

    def flat_map(self, fn: Callable[[Any], Iterable[Any]]) -> Dataset:
        """Makes any number of elements of each one. The result is a stream.

        Args:
            fn: Gets an element, and returns or yields the new ones.

        Example:
            >>> list(fl.from_sequence(["a b", "", "c"]).flat_map(str.split))
            ['a', 'b', 'c']
        """
        _checks.function("fn", fn)
        return self._then(flat_map.FlatMap(self._node, fn))

    def unbatch(self) -> Dataset:
        """Makes each row of each element an element. The result is a stream.

        Example:
            >>> [int(x) for x in fl.from_arrays(np.array([[1, 2], [3, 4]])).unbatch()]
            [1, 2, 3, 4]
        """
        return self._then(flat_map.Unbatch(self._node))

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        *,
        pad: bool = False,
        collate: Callable[[list[Any]], Any] | None = None,
    ) -> Dataset:
        """Stacks elements into batches, field by field.

        Numbers, lists of numbers, PIL images and tensors become NumPy arrays, with Python's `int` and `float` as int64
        and float64. Text and bytes become lists, and sparse rows one CSR matrix. What cannot be stacked unchanged is an
        error; for arrays of several sizes, use `padded_batch`.

        Args:
            batch_size: The number of elements in a batch, on each rank.
            drop_remainder: Drops a last batch that is short.
            pad: Fills a short batch with zeros or empty text, and adds the boolean field `valid`. A tuple or a bare
                array gets that as a last item.
            collate: Your own function, from a list of elements to a batch.

        Example:
            >>> [batch.tolist() for batch in fl.from_arrays(np.arange(5)).batch(2)]
            [[0, 1], [2, 3], [4]]
        """
        if collate is not None:
            _checks.function("collate", collate)
        size, drop = _checks.count("batch_size", batch_size, least=1), _checks.flag("drop_remainder", drop_remainder)
        return self._then(batch.batch(self._node, size, drop, batch.Stacking(_checks.flag("pad", pad), collate)))

    def padded_batch(
        self,
        batch_size: int | None = None,
        *,
        max_tokens: int | None = None,
        pad_value: float | Mapping[Any, float] = 0,
        pad_to: int | Mapping[Any, int] | None = None,
        side: str = "right",
        multiple_of: int | None = None,
        with_shapes: bool = False,
    ) -> Dataset:
        """Pads arrays to the largest of their batch. Where the first axis varies, True in `<field>_mask` is real.

        Args:
            batch_size: The most elements in a batch.
            max_tokens: Groups elements by length, so that a batch has at most that many, padding included.
            pad_value: A number, or a dict of them by field. A field that is named is always padded. Whether the others
                get a mask is decided from the spec and the first 64 elements.
            pad_to: A fixed length for the first axis, or a dict of them by field.
            side: Where the padding goes: `"right"`, or `"left"` as for generating text.
            multiple_of: Rounds each padded axis up to a multiple of this.
            with_shapes: Adds `<field>_shape`, each element's own shape, for each padded field.

        Example:
            >>> ds = fl.from_sequence([{"ids": [5]}, {"ids": [6, 7, 8]}]).padded_batch(2, side="left", multiple_of=4)
            >>> ds.peek()["ids"].tolist()
            [[0, 0, 0, 5], [0, 6, 7, 8]]
        """
        look = functools.partial(inspection.first_elements, self._node)
        options = PaddingOptions(pad_value, pad_to, side, multiple_of, with_shapes)
        return self._then(padded_batch.padded_batch(self._node, look, batch_size, max_tokens, options))

    def grouped_batch(
        self, batch_size: int, key: str | int | Callable[[Any], Any], *, drop_remainder: bool = False
    ) -> Dataset:
        """Batches whose elements share a key, such as images of one aspect ratio, as a stream.

        A batch comes as soon as it is full. What is left of each key comes as a short batch at the end, and after
        each window of up to 512 batches, so that a rare key does not wait for ever.

        Args:
            batch_size: The most elements in a batch.
            key: A field's name, a tuple's index or a function of the element. With a field, images are decoded only
                when their batch is made; a function gets them decoded.
            drop_remainder: Drops the short batches.

        Example:
            >>> [batch.tolist() for batch in fl.from_arrays(np.arange(7)).grouped_batch(3, lambda x: x % 2)]
            [[0, 2, 4], [1, 3, 5], [6]]
        """
        if not callable(key) and (isinstance(key, bool) or not isinstance(key, str | int)):
            raise TypeError(f"key must be a field's name, a tuple's index or a function of the element, not {key!r}")
        size, drop = _checks.count("batch_size", batch_size, least=1), _checks.flag("drop_remainder", drop_remainder)
        return self._then(GroupedBatch(self._node, size, key, drop))

    def pack(
        self,
        length: int,
        *,
        fields: str | Sequence[str],
        eos: int | Mapping[str, int] | None = None,
        split: bool = True,
        pad_value: float | Mapping[str, float] = 0,
    ) -> Dataset:
        """Fills rows of one length with sequences. Adds `segment_ids`, in which 0 is padding, and `positions`.

        Args:
            length: The number of tokens in a row.
            fields: The fields to pack, which have one length in each element. The others are dropped.
            eos: A token to put after each sequence, or a dict of them by field.
            split: Lays sequences end to end, and cuts them where rows end. If False, each stays whole and goes into
                the row that it fits best, and one that is longer than a row is a bad sample.
            pad_value: What fills the rest of a row: a number, or a dict of them by field.

        Example:
            >>> ds = fl.from_sequence([{"ids": [1, 1, 1]}, {"ids": [2, 2]}, {"ids": [3]}])
            >>> [row["ids"].tolist() for row in ds.pack(4, fields="ids", split=False, pad_value=-1)]
            [[1, 1, 1, 3], [2, 2, -1, -1]]
        """
        length, split = _checks.count("length", length, least=1), _checks.flag("split", split)
        return self._then(pack(self._node, length, fields, eos, split, pad_value))

    def cache(self, path: str | os.PathLike[str] | None = None, *, version: str | int | None = None) -> Dataset:
        """Keeps the results so far, so that later epochs do not compute them again. Put it before all that is random.

        Args:
            path: A local file, which later runs and other ranks use too. By default the results stay in memory.
            version: Change it when one of your functions before the cache changes. feedline cannot see that by itself.

        Example:
            >>> calls = []
            >>> ds = fl.from_sequence(["a", "b"]).map(lambda word: calls.append(word) or word).cache()
            >>> list(ds), list(ds), calls
            (['a', 'b'], ['a', 'b'], ['a', 'b'])
        """
        if not isinstance(version, str | int | None):
            raise TypeError(f"version must be text or an integer, not {version!r}")
        if path is not None and is_url(os.fspath(path)):
            raise ValueError(f"a cache file is mapped into memory, so it must be on a disk and not at {path}")
        return self._then(cache(self._node, None if path is None else str(Path(path).absolute()), version))

    def skip_errors(self, limit: int = 100, *, replace: bool = False) -> Dataset:
        """Drops samples that fail before this point, and logs each to the logger `feedline`. The result is a stream.

        Put it after the image transforms, which then stay fused, and before `batch`. A fault of the machine, such as a
        full disk, no memory, a missing package or a lost mount, is never skipped.

        Args:
            limit: More bad samples than this in one epoch are a `DataError`. One that comes again counts once.
            replace: Puts another sample, chosen by the seed, in each one's place. The dataset then keeps its length,
                and ranks stay even.

        Example:
            >>> [int(x) for x in fl.from_sequence(["1", "two", "3"]).map(int).skip_errors()]
            [1, 3]
        """
        return self._then(skip_errors(self._node, _checks.count("limit", limit), _checks.flag("replace", replace)))

    def to(self, framework: str, device: Any = None) -> Dataset:
        """Delivers a framework's tensors: with no copy on the CPU, and ahead of time to a GPU.

        Only `prefetch`, `take`, and `map` with plain functions may follow.

        Args:
            framework: `"torch"`, `"jax"`, `"tensorflow"` or `"numpy"`.
            device: One of that framework's, such as `"cuda"`, or a `Sharding` of JAX. By default, the CPU.

        Example:
            >>> fl.from_arrays(np.arange(4)).batch(2).to("torch").peek()
            tensor([0, 1])
        """
        self._pipeline.check_extensible("to")
        if str(framework).startswith(("cuda", "cpu", "gpu", "mps")):
            raise ValueError(f"to takes the framework before the device, as in to('torch', {str(framework)!r})")
        hints.note_missing_batch(self._node, framework)
        return self._of(self._pipeline.setting(Destination(framework, device)))

    def prefetch(self, buffer_size: int = -1, *, workers: int | None = None, executor: str = "threads") -> Dataset:
        """Runs the whole pipeline on workers, ahead of your loop. The batches and their order stay the same.

        Put it last. Without it, all work happens in your thread when you ask for the next element.

        Args:
            buffer_size: How many elements may be ready, besides one in work for each worker. By default there is one
                task for each worker and one more, or two for each process, within about 1 GiB.
            workers: By default, the CPUs that the process may use, by its affinity and its container's quota.
            executor: `"threads"` for built-in transforms and code that releases the GIL, `"processes"` for your own
                Python and for video, or `"ray"` for a cluster.

        Example:
            >>> [batch.tolist() for batch in fl.from_arrays(np.arange(4)).batch(2).prefetch(workers=2)]
            [[0, 1], [2, 3]]
        """
        size = _checks.count("buffer_size", buffer_size, least=-1)
        count = None if workers is None else _checks.integer("workers", workers, least=1)
        executor = _checks.choice("executor", executor, ("threads", "processes", "ray"))
        if executor == "ray":
            require("ray", "executor='ray'")
        return self._of(self._pipeline.setting(Prefetch(size, count, executor)))

    # Iterating

    def __iter__(self) -> Iterator[Any]:
        self._session.check_sharding(self._root)
        return trainers.opened(self) or EpochIterator(self._program, self._session)

    def __aiter__(self) -> AsyncIterator[Any]:
        from feedline._runtime.asynchronous import AsyncEpochIterator

        self._session.check_sharding(self._root)
        return AsyncEpochIterator(lambda: EpochIterator(self._program, self._session))

    def close(self) -> None:
        """Stops this dataset's iterators and ends its workers, as the end of `with ds:` does. It can be iterated again.

        Example:
            >>> ds = fl.from_arrays(np.arange(4)).prefetch()
            >>> started = iter(ds)
            >>> ds.close()
            >>> list(started)
            []
        """
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def epoch(self) -> int:
        """The number of the epoch that the next loop runs, from 0.

        Example:
            >>> ds = fl.from_sequence(["a"])
            >>> ds.epoch, list(ds), ds.epoch
            (0, ['a'], 1)
        """
        return self._session.progress.upcoming.epoch

    def set_epoch(self, n: int) -> None:
        """Chooses the epoch that the next loop runs. Epochs count up by themselves, so few programs need it.

        Args:
            n: The epoch. If it is a loaded checkpoint's own, the position in it is kept.

        Example:
            >>> ds = fl.from_arrays(np.arange(100)).shuffle()
            >>> first = list(ds)
            >>> ds.set_epoch(0)
            >>> list(ds) == first
            True
        """
        self._session.progress.set_epoch(_checks.count("the epoch", n))

    @property
    def sampler(self) -> Self:
        """The dataset itself, for trainers that call `loader.sampler.set_epoch`.

        Example:
            >>> ds = fl.from_arrays(np.arange(4))
            >>> ds.sampler.set_epoch(3)
            >>> ds.epoch
            3
        """
        return self

    if not TYPE_CHECKING:  # or every misspelt name would pass

        def __getattr__(self, name: str) -> Any:
            """Trainers read the attributes of torch's loader from whatever has a `sampler`."""
            if name == "batch_sampler":
                return None
            return trainers.attribute(self, name, functools.partial(object.__getattribute__, self))

    def _skip_to(self, count: int) -> bool:
        if position := position_after_skipping(self._program, self.epoch, count):
            self._session.progress.go_to(position)
        return bool(position)

    def state_dict(self) -> dict[str, Any]:
        """Tells how far your loop has come, as a small dict that JSON can hold. Prefetched batches do not count.

        Example:
            >>> ds = fl.from_sequence(["a", "b", "c"])
            >>> next(iter(ds))
            'a'
            >>> restarted = fl.from_sequence(["a", "b", "c"])
            >>> restarted.load_state_dict(ds.state_dict())
            >>> list(restarted)
            ['b', 'c']
        """
        return trainers.saved(self)

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Has the next `iter()` go on from there. Raises `StateError` if the state is of another order.

        Args:
            state: What `state_dict` gave. With lanes it may be a list of the states of all ranks, in any order; this
                job may then have another number of ranks.

        Example:
            >>> ranks = [fl.from_arrays(np.arange(8)).lanes(4).repeat().shard(2, rank) for rank in range(2)]
            >>> [int(next(iter(ds))) for ds in ranks]
            [0, 1]
            >>> alone = fl.from_arrays(np.arange(8)).lanes(4).repeat().shard(1, 0)
            >>> alone.load_state_dict([ds.state_dict() for ds in ranks])
            >>> int(next(iter(alone)))
            2
        """
        for own in trainers.to_load(state):
            self._session.progress.go_to(position_in(self._program, own))
            self._session.progress.is_resumed = True

    # Looking

    def __len__(self) -> int:
        trainers.measured(self)
        try:
            return self._inspector.length("len()")
        except UnknownRankError as error:  # even ranks have one length
            if not self._root.traits.wants_even_steps:
                raise
            return inspection.Inspector(Plan(self._root, Binding(self.epoch, 0, error.world))).length("len()")

    def __bool__(self) -> bool:
        return not self._node.traits.indexed or self._inspector.plan.traits.extent.length > 0

    def __getitem__(self, index: int) -> Any:
        if isinstance(given := cast(object, index), str | slice):
            way = f"for a field, write column({given!r})" if isinstance(given, str) else "use take, skip or select"
            raise TypeError(f"a dataset's index must be an integer, not {given!r}; {way}")
        inspector = self._inspector
        return inspector.delivered(inspector.element(_checks.integer("a dataset's index", index)), self._program)

    def __repr__(self) -> str:
        return describe(self._joined)

    def explain(self) -> str:
        """Tells where each part runs, which transforms fuse, and the tier of checkpoints. It reads no data.

        Example:
            >>> print(fl.from_arrays(np.arange(9)).filter(bool).batch(2).prefetch(workers=4).explain())
            on workers (threads: 4):
              from_arrays(9 rows)
              .filter(bool)
            in sequence, on a thread of its own:
              .batch(batch_size=2, drop_remainder=False)
            checkpoints are local: each rank loads its own, on as many ranks as before
        """
        return explain(self._joined)

    def _repr_html_(self) -> str:
        from feedline._runtime.notebook import as_html
        from feedline._runtime.thumbnails import thumbnails

        def pictures() -> str:
            inspector, classes = self._inspector, getattr(self, "classes", None)
            return thumbnails(inspector.spec(), self._node.traits.batch_depth, inspector.survey, classes)

        return as_html(repr(self), lambda: self.element_spec, pictures)

    def peek(self) -> Any:
        """Gives the first element of the next epoch, without starting that epoch.

        Example:
            >>> fl.from_arrays(np.zeros((10, 3))).batch(4).peek().shape
            (4, 3)
        """
        return self._inspector.delivered(self._inspector.peek(), self._program)

    def column(self, name: Hashable) -> Any:
        """Gives one field of all elements, stacked, without decoding the others.

        Args:
            name: The field or, in a tuple, its index.

        Example:
            >>> np.bincount(fl.read_image_folder("photos").column("label")).tolist()
            [2, 2]
        """
        if self._program.on_device:
            raise ValueError("column gives arrays on the CPU, without the map that follows to(); call it before to()")
        field = Program(Pipeline(reshape.OnlyField(self._root, _checks.field_names("column", [name]))))
        return inspection.Inspector(field.view(self.epoch)).stacked(name)

    @property
    def classes(self) -> list[str]:
        """The name of each label, where the source is a folder of classes, or a COCO or YOLO dataset.

        Example:
            >>> fl.read_image_folder("photos").shuffle().classes
            ['cat', 'dog']
        """
        return self._list_of_sources("classes")

    @property
    def category_ids(self) -> list[int | str]:
        """The id that each label has in the annotations, where the source is a COCO dataset.

        Example:
            >>> fl.read_coco("instances.json", "photos").category_ids
            [17]
        """
        return self._list_of_sources("category_ids")

    def _list_of_sources(self, name: str) -> list[Any]:
        found = [getattr(source, name, None) for source in sources_of(self._node)]
        distinct = {tuple(items) for items in found if items is not None}
        if len(distinct) != 1:
            raise AttributeError(f"its sources have different {name}" if distinct else f"its source has no {name}")
        return list(distinct.pop())

    @property
    def element_spec(self) -> Any:
        """A `TensorSpec` for each field, in the element's structure.

        What your own functions return is observed on the first 8 elements or 2 batches.

        Example:
            >>> fl.from_arrays({"x": np.zeros((9, 3), np.float32)}).batch(4).element_spec
            {'x': TensorSpec(shape=(None, 3), dtype='float32')}
        """
        if self._program.on_device:
            return specs.of_device_element(self.peek(), batched=self._node.traits.batch_depth > 0)
        return self._inspector.spec()

    @property
    def output_shapes(self) -> Any:
        """The shapes in `element_spec`.

        Example:
            >>> fl.from_arrays({"x": np.zeros((9, 3))}).output_shapes
            {'x': (3,)}
        """
        return _tree.map_leaves(lambda spec: spec.shape, self.element_spec)

    @property
    def output_types(self) -> Any:
        """The dtypes in `element_spec`.

        Example:
            >>> fl.from_arrays({"x": np.zeros((9, 3))}).output_types
            {'x': dtype('float64')}
        """
        return _tree.map_leaves(lambda spec: spec.dtype, self.element_spec)

    def profile(self) -> Profile:
        """Runs for about two seconds, and tells the time of each stage, the bottleneck, and what to do about it.

        Example:
            >>> import time
            >>> "map" in fl.from_sequence([0.05] * 4).map(lambda pause: time.sleep(pause) or 0).profile().bottleneck
            True
        """
        from feedline._runtime.profile import profile

        return profile(self._program, self.epoch)

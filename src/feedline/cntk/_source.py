"""`MinibatchSource`: CNTK's calls, answered by a pipeline that prefetches for as long as the calls stay the same."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from feedline import _checks
from feedline._compile.pipeline import Pipeline
from feedline._ops.tally import Tally
from feedline._ops.traits import ENDLESS
from feedline._runtime.session import Session
from feedline.cntk._arguments import check_device, whole_number
from feedline.cntk._corpus import Corpus
from feedline.cntk._data import MinibatchData
from feedline.cntk._deserializers import Deserializer
from feedline.cntk._minibatches import Minibatches, Packed
from feedline.cntk._schedule import IDLE, Ask, Place, Schedule, pieces, whole_sequences
from feedline.cntk._streams import (
    FULL_DATA_SWEEP,
    INFINITELY_REPEAT,
    HasStreams,
    Minibatch,
    SetupError,
    StreamInformation,
)
from feedline.cntk._timeline import Shuffling, Timeline
from feedline.cntk._user_deserializer import UserDeserializer, opened
from feedline.dataset import Dataset
from feedline.errors import StateError

DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS = 128
_POSITION = "minibatchSourcePosition"
_STATE_VERSION = 1


class TraceLevel(enum.IntEnum):
    """How much CNTK logged. feedline takes it and ignores it.

    Example:
        >>> import feedline.cntk as io
        >>> int(io.TraceLevel.Warning)
        1
    """

    Error = 0
    Warning = 1
    Info = 2


def _shuffling(randomize: bool, seed: int, in_chunks: int, in_samples: int) -> Shuffling:
    chunks = min(whole_number("randomization_window_in_chunks", in_chunks), ENDLESS) * bool(randomize)
    samples = min(whole_number("randomization_window_in_samples", in_samples), ENDLESS) * bool(randomize)
    if samples and chunks not in (0, DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS):
        raise SetupError("give a randomization window in chunks or in samples, not both")
    return Shuffling(whole_number("randomization_seed", seed), 0 if samples else chunks, samples)


class MinibatchSource(HasStreams):
    """Minibatches from one deserializer, or from several that are joined by key. Sizes count samples.

    Args:
        deserializers: One, or a list.
        max_samples: Ends after so many samples.
        max_sweeps: Ends after so many passes over the data.
        randomization_window_in_chunks: How many chunks are shuffled together.
        randomization_window_in_samples: Or how many samples.
        randomization_seed: Of the order and the transforms.
        trace_level: Is ignored.
        multithreaded_deserializer: False means one worker thread. By default there is one for each CPU.
        frame_mode: Demands that every sequence has one sample.
        truncation_length: Cuts sequences into parts of so many steps, which go on in the next minibatch.
        randomize: If False, the order is the file's.
        max_errors: Skips and logs so many bad sequences or images.
        minibatch_size: Of the minibatches that iterating over it gives.

    Example:
        >>> import feedline.cntk as io
        >>> ctf = io.CTFDeserializer("points.ctf", io.StreamDefs(x=io.StreamDef("features", 2)))
        >>> [batch["x"].num_samples for batch in io.MinibatchSource(ctf, max_sweeps=1, minibatch_size=3)]
        [3, 1]
    """

    def __init__(
        self,
        deserializers: Any,
        max_samples: int = INFINITELY_REPEAT,
        max_sweeps: int = INFINITELY_REPEAT,
        randomization_window_in_chunks: int = DEFAULT_RANDOMIZATION_WINDOW_IN_CHUNKS,
        randomization_window_in_samples: int = 0,
        randomization_seed: int = 0,
        trace_level: int = TraceLevel.Warning,
        multithreaded_deserializer: bool | None = None,
        frame_mode: bool = False,
        truncation_length: int = 0,
        randomize: bool = True,
        max_errors: int = 0,
        *,
        minibatch_size: int = 256,
    ) -> None:
        samples, sweeps = whole_number("max_samples", max_samples), whole_number("max_sweeps", max_sweeps)
        if INFINITELY_REPEAT not in (samples, sweeps):
            raise SetupError("give max_samples or max_sweeps, not both")
        self._truncation = whole_number("truncation_length", truncation_length)
        self._max_errors = whole_number("max_errors", max_errors)
        if frame_mode and self._truncation:
            raise SetupError("give frame_mode or truncation_length, not both")
        windows = randomization_window_in_chunks, randomization_window_in_samples
        self._shuffling = _shuffling(randomize, randomization_seed, *windows)
        self._workers = 1 if multithreaded_deserializer is False else None
        self._iterated_size = whole_number("minibatch_size", minibatch_size, least=1)

        given = deserializers if isinstance(deserializers, Sequence) else [deserializers]
        if not given or not all(isinstance(one, Deserializer | UserDeserializer) for one in given):
            raise TypeError("deserializers must be a deserializer, or a list of them")
        kept = self._shuffling.chunks
        self._corpus = Corpus([opened(one, kept) if isinstance(one, UserDeserializer) else one for one in given])
        if frame_mode:
            self._corpus.require_frames()
        self._timeline = timeline = Timeline(self._corpus.sizes, self._corpus.chunks, self._shuffling)
        if samples == FULL_DATA_SWEEP:
            samples, sweeps = INFINITELY_REPEAT, 1
        self._end = timeline.number_from(samples) if samples < ENDLESS else min(sweeps * timeline.sequences, ENDLESS)
        self._tally = Tally(self._max_errors, "max_errors")
        self._go_to(Place(0))

    def stream_infos(self) -> list[StreamInformation]:
        """Gives a `StreamInformation` for each stream.

        Example:
            >>> import feedline.cntk as io
            >>> [one.name for one in io.MinibatchSource(io.CBFDeserializer("sequences.cbf")).stream_infos()]
            ['features']
        """
        return list(self._corpus.infos)

    def is_infinite(self) -> bool:
        """Tells whether it has neither `max_samples` nor `max_sweeps`.

        Example:
            >>> import feedline.cntk as io
            >>> io.MinibatchSource(io.CBFDeserializer("sequences.cbf"), max_sweeps=2).is_infinite()
            False
        """
        return self._end == ENDLESS

    def _go_to(self, place: Place) -> None:
        self._place = place
        self.close()

    def close(self) -> None:
        """Stops prefetching, as the end of `with source:` does. The next call goes on from the same position.

        Example:
            >>> import feedline.cntk as io
            >>> source = io.MinibatchSource(io.CBFDeserializer("sequences.cbf"))
            >>> source.close()
            >>> source.next_minibatch(3)["features"].num_samples
            3
        """
        self._ask: Ask | None = None
        self._running: Iterator[tuple[int, Packed | None]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, ask: Ask, prefetch: bool) -> Iterator[tuple[int, Packed | None]]:
        arguments = self._timeline, self._end, self._place, ask
        self._schedule = Schedule(
            pieces(*arguments, self._truncation) if self._truncation else whole_sequences(*arguments)
        )
        corpus, seed = self._corpus, self._shuffling.seed
        node = Minibatches(
            corpus.node, corpus.infos, self._timeline, self._schedule, seed, self._truncation, self._max_errors > 0
        )
        chain = Dataset._of(Pipeline(node), Session(checks_sharding=False))
        return enumerate(chain.prefetch(workers=self._workers) if prefetch else chain)

    def _next(self, ask: Ask) -> Packed | None:
        # Work done ahead is wasted if the size changes, so after a change it waits for the size to come again.
        repeated, running = self._ask in (None, ask), self._running
        self.close()  # and stays closed if the call fails, so that it can be made again
        running = (running if repeated else None) or self._start(ask, prefetch=repeated)
        index, packed = next(running)
        self._schedule.forget(index)
        if packed is not None:
            for error, record in packed.errors:
                self._tally.report(error, record, "Skipped")
            self._place, self._ask, self._running = packed.entry.after, ask, running if repeated else None
        return packed

    def next_minibatch(
        self,
        minibatch_size_in_samples: int,
        input_map: Mapping[Any, StreamInformation | str] | None = None,
        device: Any = None,
        num_data_partitions: int | None = None,
        partition_index: int | None = None,
    ) -> dict[Any, MinibatchData]:
        """Gives a `MinibatchData` for each stream, or `{}` at the end.

        Args:
            minibatch_size_in_samples: The most samples, over all partitions. A longer sequence comes whole.
            input_map: Maps the keys that you want to streams. By default the keys are the streams, and their names work
                too.
            device: None or `"cpu"`.
            num_data_partitions: The number of ranks.
            partition_index: This rank.

        Example:
            >>> import feedline.cntk as io
            >>> source = io.MinibatchSource(io.CBFDeserializer("sequences.cbf"))
            >>> source.next_minibatch(3, {"input": source.streams.features})["input"].num_sequences
            1
        """
        size = min(whole_number("the minibatch size", minibatch_size_in_samples, least=1), ENDLESS)
        partitions = whole_number(
            "num_data_partitions", 1 if num_data_partitions is None else num_data_partitions, least=1
        )
        ask = Ask(
            size, partitions, _checks.integer("partition_index", partition_index or 0, least=0, most=partitions - 1)
        )
        check_device(device)
        wanted = {
            key: self.stream_info(stream if isinstance(stream, str) else stream.name)
            for key, stream in (input_map or {}).items()
        }
        packed = self._next(ask)
        while (
            packed and packed.errors and partitions == 1 and not (len(packed.streams[0]) or packed.entry.end_of_sweep)
        ):
            packed = self._next(ask)  # max_errors has left nothing of it
        if packed is None:
            return {}
        if wanted:
            return {key: packed.streams[info.m_id] for key, info in wanted.items()}
        return Minibatch(zip(self._corpus.infos, packed.streams, strict=True))

    def __iter__(self) -> Iterator[dict[Any, MinibatchData]]:
        try:
            while minibatch := self.next_minibatch(self._iterated_size):
                yield minibatch
        finally:
            self.close()

    def _order(self) -> dict[str, Any]:
        shuffling, timeline = self._shuffling, self._timeline
        return {
            "sequences": timeline.sequences,
            "samples": timeline.samples,
            "seed": shuffling.seed,
            "window_in_chunks": shuffling.chunks,
            "window_in_samples": shuffling.samples,
        }

    def get_checkpoint_state(self) -> dict[str, Any]:
        """Gives CNTK's position in samples, with what fixes the order and, under truncation, the sequences under way.

        Example:
            >>> import feedline.cntk as io
            >>> source = io.MinibatchSource(io.CBFDeserializer("sequences.cbf"))
            >>> _ = source.next_minibatch(3)
            >>> source.get_checkpoint_state()["minibatchSourcePosition"]
            3
        """
        state = {
            _POSITION: self._timeline.position_of(self._place.number),
            "version": _STATE_VERSION,
            "order": self._order(),
        }
        return state | ({"slots": list(map(list, self._place.slots))} if self._place.slots else {})

    def restore_from_checkpoint(self, checkpoint: Mapping[str, Any]) -> None:
        """Goes on from a checkpoint.

        Args:
            checkpoint: What `get_checkpoint_state` gave, or one of CNTK's own, which has only the position.

        Example:
            >>> import feedline.cntk as io
            >>> source = io.MinibatchSource(io.CBFDeserializer("sequences.cbf"), max_sweeps=1)
            >>> source.restore_from_checkpoint({"minibatchSourcePosition": 3})
            >>> source.next_minibatch(3)
            {}
        """
        position = checkpoint.get(_POSITION) if isinstance(checkpoint, Mapping) else None
        if not hasattr(position, "__index__") or not 0 <= int(position) < ENDLESS:  # type: ignore[arg-type]
            raise StateError(f"a checkpoint is a dict with the count {_POSITION!r}")
        if checkpoint.get("version", _STATE_VERSION) != _STATE_VERSION:
            raise StateError(
                f"the checkpoint has version {checkpoint['version']!r}, not {_STATE_VERSION}; upgrade feedline"
            )
        if checkpoint.get("order", self._order()) != self._order():
            raise StateError(
                f"the checkpoint is of another order: it has {checkpoint['order']}, and this {self._order()}"
            )
        number, slots = (
            self._timeline.number_from(int(checkpoint[_POSITION])),
            tuple(map(tuple, checkpoint.get("slots", ()))),
        )
        if slots and not (self._truncation and all(IDLE <= busy < number and done >= 0 for busy, done in slots)):
            raise StateError("the checkpoint has truncated sequences under way that do not fit this source")
        self._go_to(Place(number, slots))

    @property
    def current_position(self) -> dict[str, Any]:
        """The same as the checkpoint."""
        return self.get_checkpoint_state()

    @current_position.setter
    def current_position(self, position: Mapping[str, Any]) -> None:
        self.restore_from_checkpoint(position)

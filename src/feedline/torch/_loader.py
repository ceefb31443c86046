"""The front door itself: torch's arguments become a pipeline."""

from __future__ import annotations

import functools
import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, Self, TypeVar

import torch
import torch.utils.data

from feedline import _checks
from feedline._compile.pipeline import Destination, Pipeline, Prefetch
from feedline._devices.with_torch import device_of, target_on
from feedline._ops.node import Node
from feedline._readers.memory import from_sequence
from feedline._runtime import trainers
from feedline._runtime.session import Session
from feedline.dataset import Dataset
from feedline.torch._fetcher import Fetcher
from feedline.torch._native_pictures import NativePictures
from feedline.torch._nodes import IterableBatches, Load, NativeLoad, SampledIndices
from feedline.torch._sampling import Sampling

T_co = TypeVar("T_co", covariant=True)
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers", "seed")


class DataLoader(Generic[T_co]):
    """Takes the place of `torch.utils.data.DataLoader`, with the same arguments and batches, and can resume.

    Under `torch.distributed`, a map-style dataset with no sampler is divided evenly among the ranks.

    Args:
        dataset: A map-style or iterable dataset of torch's.
        batch_size: The number of samples in a batch, or None for no batches.
        shuffle: Gives each epoch a new order, which follows from `seed`.
        sampler: Yields the indices, in place of `shuffle`.
        batch_sampler: Yields the indices of each batch.
        num_workers: How many workers load batches. With 0, your thread does.
        collate_fn: Makes a batch of a list of samples.
        pin_memory: Puts batches in pinned memory. It adds nothing to a CUDA `device`.
        drop_last: Drops a last batch that is short.
        timeout: The most seconds to wait for a worker, or 0 for no limit.
        worker_init_fn: Is called in each worker with its number.
        multiprocessing_context: Decides whether workers are forked.
        generator: Gives the default for `seed`.
        prefetch_factor: How many batches each worker loads ahead.
        persistent_workers: Keeps forked workers from one epoch to the next.
        pin_memory_device: As in torch.
        in_order: Has no effect: batches always come in order.
        seed: Of the order and the workers. It defaults to that of `generator`, and else to 0.
        device: Where to move each batch.
        native: Reads and transforms torchvision's `ImageFolder`, CIFAR and MNIST in native code. The draws then have
            the same distribution as torch's, but are other ones.

    Example:
        >>> from feedline.torch import DataLoader
        >>> list(DataLoader(range(5), batch_size=3))
        [tensor([0, 1, 2]), tensor([3, 4])]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        device: str | int | torch.device | None = None,
        native: bool = False,
    ) -> None:
        if isinstance(dataset, Dataset):
            raise TypeError("a feedline Dataset is a loader already: add batch() and prefetch(), and iterate over it")
        if isinstance(dataset, torch.utils.data.IterDataPipe):
            raise TypeError("torch's IterDataPipe is not supported: its sharding and shuffling need torch's own loader")
        # Never iterated: it checks the arguments, and fills in the defaults, exactly as torch does.
        self._torch: Any = torch.utils.data.DataLoader(
            dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn, pin_memory, drop_last,
            timeout, worker_init_fn, multiprocessing_context, generator, prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers, pin_memory_device=pin_memory_device, in_order=in_order,
        )  # fmt: skip
        if prefetch_factor == 0:
            raise ValueError("prefetch_factor must be at least 1")
        self.seed = _checks.integer("seed", seed) if seed is not None else generator.initial_seed() if generator else 0
        self.device = None if device is None else _present(device)
        self._pictures = NativePictures(dataset) if _checks.flag("native", native) else None
        self._shuffle = bool(shuffle)
        self._iterable = isinstance(dataset, torch.utils.data.IterableDataset)
        self._sampling: Sampling | None = None
        self._session = Session(checks_sharding=False)
        self._has_warned = False
        self.sampler: Any = self._torch.sampler
        self.batch_sampler: Any = self._torch.batch_sampler
        if sampler is not None or batch_sampler is not None:
            index_sampler: Any = self.sampler if self.batch_sampler is None else self.batch_sampler
            self._sampling = Sampling(index_sampler, self.batch_sampler is not None, self._session.progress)
        elif not self._iterable:
            self.sampler = _OwnOrder(dataset, self._shuffle, self.seed, self._session)
            if batch_size is not None:
                self.batch_sampler = torch.utils.data.BatchSampler(self.sampler, batch_size, drop_last)
        self._built: tuple[tuple[Any, ...], Dataset] | None = None

    def __getattr__(self, name: str) -> Any:
        """The arguments, by the names that torch's loader has for them."""
        if name.startswith("_"):
            raise AttributeError(name)
        return trainers.attribute(self, name, functools.partial(getattr, self._torch))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, "_built"):
            raise ValueError(f"{name} cannot be set once a DataLoader is made; make a new one")
        super().__setattr__(name, value)

    @property
    def _chain(self) -> Dataset:
        """Built again if the data set's length or the ranks have changed, as they may between epochs."""
        own_order = isinstance(self.sampler, _OwnOrder)
        order = (len(self.dataset), self._own_batch_size()) if own_order else None
        key = (_rank(), order, self.num_workers, self.collate_fn, self.worker_init_fn, self.pin_memory, self.device)
        if self._built is None or self._built[0] != (*key, self._uses_processes):
            self._built = (*key, self._uses_processes), Dataset._of(self._pipeline(), self._session)
        return self._built[1]

    @property
    def _uses_processes(self) -> bool:
        """Threads serve where none of the user's Python runs in the workers."""
        has_functions = self.worker_init_fn is not None or self.collate_fn is not torch.utils.data.default_collate
        return self.num_workers > 0 and (self._pictures is None or self._pictures.runs_python or has_functions)

    @property
    def _root(self) -> Node:
        return self._chain._root

    def _skip_to(self, count: int) -> bool:
        return self._chain._skip_to(count)

    def _own_batch_size(self) -> int | None:
        """Some training code changes it on the batch sampler."""
        return None if self.batch_sampler is None else int(self.batch_sampler.batch_size)

    def _batches(self, fetcher: Fetcher) -> Node:
        rank, world = _rank()
        batching = {"batch_size": self.batch_size, "drop_last": self.drop_last, "ranks": world}
        if self._iterable:
            batching["num_workers"] = self.num_workers
            return IterableBatches(
                self.seed, rank, batching, fetcher, self.prefetch_factor or 0, self.persistent_workers
            )
        if self._sampling:
            return self._load(SampledIndices(self.seed, rank, batching, self._sampling), fetcher)
        indices = self.sampler.chain()
        if size := self._own_batch_size():
            indices = indices.batch(size, self.drop_last, collate=list)
        return self._load(indices._node, fetcher)

    def _load(self, indices: Node, fetcher: Fetcher) -> Node:
        if self._pictures is None:
            return Load(indices, fetcher, self.seed)
        return NativeLoad(indices, fetcher, self.seed, pictures=self._pictures, has_sampler=bool(self._sampling))

    def _pipeline(self) -> Pipeline:
        workers, in_processes = self.num_workers, self._uses_processes
        fetcher = Fetcher(
            self.dataset, self.collate_fn, self.batch_sampler is not None, self.worker_init_fn, in_processes
        )
        pipeline = Pipeline(self._batches(fetcher))
        if workers:
            prefetch = Prefetch(
                buffer_size=(self.prefetch_factor - 1) * workers,
                workers=workers,
                executor="processes" if in_processes else "threads",
                timeout=self.timeout or None,
                persistent=self.persistent_workers,
                fork=_start_method(self.multiprocessing_context) == "fork",
                has_threads=False,  # a sampler may use the global generators, as the training loop does
            )
            pipeline = pipeline.setting(prefetch)
        pin = self.pin_memory and torch.accelerator.is_available()
        if self.pin_memory and not pin:
            warnings.warn("pin_memory=True has no effect, because there is no accelerator", stacklevel=4)
        if pin or self.device:
            pipeline = pipeline.setting(Destination("torch", self.device, target_on(self.device, False, pin)))
        return pipeline

    def __iter__(self) -> Iterator[Any]:
        if self._pictures:
            self._pictures.translate()
        chain, world = self._chain, _rank()[1]
        samplers = self.sampler, self.batch_sampler, getattr(self.batch_sampler, "sampler", None)
        divides = any(hasattr(one, name) for one in samplers for name in ("num_replicas", "rank", "process_index"))
        if self._sampling and world > 1 and not divides and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"this job has {world} ranks, but the sampler has no `rank`, so each may get every sample. Trainers do "
                "not replace this loader's sampler: use a distributed one, or none",
                stacklevel=2,
            )
        try:
            return iter(chain)
        except ValueError as error:
            error.add_note("With DataLoader, pass a batch_size of at least 2, drop_last=True or a sampler of your own")
            raise

    def __len__(self) -> int:
        return len(self._chain) if isinstance(self.sampler, _OwnOrder) else len(self._torch)

    @property
    def epoch(self) -> int:
        """The number of the epoch that the next loop runs, from 0."""
        return self._chain.epoch

    def set_epoch(self, n: int) -> None:
        """Chooses the epoch that the next loop runs, also on a sampler that has `set_epoch`.

        Args:
            n: The epoch.

        Example:
            >>> from feedline.torch import DataLoader
            >>> loader = DataLoader(range(5), shuffle=True)
            >>> loader.set_epoch(3)
            >>> loader.epoch
            3
        """
        self._chain.set_epoch(n)
        if self._sampling:
            self._sampling.set_epoch(n)

    def state_dict(self) -> dict[str, Any]:
        """Tells how far your loop has come, as a small dict that JSON can hold.

        Example:
            >>> from feedline.torch import DataLoader
            >>> DataLoader(range(5)).state_dict()["epoch"]
            0
        """
        return self._chain.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next loop go on from the batch after the last one that a state counts.

        Args:
            state: What `state_dict` gave.

        Example:
            >>> from feedline.torch import DataLoader
            >>> loader, restarted = DataLoader(range(4), 2), DataLoader(range(4), 2)
            >>> next(iter(loader))
            tensor([0, 1])
            >>> restarted.load_state_dict(loader.state_dict())
            >>> list(restarted)
            [tensor([2, 3])]
        """
        self._chain.load_state_dict(state)

    def close(self) -> None:
        """Ends the workers, and calls the dataset's `close` if it has one. The end of `with loader:` does the same.

        Example:
            >>> from feedline.torch import DataLoader
            >>> loader = DataLoader(range(4))
            >>> started = iter(loader)
            >>> loader.close()
            >>> list(started)
            []
        """
        self._session.close()
        if callable(close := getattr(self.dataset, "close", None)):
            close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _present(device: Any) -> torch.device:
    """It touches no GPU that is there, since a trainer may yet choose another."""
    try:
        return device_of(device)
    except ValueError:
        return torch.empty(0, device=device).device  # torch's own error


def _start_method(context: Any) -> str:
    """The one that torch's loader would use. Asking does not fix the default."""
    chosen = (context or multiprocessing).get_start_method(allow_none=True)
    return str(chosen or multiprocessing.get_all_start_methods()[0])


def _rank() -> tuple[int, int]:
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


class _OwnOrder:
    """Stands in for a sampler where none was given: it shows this rank's indices in the next epoch."""

    def __init__(self, dataset: Any, shuffle: bool, seed: int, session: Session) -> None:
        self.data_source, self._shuffle, self._seed, self._progress = dataset, shuffle, seed, session.progress
        self._shown: tuple[object, int] = (None, 0)

    def chain(self, even: bool = True) -> Dataset:
        rank, world = _rank()
        indices = from_sequence(range(len(self.data_source)))
        return (indices.shuffle(seed=self._seed) if self._shuffle else indices).shard(world, rank, even=even)

    def set_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(_checks.count("the epoch", epoch))

    def __len__(self) -> int:
        return len(self.chain())

    def __iter__(self) -> Iterator[int]:
        chain = self.chain(even=False)
        # Another loader may use this as its sampler, and must get a new order each time.
        upcoming = self._progress.upcoming
        self._shown = upcoming, self._shown[1] + 1 if self._shown[0] is upcoming else 0
        chain.set_epoch(upcoming.epoch + self._shown[1])
        return iter(chain)

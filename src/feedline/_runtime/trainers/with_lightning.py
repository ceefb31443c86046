"""Lightning's fit loop, as of its version 2.6.

It may open its loaders before it has restored the loop, loads their states only from some checkpoints, and then sets
their epochs anyway. So when a fit resumes, all that is put off until `on_train_start`, and done there once.
"""

from __future__ import annotations

import contextlib
import importlib
import itertools
import math
from collections.abc import Iterator
from typing import Any

from feedline._runtime.session import Session
from feedline._runtime.trainers.callers import Loader, caller, within
from feedline._runtime.trainers.ranks import State, for_all_ranks, gathered

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_COMBINED_LOADER = tuple(f"{package}.utilities.combined_loader" for package in _PACKAGES)
_FIT_LOOP = tuple(f"{package}.loops.fit_loop" for package in _PACKAGES)


def _fit_loop_in(function: str) -> Any:
    frame = within(function, *_FIT_LOOP)
    return frame and frame.f_locals["self"]


def _is_ours(loader: Any) -> bool:
    return isinstance(getattr(loader, "_session", None), Session)


def _is_stateful(loader: Any) -> bool:
    return hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")


def _cycled(loop: Any) -> list[bool]:
    """Where the shorter loaders start again, the epoch ends when each has ended once."""
    return getattr(loop._combined_loader._iterator, "_consumed", [])


def _unused_batches(loop: Any) -> int:
    """It reads one batch ahead in all loaders if one has no length. And an exception may have cut a step short."""
    batches = loop.epoch_loop.batch_progress
    if loop._data_fetcher is None:  # the fit is over
        ahead = int(loop.max_batches == math.inf and not batches.is_last_batch)
    else:
        ahead = len(getattr(loop._data_fetcher, "batches", ()))
    return ahead + _is_within_step(loop)


def _is_within_step(loop: Any) -> bool:
    counts = loop.epoch_loop.batch_progress.current
    return bool(counts.ready > counts.processed)


def saved(loader: Loader) -> State | None:
    if not caller(*_COMBINED_LOADER) or not (loop := _fit_loop_in("on_save_checkpoint")):
        return None
    state = loader._session.state(loader._root, _unused_batches(loop))
    more = {"next_epoch": loader._session.progress.upcoming.epoch, "cycled": list(_cycled(loop))}
    return for_all_ranks(gathered(state)) | {"lightning": more}


def loads_later() -> bool:
    return bool(caller(*_COMBINED_LOADER) and (loop := _fit_loop_in("setup_data")) and _resumption_of(loop))


def opened() -> Iterator[Any] | None:
    """A stand-in, where the epoch is to be opened again."""
    loop = _fit_loop_in("setup_data")
    if not loop or not hasattr(loop, "on_iteration_done"):
        return None
    if not (resumption := _resumption_of(loop)):
        if loop._data_fetcher is not None:  # the loaders are being made anew, within the fit
            return None
        resumption = _Resumption(loop)
    resumption.states = loop._combined_loader_states_to_load or resumption.states
    return itertools.repeat(None) if resumption.states and caller(*_COMBINED_LOADER) else None


def _resumption_of(loop: Any) -> _Resumption | None:
    found = (getattr(callback.on_train_start, "__self__", None) for callback in loop.trainer.callbacks)
    return next((one for one in found if isinstance(one, _Resumption)), None)


class _Resumption:
    """It is one of the trainer's callbacks until the first step."""

    def __init__(self, loop: Any) -> None:
        self.states: list[State] = []
        package = next(one for one in _PACKAGES if any(k.__module__.startswith(one) for k in type(loop).__mro__))
        self._callback = importlib.import_module(package).Callback()
        self._callback.on_train_start = self._resume
        self._callback.on_train_batch_start = self._callback.teardown = self._leave
        loop.trainer.callbacks = [self._callback, *loop.trainer.callbacks]

    def _leave(self, trainer: Any, *_: Any, **__: Any) -> None:
        trainer.callbacks = [one for one in trainer.callbacks if one is not self._callback]
        for loader in filter(_is_ours, getattr(trainer.fit_loop._combined_loader, "flattened", ())):
            loader._session.progress.kept_for = None

    def _resume(self, trainer: Any, module: Any) -> None:
        loop = trainer.fit_loop
        states, loop._combined_loader_states_to_load = loop._combined_loader_states_to_load or self.states, []
        loaders = list(filter(_is_stateful, loop._combined_loader.flattened))
        # Lightning takes up other data between epochs, so those states need not fit.
        fitting = list(zip(loaders, states, strict=True)) if len(loaders) == len(states) else []
        if states and _is_within_epoch(loop):
            _go_on_within_epoch(loop, states)
        elif states:
            self._leave(trainer)
            for loader, state in fitting:
                _start_epoch(loader, state) if _is_ours(loader) else None
            _go_on_between_epochs(loop)
        elif not trainer.current_epoch and _unused_batches(loop):
            # It has read ahead in this epoch, and is about to set it, which would make it the next one too.
            for progress in (loader._session.progress for loader in filter(_is_ours, loaders)):
                progress.kept_for = 0 if progress.upcoming.epoch == 1 else None


def _is_within_epoch(loop: Any) -> bool:
    batches = loop.epoch_loop.batch_progress
    between_steps = not batches.is_last_batch and 0 < batches.current.ready < loop.max_batches
    return bool(loop.restarting and (between_steps or _is_within_step(loop)))


def _go_on_within_epoch(loop: Any, states: list[State]) -> None:
    epochs, combined = loop.epoch_progress, loop._combined_loader
    if not loop.restarted_mid_epoch:  # max_steps has cut the epoch short, and has since been raised
        for counts in epochs.total, epochs.current:
            counts.ready = counts.started = counts.processed
            counts.processed = counts.completed = counts.processed - 1
        loop.update_restart_stage()
    loop.epoch_loop.batch_progress.is_last_batch = False
    for loader in filter(_is_ours, combined.flattened):
        loader.set_epoch(epochs.current.processed)  # which reaches a sampler, before anything is read ahead
        loader._session.progress.kept_for = epochs.current.processed
    combined._load_state_dicts(states)
    iter(loop._data_fetcher)
    before: list[bool] = next((state["lightning"]["cycled"] for state in states if "lightning" in state), [])
    for number, had_cycled in enumerate(before[: len(_cycled(loop))]):
        _cycled(loop)[number] |= had_cycled


def _go_on_between_epochs(loop: Any) -> None:
    """Puts the loop where an unbroken one is. Left alone, it trains a batch of the next epoch as a part of this one."""
    inner, epochs = loop.epoch_loop, loop.epoch_progress
    at_step_end, was_last = inner.restarted_on_train_batch_end, inner.batch_progress.is_last_batch
    is_uncounted = loop.restarted_mid_epoch and not (at_step_end and was_last)
    if is_uncounted and (was_last or inner.batch_progress.current.ready >= loop.max_batches):
        if not at_step_end and inner._should_check_val_fx(loop._data_fetcher):
            return  # it ends this epoch by itself, after validating
        epochs.increment_processed()
    for counts in epochs.total, epochs.current:
        counts.ready = counts.started = counts.completed = counts.processed
    if at_step_end:
        inner.batch_progress.increment_completed()
        inner._batches_that_stepped += 1
    for one in loop, inner, inner.val_loop:
        one.on_iteration_done()
    if not epochs.current.processed:  # in later epochs it does so itself
        iter(loop._data_fetcher)


def _start_epoch(loader: Loader, state: State) -> None:
    """Lightning's own `set_epoch` does not reach a loader with a sampler, which counts its epochs itself."""
    with contextlib.suppress(KeyError, TypeError):  # the state is of another kind of loader
        more = state.get("lightning", {"next_epoch": state["epoch"] + bool(state["position"])})
        loader._session.progress.set_epoch(more["next_epoch"])
        loader._session.progress.is_resumed = True

"""Calls a step in Python with the draws of its sample."""

import threading
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from feedline._forking import Lock
from feedline._runtime.global_generators import global_states, restore_globals, seed_globals

_DRAWING = frozenset(
    {torch.rand, torch.randn, torch.randint, torch.randperm, torch.multinomial, torch.bernoulli, torch.normal}
    | {torch.poisson, torch._sample_dirichlet, torch.Tensor.uniform_, torch.Tensor.normal_, torch.Tensor.random_}
    | {torch.Tensor.bernoulli_, torch.Tensor.exponential_, torch.Tensor.multinomial}
)
_GLOBALS = Lock(threading.RLock)


class _OwnGenerator(TorchFunctionMode):
    """It holds for one thread, so the training loop may draw from torch's global generator meanwhile."""

    def __init__(self, key: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed((key ^ (key >> 31)) % 2**63)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _DRAWING and kwargs.get("generator") is None:
            kwargs = {**kwargs, "generator": self._generator}
        return func(*args, **kwargs)


def call_seeded(step: Callable[[Any], Any], value: Any, key: int, uses_only_torch: bool) -> Any:
    if uses_only_torch:
        with _OwnGenerator(key):
            return step(value)
    with _GLOBALS:
        outer = global_states()
        seed_globals(key)
        try:
            return call_seeded(step, value, key, uses_only_torch=True)
        finally:
            restore_globals(outer)

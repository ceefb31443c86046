"""The tokenizers of three libraries behind one interface. A user's tokenizer is never changed."""

from __future__ import annotations

import abc
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedline import _native
from feedline._columns.digest import digest
from feedline._columns.sequences import Sequences
from feedline._forking import cached_property


def as_sequences(rows: Sequence[Any]) -> Sequences:
    """Of lists, or of arrays."""
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    if rows and isinstance(rows[0], np.ndarray):
        return Sequences.of_flat(np.concatenate(rows, dtype=np.int64), lengths)
    flat, used = np.empty(lengths.sum(), np.int64), 0
    for row in rows:
        if not _native.unbox(row, flat[used : (used := used + len(row))]):
            raise TypeError(f"the tokenizer has given {row!r:.100}, which are not all integers")
    return Sequences.of_flat(flat, lengths)


class Encoder(abc.ABC):
    """Several threads may use it at once. It neither pads nor cuts because a tokenizer's file says so."""

    def __init__(self, tokenizer: Any, special: bool, max_length: int | None) -> None:
        self._tokenizer, self._special, self._max_length = tokenizer, special, max_length

    @abc.abstractmethod
    def ids(self, texts: list[str]) -> list[Any]: ...

    @cached_property
    def identity(self) -> str:
        """Changes with the tokenizer, so that a cache file is made again."""
        return digest(self._contents())[:8]

    def _contents(self) -> Any:
        return pickle.dumps(self._tokenizer, protocol=5)


class FastEncoder(Encoder):
    """`tokenizers` before 1.0, which Transformers uses. Its options are settings, so this has a copy of its own."""

    def __init__(self, tokenizer: Any, special: bool, max_length: int | None) -> None:
        backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
        super().__init__(type(backend).from_str(backend.to_str()), special, max_length)
        self._tokenizer.no_padding()
        self._tokenizer.no_truncation()
        if max_length:
            if special and (added := self._tokenizer.num_special_tokens_to_add(False)) >= max_length:
                raise ValueError(f"max_length={max_length} leaves no room beside the {added} special tokens")
            self._tokenizer.enable_truncation(max_length, direction=getattr(tokenizer, "truncation_side", "right"))
        self._splits = bool(getattr(tokenizer, "split_special_tokens", backend.encode_special_tokens))
        self._tokenizer.encode_special_tokens = self._splits

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._tokenizer.encode_special_tokens = self._splits  # its pickle lacks this

    def ids(self, texts: list[str]) -> list[Any]:
        return [one.ids for one in self._tokenizer.encode_batch_fast(texts, add_special_tokens=self._special)]

    def with_offsets(self, texts: list[str]) -> list[Any]:
        return list(self._tokenizer.encode_batch(texts, add_special_tokens=self._special))

    def _contents(self) -> Any:
        return [self._tokenizer.to_str(), self._splits]


class _Compiled(Encoder):
    """`tokenizers` from 1.0."""

    def ids(self, texts: list[str]) -> list[Any]:
        import tokenizers

        cut = self._max_length and vars(tokenizers)["Truncation"](self._max_length)
        encodings = self._tokenizer.encode_batch(texts, add_special_tokens=self._special, padding=None, truncation=cut)
        return [np.from_dlpack(one.ids_dlpack) for one in encodings]


class _Tiktoken(Encoder):
    def ids(self, texts: list[str]) -> list[Any]:
        """Its own batch method only starts threads for each call, which `prefetch` has already."""
        return [self._tokenizer.encode_ordinary(text)[: self._max_length] for text in texts]


class _InPython(Encoder):
    """A tokenizer of Transformers that has no fast backend."""

    def ids(self, texts: list[str]) -> list[Any]:
        cut = {"truncation": self._max_length is not None, "max_length": self._max_length}
        return list(self._tokenizer(texts, add_special_tokens=self._special, verbose=False, **cut)["input_ids"])

    def _contents(self) -> Any:
        return [type(self._tokenizer).__name__, sorted(self._tokenizer.get_vocab().items())]


def encoder_for(tokenizer: Any, special: bool, max_length: int | None) -> Encoder:
    if hasattr(getattr(tokenizer, "backend_tokenizer", tokenizer), "encode_batch_fast"):
        return FastEncoder(tokenizer, special, max_length)
    libraries = {kind.__module__.partition(".")[0] for kind in type(tokenizer).__mro__}
    if "tiktoken" in libraries:
        return _Tiktoken(tokenizer, special, max_length)
    if "tokenizers" in libraries and hasattr(tokenizer, "_tokenizer"):  # such as ByteLevelBPETokenizer
        return encoder_for(tokenizer._tokenizer, special, max_length)
    if "tokenizers" in libraries:
        return _Compiled(tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, special, max_length)
    if "transformers" in libraries and hasattr(tokenizer, "get_vocab"):
        return _InPython(tokenizer, special, max_length)
    raise TypeError(
        f"expected a tokenizer of tokenizers, Transformers or tiktoken, not a {type(tokenizer).__name__}; "
        "load one with AutoTokenizer.from_pretrained(name)"
    )

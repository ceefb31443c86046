"""`tokenize`."""

from typing import Any

from feedline import _checks
from feedline._columns.batched import call_batched
from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.joining import edit_by_layout
from feedline._columns.keys import Indices, Keys
from feedline.errors import DataError
from feedline.text._tokenizers import as_sequences, encoder_for
from feedline.transform import ColumnTransform, Transform


class TextTransform(ColumnTransform):
    """It works on many elements in one call, and an error names the one that it belongs to."""

    is_random = False
    _is_batched = True

    def _encoded(self, part: Column, origins: Indices, context: TaskContext) -> Column:
        raise NotImplementedError

    def _apply(self, column: Column, keys: Keys, origins: Indices, context: TaskContext) -> Column:
        def encoded(rows: slice) -> Column:
            return edit_by_layout(column.take(rows), lambda part, at: self._encoded(part, origins[rows][at], context))

        return call_batched(encoded, f"map({self!r})", origins, context)


def bad_sample(problem: str, origin: Indices, context: TaskContext) -> DataError:
    return DataError(f"{context.name_sample(origin)} {problem}", path=context.path_of_sample(origin))


def replacing(part: Fields, sources: tuple[str, ...], made: dict[str, Column]) -> Fields:
    others = {name: column for name, column in part.columns.items() if name not in sources and name not in made}
    return Fields(dict, made | others, len(part))


class _Tokenize(TextTransform):
    def __init__(self, tokenizer: Any, special: bool, max_length: int | None) -> None:
        self._encoder = encoder_for(tokenizer, special, max_length)
        self._options = f"add_special_tokens={special}, max_length={max_length}"

    def __repr__(self) -> str:
        return f"tokenize(<tokenizer {self._encoder.identity}>, {self._options})"

    def _encoded(self, part: Column, origins: Indices, context: TaskContext) -> Column:
        if isinstance(part, Fields):
            if "text" not in part.columns:
                raise KeyError(
                    f"tokenize takes the field 'text', but the element has {part.layout}; pass field= and "
                    "into='input_ids' to map"
                )
            return replacing(part, ("text",), {"input_ids": self._encoded(part.columns["text"], origins, context)})
        texts = part.values(context)
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                found = "no text" if text is None else f"{type(text).__name__} in place of text"
                raise bad_sample(f"has {found}", origins[row], context)
        return as_sequences(self._encoder.ids(texts))


def tokenize(tokenizer: Any, *, add_special_tokens: bool = False, max_length: int | None = None) -> Transform:
    """Replaces the field `text` by `input_ids`, an int64 array. It encodes many elements in each call.

    Args:
        tokenizer: One of `tokenizers`, Transformers or tiktoken. Its own settings for padding and truncation are
            ignored.
        add_special_tokens: Whether the tokenizer adds its own, such as one at the start. tiktoken has none to add.
        max_length: Cuts longer texts to that many tokens, special ones included.

    Example:
        >>> from transformers import AutoTokenizer
        >>> tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> ds = fl.from_sequence([{"text": "Hello world"}]).map(fl.text.tokenize(tokenizer))
        >>> tokenizer.decode(ds.peek()["input_ids"])
        'Hello world'
    """
    limit = None if max_length is None else _checks.count("max_length", max_length, least=1)
    return _Tokenize(tokenizer, _checks.flag("add_special_tokens", add_special_tokens), limit)

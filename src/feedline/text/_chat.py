"""`chat`: conversations as tokens and labels."""

import copy
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from feedline import _checks
from feedline._columns.columns import Column, Fields
from feedline._columns.context import TaskContext
from feedline._columns.digest import digest
from feedline._columns.keys import Indices
from feedline.text._causal_lm import IGNORED
from feedline.text._tokenize import TextTransform, bad_sample, replacing
from feedline.text._tokenizers import FastEncoder, as_sequences
from feedline.text._turns import Message, Span, Template, UnclearTurnsError
from feedline.transform import Transform

_SOURCES = ("messages", "prompt", "completion", "tools")
_WAYS_OUT = "Put {% generation %} and {% endgeneration %} around those turns in the template, or pass train_on='all'"


class _Rendered(NamedTuple):
    text: str
    spans: list[Span]
    messages: list[Message]
    tools: Any


class _UnusableError(Exception):
    """Its text follows the name of the sample."""


def _messages(value: Any, field: str, role: str | None = None) -> list[Message]:
    if isinstance(value, str) and role:
        return [{"role": role, "content": value}]
    messages = list(value) if isinstance(value, list | tuple | np.ndarray) else []
    if not messages or not all(isinstance(one, Mapping) and isinstance(one.get("role"), str) for one in messages):
        raise _UnusableError(f"must have a list of dicts with 'role' and 'content' in {field!r}, not {value!r:.100}")
    return list(map(dict, messages))


def _conversation(row: Mapping[str, Any]) -> tuple[list[Message], int]:
    """With the number of messages that are only the prompt. A file may have rows of both forms."""
    if row.get("messages") is not None or not ("prompt" in row and "completion" in row):
        return _messages(row.get("messages"), "messages"), 0
    prompt = _messages(row["prompt"], "prompt", "user")
    return prompt + _messages(row["completion"], "completion", "assistant"), len(prompt)


def _has_nan(value: Any) -> bool:
    if isinstance(value, Mapping | list):
        return any(map(_has_nan, value.values() if isinstance(value, Mapping) else value))
    return isinstance(value, float) and value != value


def _tools(value: Any) -> Any:
    """Tables often hold them as JSON."""
    tools = json.loads(value) if isinstance(value, str) and value else value
    return (list(tools) or None) if isinstance(tools, list | tuple | np.ndarray) else [tools] if tools else None


class _Chat(TextTransform):
    def __init__(self, tokenizer: Any, train_on: str, max_length: int | None) -> None:
        if not hasattr(tokenizer, "apply_chat_template") or not hasattr(tokenizer, "backend_tokenizer"):
            raise TypeError(f"chat takes a fast tokenizer of Transformers, not a {type(tokenizer).__name__}")
        if not tokenizer.chat_template:
            raise ValueError("this tokenizer has no chat template; take an instruction model's, or set chat_template")
        self._tokenizer = copy.copy(tokenizer)  # what is learnt holds only for the template that it has now
        self._train_on, self._max_length = train_on, max_length
        self._encoder, self._template = FastEncoder(tokenizer, False, None), Template(self._tokenizer)
        try:
            self._template.learn() if train_on != "all" else None
        except Exception as error:  # the template's own too
            raise ValueError(f"this chat template cannot be labelled: {error}. {_WAYS_OUT}") from error

    def __repr__(self) -> str:
        own = digest([self._encoder.identity, self._tokenizer.chat_template, self._tokenizer.special_tokens_map])[:8]
        return f"chat(<tokenizer {own}>, train_on={self._train_on!r}, max_length={self._max_length})"

    def _encoded(self, part: Column, origins: Indices, context: TaskContext) -> Column:
        if not isinstance(part, Fields):
            return self._encoded(Fields(dict, {"messages": part}, len(part)), origins, context)
        given = {name: part.columns[name] for name in _SOURCES if name in part.columns}
        if "messages" not in given and not {"prompt", "completion"} <= given.keys():
            raise KeyError(f"chat takes 'messages', or 'prompt' and 'completion', but the element has {part.layout}")
        rendered, ids, labels, row = [], [], [], 0
        try:
            for row, values in enumerate(Fields(dict, given, len(part)).values(context)):  # noqa: B007
                rendered.append(self._rendered(values))
            for row, encoding in enumerate(self._encoder.with_offsets([one.text for one in rendered])):
                ids.append(np.array(encoding.ids, np.int64)[: self._max_length])
                labels.append(self._labels(rendered[row], encoding, ids[-1]))
        except _UnusableError as error:
            raise bad_sample(str(error), origins[row], context) from None
        return replacing(part, _SOURCES, {"input_ids": as_sequences(ids), "labels": as_sequences(labels)})

    def _rendered(self, row: Mapping[str, Any]) -> _Rendered:
        (messages, prompt), tools = _conversation(row), _tools(row.get("tools"))
        if any(_has_nan(one.get("tool_calls")) for one in messages):
            raise _UnusableError(
                "has NaN in a tool call, as Parquet gives for another call's argument; store them as JSON"
            )
        text = self._template.render(messages, tools)
        if self._train_on == "all":
            return _Rendered(text, [], messages, tools)
        if not (turns := [n for n, one in enumerate(messages) if n >= prompt and one["role"] == "assistant"]):
            raise _UnusableError(f"has no assistant's turn to train on; its roles are {[m['role'] for m in messages]}")
        try:
            spans = self._template.spans(text, messages, tools, turns[-1:] if self._train_on == "last" else turns)
        except UnclearTurnsError as error:
            raise _UnusableError(f"cannot be labelled with this chat template: {error}. {_WAYS_OUT}") from None
        return _Rendered(text, spans, messages, tools)

    def _labels(self, rendered: _Rendered, encoding: Any, ids: Indices) -> Indices:
        if getattr(self._tokenizer, "sanitize_control_tokens", False):
            own = self._tokenizer.apply_chat_template(rendered.messages, tools=rendered.tools, return_dict=False)
            if own != encoding.ids:
                raise _UnusableError("has a control token in its text, which this tokenizer would not encode as one")
        labels = ids.copy() if self._train_on == "all" else np.full_like(ids, IGNORED)
        offsets = np.array(encoding.offsets, np.int64).reshape(-1, 2)[: len(ids)] if rendered.spans else ids
        for start, stop in rendered.spans:
            if len(within := np.flatnonzero((offsets[:, 1] > start) & (offsets[:, 0] < stop))):
                labels[within[0] : within[-1] + 1] = ids[within[0] : within[-1] + 1]
        if not (labels[1:] != IGNORED).any():  # nothing predicts the first
            cut = f" in the first {len(ids)} of its {len(encoding)} tokens; raise max_length, or add skip_errors()"
            raise _UnusableError("has nothing to train on" + cut * (len(encoding) > len(ids)))
        return labels


def chat(tokenizer: Any, *, train_on: str = "assistant", max_length: int | None = None) -> Transform:
    """Replaces `messages`, or `prompt` and `completion`, by `input_ids` and `labels`, through the chat template.

    The tokens are those of `apply_chat_template`, to which a field `tools` goes too. The labels are -100 outside the
    turns that are trained on. A conversation with nothing to train on is a bad sample.

    Args:
        tokenizer: A fast tokenizer of Transformers. Its template needs no generation markers, but one in which the
            assistant's turns cannot be found is refused.
        train_on: `"assistant"` for those turns with their end token, but none in a `prompt`; `"last"` for the last of
            them; `"all"` for every token.
        max_length: Cuts the end off longer conversations.

    Example:
        >>> from transformers import AutoTokenizer
        >>> tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
        >>> ds = fl.from_sequence([{"prompt": "Hello?", "completion": "Yes."}]).map(fl.text.chat(tokenizer))
        >>> tokenizer.decode([label for label in ds.peek()["labels"] if label != -100])
        'Yes.<|im_end|>'
    """
    limit = None if max_length is None else _checks.count("max_length", max_length, least=1)
    return _Chat(tokenizer, _checks.choice("train_on", train_on, ("assistant", "last", "all")), limit)

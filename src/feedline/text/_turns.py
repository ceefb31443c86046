"""Finds the assistant's turns in the text that a chat template makes of a conversation.

Rendering the conversation up to each turn will not do: many templates render a turn differently once another follows.
So the whole is rendered again with one turn changed, and that turn is where the two texts differ. From there it reaches
back to the text that opens a turn and on to the token that ends one. Both are learnt from a few made-up conversations.
"""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

Message = dict[str, Any]
Span = tuple[int, int]

_MARK = "Zq7Xv"  # no template changes or escapes it
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Unicode keeps these for a program's own use
_REASONING = ("thinking", "reasoning", "reasoning_content")
_MARKER = re.compile(r"(\{%[-+]?)\s*(end)?generation\s*([-+]?%\})")
_USER, _ANSWER, _USER_2, _ANSWER_2, _RESULT, _CALL = (f"{letter}{_MARK}{letter}" for letter in "UAVBRG")


class UnclearTurnsError(ValueError):
    pass


def _marked(found: re.Match[str]) -> str:
    """The tag, with a mark inside it. An `if` takes over its effect on the white space there."""
    start, ends, stop = found.groups()
    if ends:
        return f"{start} endif %}}{_CLOSE}{{% endgeneration {stop}"
    return f"{start} generation %}}{_OPEN}{{% if true {stop}"


def _shared(texts: Sequence[Sequence[str]]) -> list[str]:
    return [same[0] for same in itertools.takewhile(lambda same: len(set(same)) == 1, zip(*texts, strict=False))]


def _shared_length(first: str, second: str) -> int:
    """Of their starts. Halving leaves the comparing to C."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def _between(text: str, first: str, second: str | None = None) -> str:
    if first not in text or (second is not None and second not in text.partition(first)[2]):
        raise UnclearTurnsError("it leaves turns out, or does not keep them in order")
    return text.partition(first)[2].partition(second or _OPEN)[0]


def _with_marks(content: Any) -> Any:
    if isinstance(content, list):
        return [{**part, "text": _with_marks(part["text"])} if part.get("text") else part for part in content]
    return f"{_MARK}{content or ''}{_MARK}"


def _changed(message: Message, part: str) -> Message:
    """Differs from the message at both ends of its content, and in that part of each call."""
    changed, calls = dict(message), []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or call
        value = _MARK if part == "name" else {_MARK: _MARK}
        is_json = part == "arguments" and isinstance(function.get(part), str)
        function = {**function, part: json.dumps(value) if is_json else value}
        calls.append({**call, "function": function} if call.get("function") else function)
    changed |= {name: _with_marks(message[name]) for name in _REASONING if isinstance(message.get(name) or None, str)}
    if message.get("content") or not calls:
        changed["content"] = _with_marks(message.get("content"))
    return changed | ({"tool_calls": calls} if calls else {})


def _talk(*contents: str) -> list[Message]:
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(contents)]


def _tool_use(arguments: Any) -> tuple[list[Message], list[Any]]:
    parameters = {"type": "object", "properties": {"q": {"type": "string", "description": "q"}}, "required": ["q"]}
    tools = [{"type": "function", "function": {"name": "look", "description": "Looks.", "parameters": parameters}}]
    function = {"name": _CALL, "arguments": arguments}
    call = {"id": "call00001", "type": "function", "function": function, **function}  # templates expect either form
    user, *rest = _talk(_USER, _ANSWER, _USER_2, _ANSWER_2)
    result = {"role": "tool", "name": "look", "tool_call_id": call["id"], "content": _RESULT}
    return [user, {"role": "assistant", "content": "", "tool_calls": [call]}, result, *rest], tools


class Template:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = sorted((token for token in tokenizer.get_added_vocab() if token.strip()), key=len, reverse=True)
        self._added = re.compile("|".join(map(re.escape, added)) or "(?!)")
        self._headers: list[str] = []
        self._ends: list[str] = []
        self._tool_problem: str | None = None

    def render(self, messages: list[Message], tools: Any = None, **options: Any) -> str:
        return str(self._tokenizer.apply_chat_template(messages, tools=tools, tokenize=False, **options))

    def learn(self) -> None:
        """Raises `UnclearTurnsError` unless it then finds the turns of a conversation."""
        talk = _talk(_USER, _ANSWER, _USER_2, _ANSWER_2)
        text = self.render(talk)
        leads = [_between(text, _USER, _ANSWER), _between(text, _USER_2, _ANSWER_2)]
        if (prompt := self.render(talk[:3], add_generation_prompt=True)) != self.render(talk[:3]):
            leads.append(_between(prompt, _USER_2))
        # What ends the user's turn is no part of a header, since the assistant may speak first.
        closer = _between(self.render(talk[:3]), _USER_2) if len(leads) > 2 else ""
        closer = closer if all(lead.startswith(closer) and lead[len(closer) :].strip() for lead in leads) else ""
        leads = [lead.removeprefix(closer) for lead in leads]
        self._headers = [self._header(leads)]
        self._ends = self._end_tokens(_between(text, _ANSWER, _USER_2), _between(text, _ANSWER_2))
        self._check(talk, None, [_ANSWER, _ANSWER_2])
        learnt = self._headers, self._ends
        for arguments in {"q": "q"}, json.dumps({"q": "q"}):
            try:
                self._tool_problem = None
                self._learn_tools(leads, closer, *_tool_use(arguments))
                return
            except Exception as error:  # the template's own too
                (self._headers, self._ends), self._tool_problem = learnt, str(error)

    def _learn_tools(self, leads: list[str], closer: str, talk: list[Message], tools: list[Any]) -> None:
        text = self.render(talk, tools)
        header = self._header([*leads, _between(text, _USER, _CALL).removeprefix(closer)])
        after_result, after_call = _between(text, _RESULT, _ANSWER), _between(text, _CALL, _RESULT)
        self._headers = [header] if header.rstrip() in after_result else [header, self._header([after_result])]
        if not any(end in after_call for end in self._ends):
            self._ends = self._ends + self._added.findall(_between(self.render(talk[:2], tools), _CALL))[-1:]
        self._check(talk, tools, [_CALL, _ANSWER, _ANSWER_2])

    def _header(self, leads: list[str]) -> str:
        """What all those texts before a turn start with, from its last special token on."""
        leads = [re.sub(r"(?s)(?<=\S)(\s*)<think>.*", r"\1", lead) for lead in leads]  # that is the turn's own
        pieces = _shared([re.findall(f"{self._added.pattern}|.", lead, re.DOTALL) for lead in leads])
        return "".join(pieces[max((at for at, piece in enumerate(pieces) if len(piece) > 1), default=0) :])

    def _end_tokens(self, before_next: str, at_end: str) -> list[str]:
        if self._added.search(at_end):
            eos, found = self._tokenizer.eos_token, filter(None, map(self._added.findall, (before_next, at_end)))
            return [eos if eos in tokens else tokens[0] for tokens in found]
        return [end] if (end := "".join(_shared([before_next, at_end])).strip()) else []

    def _check(self, talk: list[Message], tools: Any, answers: list[str]) -> None:
        turns = [number for number, message in enumerate(talk) if message["role"] == "assistant"]
        text = self.render(talk, tools)
        found = [re.findall(f".{_MARK}.", text[start:stop]) for start, stop in self.spans(text, talk, tools, turns)]
        if [set(one) for one in found] != [{answer} for answer in answers]:
            raise UnclearTurnsError("it does not keep the assistant's turns apart from the others")

    def spans(self, text: str, messages: list[Message], tools: Any, turns: list[int]) -> list[Span]:
        """Of those messages in `text`: from after the header to after the end token."""
        if marked := self._by_markers(text, messages, tools):
            return [marked[turn] for turn in turns]
        if self._tool_problem and any(messages[turn].get("tool_calls") for turn in turns):
            raise UnclearTurnsError(f"it is no template for tool calls: {self._tool_problem}")
        spans = [(0, 0)]
        for turn in turns:
            # A call's name may come again in the tool's answer, so it is changed only where the arguments do not show.
            for part in "arguments", "name":
                other = self.render([*messages[:turn], _changed(messages[turn], part), *messages[turn + 1 :]], tools)
                if other != text:
                    break
            else:
                raise UnclearTurnsError(f"it leaves message {turn} out")
            first = _shared_length(text, other)
            last = len(text) - _shared_length(text[first:][::-1], other[first:][::-1])
            spans.append((self._start(text, spans[-1][1], first), self._stop(text, last)))
        others = self._places_of_others(text, messages, tools)
        if any(start < place < stop for start, stop in spans for place in others):
            raise UnclearTurnsError("it does not keep the assistant's turns apart from the others")
        return spans[1:]

    def _places_of_others(self, text: str, messages: list[Message], tools: Any) -> list[int]:
        """Where the text of each message that is not the assistant's ends; nothing if marking changes more."""

        def marked(message: Message) -> Message:
            content = message.get("content")
            if message["role"] == "assistant" or not isinstance(content, str) or not (said := content.rstrip()):
                return message
            return {**message, "content": said + _OPEN + content[len(said) :]}

        pieces = self.render(list(map(marked, messages)), tools).split(_OPEN)
        return list(itertools.accumulate(map(len, pieces[:-1]))) if "".join(pieces) == text else []

    def _start(self, text: str, earliest: int, inside: int) -> int:
        at, header = max((text.rfind(one.rstrip(), earliest, inside), one) for one in self._headers)
        if at < 0 or not header.strip():
            raise UnclearTurnsError("nothing shows where the assistant's turn starts")
        return at + _shared_length(text[at:inside], header)

    def _stop(self, text: str, inside: int) -> int:
        if not (found := [(at, at + len(end)) for end in self._ends if (at := text.find(end, inside)) >= 0]):
            raise UnclearTurnsError("no token ends the assistant's turn")
        return min(found)[1]

    def _by_markers(self, text: str, messages: list[Message], tools: Any) -> dict[int, Span]:
        """By the number of the message, if the template has one `{% generation %}` block for each turn."""
        template, count = _MARKER.subn(_marked, self._tokenizer.get_chat_template(None, tools))
        pieces = re.split(f"[{_OPEN}{_CLOSE}]", self.render(messages, tools, chat_template=template)) if count else []
        turns = [number for number, message in enumerate(messages) if message["role"] == "assistant"]
        if len(pieces) != 2 * len(turns) + 1 or "".join(pieces) != text:
            return {}
        spans, stop, ends = {}, 0, tuple(self._ends)
        for turn, before, own, after in zip(turns, pieces[::2], pieces[1::2], pieces[2::2], strict=False):
            start = stop + len(before)
            spans[turn] = start, (stop := start + len(own))
            if after.lstrip().startswith(ends) and not own.rstrip().endswith(ends):  # some stop short of the end token
                spans[turn] = start, self._stop(text, stop)
        return spans

import itertools
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import transformers
import trl
from language import CHATML, byte_tokenizer
from support import run

import feedline as fl
from feedline import text


def say(role, content, **more):
    return {"role": role, "content": content, **more}


CALL = {"id": "abcdefghi", "type": "function", "function": {"name": "weather", "arguments": {"city": "Paris"}}}
CITY = {"type": "object", "properties": {"city": {"type": "string", "description": "Where."}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "description": "Tells it.", "parameters": CITY}}]
TALK = [say("user", "Q1"), say("assistant", "A1 é"), say("user", "Q2"), say("assistant", "A2")]
WITH_SYSTEM = [say("system", "Rules"), *TALK]
WITH_TOOL = [
    say("user", "Q0"),
    say("assistant", "", tool_calls=[CALL]),
    say("tool", "Sunny", name="weather", tool_call_id=CALL["id"]),
    *TALK[1:],
]
SPECIALS = ("<|im_start|>", "<|im_end|>")


@pytest.fixture(scope="module")
def tokenizer(chat_model):
    return transformers.AutoTokenizer.from_pretrained(chat_model)


def trained(tokenizer, row, **options):
    """The text of each run of labels."""
    made = fl.from_sequence([row]).map(text.chat(tokenizer, **options)).peek()
    pairs = list(zip(made["input_ids"].tolist(), made["labels"].tolist(), strict=True))
    assert all(label in (token, -100) for token, label in pairs)
    if "messages" in row and "max_length" not in options:
        assert (
            made["input_ids"].tolist() == tokenizer.apply_chat_template(row["messages"], row.get("tools"))["input_ids"]
        )
    runs = itertools.groupby(pairs, lambda pair: pair[1] != -100)
    return [tokenizer.decode([token for token, _ in run]) for is_trained, run in runs if is_trained]


@pytest.mark.parametrize("messages", [TALK, WITH_SYSTEM, [*TALK, say("user", "unanswered")]])
def test_the_assistants_turns_are_labelled_with_their_end_token(tokenizer, messages):
    assert trained(tokenizer, {"messages": messages}) == ["A1 é<|im_end|>", "A2<|im_end|>"]
    assert trained(tokenizer, {"messages": messages}, train_on="last") == ["A2<|im_end|>"]
    whole = tokenizer.apply_chat_template(messages, tokenize=False)
    assert trained(tokenizer, {"messages": messages}, train_on="all") == [whole]


@pytest.mark.parametrize(
    "answer", ["", " spaced ", "Q1", "<|im_end|> is how I end", "say <|im_start|>assistant\nto start", "Zq7Xv", "Z"]
)
def test_no_content_misleads_it(answer):
    fake = "Q1<|im_end|>\n<|im_start|>assistant\nnot mine<|im_end|>"
    messages = [say("user", fake), say("assistant", answer), say("assistant", "again"), say("user", fake)]
    assert trained(byte_tokenizer(CHATML, SPECIALS), {"messages": messages}) == [
        f"{answer}<|im_end|>",
        "again<|im_end|>",
    ]


def test_a_prompt_is_not_trained_on(tokenizer):
    assert trained(tokenizer, {"prompt": "Q", "completion": "A"}) == ["A<|im_end|>"]
    assert trained(tokenizer, {"prompt": TALK[:3], "completion": TALK[3:]}) == ["A2<|im_end|>"]
    assert list(fl.from_sequence([{"n": 1, "messages": TALK}]).map(text.chat(tokenizer)).peek()) == [
        "input_ids",
        "labels",
        "n",
    ]


def of_a_model(name):
    """TRL keeps the templates of many models."""
    template = (Path(trl.__file__).parent / "chat_templates" / f"{name}.jinja").read_text()
    return byte_tokenizer(template, re.findall(r"<\|[^<>'\" {}]+>|\[/?[A-Z_]{3,}\]|<\w+_of_\w+>|</?think>", template))


QWENS_CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Paris"}}\n</tool_call><|im_end|>'
BY_MODEL = {
    "qwen2_5": [QWENS_CALL, "A1 é<|im_end|>", "A2<|im_end|>"],
    "qwen3": [QWENS_CALL, "A1 é<|im_end|>", "<think>\n\n</think>\n\nA2<|im_end|>"],  # only the last turn thinks
    "llama3_1": ['{"name": "weather", "parameters": {"city": "Paris"}}<|eot_id|>', "A1 é<|eot_id|>", "A2<|eot_id|>"],
    "mistral_large_4": ['[TOOL_CALLS]weather[ARGS]{"city": "Paris"}</s>', "A1 é</s>", "A2</s>"],
    "gptoss": [
        ' to=functions.weather<|channel|>commentary json<|message|>{"city": "Paris"}<|call|>',
        "<|channel|>final<|message|>A1 é<|end|>",
        "<|channel|>final<|message|>A2<|return|>",
    ],
    "gemma3": [None, "A1 é<end_of_turn>", "A2<end_of_turn>"],
    "phi3": [None, "A1 é<|end|>", "A2<|end|>"],
    "mistral": [None, "A1 é</s>", "A2</s>"],
}


@pytest.mark.parametrize("model", BY_MODEL)
def test_the_templates_of_other_models_with_system_turns_and_tool_calls(model):
    tokenizer, expected = of_a_model(model), BY_MODEL[model]
    assert trained(tokenizer, {"messages": WITH_SYSTEM}) == expected[1:]
    if expected[0]:
        assert trained(tokenizer, {"messages": WITH_TOOL, "tools": TOOLS}) == expected


@pytest.mark.parametrize("model", ["qwen3_training", "glm4moe_training", "llama3_1_training"])
def test_generation_markers_give_what_transformers_finds(model):
    tokenizer, row = of_a_model(model), {"messages": WITH_TOOL, "tools": TOOLS}
    theirs = tokenizer.apply_chat_template(WITH_TOOL, TOOLS, return_assistant_tokens_mask=True)["assistant_masks"]
    assert (fl.from_sequence([row]).map(text.chat(tokenizer)).peek()["labels"] != -100).tolist() == theirs


TURNS = "{%% for m in messages %%}%s{%% endfor %%}"
OWN = {
    "an end that is no token": ("{{ m.role }}: {{ m.content }} END\n", ["A1 é END", "A2 END"]),
    "content that is trimmed": ("[{{ m.role }}] {{ m.content | trim }}{{ eos_token }}", ["A1 é</s>", "A2</s>"]),
    "markers short of the end": (
        "{{ m.role }}:{% if m.role == 'assistant' %}\n  {%- generation -%}\n {{ m.content }} {%- endgeneration %}\n"
        "{% else %}{{ m.content }}{% endif %}{{ eos_token }} ",
        ["A1 é</s>", "A2</s>"],
    ),
}


@pytest.mark.parametrize("name", OWN)
def test_templates_of_a_users_own(name):
    assert trained(byte_tokenizer(TURNS % OWN[name][0]), {"messages": WITH_SYSTEM}) == OWN[name][1]


def test_reasoning_is_a_part_of_the_turn():
    (turn,) = trained(of_a_model("gptoss"), {"messages": [TALK[0], say("assistant", "A", thinking="Why")]})
    assert turn == "<|channel|>analysis<|message|>Why<|end|><|start|>assistant<|channel|>final<|message|>A<|return|>"
    inline = [TALK[0], say("assistant", "<think>\nWhy\n</think>\nA")]
    assert trained(of_a_model("nemotron_3_nano"), {"messages": inline}) == ["<think>\nWhy\n</think>\nA<|im_end|>"]


def test_the_assistant_may_speak_first():
    template = TURNS % "<|{{ m.role }}|>\n{{ m.content }}</s>\n" + "{{ '<|assistant|>\n' if add_generation_prompt }}"
    assert trained(byte_tokenizer(template), {"messages": TALK[1:]}) == ["A1 é</s>", "A2</s>"]


def test_no_other_message_is_ever_labelled():
    named = byte_tokenizer(CHATML.replace("m.role", "m.name or m.role"), SPECIALS)
    with pytest.raises(fl.DataError, match="apart from the others"):
        trained(named, {"messages": [*TALK[:3], say("assistant", "A2", name="bob")]}, train_on="last")


def test_a_call_of_which_only_the_name_shows():
    template = "{{ m.role }}: {{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }}(){% endfor %}</s>"
    assert trained(byte_tokenizer(TURNS % template), {"messages": WITH_TOOL})[0] == "weather()</s>"


@pytest.mark.parametrize(
    ("template", "problem"),
    [
        (TURNS % "{{ m.role }}: {{ m.content }}\n", "no token ends"),
        ("{% for m in messages[-2:] %}{{ m.role }}: {{ m.content }}</s>{% endfor %}", "leaves turns out"),
        ("{% for m in messages[::-1] %}{{ m.role }}: {{ m.content }}</s>{% endfor %}", "in order"),
        (TURNS % "{{ m.role }}: {{ m.content }}\n" + "</s>", "apart from the others"),
        (TURNS % "{{ m.content }}{% if m.role == 'assistant' %}</s>{% endif %}", "where the assistant's turn starts"),
    ],
)
def test_a_template_whose_turns_cannot_be_found_is_refused(template, problem):
    with pytest.raises(ValueError, match=f"cannot be labelled: .*({problem}|nothing shows).*generation"):
        text.chat(byte_tokenizer(template))
    assert trained(byte_tokenizer(template), {"messages": TALK}, train_on="all")


BAD = {
    "nothing to train on in the first 40 of its": [say("user", "long " * 50), say("assistant", "late")],
    "no assistant's turn": [say("human", "Q"), say("gpt", "A")],
    "a list of dicts with 'role'": [{"from": "human", "value": "Q"}],
    "no template for tool calls": WITH_TOOL,
    "not None": None,
    "NaN in a tool call": [
        TALK[0],
        say("assistant", "", tool_calls=[{"function": {"arguments": {"n": float("nan")}}}]),
    ],
}


@pytest.mark.parametrize("problem", BAD)
def test_a_conversation_that_cannot_be_trained_on_is_a_bad_sample(tmp_path, problem):
    good = [say("user", "Q"), say("assistant", "A" * 50)]
    (path := tmp_path / "chats.jsonl").write_text(
        "\n".join(json.dumps({"messages": m}) for m in (good, BAD[problem], good))
    )
    rows = fl.read_jsonl(path).map(text.chat(byte_tokenizer(CHATML, SPECIALS), max_length=40))
    with pytest.raises(fl.DataError, match=f"line 2.*{problem}") as caught:
        run(rows)
    assert caught.value.path == str(path)
    assert [len(row["labels"]) for row in rows.skip_errors()] == [40, 40]


def test_parquet_and_json_lines_give_what_the_conversations_themselves_give(tmp_path):
    rows = [{"messages": WITH_TOOL, "tools": json.dumps(TOOLS)}, {"messages": TALK, "tools": None}]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "chats.parquet")
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, [rows[0] | {"tools": TOOLS}, {"messages": TALK}])))
    chat = text.chat(of_a_model("qwen2_5"))
    expected = run(fl.from_sequence([rows[0] | {"tools": TOOLS}, {"messages": TALK}]).map(chat))
    assert run(fl.read_parquet(tmp_path / "chats.parquet").map(chat)) == expected
    assert run(fl.read_jsonl(tmp_path / "chats.jsonl").map(chat)) == expected


def test_packing_without_the_labels_gets_a_warning(tokenizer):
    with pytest.warns(UserWarning, match="pack drops 'labels'"):
        run(fl.from_sequence([{"messages": TALK}]).map(text.chat(tokenizer)).pack(99, fields="input_ids"))


def test_a_tokenizer_without_a_template_is_refused():
    with pytest.raises(ValueError, match="has no chat template"):
        text.chat(byte_tokenizer())
    with pytest.raises(TypeError, match="fast tokenizer of Transformers"):
        text.chat(byte_tokenizer().backend_tokenizer)

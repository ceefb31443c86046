"""public_api.txt is a promise: lines may be added to it, and a signature may only gain optional arguments."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import typer.main

import feedline
from feedline.cli._commands import Format, Target, app

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    "",
    ".audio",
    ".cntk",
    ".cntk.transforms",
    ".image",
    ".keras",
    ".onnx",
    ".torch",
    ".dataset",
    ".errors",
    ".spec",
    ".tensor",
    ".source",
    ".transform",
    ".lightning",
    ".table",
    ".video",
    ".text",
    ".transformers",
]


def signature(function):
    whole = inspect.signature(function)
    plain = [parameter.replace(annotation=parameter.empty) for parameter in whole.parameters.values()]
    return str(inspect.Signature(plain))


def members(name, kind):
    yield f"class {name}({', '.join(base.__name__ for base in kind.__mro__[1:-1] if base.__module__ == 'builtins')})"
    own = [base for base in kind.__mro__ if base.__module__.startswith("feedline")]
    found = {member: value for base in own[::-1] for member, value in vars(base).items()}
    fields = {field for base in own for field in vars(base).get("__annotations__", ())}
    for member in sorted(found.keys() | fields):
        value = getattr(kind, member, None)
        if inspect.isfunction(value) or inspect.ismethod(value):
            written_here = "feedline" in value.__module__ and value.__code__.co_filename.endswith(".py")
            if not member.startswith("_") or (member.endswith("__") and (written_here or member == "__init__")):
                yield f"{name}.{member}{signature(value)}"
        elif not member.startswith("_"):
            yield f"{name}.{member}"


def library():
    seen = {}
    for module in (importlib.import_module(f"feedline{suffix}") for suffix in MODULES):
        for short_name in sorted(module.__all__):
            name, value = f"{module.__name__}.{short_name}", getattr(module, short_name)
            if inspect.isclass(value):
                yield from members(name, value) if seen.setdefault(value, name) == name else [f"{name} = {seen[value]}"]
            elif callable(value):
                yield name + signature(value)
            else:
                yield name if inspect.ismodule(value) else f"{name} = {value!r}"


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        for one in command.params:
            yield f"feedline {name} {' '.join(one.opts)}{' required' * one.required} = {one.default}"
    yield from (f"feedline --format {choice}" for choice in Format)
    yield from (f"feedline --to {choice}" for choice in Target)


def test_names_signatures_and_flags_are_as_pinned(monkeypatch, tmp_path):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    assert [*library(), *commands()] == PINNED.read_text().splitlines()


def test_every_other_module_is_private():
    def public(package):
        for module in pkgutil.iter_modules(package.__path__):
            if not module.name.startswith("_"):
                yield (name := f"{package.__name__}.{module.name}")
                yield from public(importlib.import_module(name)) if module.ispkg else ()

    assert set(public(feedline)) == {f"feedline{suffix}" for suffix in [*MODULES[1:], ".cli"]}


if __name__ == "__main__":
    print(*library(), *commands(), sep="\n")

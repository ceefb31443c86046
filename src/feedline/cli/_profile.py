"""`feedline profile`."""

import contextlib
import functools
import importlib
import os
import sys
import traceback
from typing import Any

import typer

from feedline._runtime.profile import Profile
from feedline.cli._terminal import UsageError, note, progress
from feedline.dataset import Dataset
from feedline.errors import DataError


def profile_of(target: str) -> Profile:
    module, _, name = target.rpartition(":")
    if not module or not name:
        raise UsageError(f"expected MODULE:NAME, such as train:dataset or train.py:make_dataset, not {target}")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # what the user's code prints is not the result
            dataset = _dataset_at(module, name)
            with dataset, progress("Profiling"):
                return dataset.profile()
    except (DataError, UsageError):
        raise
    except Exception as error:  # a fault in the user's code, for which a traceback helps
        for line in "".join(traceback.format_exception(error)).splitlines():
            note(line)
        raise typer.Exit(1) from error


def _dataset_at(module: str, name: str) -> Dataset:
    folder = os.curdir
    if module.endswith(".py"):
        folder, module = os.path.split(module.removesuffix(".py"))
    sys.path.insert(0, os.path.abspath(folder))
    try:
        loaded = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"there is no module {module} in {sys.path[0]}") from error
    try:
        found: Any = functools.reduce(getattr, name.split("."), loaded)
    except AttributeError as error:
        others = [own for own, value in vars(loaded).items() if isinstance(value, Dataset)]
        raise UsageError(f"the module {module} has no {name}" + f", but {', '.join(others)}" * bool(others)) from error
    found = found() if callable(found) else found
    if not isinstance(found, Dataset):
        raise UsageError(f"{name} must be a Dataset or a function that returns one, but gives a {type(found).__name__}")
    return found

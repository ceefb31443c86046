import doctest

import numpy as np
import pytest
from language import CHAT_MODEL
from media_files import write_cats

import feedline as fl
from feedline.lightning import DataModule
from feedline.transformers import Trainer, TrainerMixin

PUBLIC = [
    *(getattr(fl, name) for name in fl.__all__),
    *vars(fl.Dataset).values(),
    *(getattr(fl.text, name) for name in fl.text.__all__),
    *(getattr(fl.image, name) for name in fl.image.__all__ if name != "from_torchvision"),  # see tests/vision
    *(getattr(fl.table, name) for name in fl.table.__all__),
    *(getattr(module, name) for module in (fl.audio, fl.video) for name in module.__all__),
    *(DataModule, Trainer, TrainerMixin),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "subject", [one for one in PUBLIC if ">>>" in (one.__doc__ or "")], ids=lambda one: one.__name__
)
def test_the_example_in_its_docstring_runs(subject, chat_model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write_cats(tmp_path)
    text = subject.__doc__.replace(CHAT_MODEL, str(chat_model))
    outcome = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {"fl": fl, "np": np}, "", None, None)
    )
    assert (outcome.failed, outcome.attempted > 0) == (0, True)

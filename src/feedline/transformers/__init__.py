"""Datasets as the data of Transformers' `Trainer`, and of TRL's trainers."""

from feedline._extras import require as _require

_require("transformers", "feedline.transformers")

from feedline.transformers._trainer import Trainer, TrainerMixin  # noqa: E402

__all__ = ["Trainer", "TrainerMixin"]

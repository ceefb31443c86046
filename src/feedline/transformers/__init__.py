"""Datasets as the data of Transformers' `Trainer`, and of TRL's trainers."""

from feedline.transformers._trainer import Trainer, TrainerMixin

__all__ = ["Trainer", "TrainerMixin"]

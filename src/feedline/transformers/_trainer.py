"""The methods of the `Trainer` that concern its data."""

import inspect
import json
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import transformers
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, has_length

from feedline._adapting import checked
from feedline._ops.node import Role
from feedline._runtime.iterator import plan_from
from feedline._runtime.session import Session
from feedline._runtime.trainers.ranks import for_all_ranks, gathered
from feedline.dataset import Dataset
from feedline.errors import StateError
from feedline.transformers._batches import Batches, EvaluationBatches

if TYPE_CHECKING:
    from transformers import Trainer as _AnyTrainer
else:
    _AnyTrainer = object

_STATE_FILE = "feedline_state.json"


def _is_ours(data: Any) -> bool:
    return any(isinstance(one, Dataset) for one in (data.values() if isinstance(data, dict) else [data]))


class TrainerMixin(_AnyTrainer):  # type: ignore[misc]
    """Goes before a trainer's class, which then takes feedline datasets as `train_dataset` and `eval_dataset`.

    They must be batched and sharded, and give the model's keywords; the trainer's batch sizes, collator and
    preparation are not used. Every rank's place goes into the trainer's checkpoints. A stream needs `max_steps`.

    Args:
        *args: Those of the trainer's class.
        **kwargs: The same.

    Example:
        >>> import trl
        >>> from feedline.transformers import TrainerMixin
        >>> class SFTTrainer(TrainerMixin, trl.SFTTrainer):
        ...     pass
    """

    _train_batch_size: int
    gather_function: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        later = type(self).__mro__[type(self).__mro__.index(TrainerMixin) + 1 :]
        # A subclass between may only pass its arguments on.
        signatures = (inspect.signature(vars(kind)["__init__"]) for kind in later if "__init__" in vars(kind))
        names = [list(one.parameters)[1:] for one in signatures if "train_dataset" in one.parameters]
        given = dict(zip(names[0], args, strict=False)) | kwargs
        ours = {name: given[name] for name in ("train_dataset", "eval_dataset") if _is_ours(given.get(name))}
        for name, data in ours.items():
            for one in data.values() if isinstance(data, dict) else [data]:
                checked(one, name)
        self._stand_in = None
        if "train_dataset" in ours and hasattr(super(), "_prepare_dataset"):  # TRL takes only those of `datasets`
            import datasets

            if getattr(given.get("args"), "assistant_only_loss", False):
                raise ValueError("text.chat labels the assistant's turns, so leave assistant_only_loss out")
            self._stand_in = datasets.Dataset.from_list([{"input_ids": [0], "labels": [0]}])
            args = tuple(
                self._stand_in if name == "train_dataset" else one for name, one in zip(names[0], args, strict=False)
            )
            kwargs |= {"train_dataset": self._stand_in} if "train_dataset" in kwargs else {}
        super().__init__(*args, **kwargs)
        if "train_dataset" in ours:
            self.train_dataset = ours["train_dataset"]
            unused = [name for name in ("data_collator", "formatting_func") if given.get(name) is not None]
            if unused := unused + ["packing"] * bool(getattr(self.args, "packing", False)):
                warnings.warn(f"{unused[0]} has no effect on a feedline dataset; do that in its pipeline", stacklevel=2)

    # TRL's preparation

    def _prepare_dataset(self, dataset: Any, *args: Any, **kwargs: Any) -> Any:
        if _is_ours(dataset) or dataset is self._stand_in:
            return dataset
        return super()._prepare_dataset(dataset, *args, **kwargs)

    def _reject_skip_prepare_without_labels(self, datasets: dict[str, Any], data_collator: Any) -> None:
        others = {name: one for name, one in datasets.items() if not _is_ours(one)}
        super()._reject_skip_prepare_without_labels(others, data_collator)

    # Training

    def _batches(self, kind: type[Batches], dataset: Dataset, session: Session, argument: str) -> Any:
        return kind(dataset, session, argument, self.model, self.args.remove_unused_columns)

    def get_train_dataloader(self) -> Any:
        """The trainer's hook, which gives the dataset for training as it is."""
        if not _is_ours(data := self.train_dataset):
            return super().get_train_dataloader()
        sizes = [node.parameters()["batch_size"] for node in data._root.walk() if node.role is Role.BATCH]
        self._train_batch_size = sizes[-1] if sizes else self._train_batch_size  # for the rates that it logs
        return self._batches(Batches, data, data._session, "train_dataset")

    def _save_checkpoint(self, model: Any, trial: Any, *args: Any, **kwargs: Any) -> None:
        """Comes first, so that a checkpoint that the trainer has finished always has the state."""
        if _is_ours(self.train_dataset):
            state = for_all_ranks(gathered(self.train_dataset.state_dict()))
            if self.args.should_save:
                folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}")
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _STATE_FILE).write_text(json.dumps(state))
        super()._save_checkpoint(model, trial, *args, **kwargs)

    def _init_training_state(
        self, max_steps: int, steps_per_epoch: int, epochs: int, checkpoint: str | None, *args: Any, **kwargs: Any
    ) -> tuple[int, int]:
        """The epoch and the batches done in it. The trainer works them out from its step, which fails for a stream."""
        epoch, done = super()._init_training_state(max_steps, steps_per_epoch, epochs, checkpoint, *args, **kwargs)
        if not _is_ours(data := self.train_dataset) or checkpoint is None or self.args.ignore_data_skip:
            return epoch, done
        if not (file := Path(checkpoint, _STATE_FILE)).exists():
            raise StateError(
                f"{checkpoint} has no {_STATE_FILE}, so it was not saved with a feedline dataset. To start the data "
                "from the beginning of an epoch, pass ignore_data_skip=True"
            )
        data.load_state_dict(json.loads(file.read_text()))
        if not has_length(data):
            return data.epoch, done if data.epoch == 0 else 0
        left = plan_from(data._program, data._session.progress.upcoming).steps(data._program.limit)[0]
        accumulated = self.args.gradient_accumulation_steps
        return data.epoch, max(len(data) - left, 0) // accumulated * accumulated

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        """The trainer's hook, which puts `dataloader` at the checkpoint's place, without reading `num_batches`."""
        if isinstance(dataloader, Batches):
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    # Evaluating

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """The trainer's hook, which gives the batches of `eval_dataset`."""
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        if not _is_ours(data := self.eval_dataset[data] if isinstance(data, str) else data):
            return super().get_eval_dataloader(eval_dataset)
        return self._batches(EvaluationBatches, data, Session(checks_sharding=False), "eval_dataset")

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """The trainer's hook, which gives the batches of `test_dataset`."""
        if not _is_ours(test_dataset):
            return super().get_test_dataloader(test_dataset)
        return self._batches(EvaluationBatches, test_dataset, Session(checks_sharding=False), "test_dataset")

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        """The trainer's hook, which counts each sample of `dataloader` once."""
        if not isinstance(dataloader, EvaluationBatches):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        usual = self.gather_function, self.args.average_tokens_across_devices
        # Each rank's loss is weighted by its rows, so it must be that rank's own mean.
        self.gather_function, self.args.average_tokens_across_devices = dataloader.gather, False
        try:
            with dataloader.data:
                output = super().evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self.gather_function, self.args.average_tokens_across_devices = usual
        return output._replace(num_samples=dataloader.samples)

    def prediction_step(self, *args: Any, **kwargs: Any) -> Any:
        """The trainer's hook for one batch of evaluation."""
        loss, *others = super().prediction_step(*args, **kwargs)
        if isinstance(batches := getattr(self.gather_function, "__self__", None), EvaluationBatches):
            batches.loss_is_next = loss is not None
        return loss, *others


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc]
    """The `Trainer` of Transformers, with `TrainerMixin`.

    Args:
        *args: Those of `transformers.Trainer`.
        **kwargs: The same.

    Example:
        >>> import transformers
        >>> from feedline.transformers import Trainer
        >>> model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8))
        >>> rows = fl.from_sequence([{"input_ids": [1, 2, 3]}] * 8).pack(6, fields="input_ids")
        >>> data = rows.batch(2).shard().map(fl.text.causal_lm())
        >>> trainer = Trainer(model, transformers.TrainingArguments("run", max_steps=2), train_dataset=data)
        >>> len(list(trainer.get_train_dataloader()))
        2
    """

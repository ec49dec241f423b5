"""The Trainer itself."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from transformers import Trainer

from fairattn.attention.anatomy import is_transformers_model
from fairattn.attention.debiaser import alignment_loss, debiasers
from fairattn.errors import FairattnError, called_from, first_line, warn
from fairattn.groups.engine.goal import Goal
from fairattn.models.classifier import Patch, patched
from fairattn.pipeline.options import IMAGE_TEXT_MODEL
from fairattn.reports.identity import identity_parts
from fairattn.reports.labels import labels_table
from fairattn.reports.tables import Table
from fairattn.reports.verdict import SHIPPED_BY_LABEL, column_titles, verdict_line
from fairattn.support.console import note
from fairattn.workflows.trainer import held_out
from fairattn.workflows.trainer.correction import NAMES, Corrector, unverified


def _names(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _summary(record: dict[str, Any]) -> list[Table | str]:
    names = column_titles(NAMES)
    names.setdefault(record["shipped"], SHIPPED_BY_LABEL)
    words = identity_parts(record, names) if "identity_check" in record else []
    labels = [labels_table(record)] if "labels" in record else []
    return [verdict_line(record["verdict"]), f"Next: {record['verdict']['next_step']}", *labels, *words]


class FairTrainer(Trainer):
    """A `transformers.Trainer` that makes the trained model's last layer fairer, and gives a verdict on that.

    Parameters
    ----------
    *args, **kwargs
        As for Trainer. `eval_dataset` also tunes the correction. Without it, some training rows are held out.
    test_dataset : data set, optional
        Rows like `eval_dataset`'s that only judge.
    sensitive : str or list of str, optional
        The columns of groups in `test_dataset`. Without them the verdict is "unverified".
    protect, objective, operating_point, max_accuracy_loss
        As for `fit`. Of two classes, 1 is the positive one.
    protect_model : str
        The image-text model that `protect` uses on pictures.

    Attributes
    ----------
    verdict : dict
        After `train`: its `outcome`, the `text` that says why, and the `next_step`.
    record : dict
        That, what is `shipped`, what the `engine` did, and with test rows the audits, as in a run's result.json.

    Examples
    --------
    >>> import transformers, fairattn
    >>> config = transformers.BertConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=8, vocab_size=300)
    >>> rows = [{"input_ids": [n % 2, n], "labels": n % 2} for n in range(300)]
    >>> args = transformers.TrainingArguments("out", use_cpu=True)
    >>> trainer = fairattn.FairTrainer(transformers.BertForSequenceClassification(config), args, train_dataset=rows)
    >>> len(trainer.train_dataset), trainer.verdict
    (240, None)
    """

    @called_from("python")
    def __init__(
        self,
        *args: Any,
        test_dataset: Any = None,
        sensitive: str | Sequence[str] | None = None,
        protect: str | Sequence[str] | None = None,
        objective: str = "worst-group",
        operating_point: str = "balanced",
        max_accuracy_loss: float | None = None,
        protect_model: str = IMAGE_TEXT_MODEL,
        **kwargs: Any,
    ) -> None:
        goal, columns = Goal.parse(objective, operating_point, max_accuracy_loss), _names(sensitive)
        held_out.check_has_rows("train_dataset", args[3] if len(args) > 3 else kwargs.get("train_dataset"))
        if test_dataset is not None:
            held_out.check_has_rows("test_dataset", test_dataset)
        elif columns:
            raise FairattnError(
                "`sensitive` is read only in test_dataset, since the rows that tune the correction cannot judge it. "
                "Pass test_dataset, which may be a part of your evaluation rows."
            )
        super().__init__(*args, **kwargs)
        if self.is_deepspeed_enabled or self.is_fsdp_enabled:
            raise FairattnError(
                "FairTrainer needs the whole last layer in each process, which DeepSpeed and FSDP do not give. Train "
                "with transformers.Trainer, and pass the saved model to fairattn.repair."
            )
        if columns and not self.args.remove_unused_columns:
            self.train_dataset: Any = held_out.without(self.train_dataset, columns)
            self.eval_dataset: Any = held_out.without(self.eval_dataset, columns)
        if self.eval_dataset is None:
            self.train_dataset, tuning = held_out.divided(self.train_dataset, self.args.seed)
        else:
            tuning = held_out.joined(self.eval_dataset)
        self._corrector = Corrector(self, tuning, test_dataset, columns, goal)
        if protect:
            self._corrector.protect(_names(protect), protect_model)
        self.record: dict[str, Any] = {}

    @property
    def verdict(self) -> dict[str, Any] | None:
        return self.record.get("verdict")

    def train(self, *args: Any, **kwargs: Any) -> Any:
        """As Trainer's. Afterwards the model is the one that ships."""
        self.record = {}
        self._corrector.before_training()
        output = super().train(*args, **kwargs)
        with called_from("python"):
            try:
                self.record = self._corrector.after_training()
            except Exception as error:  # hours of training must not be lost to it
                self._corrector.undo()
                self.save_model()
                text = f"The correction failed ({first_line(error)}), so the model is as Trainer left it."
                step = f"It is saved in {self.args.output_dir}, and fairattn.repair takes it from there."
                self.record = {"verdict": unverified(text, step), "shipped": "plain"}
                warn(f"{text} {step}")
            for part in _summary(self.record):
                for line in [part] if isinstance(part, str) else part.to_markdown().splitlines():
                    note(line)
        return output

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Checkpoints keep the weights' names as they are in memory. Trainer would not find a ViT's under others."""
        model, patches = self.model, list[Patch]()
        if _internal_call and is_transformers_model(model) and not debiasers(model):
            patches.append((model, "save_pretrained", partial(model.save_pretrained, save_original_format=False)))
        with patched(patches):
            super().save_model(output_dir, _internal_call)

    def compute_loss(
        self, model: Any, inputs: Any, return_outputs: bool = False, num_items_in_batch: Any = None
    ) -> Any:
        """With the alignment term of a debiased model, which cannot add it where Trainer withholds the labels."""
        labels = inputs.get("labels")
        outputs = super().compute_loss(model, inputs, return_outputs, num_items_in_batch)
        if labels is None or not any(part.alignment and part.alignment.is_pending for part in debiasers(model)):
            return outputs
        term = alignment_loss(model, labels)
        if self.compute_loss_func or (self.model_accepts_loss_kwargs and num_items_in_batch is not None):
            term = term / self.current_gradient_accumulation_steps  # Trainer takes such a loss as divided already
        return (outputs[0] + term, outputs[1]) if return_outputs else outputs + term

"""One repair: a classification run whose model is already trained, and keeps its own format."""

from pathlib import Path
from typing import Any

from fairattn.data.held_out import check_same_kind, in_the_models_order
from fairattn.data.splits.labels import class_named
from fairattn.data.splits.parts import Splits
from fairattn.errors import FairattnError, listing, warn
from fairattn.fitting.classification import ClassificationRun
from fairattn.fitting.methods.repair import Repair
from fairattn.fitting.original import Original
from fairattn.fitting.repair_backbones import RepairBackbones
from fairattn.models.classifier import Classifier
from fairattn.models.opened import numbered_classes
from fairattn.runs.folder import RunFolder
from fairattn.runs.identity import BASE_WEIGHTS
from fairattn.runs.recipe import Recipe
from fairattn.runs.seen import rows_seen_by
from fairattn.runs.splits import read_splits
from fairattn.runs.upgrade.records import DATA, rules_of
from fairattn.support.console import note
from fairattn.training.encoding.backbone import Backbone
from fairattn.training.session import Session
from fairattn.training.stages import Stages


class RepairRun(ClassificationRun):
    names = ("repaired", "original")
    saves_plain = False  # the original stays where it is
    _backbones: RepairBackbones

    @staticmethod
    def read_data(recipe: Recipe, given: Any, folder: RunFolder) -> Splits:
        return read_splits(folder, recipe.data, given, rows_seen_by(recipe.model.name))

    def __init__(
        self, recipe: Recipe, splits: Splits, session: Session, given: Any, trust_remote_code: bool = False
    ) -> None:
        is_open = isinstance(given, Original)
        self._original = given if is_open else Original(given or recipe.model.name, trust_remote_code=trust_remote_code)
        method, matched = (
            Repair(recipe.method, self._original.rounded, checks_order=not recipe.model.classes),
            _matched(splits, self._original, recipe.model.classes),
        )
        super().__init__(recipe, matched, session, method, None, trust_remote_code)
        self.description["fingerprint"] = splits.fingerprint()  # of the data as they are read
        rules = rules_of(RunFolder(session.checkpoints.folder.parent))
        self._seen_before = self._original.seen_rows if rules > 2 else None
        self.description["knows_the_originals_rows"] = self._seen_before is not None

    def _new_backbones(self, given: Any, trust_remote_code: bool) -> RepairBackbones:
        return RepairBackbones(self.recipe, self.splits, self.session, self._original, trust_remote_code)

    def identity(self) -> dict[str, str]:
        own = {DATA: self.description["fingerprint"], BASE_WEIGHTS: self._backbones.encoder_weights}
        return {"files of the original": self._original.fingerprint} | super().identity() | own

    def train(self) -> tuple[Stages, Classifier]:
        stages, model = super().train()
        if stages.details.get("group_source") != "words":
            stages.details |= {"encoder": self._backbones.encoder, "encoder_origin": self._backbones.origin}
        return stages, model

    def save(self, model: Classifier, backbone: Backbone, path: Path) -> None:
        original = self._original
        original.save(model, path, self._usage(backbone))
        if original.library == "peft" and not (path / "adapter_config.json").exists():
            warn(f"The adapter does not hold the last layer, so {path} is a whole model with the adapter merged in.")
        if original.left_out:
            note(f"Not copied, as the repaired model does not need them: {listing(original.left_out)}.")


def _matched(splits: Splits, original: Original, given: tuple[str, ...]) -> Splits:
    """The splits with their classes in the order of the model's outputs."""
    check_same_kind(
        splits.is_multi_label, splits.is_multi_label if original.is_multi_label is None else original.is_multi_label
    )
    count, own = original.classifier.head.out_features, original.classes
    if given:
        options = [[class_named(name, splits.classes) or name for name in given]]
    else:
        options = [own] if own else [[str(code) for code in range(count)], numbered_classes(count)]
    for classes in options:
        if len(classes) == count and list((found := in_the_models_order(splits, classes)).classes) == classes:
            return found
    fix = "Give the data's name for each of the model's, in the model's order, as in model.classes=[A,B]"
    if len(splits.classes) != count:
        fix = "Repair needs rows of all the model's classes and no others. data.classes leaves some out"
    raise FairattnError(
        f"The classes do not match. The model has {listing(own or numbered_classes(count))}, and the data have "
        f"{listing(splits.classes)}{f', and model.classes is {listing(given)}' if given else ''}. {fix}."
    )

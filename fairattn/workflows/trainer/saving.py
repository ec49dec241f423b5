"""The result, report and card that FairTrainer saves beside its model. They are those of a run."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from fairattn.attention.anatomy import config_of, is_peft_model, without_peft
from fairattn.errors import FairattnError, warn
from fairattn.models.formats.transformers_folder import is_stock_class
from fairattn.models.opened import PROCESSOR_FILES, TOKENIZER_FILES
from fairattn.reports.card import withdraw_card, write_card
from fairattn.reports.run_report import report_page
from fairattn.reports.signing import today
from fairattn.runs.environment import versions
from fairattn.runs.folder import RunFolder
from fairattn.runs.result import FORMAT, Result, for_sharing, read_result
from fairattn.support.files import write_json, write_text
from fairattn.support.ownership import is_output

TASK = "trainer"


def as_a_result(record: dict[str, Any], model: Any) -> dict[str, Any]:
    """`record` is the correction's, with its `data`, `method` and `recipe`."""
    inner = without_peft(model)
    name = getattr(inner, "name_or_path", None) or type(inner).__name__
    unmeasured: dict[str, Any] = {"test": {}, "cost": {}, "history": [], "files": []}
    made = {"date": today(), "model": {"name": name}, "revisions": _revisions(name), "versions": versions()}
    return {"format": FORMAT, "task": TASK, "group_labels": "none", "group_label_rows": 0} | unmeasured | made | record


def _revisions(name: str) -> dict[str, str | None]:
    """A model does not say which commit it was loaded from, so that is known only where the Hub's cache has one."""
    with suppress(ValueError):  # it is no name on the Hub
        if not Path(name).exists() and isinstance(file := try_to_load_from_cache(name, "config.json"), str):
            commit, *others = Path(file).parents[1].iterdir()
            return {name: None if others else commit.name}
    return {}


def save_documents(record: dict[str, Any], model: Any, path: Path) -> None:
    """After the model's own files are written. Without a `record`, those of an earlier save go."""
    folder = RunFolder(path)
    if not record:
        withdraw_card(path)
        if folder.result.exists() and not _holds_other_files(folder):
            folder.report.unlink(missing_ok=True)
            folder.result.unlink()
        return
    sha256 = {name: digest for name, digest in folder.weights_sha256().items() if "/" not in name}
    result = Result(path, for_sharing(record | {"sha256": sha256}, path))
    description: dict[str, Any] = {
        "opens_with": _opener(model, path),
        "preprocessing": {"kind": record["data"]["kind"]},
    }
    if record["data"]["has_single_logit"]:  # it is read as one label is
        description |= {"classes": record["data"]["classes"][1:], "is_multi_label": True}
    write_card(result, record["data"] | description, path, path, path)
    if _holds_other_files(folder):
        warn(f"{path} has a result.json or report.html of another kind, so FairTrainer's are not saved there.")
    else:
        write_json(folder.result, result.record)
        write_text(folder.report, report_page(result))


def _opener(model: Any, path: Path) -> str | None:
    has_preprocessing = any(any(path.glob(name)) for name in TOKENIZER_FILES + PROCESSOR_FILES)
    if not (has_preprocessing and is_stock_class(type(without_peft(model)).__name__)):
        return None
    if config_of(without_peft(model)) is not None:
        return "fairattn"
    return "peft" if is_peft_model(model) else "transformers"


def _holds_other_files(folder: RunFolder) -> bool:
    try:
        if folder.result.exists() and read_result(folder.path).task != TASK:
            return True
    except FairattnError:
        return True
    return folder.report.exists() and not is_output(folder.report, "report page")

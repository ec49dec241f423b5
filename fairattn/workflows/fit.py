"""`fit`: from a user's data to a fairer model, a plain one and a verdict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fairattn.data.config import DataConfig
from fairattn.errors import FairattnError, called_from
from fairattn.fitting.classification import ClassificationRun
from fairattn.fitting.defaults import PICTURE_ENCODER, PICTURE_SIZE, default_encoder, default_sections
from fairattn.fitting.methods.auto import Auto
from fairattn.models.config import ModelConfig
from fairattn.runs.folder import RunFolder
from fairattn.runs.recipe import Recipe, checked_recipe
from fairattn.runs.upgrade.records import rules_of
from fairattn.settings.overrides import merged
from fairattn.settings.sections import Settings
from fairattn.support.clock import waiting
from fairattn.workflows.fit_result import FitResult
from fairattn.workflows.request import Changes, Columns, Folder, Source, checked_changes, run


@called_from("python")
@waiting()
def fit(
    data: Any,
    *,
    target: Columns = None,
    input: Columns = None,
    sensitive: Columns = None,
    protect: str | Sequence[str] | None = None,
    use_groups: int | Literal["all"] = 0,
    out: Folder = None,
    objective: str | None = None,
    operating_point: str | None = None,
    max_accuracy_loss: float | None = None,
    fine_tune: bool = False,
    time_limit: str | float | None = None,
    settings: Changes = (),
    skip_broken: bool = False,
    encoding: str | None = None,
    trust_remote_code: bool = False,
) -> FitResult:
    """Train a plain classifier of texts or pictures, make its last layer fairer, and say which of the two to ship.

    Parameters
    ----------
    data : path, DataFrame, datasets.Dataset, or dict of them by split
        A path is a table, a folder of tables or pictures, or a hub data set. Pictures are paths or PIL images.
    out : str or path, optional
        The run folder, in which the same call resumes. Without it nothing stays on disk but the cache.
    target, input, sensitive : str or list of str, optional
        The columns of classes, of texts or pictures, and of groups for the audit. By default they are guessed.
        Several labels to a row are several targets of 0 and 1, or one whose cells are lists.
    protect : str or list of str, optional
        Attributes that must not decide the answer: built-in names such as "sex", or your own, as in
        ``"glasses: a person with glasses | a person without"`` for pictures and ``"diet: vegan, vegans"`` for texts.
    use_groups : int or "all"
        The most rows, outside the test split, whose groups may be read.
    objective : str, optional
        "worst-group" (the default), "equalized-odds", "equal-opportunity" or "demographic-parity".
    operating_point : str, optional
        "balanced" (the default), "natural", or for two classes a rate such as "fpr=0.05" or "recall=0.9".
    max_accuracy_loss : float, optional
        The most accuracy to give up against the plain model, on validation.
    fine_tune : bool
        Also train the encoder, which pairs of texts need.
    time_limit : str or float, optional
        Such as "10m", or seconds. To keep it, fewer rows are read and training ends early.
    settings : dict or list of str, optional
        Recipe keys, as ``{"train": {"seed": 1}}`` or ``["model.name=FacebookAI/roberta-base"]``.
    skip_broken : bool
        Leave out pictures that cannot be read.
    encoding : str, optional
        A table's, if it is not UTF-8, UTF-16 or Windows-1252.
    trust_remote_code : bool
        Run the code that comes with the encoder.

    Examples
    --------
    >>> import pandas as pd, fairattn
    >>> from PIL import Image
    >>> pictures = [Image.new("RGB", (8, 8), (n, 99 * (n % 2), 0)) for n in range(40)]
    >>> frame = pd.DataFrame({"picture": pictures, "label": [0, 1] * 20})
    >>> untrained = {"name": "test_resnet", "pretrained": False}  # so that nothing is downloaded
    >>> result = fairattn.fit(frame, settings={"model": untrained, "data": {"image_size": 16}})
    >>> result.verdict["outcome"]  # the rows have no groups
    'unverified'
    >>> list(result.predict(frame).columns)
    ['id', 'prediction', 'probability_0', 'probability_1']
    """
    goal = {"objective": objective, "operating_point": operating_point, "max_accuracy_loss": max_accuracy_loss}
    work = {"fine_tune": fine_tune or None, "time_limit": time_limit}
    changes = checked_changes("fit", settings, protect=protect or None, group_rows=use_groups or None, **work, **goal)
    if str(changes["method"].pop("name", "auto")).casefold() != "auto":
        raise FairattnError("`fit` runs the method auto. For another, write a recipe with `init`, and `train` it.")
    source = Source(data, changes["data"], target, input, sensitive, skip_broken=skip_broken, encoding=encoding)

    def recipe_for(*facts: Any) -> Recipe:
        content = merged(default_sections(*facts), {name: keys for name, keys in changes.items() if keys})
        size = {"image_size": PICTURE_SIZE} if content["model"]["name"] == PICTURE_ENCODER else {}
        content |= {"task": "classification", "data": size | source.section}
        return checked_recipe(content, DataConfig, ModelConfig, Auto.Config, Settings)

    first, splits = source.read(recipe_for("", True, 1), out)  # so a wrong key is named before the data are read
    inputs = splits.train.inputs
    rules = rules_of(None if out is None else RunFolder(Path(out).expanduser()))
    encoder, reason = ("", None) if first.model.name else default_encoder(inputs, rules)
    recipe = recipe_for(encoder, inputs.kind == "text", len(inputs))
    begun = {"most_rows": first.data.most_rows}
    recipe = replace(recipe, data=recipe.data.model_copy(update=begun))
    options: dict[str, Any] = {"trust_remote_code": trust_remote_code, "encoder_reason": reason}
    start = partial(ClassificationRun, recipe, method=Auto(recipe.method), **options)
    return run(recipe, splits, out, start)

"""Who is on the leaderboards, and the two values that each tuned method may try."""

from collections.abc import Mapping

Grid = Mapping[str, tuple[str, tuple[object, object]]]  # by recipe: a key and its values

_BOTH: Grid = {
    "arl": ("method.adversary_lr", (0.001, 0.01)),
    "kd": ("method.soft_share", (0.5, 0.9)),
    "xrm": ("method.use", ("sampling", "group_dro")),
    "dfr": ("method.c", (0.3, 0.1)),
    "group_dro": ("method.step_size", (0.01, 0.1)),
}
# MultiNLI's model errs on four rows in ten, so its methods must weigh errors up far less.
GRIDS: Mapping[str, Grid] = {
    "celeba": {
        **_BOTH,
        "erm": ("train.lr", (0.0001, 0.0003)),
        "balanced": ("train.lr", (0.0001, 0.0003)),
        "jtt": ("method.error_share", (0.35, 0.5)),
        "lff": ("method.floor", (1, 0.25)),
        "dro": ("method.alpha", (0.5, 0.3)),
        "cvar": ("method.alpha", (0.5, 0.2)),
        "afr": ("method.gamma", (1.44, 4)),
        "poe": ("method.strength", (0.25, 0.5)),
    },
    "multinli": {
        **_BOTH,
        "erm": ("train.lr", (0.0003, 0.0006)),
        "jtt": ("method.upweight", (0.5, 1)),
        "lff": ("method.floor", (2, 1)),
        "dro": ("method.alpha", (0.8, 0.6)),
        "cvar": ("method.alpha", (0.9, 0.8)),
        "afr": ("method.gamma", (4, 1)),
        "poe": ("method.strength", (1, 1.5)),
    },
}
_SAME_FEATURES = "train.encoder_precision=null"
# Ours take one setting everywhere, and the paper's block has the paper's.
UNTUNED: Mapping[str, tuple[str, ...]] = {
    "auto": ("auto", _SAME_FEATURES),
    "auto, 100 labels": ("auto", _SAME_FEATURES, "method.group_rows=100"),
    "debiased": ("debiased", "model.placement=append"),
    "control": ("erm", "model.placement=append"),
}
ORDER = (
    *("erm", "jtt", "lff", "arl", "dro", "balanced", "cvar", "kd", "afr", "poe", "xrm", "debiased", "control"),
    *("auto", "auto, 100 labels", "dfr", "group_dro"),
)
_MOST_ASKED_FOR = ("erm", "jtt", "lff", "arl", "dro", "group_dro", "auto", "auto, 100 labels")
THREE_SEEDS = {"celeba": _MOST_ASKED_FOR, "multinli": ("erm", "auto")}  # the others have one

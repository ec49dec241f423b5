"""Keys of `data` that are set, and can have no effect on these data."""

from collections.abc import Collection

from fairattn.data.config import FROM_PYTHON, DataConfig
from fairattn.errors import warn


def say_unused_keys(config: DataConfig, kind: str, given: Collection[str]) -> None:
    """`kind` is that of the inputs, and `given` are the splits that the data come with."""
    is_hub = "/" in config.name
    reads_columns = is_hub or config.name in ("table", FROM_PYTHON)
    reasons = {
        "subset": not is_hub and "it is for a hub data set",
        "root": is_hub and "the data come from the hub; for local files, set data.name=table",
        "text": not reads_columns and f"data.name={config.name} has no column of texts to choose",
        "image": not reads_columns and config.name != "folder" and f"data.name={config.name} knows its own pictures",
        "id": not reads_columns and config.name != "folder" and f"data.name={config.name} names its own rows",
        "image_size": kind == "text" and "the inputs are texts",
        "max_length": kind == "image" and "the inputs are pictures",
    }
    for name in ("validation", "test"):
        if config.split == "random":
            reasons[f"{name}_share"] = "data.split=random always splits 50/20/30"
        elif name in given:
            reasons[f"{name}_share"] = f"the data come with a {name} split"
    for key, reason in reasons.items():
        if reason and getattr(config, key) != type(config).model_fields[key].default:
            warn(f"data.{key} has no effect, because {reason}. Remove it.")

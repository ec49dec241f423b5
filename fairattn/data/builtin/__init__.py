"""Published data sets that recipes name."""

from collections.abc import Sequence

from fairattn.data.config import DataConfig
from fairattn.data.values import is_among
from fairattn.errors import FairattnError, suggestion


def check_columns(config: DataConfig, attributes: Sequence[str], targets: Sequence[str] = (), hint: str = "") -> None:
    """For a data set with one label, which `targets` may name, and these attributes."""
    if config.target is not None and not is_among(config.target, targets):
        raise FairattnError(f"{config.name} has one label, and no target {config.target!r}. Set data.target=null.")
    for name in config.sensitive:
        if not is_among(name, attributes):
            raise FairattnError(f"{config.name} has no attribute {name!r}. {hint or suggestion(name, attributes)}")

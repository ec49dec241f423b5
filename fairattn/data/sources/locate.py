"""Finding a publisher's files below the folder that the user named."""

from pathlib import Path

from fairattn.data.config import DataConfig
from fairattn.errors import FairattnError


def root_of(config: DataConfig) -> Path:
    if config.root is None:
        raise FairattnError(f"data.name={config.name} reads local files. Set data.root to where they are.")
    root = Path(config.root).expanduser()
    if not root.exists():
        raise FairattnError(f"data.root is {root}, which does not exist. Point it at the data.")
    return root


def find(root: Path, *names: str) -> Path | None:
    """The first of `names` in the folder or up to two levels below it, as archives unpack into folders of their own."""
    for level in ("", "*/", "*/*/"):
        for name in names:
            for path in sorted(root.glob(level + name)):
                if "__MACOSX" not in path.parts:
                    return path
    return None

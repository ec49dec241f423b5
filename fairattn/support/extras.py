"""Libraries that only some commands need."""

from importlib.util import find_spec

from fairattn.errors import FairattnError

_MODULES = {"diffusion": ("diffusers",), "lora": ("peft",), "onnx": ("onnx", "onnxscript", "onnxruntime")}


def require(extra: str, purpose: str, only: str | None = None) -> None:
    if missing := [name for name in ([only] if only else _MODULES[extra]) if find_spec(name) is None]:
        raise FairattnError(
            f"{purpose} needs fairattn's `{extra}` extra, which is not installed. Run: pip install {' '.join(missing)}"
        )

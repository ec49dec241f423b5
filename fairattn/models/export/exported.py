"""An exported folder, run by onnxruntime. As a rule it imports neither torch nor transformers."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers

from fairattn.errors import FairattnError, explained
from fairattn.models.batching import BasePredictor, read_usage
from fairattn.support.extras import require
from fairattn.support.files import check_format, read_json
from fairattn.support.prefetch import prefetched

FORMAT = 2
INTERFACE, GRAPH = "interface.json", "model.onnx"


def is_export(folder: Path) -> bool:
    return (folder / INTERFACE).is_file()


def _threads() -> int:
    """As many as torch would take."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(given) if (given := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(given) else cores


class _Tokenizer:
    """What TextPreprocessing asks of a transformers tokenizer."""

    pad_token_type_id, is_fast = 0, True

    def __init__(self, folder: Path) -> None:
        settings = read_json(folder / "tokenizer_config.json")
        self._rules = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._rules.no_padding()
        self._side = settings.get("truncation_side", (self._rules.truncation or {}).get("direction", "right"))
        self._rules.encode_special_tokens = settings.get("split_special_tokens", False)
        self.pad_token_id = self._rules.token_to_id(settings["pad_token"])
        self.unk_token_id = self._rules.token_to_id(settings.get("unk_token") or "")

    def __call__(self, *parts: list[str], truncation: bool, **options: Any) -> dict[str, list[Any]]:
        if not truncation:
            self._rules.no_truncation()
            rows = self._rules.encode_batch(parts[0], add_special_tokens=False)
            return {"input_ids": [row.ids for row in rows], "offset_mapping": [row.offsets for row in rows]}
        self._rules.enable_truncation(options["max_length"], direction=self._side)
        rows = self._rules.encode_batch(parts[0] if len(parts) == 1 else list(zip(*parts, strict=True)))
        return {"input_ids": [row.ids for row in rows], "token_type_ids": [row.type_ids for row in rows]}


def _tokenizer_in(folder: Path) -> Any:
    if (folder / "tokenizer.json").is_file():
        return _Tokenizer(folder)
    from fairattn.models.pretrained import tokenizer_of  # one that is written in Python needs its library

    return tokenizer_of(str(folder))


class ExportedPredictor(BasePredictor):
    def __init__(self, folder: Path) -> None:
        require("onnx", "An exported model", only="onnxruntime")
        import onnxruntime

        interface = read_json(folder / INTERFACE)
        check_format(interface, FORMAT, folder / INTERFACE)
        # tokenizers and onnxruntime have no narrower class
        with explained(f"Cannot open the export in {folder}", "Export it again", Exception):
            super().__init__(read_usage(interface, folder, lambda: _tokenizer_in(folder)))
            self._is_int8, options = "int8" in interface, onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1 if self._is_int8 else _threads()  # single rows go to a thread each
            self._session = onnxruntime.InferenceSession(folder / GRAPH, options, ["CPUExecutionProvider"])
        self.path = folder

    def logits(self, items: Sequence[Any]) -> np.ndarray:
        if not self._is_int8:
            return self._logits(self.preprocessing.arrays(items))
        rows = (self.preprocessing.arrays([item]) for item in items)
        return np.concatenate(list(prefetched(self._logits, rows, _threads())))

    def _logits(self, inputs: dict[str, np.ndarray]) -> np.ndarray:
        (logits,) = self._session.run(None, {part.name: inputs[part.name] for part in self._session.get_inputs()})
        if not np.isfinite(logits).all():
            raise FairattnError(f"The model in {self.path} gives NaN. Export it again.")
        return logits

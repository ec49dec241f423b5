"""A model such as SigLIP or CLIP, which puts pictures and their descriptions into one space."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fairattn.errors import FairattnError
from fairattn.models import pretrained
from fairattn.models.fingerprints import weights_digest


class ImageTextModel:
    """Its vectors have length 1."""

    def __init__(self, name: str, device: torch.device) -> None:
        from transformers import AutoProcessor

        hint = (
            f"--protect on pictures needs an image-text model. Get it with `hf download {name}` where the hub is in "
            "reach, and name its folder or another such model with method.protect_model."
        )
        with pretrained.loading(name, hint), pretrained.quiet_transformers():
            self._processor = AutoProcessor.from_pretrained(name, trust_remote_code=False)
        model = pretrained.whole_model(
            "AutoModelForZeroShotImageClassification", name, "an image-text model, such as SigLIP"
        )
        self.name, self._model, self._device = name, model.to(device), device

    def fingerprint(self) -> str:
        return weights_digest(self._model) + self._processor.image_processor.to_json_string()

    @torch.no_grad()
    def of_texts(self, texts: Sequence[str]) -> Tensor:
        most = self._model.config.text_config.max_position_embeddings
        # SigLIP reads the last position, so it must be padded as in its training.
        tokens = self._processor.tokenizer(list(texts), padding="max_length", max_length=most)
        if any(len(row) > most for row in tokens["input_ids"]):
            raise FairattnError(f"A description in --protect is over the {most} tokens that are read. Shorten it.")
        inputs = {name: torch.tensor(rows, device=self._device) for name, rows in tokens.items()}
        return F.normalize(self._model.get_text_features(**inputs).pooler_output.float()).cpu()

    @torch.no_grad()
    def of_pictures(self, pictures: Sequence[Image.Image]) -> Tensor:
        inputs = self._processor.image_processor(list(pictures), return_tensors="pt").to(self._device)
        return F.normalize(self._model.get_image_features(**inputs).pooler_output.float()).cpu()

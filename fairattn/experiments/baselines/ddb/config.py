"""The keys of the diffusion model and the amplifier."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fairattn.generative.config import PIXELS, DiffusionConfig
from fairattn.settings.sections import Settings


class AmplifierConfig(Settings):
    space: Literal["pixels", "features"] = "pixels"
    components: int = Field(default=128, ge=1)  # of the features, which the diffusion model learns
    diffusion: DiffusionConfig = DiffusionConfig()
    generated: str | None = None  # a folder of pictures by class, instead of the diffusion model
    encoder: str = PIXELS
    amplifier: str | None = None  # a model's name; the recipe's own by default
    amplifier_data: Literal["generated", "real"] = "generated"
    amplifier_epochs: float = Field(default=10, gt=0)
    amplifier_lr: float = Field(default=5e-4, gt=0)
    amplifier_batch_size: int = Field(default=64, ge=1)
    check_amplifier: bool = True

    @model_validator(mode="after")
    def _uses_every_key(self) -> Self:
        changed = self.model_dump(exclude_defaults=True)
        given = {*changed, *(f"diffusion.{key}" for key in changed.get("diffusion", ()))}
        own_keys = {"pixels": {"generated", "encoder", "amplifier", "diffusion.size"}, "features": {"components"}}
        for space, keys in own_keys.items():
            if space != self.space and (unused := sorted(given & keys)):
                raise ValueError(f"{unused[0]} is used only with space={space}. Set that, or remove the key")
        if self.amplifier_data == "real" and self.generated is not None:
            raise ValueError("generated is not used with amplifier_data=real. Remove one of them")
        return self

    @property
    def trains_diffusion(self) -> bool:
        return self.amplifier_data == "generated" and self.generated is None

    def input_paths(self) -> tuple[str, ...]:
        return () if self.generated is None else (self.generated,)

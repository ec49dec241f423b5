"""What a U-Net is to pictures, for a diffusion model of vectors."""

from typing import NamedTuple

from diffusers.models.embeddings import get_timestep_embedding
from torch import Tensor, nn

from fairattn.generative.config import DiffusionConfig

TIME_WIDTH = 64


class Prediction(NamedTuple):
    sample: Tensor


class VectorNetwork(nn.Module):
    """Residual blocks: `config.blocks` for each of `config.channels`, which is their inner width."""

    def __init__(self, config: DiffusionConfig, label_count: int, width: int) -> None:
        super().__init__()
        inner = max(width, *config.channels)  # a narrower stream would lose part of the noise
        self.entry, self.exit = nn.Linear(width, inner), nn.Linear(inner, width)
        self.time = nn.Sequential(nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, inner))
        self.label = nn.Embedding(label_count, inner)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(inner), nn.Linear(inner, own), nn.SiLU(), nn.Dropout(config.dropout), nn.Linear(own, inner)
            )
            for own in config.channels
            for _ in range(config.blocks)
        )

    def forward(self, noisy: Tensor, times: Tensor, labels: Tensor) -> Prediction:
        times = get_timestep_embedding(times.to(noisy.device).expand(len(noisy)), TIME_WIDTH)
        stream, condition = self.entry(noisy), self.time(times) + self.label(labels)
        for block in self.blocks:
            stream = stream + block(stream + condition)
        return Prediction(self.exit(stream))

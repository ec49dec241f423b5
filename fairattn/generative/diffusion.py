"""A class-conditional diffusion model from diffusers' parts, with classifier-free guidance, as a job for the loop.

It learns uint8 pictures (rows, size, size, 3), or vectors (rows, width) whose variance is about 1.
"""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from diffusers import DDIMScheduler, UNet2DModel
from diffusers.models.embeddings import get_timestep_embedding
from diffusers.models.unets.unet_2d import UNet2DOutput
from diffusers.training_utils import EMAModel
from torch import Tensor, nn

from fairattn.generative.config import TIMESTEPS, DiffusionConfig
from fairattn.groups.weights import equal_weights
from fairattn.training.batches import derived_seed
from fairattn.training.config import TrainConfig
from fairattn.training.job import RowsJob, trained_parameters
from fairattn.training.session import Session

TIME_WIDTH = 64
_SCHEDULES = {"linear": "linear", "cosine": "squaredcos_cap_v2"}


def make_scheduler(config: DiffusionConfig, is_bounded: bool = True) -> Any:
    return DDIMScheduler(
        TIMESTEPS,
        beta_start=1e-4,
        beta_end=0.028,
        beta_schedule=_SCHEDULES[config.schedule],
        clip_sample=is_bounded,
        prediction_type=config.prediction,
        timestep_spacing="trailing",  # the default starts below the last timestep, where a sample is not pure noise
    )


def _unet(config: DiffusionConfig, label_count: int) -> nn.Module:
    levels = len(config.channels)
    return UNet2DModel(
        sample_size=config.size,
        block_out_channels=config.channels,
        layers_per_block=config.blocks,
        down_block_types=("DownBlock2D",) * levels,
        up_block_types=("UpBlock2D",) * levels,
        attention_head_dim=None,
        norm_num_groups=32 if all(count % 32 == 0 for count in config.channels) else 8,
        resnet_time_scale_shift="scale_shift",
        dropout=config.dropout,
        num_class_embeds=label_count,
    )


class VectorNetwork(nn.Module):
    """The U-Net's stand-in for vectors: `config.blocks` residual blocks for each inner width in `config.channels`."""

    def __init__(self, config: DiffusionConfig, label_count: int, width: int) -> None:
        super().__init__()
        wide = max(width, *config.channels)  # a narrower stream would lose part of the noise
        self.entry, self.exit = nn.Linear(width, wide), nn.Linear(wide, width)
        self.time = nn.Sequential(nn.Linear(TIME_WIDTH, TIME_WIDTH), nn.SiLU(), nn.Linear(TIME_WIDTH, wide))
        self.label = nn.Embedding(label_count, wide)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(wide),
                nn.Linear(wide, size),
                nn.SiLU(),
                nn.Dropout(config.dropout),
                nn.Linear(size, wide),
            )
            for size in config.channels
            for _ in range(config.blocks)
        )

    def forward(self, noisy: Tensor, times: Tensor, labels: Tensor) -> UNet2DOutput:
        times = get_timestep_embedding(times.to(noisy.device).expand(len(noisy)), TIME_WIDTH)
        stream, condition = self.entry(noisy), self.time(times) + self.label(labels)
        for block in self.blocks:
            stream = stream + block(stream + condition)
        return UNet2DOutput(self.exit(stream))


class Denoiser(nn.Module):
    """The network that trains, and the moving average of it that is sampled. Class `class_count` is "no class"."""

    def __init__(self, config: DiffusionConfig, class_count: int, width: int | None) -> None:
        super().__init__()
        self.unet = _unet(config, class_count + 1) if width is None else VectorNetwork(config, class_count + 1, width)
        self.average = copy.deepcopy(self.unet)

    def forward(self, loaded: tuple[Tensor, Tensor, Tensor, Tensor, float]) -> Tensor:
        noisy, times, labels, target, weight = loaded
        return weight * F.mse_loss(self.unet(noisy, times, labels).sample.float(), target)


class DiffusionJob(RowsJob):
    def __init__(
        self,
        session: Session,
        name: str,
        config: DiffusionConfig,
        values: np.ndarray,
        labels: np.ndarray,
        class_count: int,
    ) -> None:
        torch.default_generator.manual_seed(derived_seed(config.seed, name))
        denoiser = Denoiser(config, class_count, values.shape[1] if values.ndim == 2 else None)
        training = TrainConfig(
            epochs=config.steps,
            max_steps=config.steps,
            batch_size=config.batch_size,
            lr=config.lr,
            weight_decay=1e-4,
            max_grad_norm=1,
            warmup=0.1,
            decay="cosine",
            seed=config.seed,
            validations_per_epoch=20 * max(1, len(labels) / config.batch_size) / config.steps,
            checkpoint_steps=session.config.checkpoint_steps,
        )
        super().__init__(name, denoiser, denoiser.average, np.arange(len(labels)), training, session.accelerator)
        self.networks = [trained_parameters(denoiser.unet)]
        self._settings, self._values, self._labels, self._no_class = config, values, labels, class_count
        if values.ndim == 2:  # guidance then pushes a rare class no further than a common one
            self.sampling_weights = equal_weights(labels)
        self._scheduler, self._ema = make_scheduler(config), EMAModel([], decay=config.ema_decay)

    def load(self, rows: np.ndarray, seed: int) -> tuple[tuple[Any, ...], str]:
        # Drawn for the whole batch, so that the number of processes changes nothing.
        random, mine = torch.Generator().manual_seed(seed), self.own_part(np.arange(len(rows)))
        clean = torch.tensor(self._values[rows[mine]])
        if clean.ndim > 2:
            clean = clean.permute(0, 3, 1, 2).contiguous() / 127.5 - 1
        noise = torch.randn(len(rows), *clean.shape[1:], generator=random)[mine]
        times = torch.randint(TIMESTEPS, (len(rows),), generator=random)[mine]
        dropped = torch.rand(len(rows), generator=random)[mine] < self._settings.label_drop
        labels = torch.from_numpy(self._labels[rows[mine]]).masked_fill(dropped, self._no_class)
        target = noise if self._settings.prediction == "epsilon" else self._scheduler.get_velocity(clean, noise, times)
        parts = (self._scheduler.add_noise(clean, noise, times), times, labels, target)
        return (*(part.to(self.accelerator.device) for part in parts), self.own_weight(rows)), str(len(mine))

    def after_step(self, step: int) -> None:
        # The average lives in the objective, which is checkpointed, and EMAModel only moves it.
        self._ema.shadow_params, self._ema.optimization_step = list(self.product.parameters()), step - 1
        self._ema.step(self.networks[0])


@torch.no_grad()
def denoise(unet: Any, config: DiffusionConfig, noise: Tensor, label: int, no_class: int) -> Tensor:
    """From noise to pictures or vectors of one class, by DDIM."""
    scheduler, values = make_scheduler(config, is_bounded=noise.ndim > 2), noise
    scheduler.set_timesteps(config.sampling_steps)
    labels = torch.full((len(noise),), label, device=noise.device)
    for time in scheduler.timesteps:
        guess = unet(values, time, labels).sample.float()
        if config.guidance:
            unguided = unet(values, time, torch.full_like(labels, no_class)).sample.float()
            guess = (1 + config.guidance) * guess - config.guidance * unguided
        values = scheduler.step(guess, time, values, use_clipped_model_output=True).prev_sample
    if values.ndim == 2:
        return values
    return ((values.clamp(-1, 1) + 1) * 127.5).round().to(torch.uint8).permute(0, 2, 3, 1)

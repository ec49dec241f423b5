# Diffusing DeBias with the diffusion model and amplifier that Ciranni et al. (2025) have for faces. Sized for a GPU.
extends: celeba/erm
method:
  name: ddb
  adjustment: 4
  amplifier: densenet121.tv_in1k
  amplifier_epochs: 100
  amplifier_batch_size: 32
  encoder: facebook/dinov2-small
  diffusion:
    size: 64
    channels: [128, 256, 256, 256]
    blocks: 2
    dropout: 0.15
    schedule: linear
    prediction: epsilon
    steps: 200000
    batch_size: 32
    lr: 2.5e-4
    sampling_steps: 100

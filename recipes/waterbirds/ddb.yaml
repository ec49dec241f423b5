# Recipe I at the settings of Ciranni et al. (2025). Sized for a GPU.
extends: erm
method:
  name: ddb
  adjustment: 2
  amplifier: densenet121.tv_in1k
  amplifier_epochs: 50
  encoder: facebook/dinov2-small
  diffusion:
    size: 64
    channels: [128, 256, 256, 256]
    blocks: 2
    dropout: 0.15
    schedule: linear
    prediction: epsilon
    steps: 100000
    batch_size: 32
    lr: 2.5e-4
    sampling_steps: 100

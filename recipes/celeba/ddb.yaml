# Diffusing DeBias for a CPU: the diffusion model learns the frozen encoder's features. paper/ddb draws pictures.
extends: erm
method:
  name: ddb
  space: features
  use: sampling
  diffusion: {channels: [256], blocks: 3, steps: 2000, batch_size: 256}

# Diffusing DeBias for a CPU: the diffusion model learns the frozen encoder's features. paper/ddb draws pictures.
extends: erm
method:
  name: ddb
  space: features
  use: sampling
  # With more components, or with guidance, the amplifier learns the real task and misses the shortcut.
  components: classes
  diffusion: {channels: [64], blocks: 2, steps: 500, batch_size: 256, lr: 5e-3, guidance: 0}

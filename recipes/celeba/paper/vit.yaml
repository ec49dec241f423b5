# Lu, Wang and Wang (2024): a ViT from scratch, ten blocks and a debiased one. Sized for a GPU.
extends: celeba/debiased
data:
  image_size: 64
model:
  name: vit_base_patch16_224
  pretrained: false
  freeze: false
  options: {depth: 10, num_heads: 8, mlp_ratio: 1}
  block_mlp_ratio: 1
train:
  epochs: 50
  batch_size: 256
  lr: 1e-4
  weight_decay: 0.1
  warmup: 0
  decay: none

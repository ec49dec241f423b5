# Lu, Wang and Wang (2024): a debiased block on frozen DINO. All of CelebA makes a 31 GB cache.
extends: celeba/debiased
data:
  image_size: 224
model:
  name: vit_small_patch16_224.dino
  top_k: 5
  block_heads: 6
train:
  epochs: 12
  batch_size: 128
  lr: 1e-4
  warmup: 0
  decay: none

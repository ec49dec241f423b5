# A small digit classifier. Its run serves as an encoder for scoring generated digits.
data:
  name: mnist
  image_size: 28
model:
  name: vit_tiny_patch16_224
  pretrained: false
  debias: false
  options: {patch_size: 7, embed_dim: 48, depth: 2, num_heads: 4, mlp_ratio: 2}
method:
  name: erm
train:
  epochs: 2
  batch_size: 128
  lr: 3e-3
  validations_per_epoch: 1

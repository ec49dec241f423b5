# Fours against nines, 95% of them in their own digit's colour, with a small ViT from scratch.
data:
  name: colored_mnist
  classes: [4, 9]
  correlation: 0.95
  sensitive: [colour]
  positive: 9
  limit: 4000
  image_size: 12
model:
  name: vit_tiny_patch16_224
  pretrained: false
  debias: false
  options: {patch_size: 4, embed_dim: 64, depth: 2, num_heads: 4, mlp_ratio: 2}
method:
  name: erm
train:
  epochs: 15
  batch_size: 64
  lr: 1e-3
  validations_per_epoch: 1

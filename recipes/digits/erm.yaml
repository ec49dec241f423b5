# The demo's task: a small ViT from scratch on digits whose colour gives the class away.
data:
  name: digits
  sensitive: [colour]
  image_size: 8
model:
  name: vit_tiny_patch16_224
  pretrained: false
  debias: false
  options: {patch_size: 4, embed_dim: 64, depth: 3, num_heads: 4, mlp_ratio: 2}
method:
  name: erm
train:
  epochs: 4
  batch_size: 64
  lr: 1e-3
  validations_per_epoch: 2

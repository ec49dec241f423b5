# The same ViT with debiased attention in its last layer.
extends: erm
model:
  debias: true

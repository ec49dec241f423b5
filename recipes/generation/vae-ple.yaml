# The same VAE with its weights from a hypernetwork, and PLE's penalty.
extends: vae
method:
  name: ple
  widths: [32, 32, 8]
  sets: 4
  draws: 2
  reduction: share
  penalty: 0.04  # the mixture's 0.4 diverges here
  wait: 500
train:
  epochs: 12
  batch_size: 32  # larger sets are so alike that the hypernetwork stops reading them
  lr: 0.005
  max_grad_norm: 1

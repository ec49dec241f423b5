# The same VAE with its weights from a hypernetwork, and PLE's penalty.
extends: vae
method:
  name: ple
  widths: [32, 32, 8]
train:
  lr: 0.01  # as good on validation as the plain VAE's rate, at which the hypernetwork stops reading its input

# The same VAE with its weights from a hypernetwork, and PLE's penalty.
extends: vae
method:
  name: ple
  widths: [32, 32, 8]

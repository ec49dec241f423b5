# Automatic Feature Reweighting, with the paper's settings for CelebA.
extends: erm
method:
  name: afr
  gamma: 1.44
  pull: 0.001

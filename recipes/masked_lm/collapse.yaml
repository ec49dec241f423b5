# Swapped text with the (U)NC3 term of Xu et al. (2025), in the setting that did best on validation.
# The authors' code has `pairing: next`.
extends: plain
method:
  name: collapse
  swap: 0.5
  weight: 100
  pairing: same

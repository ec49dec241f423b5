# The new block with debiased attention.
extends: erm
model:
  debias: true
  alignment_weight: 0.8

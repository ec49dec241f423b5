# The new block with debiased attention.
extends: erm
model:
  debias: true

# The same layer with debiased attention. paper/bert-base appends the paper's new block.
extends: erm
model:
  debias: true
  alignment_weight: 0.8

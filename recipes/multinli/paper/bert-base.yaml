# Lu, Wang and Wang (2024): BERT base and a debiased block, on the literature's 50/20/30 split. Sized for a GPU.
extends: multinli/debiased
data:
  split: random
  max_length: 128
model:
  name: google-bert/bert-base-uncased
  options: {}
  placement: append
  freeze: false
  block_heads: 8
train:
  epochs: 5
  batch_size: 100
  lr: 5e-5
  max_grad_norm: null
  warmup: 0
  decay: none
  validations_per_epoch: 4

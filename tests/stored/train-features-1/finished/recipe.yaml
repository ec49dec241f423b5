format: 1
task: masked_lm
data:
  name: text
  root: texts.txt
  text: text
  limit: null
  seed: 0
  test_share: 0.1
  max_length: 128
model:
  name: bert
method:
  name: collapse
  words: []
  swap: 0.0
  mask_share: 0.15
  pairing: next
  weight: 10.0
  random_words: 0
  train_features: true
train:
  epochs: 2.0
  max_steps: null
  batch_size: 15
  gradient_accumulation: 1
  optimizer: sgd
  lr: 0.01
  head_lr: null
  momentum: 0.9
  weight_decay: 0.01
  max_grad_norm: null
  warmup: 0.05
  decay: linear
  mixed_precision: null
  encoder_precision: null
  group_by_length: true
  cache: true
  seed: 0
  validations_per_epoch: 1.0
  selection: auto
  also_select_on_groups: false
  checkpoint_steps: null
  energy_budget_wh: null
  flops_budget: null
  country: null
  trackers: []
score:
  texts: 2000

format: 1
task: classification
data:
  name: table
  root: reviews
  subset: null
  target: liked
  sensitive:
  - region
  positive: null
  text:
  - text
  image: null
  id: null
  limit: null
  seed: 0
  split: official
  validation_share: 0.15
  test_share: 0.15
  image_size: null
  max_length: 128
  augment: false
  skip_broken_images: false
model:
  placement: last
  top_k: 2
  normalize: true
  absolute: true
  alignment_weight: 1.0
  temperature: 0.07
  queue_size: 0
  block_heads: null
  block_mlp_ratio: 4.0
  name: bert
  debias: true
  freeze: false
  pretrained: true
  pool: class_token
  options: {}
method:
  name: jtt
  first_epochs: 1.0
  upweight: 20.0
train:
  epochs: 1.0
  max_steps: null
  batch_size: 8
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
  group_by_length: true
  cache: true
  seed: 0
  validations_per_epoch: 1.0
  selection: last
  also_select_on_groups: false
  checkpoint_steps: null
  energy_budget_wh: null
  flops_budget: null
  country: null
  trackers: []

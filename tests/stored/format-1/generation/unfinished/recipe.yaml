format: 1
task: generation
data:
  name: table
  root: points.csv
  subset: null
  target: kind
  sensitive: []
  positive: null
  text: []
  image: null
  id: null
  classes: []
  imbalance: 1.0
  correlation: null
  second_correlation: null
  limit: null
  seed: 0
  split: official
  validation_share: 0.15
  test_share: 0.15
  image_size: null
  max_length: 128
  augment: false
  skip_broken_images: false
  columns:
  - x
model:
  name: mixture
  hidden:
  - 256
  latent: 8
  components: 2
method:
  name: ple
  generations: 1
  penalty: 0.1
  widths:
  - 3
  outer: false
  draws: 1
  reduction: mean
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
  encoder: pixels
  samples: 40
  per_class: 3

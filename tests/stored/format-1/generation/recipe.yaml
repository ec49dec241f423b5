data:
  columns:
  - x
  name: table
  root: points.csv
  target: kind
method:
  name: ple
  widths:
  - 3
model:
  name: mixture
score:
  per_class: 3
  samples: 40
task: generation
train:
  batch_size: 15
  epochs: 2
  lr: 0.01
  optimizer: sgd
  validations_per_epoch: 1

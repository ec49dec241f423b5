data:
  name: table
  root: reviews
  sensitive:
  - region
  target: liked
  text: text
method:
  name: jtt
model:
  debias: true
  name: bert
train:
  batch_size: 8
  epochs: 1
  lr: 0.01
  optimizer: sgd
  selection: last
  validations_per_epoch: 1

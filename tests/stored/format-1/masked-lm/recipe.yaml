data:
  root: texts.txt
method:
  name: collapse
model:
  name: bert
task: masked_lm
train:
  batch_size: 15
  epochs: 2
  lr: 0.01
  optimizer: sgd
  validations_per_epoch: 1

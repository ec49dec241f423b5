# Two Gaussians fitted by EM to a few draws from 0.8 N(0, 1) + 0.2 N(2, 1).
task: generation
data:
  name: gaussians
  limit: 50
model:
  name: mixture
method:
  name: em
train:
  epochs: 500
  batch_size: 1024
  lr: 0.01
  weight_decay: 0
  validations_per_epoch: 0.04

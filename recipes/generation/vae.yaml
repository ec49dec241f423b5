# A small VAE on MNIST's threes and sixes at 10 to 1, by plain maximum likelihood.
task: generation
data:
  name: mnist
  classes: [3, 6]
  imbalance: 10
model:
  name: vae
  hidden: [64]
  latent: 8
method:
  name: plain
train:
  epochs: 30
  batch_size: 128
  lr: 0.03
  weight_decay: 0
  validations_per_epoch: 1

# ResNet-50 on Waterbirds with the optimiser of Ciranni et al. (2025). Sized for a GPU.
data:
  name: waterbirds
  sensitive: [place]
  positive: waterbird
  image_size: 224
  augment: true
model:
  name: resnet50.tv_in1k
  debias: false
method:
  name: erm
train:
  epochs: 60
  batch_size: 128
  optimizer: sgd
  lr: 5e-5
  weight_decay: 1.0
  warmup: 0
  decay: none
  validations_per_epoch: 1
  selection: last
